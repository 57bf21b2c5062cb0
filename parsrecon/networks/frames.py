"""Turning any bank of filters into a Parseval frame, by whitening it in k-space."""

import functools
import math

import numpy as np

from parsrecon.backend.arrays import Array, ops_for

POWER_FLOOR = 1e-3
"""Added to the bank's power before dividing by it. It also outweighs float32's rounding."""


def power_spectrum(filters: Array, shape: tuple[int, ...]) -> Array:
    """The summed power p of (batch, scale, filter, tap) square kernels, on an uncentred grid.

    With W their circular convolutions, each on its scale's grid, ‖W / √(p + `POWER_FLOOR`)‖ < 1.
    """
    ops, (batch, scales, _, taps) = ops_for(filters), filters.shape
    size = math.isqrt(taps)
    # The summed power is the Fourier transform of the summed autocorrelation.
    products = ops.reshape(ops.transpose(filters, (0, 1, 3, 2)) @ filters, (-1, taps * taps))
    lags = products @ ops.real_like(_lag_of_each_tap_pair(size), filters)
    lags = ops.reshape(lags, (batch, scales, 1, 2 * size - 1, 2 * size - 1))
    down, across = (_waves(length, size, scales) for length in shape)
    halves = ops.reshape(lags @ ops.real_like(across, filters), (batch, -1, shape[1]))
    down = down * np.array([1, -1])[:, None, None]
    return ops.real_like(down.reshape(-1, shape[0]).T, filters) @ halves


def to_coarse(spectra: Array, coarse: tuple[int, ...]) -> Array:
    """The low frequencies of uncentred spectra, as those of a coarser grid."""
    ops, (rows, columns) = ops_for(spectra), coarse
    spectra = ops.concat([spectra[..., : (rows + 1) // 2, :], spectra[..., -(rows // 2) :, :]], -2)
    return ops.concat([spectra[..., : (columns + 1) // 2], spectra[..., -(columns // 2) :]], -1)


def from_coarse(spectra: Array, shape: tuple[int, ...]) -> Array:
    """The adjoint of `to_coarse`."""
    ops, (*outer, rows, columns) = ops_for(spectra), spectra.shape
    half, gap = (columns + 1) // 2, ops.zeros((*outer, rows, shape[1] - columns), spectra.dtype)
    spectra = ops.concat([spectra[..., :half], gap, spectra[..., half:]], -1)
    half, gap = (rows + 1) // 2, ops.zeros((*outer, shape[0] - rows, shape[1]), spectra.dtype)
    return ops.concat([spectra[..., :half, :], gap, spectra[..., half:, :]], -2)


@functools.lru_cache(64)
def taper(coarse: tuple[int, ...]) -> np.ndarray:
    """Falls to zero at a coarse grid's highest frequencies, so that cutting there does not ring."""
    return np.outer(*map(_taper, coarse))


def _taper(length: int) -> np.ndarray:
    return np.cos(np.pi * np.fft.fftfreq(length))


@functools.cache
def _lag_of_each_tap_pair(size: int) -> np.ndarray:
    rows, columns = np.divmod(np.arange(size * size), size)
    down, across = (np.subtract.outer(at, at).ravel() + size - 1 for at in (rows, columns))
    return np.eye((2 * size - 1) ** 2)[down * (2 * size - 1) + across]


@functools.lru_cache(64)
def _waves(length: int, size: int, scales: int) -> np.ndarray:
    """Cosines and sines, (scale, 2, lag, frequency), weighted by each scale's squared taper."""
    waves = np.zeros((scales, 2, 2 * size - 1, length))
    for scale in range(scales):
        frequencies = np.fft.fftfreq(coarse := length >> scale)
        angles = 2 * np.pi * np.outer(np.arange(1 - size, size), frequencies)
        weights = _taper(coarse) ** 2 if scale else 1
        places = np.rint(frequencies * coarse).astype(int)
        waves[scale][..., places] = weights * np.stack([np.cos(angles), np.sin(angles)])
    return waves


@functools.cache
def cosine_basis(size: int) -> np.ndarray:
    """The orthonormal 2-D DCT as (filter, tap), smoothest first."""
    waves = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    roughness = np.add.outer(np.arange(size) ** 2, np.arange(size) ** 2)
    return np.kron(waves, waves)[np.argsort(roughness, axis=None, kind="stable")]
