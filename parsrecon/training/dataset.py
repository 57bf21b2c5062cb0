"""Fully sampled images to train on, read as they are needed, and their split for validation."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.calibration.compression import compression_matrix
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.discovery import Source
from parsrecon.io.reader import read_scan
from parsrecon.operators.fourier import crop, ifft2c
from parsrecon.simulation.synthetic import phantom

_OPEN_SCANS = 8
_CACHED_BYTES = 2 << 30
_VALIDATION_SHARE = 0.1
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
) -> tuple[list[TrainingSlice], list[TrainingSlice], str]:
    """Slices to train and to validate on, and a sentence on the latter. No sources: phantoms."""
    if held_out is None:
        return split(phantom_slices() if sources is None else load_slices(sources, open_scan))
    validation, taken = load_slices(held_out, open_scan), {s.path.resolve() for s in held_out}
    kept = [source for source in sources or () if source.path.resolve() not in taken]
    training = phantom_slices() if sources is None else load_slices(kept, open_scan)
    return training, validation, f"validating on the {len(validation)} slices given"


def load_slices(sources: Iterable[Source], open_scan: Opener) -> list[TrainingSlice]:
    """Every slice of every source. Up to 2 GiB of them stay in memory once read."""
    opened = functools.lru_cache(_OPEN_SCANS)(open_scan)
    cache: dict[tuple[Source, int, Any], np.ndarray] = {}
    cached_bytes = 0

    def load(source: Source, index: int, read: Callable[[Scan, int], np.ndarray]) -> np.ndarray:
        nonlocal cached_bytes
        if (source, index, read) in cache:
            return cache[source, index, read]
        try:
            image = read(opened(source), index)
        except InputError as error:
            raise InputError(f"{source.path}: {error}") from error
        if cached_bytes < _CACHED_BYTES:
            cache[source, index, read] = image
            cached_bytes += image.nbytes
        return image

    slices = []
    for source in sources:
        try:
            scan = opened(source)
            if scan.is_undersampled:
                raise InputError(
                    f"it is undersampled {scan.acceleration:.2f}×; train on fully sampled scans"
                )
        except InputError as error:
            if source.was_found and isinstance(error, NotAScanError):
                continue
            raise InputError(f"{source.path}: {error}") from error
        for index in range(len(scan)):
            loader = functools.partial(load, source, index, _target)
            coils = functools.partial(load, source, index, _coil_images) if scan.coils > 1 else None
            slices.append(TrainingSlice(loader, str(source.path), subject_of(source.name), coils))
            # Image files are open and unpacked now, and would be slow to come back to.
            if scan.from_images and cached_bytes < _CACHED_BYTES:
                loader()
    if not slices:
        raise InputError("no scans were found to train or validate on")
    return slices


def _target(scan: Scan, index: int) -> np.ndarray:
    if scan.simulated and scan.reference:
        return scan.reference[index]
    # The strongest virtual coil has a real scan's phase, and its shading and noise.
    images = _coil_images(scan, index)
    return np.tensordot(compression_matrix(images, 1)[0].astype(np.complex64), images, 1)


def _coil_images(scan: Scan, index: int) -> np.ndarray:
    return crop(ifft2c(scan.read(index)[0]), scan.image_shape).copy()


def phantom_slices(count: int = 200, seed: int = 0) -> list[TrainingSlice]:
    """Generated images, each a subject of its own."""

    @functools.cache
    def load(index: int) -> np.ndarray:
        return phantom((192, 192), np.random.default_rng([seed, index]))

    return [TrainingSlice(functools.partial(load, at), str(at), str(at)) for at in range(count)]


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
