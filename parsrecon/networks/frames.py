"""Turning any bank of filters into a Parseval frame, by whitening it in k-space."""

import functools

import numpy as np

from parsrecon.backend.arrays import Array, ops_for

POWER_FLOOR = 1e-3
"""Added to the bank's power before dividing by it. It also outweighs float32's rounding."""


def whitening(filters: Array, shape: tuple[int, ...]) -> Array:
    """The k-space weights G for which ‖W G‖ < 1, W being the circular convolution by `filters`.

    `filters` is (batch, filter, tap), for square kernels. G is (batch, row, column), uncentred:
    one over the root of the filters' summed power at each frequency.
    """
    ops = ops_for(filters)
    batch, _, taps = filters.shape
    size = round(taps**0.5)
    # The summed power is the Fourier transform of the summed autocorrelation.
    products = ops.reshape(ops.transpose(filters, (0, 2, 1)) @ filters, (batch, taps * taps))
    lags = products @ ops.real_like(_lag_of_each_tap_pair(size), filters)
    lags = ops.reshape(lags, (batch, 1, 2 * size - 1, 2 * size - 1))
    down, across = (_waves(length, size) for length in shape)
    halves = ops.reshape(lags @ ops.real_like(across, filters), (batch, -1, shape[1]))
    power = ops.real_like(np.concatenate([down[0], -down[1]]).T, filters) @ halves
    return ops.rsqrt(power + POWER_FLOOR)


@functools.cache
def _lag_of_each_tap_pair(size: int) -> np.ndarray:
    rows, columns = np.divmod(np.arange(size * size), size)
    down, across = (np.subtract.outer(at, at).ravel() + size - 1 for at in (rows, columns))
    return np.eye((2 * size - 1) ** 2)[down * (2 * size - 1) + across]


@functools.lru_cache(64)
def _waves(length: int, size: int) -> np.ndarray:
    """Cosines and sines, (2, lag, frequency)."""
    angles = 2 * np.pi * np.outer(np.arange(1 - size, size), np.fft.fftfreq(length))
    return np.stack([np.cos(angles), np.sin(angles)])


@functools.cache
def cosine_basis(size: int) -> np.ndarray:
    """The orthonormal 2-D DCT as (filter, tap), smoothest first."""
    waves = np.cos(np.pi * np.outer(np.arange(size), np.arange(size) + 0.5) / size)
    waves /= np.linalg.norm(waves, axis=1, keepdims=True)
    roughness = np.add.outer(np.arange(size) ** 2, np.arange(size) ** 2)
    return np.kron(waves, waves)[np.argsort(roughness, axis=None, kind="stable")]
