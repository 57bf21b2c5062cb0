"""Which readouts each image estimates its coil maps from."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from parsrecon.calibration.block import calibration_block
from parsrecon.errors import InputError
from parsrecon.io.readouts.grid import Grid
from parsrecon.io.readouts.images import Key, by_image
from parsrecon.io.readouts.table import Encoding, Role

Parts = list[tuple[Grid, np.ndarray]]
"""Readouts that fill one k-space together, each set with the grid that places it."""


def reference_grid(
    references: np.ndarray, own: Encoding, grid: Grid, encoding: Encoding, image: np.ndarray
) -> Grid:
    """The grid that lines up `references`, of the encoding `own`, with the image's readouts."""
    if references["coils"].max() != image["coils"][0] or np.ptp(references["coils"]):
        raise InputError("its calibration lines come from other coils than its image")
    centres = list(grid.centres)
    if references["encoding"][0] != image["encoding"][0]:
        axes = 3 if grid.shape[2] > 1 else 2
        if not np.allclose(own.encoded_mm[:axes], encoding.encoded_mm[:axes], rtol=0.01):
            raise InputError("its calibration lines have another field of view than its image")
        centres = [own.centre(1), own.centre(2)]
    for axis, (counters, centre) in enumerate(zip(references["steps"].T, centres, strict=True)):
        # Some converters number a reference scan from 0, whatever the header says.
        low, high = counters.min(), counters.max()
        is_renumbered = low == 0 and high < image["steps"][:, axis].max() - 1
        if is_renumbered or not low <= centre <= high:
            centres[axis] = int(low + high + 1) // 2
    placed = replace(grid, centres=tuple(centres))
    placed.check(references)
    return placed


def calibration_parts(
    images: dict[Key, np.ndarray], grid: Grid, references: Parts, encoding: Encoding
) -> tuple[list[Parts] | None, list[str]]:
    """For each image, the readouts to calibrate from, and notes. None if each has its own."""
    flagged: dict[Key, Parts] = {}
    for its_grid, readouts in references:
        for key, group in by_image(readouts).items():
            flagged.setdefault(key, []).append((its_grid, group))
    own = {key: _best(grid, images.get(key), flagged.get(key, [])) for key in {**flagged, **images}}
    donors: dict[int, list[Key]] = {}
    pools: dict[Key, list[np.ndarray]] = {}
    for key in sorted(own):
        if own[key]:
            donors.setdefault(key[-1], []).append(key)
        if key in images:
            pools.setdefault(_pool(key, encoding), []).append(images[key])

    @functools.cache
    def borrowed(contrast: int, number: int) -> Parts:
        return own[min(donors[number], key=lambda key: key[1] != contrast)]

    @functools.cache
    def summed(pool: Key) -> Parts:
        parts = [(grid, np.concatenate(pools[pool]))]
        return parts if _has_block(parts) else []

    chosen, notes = [], set()
    for key, image in images.items():
        if parts := own[key]:
            pass
        elif key[-1] in donors:
            parts = borrowed(key[1], key[-1])
        elif parts := summed(_pool(key, encoding)):
            notes.add("no frame has calibration lines, so coil maps come from the frames' mean")
        chosen.append(parts or [(grid, image)])
    is_own = (
        len(parts) == 1 and parts[0][1] is image
        for parts, image in zip(chosen, images.values(), strict=True)
    )
    return None if all(is_own) else chosen, list(notes)


def _pool(key: Key, encoding: Encoding) -> Key:
    """Frames of one slice and one contrast show the same picture, and can be summed."""
    return (key[-1],) if encoding.interleaves_contrasts else (key[-1], key[1])


def _best(grid: Grid, image: np.ndarray | None, flagged: Parts) -> Parts:
    return next(filter(_has_block, _candidates(grid, image, flagged)), [])


def _candidates(grid: Grid, image: np.ndarray | None, flagged: Parts) -> Iterator[Parts]:
    """A reference scan may have another contrast, so as few image lines as possible join it."""
    if flagged:
        yield flagged
    if image is not None:
        shared = image[image["role"] == Role.IMAGE_AND_CALIBRATION]
        if flagged and len(shared):
            yield [*flagged, (grid, shared)]
        yield [*flagged, (grid, image)]


def _has_block(parts: Parts) -> bool:
    sampled = np.logical_or.reduce([grid.mask(readouts) for grid, readouts in parts])
    return _is_usable(np.packbits(sampled).tobytes(), sampled.shape)


# Most images of a scan share a few patterns.
@functools.lru_cache(64)
def _is_usable(bits: bytes, shape: tuple[int, int]) -> bool:
    sampled = np.unpackbits(np.frombuffer(bits, np.uint8), count=shape[0] * shape[1])
    return calibration_block(sampled.reshape(shape)).is_usable
