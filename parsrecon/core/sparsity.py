"""The proximal operators of compressed sensing, on complex images with periodic edges."""

import functools
import math

import numpy as np

from parsrecon.core.arrays import Array, clip, ops_for, squared_modulus, times

_ROOT_3 = math.sqrt(3)
_DAUBECHIES = tuple(tap / 8 for tap in (1 + _ROOT_3, 3 + _ROOT_3, 3 - _ROOT_3, 1 - _ROOT_3))
_HAAR = (0.5, 0.5)
# Low-pass taps, finest level first. A smooth wavelet suits the finest detail, and Haar the edges.
_LEVELS = (_DAUBECHIES, _HAAR, _HAAR)
_COARSER_THRESHOLD = 0.6
_TV_INNER_STEPS = 3


def shrink_wavelets(image: Array, threshold: Array) -> Array:
    """Soft-threshold the details of an undecimated wavelet transform.

    That is the mean over every shift of the orthonormal transform, so it leaves no blocks and
    takes any image size.
    """
    ops = ops_for(image)
    spectrum = remaining = ops.fft2(image)
    for level, bands in enumerate(_detail_bands(tuple(image.shape[-2:]))):
        for band in bands:
            detail = ops.ifft2(spectrum * band)
            small = clip(detail, squared_modulus(detail), threshold * _COARSER_THRESHOLD**level)
            remaining = remaining - ops.fft2(small) * band.conj()
    return ops.ifft2(remaining)


@functools.lru_cache(4)
def _detail_bands(shape: tuple[int, ...]) -> list[np.ndarray]:
    """For each level, the frequency responses of its three detail filters."""
    levels, smooth = [], np.ones(shape, complex)
    for level, taps in enumerate(_LEVELS):
        pair = np.array([taps, [(-1) ** at * tap for at, tap in enumerate(reversed(taps))]])
        delays = -2j * np.pi * 2**level * np.arange(len(taps))
        down, across = (pair @ np.exp(np.outer(delays, np.fft.fftfreq(size))) for size in shape)
        smooth, *details = (smooth * np.outer(a, b) for a in down for b in across)
        levels.append(np.array(details, np.complex64))
    return levels


def shrink_variation(image: Array, dual: Array, threshold: Array) -> tuple[Array, Array]:
    """A few steps towards the prox of isotropic total variation (Chambolle, 2005).

    `dual` is (2, *image.shape): zeros at first, then what the last call returned.
    """
    ops = ops_for(image)

    def estimate(dual: Array) -> Array:
        down, across = ops.unstack(dual, axis=0)
        return image - (ops.roll(down, 1, -2) - down + ops.roll(across, 1, -1) - across)

    for _ in range(_TV_INNER_STEPS):
        current = estimate(dual)
        slopes = ops.stack([ops.roll(current, -1, axis) - current for axis in (-2, -1)])
        dual = dual + times(slopes, 0.2)
        dual = clip(dual, ops.sum(squared_modulus(dual), 0), threshold)
    return estimate(dual), dual
