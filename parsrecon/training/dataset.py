"""Fully sampled images to train on, read as they are needed, and their split for validation."""

import functools
import hashlib
import json
import os
import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.calibration.compression import compression_matrix
from parsrecon.data.measurement import measure, read_slice
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.discovery import Source
from parsrecon.io.fingerprint import fingerprint
from parsrecon.io.reader import read_scan
from parsrecon.operators.fourier import crop
from parsrecon.simulation.synthetic import phantom
from parsrecon.training.damage import with_bad_slices_blank

_OPEN_SCANS = 8
_CACHED_BYTES = 2 << 30
_FINGERPRINTED_BYTES = 4 << 30
"""Of a larger data set, parts of each file are enough to tell it from another."""
_VALIDATION_SHARE = 0.1
_DENSE_ACCELERATION = 1.25
_SUBJECT_TAG = re.compile(r"(?<![a-z])(?:sub|subj|subject|p|pt|pat|patient|case|id)[-_]?\d+")

Opener = Callable[[Source], Scan]


@dataclass(frozen=True)
class TrainingSlice:
    load: Callable[[], np.ndarray]
    """(row, column): real for a magnitude image, complex where the phase is the scan's own."""
    file: str
    subject: str
    load_coils: Callable[[], np.ndarray] | None = None
    """(coil, row, column) images, for a scan with several coils."""
    content: str = ""
    """Tells it from a slice of other data, without a path."""
    is_cartesian: bool = True


def data_fingerprint(*parts: Sequence[TrainingSlice]) -> str:
    contents = [[item.content for item in part] for part in parts]
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16]


def subject_of(name: Path) -> str:
    """A tag such as `sub-01` or `p03`; else the name up to its first number; else the folder."""
    text = name.as_posix().lower()
    if tag := _SUBJECT_TAG.search(text):
        return tag.group()
    if number := re.match(r".*?\d\d+", text):
        return number.group()
    return name.parent.as_posix() if name.parent.name else text


def training_sets(
    sources: Sequence[Source] | None,
    held_out: Sequence[Source] | None = None,
    open_scan: Opener = lambda source: read_scan(source.files),
    warn: Callable[[str], None] = warnings.warn,
    reading: dict[str, Any] | None = None,
) -> tuple[list[TrainingSlice], list[TrainingSlice], str]:
    """Slices to train and to validate on, and a sentence on the latter. No sources: phantoms.

    `warn` names what is passed over. `reading` has the settings that `open_scan` adds.
    """

    def load(chosen: Sequence[Source]) -> list[TrainingSlice]:
        return _Loader(open_scan, warn).slices(chosen, json.dumps(reading or {}, sort_keys=True))

    if held_out is None:
        return split(phantom_slices() if sources is None else load(sources))
    validation, taken = load(held_out), {s.path.resolve() for s in held_out}
    kept = [source for source in sources or () if source.path.resolve() not in taken]
    training = phantom_slices() if sources is None else load(kept)
    return training, validation, f"validating on the {len(validation)} slices given"


class _Loader:
    """Up to 2 GiB of slices stay in memory once read."""

    def __init__(self, open_scan: Opener, warn: Callable[[str], None]) -> None:
        self._open_scan, self._warn = open_scan, warn
        self._opened = functools.lru_cache(_OPEN_SCANS)(self._open)
        self._cache: dict[tuple[Source, int, Any], np.ndarray] = {}
        self._cached_bytes, self._bad = 0, set[tuple[Source, int]]()

    def slices(self, sources: Sequence[Source], reading: str) -> list[TrainingSlice]:
        """Every usable slice of every usable source."""
        usable: dict[Source, tuple[list[int], bool, bool]] = {}
        faults = []
        for source in sources:
            try:
                usable[source] = self._survey(source)
            except InputError as error:
                if not (source.was_found or os.path.exists(source.path)):
                    raise InputError(f"{source.path}: {error}") from error
                if not (source.was_found and isinstance(error, NotAScanError)):
                    faults.append((source.path, error))
        if not (usable := {source: found for source, found in usable.items() if found[0]}):
            first = [f"{path}: {error}" for path, error in faults[:1]]
            raise InputError("; ".join([*first, "there is no scan to train or validate on"]))
        for path, fault in faults:
            self._warn(f"{path}: passed over: {fault}")

        slices = []
        for source, (indices, has_coils, is_cartesian) in usable.items():
            content = fingerprint(*source.files, most_bytes=_FINGERPRINTED_BYTES / len(usable))
            for index in indices:
                load = functools.partial(self._load, source, index)
                slices.append(
                    TrainingSlice(
                        functools.partial(load, _target),
                        str(source.path),
                        subject_of(source.name),
                        functools.partial(load, _coil_images) if has_coils else None,
                        f"{content} {index} {reading}",
                        is_cartesian,
                    )
                )
        return slices

    def _survey(self, source: Source) -> tuple[list[int], bool, bool]:
        """The slices not known to be bad, and whether it has several coils, and is Cartesian."""
        scan = self._opened(source)
        if scan.is_undersampled and (scan.is_cartesian or not (scan.reference or _is_dense(scan))):
            raise InputError(
                f"it is undersampled {scan.acceleration:.2f}×; train on fully sampled scans"
            )
        for index in range(len(scan)):
            # Image files are open and unpacked now, and would be slow to come back to.
            if scan.from_images and self._cached_bytes < _CACHED_BYTES:
                self._load(source, index, _target)
        good = [at for at in range(len(scan)) if (source, at) not in self._bad]
        return good, scan.coils > 1, scan.is_cartesian

    def _open(self, source: Source) -> Scan:
        on_bad_slice = functools.partial(self._pass_over, source)
        return with_bad_slices_blank(self._open_scan(source), source.path, on_bad_slice)

    def _pass_over(self, source: Source, index: int, error: InputError) -> None:
        if (source, index) not in self._bad:
            self._bad.add((source, index))
            cause = str(error).partition(";")[0]
            self._warn(f"{source.path}: passed over slice {index}: {cause}")

    def _load(
        self, source: Source, index: int, read: Callable[[Scan, int], np.ndarray]
    ) -> np.ndarray:
        if (source, index, read) in self._cache:
            return self._cache[source, index, read]
        try:
            image = read(self._opened(source), index)
        except InputError as error:
            raise InputError(f"{source.path}: {error}") from error
        if self._cached_bytes < _CACHED_BYTES:
            self._cache[source, index, read] = image
            self._cached_bytes += image.nbytes
        return image


