"""Checking arrays that come with k-space, and bringing them to its shape."""

from collections.abc import Sequence

import numpy as np

from parsrecon.data.stack import Stack
from parsrecon.errors import InputError


def fit_mask(mask: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """A (row, column) boolean mask from one that may give only columns or only rows."""
    flat = mask.reshape((1, *mask.shape)[-2:]) if set(mask.shape[:-2]) <= {1} else mask
    if flat.ndim != 2 or any(
        size not in (1, side) for size, side in zip(flat.shape, grid, strict=True)
    ):
        raise InputError(
            f"a mask of shape {mask.shape} does not fit k-space of {grid[0]}x{grid[1]}; "
            f"make one with `parsrecon mask --shape {grid[0]}x{grid[1]}`"
        )
    return np.broadcast_to(flat != 0, grid)


def fit_masks(mask: np.ndarray, grid: tuple[int, int], slices: int, frames: int) -> Stack:
    """Every slice's mask, from one for all, or from a first or last axis of frames or slices."""
    for axis in (0, -1) if mask.ndim == 3 and 1 not in (mask.shape[0], mask.shape[-1]) else ():
        each = np.moveaxis(mask, axis, 0)
        if len(each) in (slices, frames) and each.shape[1:] == grid:
            return Stack.of(each != 0).select([at * len(each) // slices for at in range(slices)])
    return Stack.repeat(fit_mask(mask, grid), slices)


def maps_for(maps: Stack | np.ndarray, shape: tuple[int, ...]) -> Stack:
    """(slice, set, coil, row, column) maps for k-space of `shape`.

    They may lack the axes of slices and sets, have one slice for all, or have their coils last.
    """
    given = maps.shape
    if not isinstance(maps, Stack):
        maps = Stack.of(finite_complex("coil maps", maps)[(None,) * max(0, 4 - len(given))])
    if maps.shape[-3:] != shape[1:] and maps.shape[-3:] == (*shape[2:], shape[1]):
        maps = maps.map(lambda part: np.moveaxis(part, -1, -3), (*maps.shape[1:-3], *shape[1:]))
    if len(maps.shape) == 4:
        maps = maps.map(lambda part: part[None], (1, *maps.shape[1:]))
    if maps.shape[2:] != shape[1:] or len(maps) not in (1, shape[0]) or not maps.shape[1]:
        raise InputError(f"coil maps of shape {given} do not fit k-space of {shape}")
    return maps if len(maps) == shape[0] else maps.select([0] * shape[0])


def levels_for(stored: Sequence[float | None] | None, slices: int) -> Stack | None:
    """Noise levels as `stored_levels` gives them, repeated for every frame."""
    if stored is None:
        return None
    levels = np.array(stored, np.float32)
    if not len(levels) or slices % len(levels) or (levels < 0).any() or np.isinf(levels).any():
        raise InputError("the noise levels that are stored with the coil maps do not fit it")
    return Stack.of(np.resize(levels, slices))


def finite_complex(name: str, values: np.ndarray) -> np.ndarray:
    values = np.asarray(values, np.complex64)
    if not np.isfinite(values).all():
        raise InputError(f"there is NaN or infinity in the {name}; replace those values")
    return values
