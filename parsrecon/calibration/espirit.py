"""Coil maps from the fully sampled centre of k-space, by ESPIRiT (Uecker et al., 2014)."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from parsrecon.errors import InputError

_CALIBRATION_AREA = 24 * 24
_LONGEST_SIDE = 48
_SHORTEST_SIDE = 6
_KERNEL_SIDE = 6
_SIGNAL_THRESHOLD = 1e-3
"""Eigenvalues of the calibration matrix's Gram matrix below this share of the largest are noise."""
_SUPPORT_THRESHOLD = 0.8
_COARSE_SIDE = 48
"""Maps are smooth, so they are solved on a grid of this side and interpolated."""


def calibration_region(mask: np.ndarray) -> tuple[slice, slice]:
    """A fully sampled box about the centre: as square as it can be, and no larger than needed."""
    low = [size // 2 for size in mask.shape]
    high = [at + 1 for at in low]
    growing = bool(mask[low[0], low[1]])
    while growing and (high[0] - low[0]) * (high[1] - low[1]) < _CALIBRATION_AREA:
        growing = False
        for edge, step in ((low, -1), (high, 1)):
            for axis in (0, 1):
                edge[axis] += step
                fits = low[axis] >= 0 and high[axis] <= min(
                    mask.shape[axis], low[axis] + _LONGEST_SIDE
                )
                if fits and mask[low[0] : high[0], low[1] : high[1]].all():
                    growing = True
                else:
                    edge[axis] -= step
    return slice(low[0], high[0]), slice(low[1], high[1])


def espirit_maps(kspace: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """One set of maps for (coil, row, column) k-space: of norm 1 on the object, 0 around it."""
    block = kspace[:, *calibration_region(mask)].astype(np.complex128)
    if min(block.shape[1:]) < _SHORTEST_SIDE:
        raise InputError(
            f"it has {len(kspace)} coils, but no coil maps and no calibration region of "
            f"{_SHORTEST_SIDE}x{_SHORTEST_SIDE} or more; give --maps, or use -m zero-filled"
        )
    if not block.any():
        return np.zeros_like(kspace)
    coarse = [min(_COARSE_SIDE, size) for size in mask.shape]
    values, vectors = np.linalg.eigh(_image_space_operator(block, coarse))
    maps, strength = (
        np.moveaxis(vectors[..., -1], -1, 0).astype(np.complex64),
        values[None, ..., -1],
    )
    for axis in (1, 2):
        maps, strength = (_interpolate(part, axis, kspace.shape[axis]) for part in (maps, strength))

    # An eigenvector's phase is arbitrary: tie it to the strongest virtual coil.
    strongest = np.linalg.svd(block.reshape(len(block), -1), full_matrices=False)[0][:, 0]
    phase = np.angle(np.tensordot(strongest.conj().astype(np.complex64), maps, 1))
    return normalise_maps(maps * (np.exp(-1j * phase) * (strength[0] > _SUPPORT_THRESHOLD)))


def normalise_maps(maps: np.ndarray) -> np.ndarray:
    """Make Σ|S|² just under 1 wherever any coil sees anything, as the certificate needs."""
    size = np.sqrt(np.sum(np.abs(maps).astype(np.float64) ** 2, 0))
    factor = np.divide(1 - 2e-7, size, out=np.zeros_like(size), where=size > 1e-30)
    return (maps * factor.astype(np.float32)).astype(np.complex64, copy=False)


def _image_space_operator(block: np.ndarray, grid: list[int]) -> np.ndarray:
    """The projection on the signal's patches, as a (coil, coil) matrix at each point of `grid`."""
    coils, (height, width) = len(block), (min(_KERNEL_SIDE, size // 2) for size in block.shape[1:])
    patches = np.moveaxis(sliding_window_view(block, (height, width), (1, 2)), 0, 2)
    patches = patches.reshape(-1, coils * height * width)
    _, singular, kernels = np.linalg.svd(patches / np.abs(patches).max(), full_matrices=False)
    kernels = kernels[singular**2 > _SIGNAL_THRESHOLD * singular[0] ** 2]
    projection = (kernels.T @ kernels.conj()).reshape(coils, height, width, coils, height, width)

    by_lag = np.zeros((2 * height - 1, 2 * width - 1, coils, coils), complex)
    for row, column in np.ndindex(height, width):
        part = projection[..., row, column].transpose(1, 2, 0, 3)
        by_lag[height - 1 - row :, width - 1 - column :][:height, :width] += part
    down, across = (
        np.exp(
            2j * np.pi * np.outer((np.arange(size) - size // 2) / size, np.arange(1 - side, side))
        )
        for size, side in zip(grid, (height, width), strict=True)
    )
    return np.einsum("ra,cb,abij->rcij", down, across, by_lag, optimize=True) / (height * width)


def _interpolate(vectors: np.ndarray, axis: int, size: int) -> np.ndarray:
    """Linearly and periodically, with each pair of neighbours first turned to the same phase."""
    following = np.roll(vectors, -1, axis)
    if np.iscomplexobj(vectors):
        following = following * np.exp(1j * np.angle(np.sum(vectors * following.conj(), 0)))
    count = vectors.shape[axis]
    place = (np.arange(size) - size // 2) * count / size + count // 2
    below = np.floor(place).astype(int)
    share = (place - below).astype(np.float32).reshape((-1, 1) if axis == 1 else -1)
    return vectors.take(below, axis, mode="wrap") + share * (following - vectors).take(
        below, axis, mode="wrap"
    )