def _target(scan: Scan, index: int) -> np.ndarray:
    if scan.simulated and scan.reference:
        return scan.reference[index]
    # The strongest virtual coil has a real scan's phase, and its shading and noise.
    images = _coil_images(scan, index)
    return np.tensordot(compression_matrix(images, 1)[0].astype(np.complex64), images, 1)


def _coil_images(scan: Scan, index: int) -> np.ndarray:
    if scan.is_cartesian or not scan.reference:
        kspace, acquisition = read_slice(scan, index)
        return crop(acquisition.zero_filled_coils(kspace)[0], scan.image_shape).copy()
    # The reference is a magnitude. The trajectory's centre shows its coils and its smooth phase.
    kspace, acquisition = measure(scan, index, 1)
    seen = crop(acquisition.expand(acquisition.back_project(kspace))[0], scan.image_shape)
    return seen / (root_sum_of_squares(seen) + np.float32(1e-30)) * scan.reference[index]


def _is_dense(scan: Scan) -> bool:
    """Whether gridding a non-Cartesian scan gives an image with no aliasing."""
    return scan.acceleration < _DENSE_ACCELERATION


def phantom_slices(count: int = 200, seed: int = 0) -> list[TrainingSlice]:
    """Generated images, each a subject of its own."""

    @functools.cache
    def load(index: int) -> np.ndarray:
        return phantom((192, 192), np.random.default_rng([seed, index]))

    return [
        TrainingSlice(functools.partial(load, at), str(at), str(at), None, f"phantom {seed} {at}")
        for at in range(count)
    ]


def split(slices: Sequence[TrainingSlice]) -> tuple[list[TrainingSlice], list[TrainingSlice], str]:
    """Training and validation slices, and a sentence that says how they were parted."""
    for unit, key in (("subject", lambda s: s.subject), ("file", lambda s: s.file)):
        groups: dict[str, list[TrainingSlice]] = {}
        for item in slices:
            groups.setdefault(key(item), []).append(item)
        if len(groups) > 1:
            held = _held_out({name: len(group) for name, group in groups.items()})
            training = [item for item in slices if key(item) not in held]
            validation = [item for item in slices if key(item) in held]
            return (
                training,
                validation,
                f"validating on {len(held)} of {len(groups)} {unit}s ({len(validation)} slices)",
            )
    if len(slices) == 1:
        raise InputError(
            "one slice cannot serve for both training and validation; add scans or --val"
        )
    # Neighbouring slices look alike, so one on each side of the block is used for neither.
    count = max(1, round(_VALIDATION_SHARE * len(slices)))
    start, gap = (len(slices) - count + 1) * 2 // 3, int(len(slices) >= 8)
    training = [*slices[: start - gap], *slices[start + count + gap :]]
    notice = (
        f"validating on slices {start}:{start + count} of the one file, which flatters the model"
    )
    return training, list(slices[start : start + count]), notice


def _held_out(sizes: dict[str, int]) -> set[str]:
    """Groups with a tenth to a quarter of the slices, drawn by size so that they are typical.

    The draw is fixed, so that runs on one data set compare.
    """
    names, total, held = sorted(sizes), sum(sizes.values()), dict[str, int]()
    shares = [sizes[name] / total for name in names]
    for name in np.random.default_rng(0).choice(names, len(names), False, shares).tolist():
        count = sum(held.values())
        if count < _VALIDATION_SHARE * total and count + sizes[name] <= total / 4:
            held[name] = sizes[name]
    return set(held) or {min(names, key=sizes.__getitem__)}
