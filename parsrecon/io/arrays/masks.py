"""Masks as files store them."""

import numpy as np

from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.stored import StoredArray
from parsrecon.simulation.undersampling import fit_mask


def as_mask(values: np.ndarray) -> np.ndarray:
    """Booleans from 0 and one other value, such as 1 or 255, in any type."""
    sizes = np.abs(values.astype(np.complex128))
    sampled = sizes > sizes.max() / 2
    if not np.allclose(sizes, sampled * sizes.max(), rtol=0, atol=1e-3 * sizes.max()):
        raise InputError("a mask holds 0 and one other value, and this one has more")
    return sampled


def stored_masks(stored: StoredArray, kspace: Stack) -> Stack:
    """From one mask for all slices, or one for each."""
    slices, grid = len(kspace), (kspace.shape[2], kspace.shape[3])
    if slices > 1 and stored.shape == (slices, *grid):
        return Stack(stored.shape, lambda at: as_mask(stored.read((at, slice(None), slice(None)))))
    return Stack.repeat(fit_mask(as_mask(stored.load()), grid), slices)
