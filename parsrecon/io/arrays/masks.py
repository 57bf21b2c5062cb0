"""Masks as files store them."""

import numpy as np

from parsrecon.data.fitting import fit_masks
from parsrecon.data.limits import MAX_SIDE
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.stored import StoredArray


def as_mask(values: np.ndarray) -> np.ndarray:
    """Booleans from 0 and one other value, such as 1 or 255, in any type."""
    sizes = np.abs(values.astype(np.result_type(values, np.float32)))
    sampled = sizes > sizes.max() / 2
    if not np.allclose(sizes, sampled * sizes.max(), rtol=0, atol=1e-3 * sizes.max()):
        raise InputError("a mask holds 0 and one other value, and this one has more")
    return sampled


def load_mask(stored: StoredArray) -> np.ndarray:
    if not all(stored.shape) or sorted((1, 1, *stored.shape))[-2] > MAX_SIDE:
        raise InputError(
            f"its mask has shape {stored.shape}, and sides of 1 to {MAX_SIDE} are allowed"
        )
    return as_mask(stored.load())


def stored_masks(stored: StoredArray, kspace: Stack, frames: int = 1) -> Stack:
    """From one mask for all slices, or one for each slice or frame."""
    slices, grid = len(kspace), (kspace.shape[2], kspace.shape[3])
    if slices > 1 and stored.shape == (slices, *grid):
        return Stack(stored.shape, lambda at: as_mask(stored.read((at, slice(None), slice(None)))))
    return fit_masks(load_mask(stored), grid, slices, frames)
