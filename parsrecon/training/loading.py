"""Finding the slices of many files quickly, and reading each when it is first drawn."""

import functools
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.calibration.compression import virtual_coils
from parsrecon.data.measurement import measure, read_slice
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.discovery import Source
from parsrecon.io.fingerprint import fingerprint
from parsrecon.operators.fourier import crop
from parsrecon.training import undersampled
from parsrecon.training.cache import BoundedCache
from parsrecon.training.damage import with_bad_slices_blank
from parsrecon.training.slices import TrainingSlice, common_sizes

_OPEN_SCANS = 8
_CACHED_BYTES = 2 << 30
_FINGERPRINTED_BYTES = 4 << 30
"""Of a larger data set, parts of each file are enough to tell it from another."""
_DENSE_ACCELERATION = 1.25
"""Below it, gridding a non-Cartesian scan gives an image with no aliasing."""
_SUBJECT_TAG = re.compile(r"(?<![a-z])(?:sub|subj|subject|p|pt|pat|patient|case|id)[-_]?\d+")

Opener = Callable[[Source], Scan]


class _Survey(NamedTuple):
    slices: list[int]
    """Those not known to be bad."""
    shape: tuple[int, ...]
    has_coils: bool
    is_cartesian: bool
    is_undersampled: bool
    trained_sides: tuple[int, ...]


def subject_of(name: Path) -> str:
    """A tag such as `sub-01` or `p03`; else the name up to its first number; else the folder."""
    text = name.as_posix().lower()
    if tag := _SUBJECT_TAG.search(text):
        return tag.group()
    if number := re.match(r".*?\d\d+", text):
        return number.group()
    return name.parent.as_posix() if name.parent.name else text


class Loader:
    """The 2 GiB of slices that were used last stay in memory."""

    def __init__(
        self, open_scan: Opener, warn: Callable[[str], None], on_file: Callable[[], None]
    ) -> None:
        self._open_scan, self._warn, self._on_file = open_scan, warn, on_file
        self._opened = functools.lru_cache(_OPEN_SCANS)(self._open)
        self._cache, self._bad = BoundedCache(_CACHED_BYTES), set[tuple[Source, int]]()
        self._sizes: dict[int, int] = {}

    def slices(self, sources: Sequence[Source], reading: str) -> list[TrainingSlice]:
        """Every usable slice of every usable source."""
        usable = self._usable(sources)
        self._sizes = common_sizes(
            side for found in usable.values() for side in found.trained_sides
        )
        slices = []
        for source, found in usable.items():
            content = fingerprint(*source.files, most_bytes=_FINGERPRINTED_BYTES / len(usable))
            subject = subject_of(source.name)
            for index in found.slices:
                load = functools.partial(self._load, source, index)
                item = TrainingSlice(
                    functools.partial(load, _target),
                    str(source.path),
                    subject,
                    content=f"{content} {index} {reading}",
                    is_cartesian=found.is_cartesian,
                    shape=found.shape,
                )
                if found.is_undersampled:
                    item = replace(item, load_undersampled=functools.partial(load, self._prepared))
                elif found.has_coils:
                    item = replace(item, load_coils=functools.partial(load, _coil_images))
                slices.append(item)
        return slices

    def _usable(self, sources: Sequence[Source]) -> dict[Source, _Survey]:
        usable, faults = {}, []
        for source in sources:
            try:
                if (found := self._survey(source)).slices:
                    usable[source] = found
            except InputError as error:
                if not (source.was_found or os.path.exists(source.path)):
                    raise InputError(f"{source.path}: {error}") from error
                if not (source.was_found and isinstance(error, NotAScanError)):
                    faults.append((source.path, error))
            self._on_file()
        if not usable:
            first = [f"{path}: {error}" for path, error in faults[:1]]
            raise InputError("; ".join([*first, "there is no scan to train or validate on"]))
        for path, fault in faults:
            self._warn(f"{path}: passed over: {fault}")
        return usable

    def _survey(self, source: Source) -> _Survey:
        """Of raw data it reads one slice, so that a large set starts training soon."""
        scan = self._opened(source)
        if scan.is_cartesian:
            is_undersampled = bool((scan.acquired & ~scan.typical_mask).any())
        else:
            is_undersampled = not scan.reference and scan.acceleration >= _DENSE_ACCELERATION
        sides = undersampled.trained_sides(scan) if is_undersampled else ()
        for index in range(len(scan)):
            # Image files are open and unpacked now, and would be slow to come back to.
            if scan.from_images and not self._cache.has_overflowed:
                self._load(source, index, _target)
        good = [at for at in range(len(scan)) if (source, at) not in self._bad]
        return _Survey(
            good, scan.image_shape, scan.coils > 1, scan.is_cartesian, is_undersampled, sides
        )

    def _open(self, source: Source) -> Scan:
        on_bad_slice = functools.partial(self._pass_over, source)
        return with_bad_slices_blank(self._open_scan(source), source.path, on_bad_slice)

    def _pass_over(self, source: Source, index: int, error: InputError) -> None:
        if (source, index) not in self._bad:
            self._bad.add((source, index))
            cause = str(error).partition(";")[0]
            self._warn(f"{source.path}: passed over slice {index}: {cause}")

    def _prepared(self, scan: Scan, index: int) -> Scan | None:
        return undersampled.prepared(scan, index, self._sizes)

    def _load(self, source: Source, index: int, read: Callable[[Scan, int], Any]) -> Any:
        def make() -> Any:
            try:
                return read(self._opened(source), index)
            except _NoTruthError as error:
                self._pass_over(source, index, error)
                return error.blank if read is _coil_images else error.blank[0]
            except InputError as error:
                raise InputError(f"{source.path}: {error}") from error

        return self._cache.get((source, index, read), make, _bytes_of)


class _NoTruthError(InputError):
    def __init__(self, blank: np.ndarray) -> None:
        super().__init__("it is undersampled, unlike the middle slice")
        self.blank = blank


def _bytes_of(loaded: np.ndarray | Scan | None) -> int:
    if isinstance(loaded, Scan):
        return sum(stack[0].nbytes for stack in (loaded.kspace, loaded.maps) if stack)
    return 0 if loaded is None else loaded.nbytes


def _target(scan: Scan, index: int) -> np.ndarray:
    if scan.simulated and scan.reference:
        return scan.reference[index]
    # The strongest virtual coil has a real scan's phase, and its shading and noise.
    return virtual_coils(_coil_images(scan, index), 1)[0]


def _coil_images(scan: Scan, index: int) -> np.ndarray:
    if scan.is_cartesian or not scan.reference:
        kspace, acquisition = data = read_slice(scan, index)
        images = crop(acquisition.zero_filled_coils(kspace)[0], scan.image_shape).copy()
        if scan.is_cartesian and kspace.any() and (scan.acquired & ~data.sampled).any():
            raise _NoTruthError(0 * images)
        return images
    # The reference is a magnitude. The trajectory's centre shows its coils and its smooth phase.
    kspace, acquisition = measure(scan, index, 1)
    seen = crop(acquisition.expand(acquisition.back_project(kspace))[0], scan.image_shape)
    return seen / (root_sum_of_squares(seen) + np.float32(1e-30)) * scan.reference[index]
