"""The proximal operators of compressed sensing, on complex images with periodic edges."""

import math
from collections.abc import Iterator
from functools import reduce
from operator import add, mul

from parsrecon.core.arrays import Array, ops_for, squared_modulus, times

_ROOT_3 = math.sqrt(3)
_DAUBECHIES = tuple(tap / 8 for tap in (1 + _ROOT_3, 3 + _ROOT_3, 3 - _ROOT_3, 1 - _ROOT_3))
_HAAR = (0.5, 0.5)
# Low-pass taps, finest level first. A smooth wavelet suits the finest detail, and Haar the edges.
_LEVELS = (_DAUBECHIES, _HAAR, _HAAR)
_COARSER_THRESHOLD = 0.6
_TV_INNER_STEPS = 3


def _clip(values: Array, squares: Array, limit: Array) -> Array:
    ops = ops_for(values)
    return times(values, limit * ops.rsqrt(ops.maximum(squares, limit * limit)))


def shrink_wavelets(image: Array, threshold: Array) -> Array:
    """Soft-threshold the details of an undecimated wavelet transform.

    That is the mean over every shift of the orthonormal transform, so it leaves no blocks and
    takes any image size.
    """
    return image - _small_details(image, threshold, 0)


def _small_details(band: Array, threshold: Array, level: int) -> Array:
    ops, gap, low_taps = ops_for(band), 2**level, _LEVELS[level]
    high_taps = [(-1) ** at * tap for at, tap in enumerate(reversed(low_taps))]

    def shift(values: Array, taps: int, axis: int) -> Array:
        return ops.roll(values, taps * gap, axis) if taps else values

    def split(values: Array, axis: int) -> Iterator[Array]:
        shifted = [shift(values, at, axis) for at in range(len(low_taps))]
        return (reduce(add, map(mul, shifted, taps)) for taps in (low_taps, high_taps))

    def merge(low: Array, high: Array, axis: int) -> Array:
        pairs = enumerate(zip(low_taps, high_taps, strict=True))
        return reduce(add, (shift(low * a + high * b, -at, axis) for at, (a, b) in pairs))

    smooth, *details = (part for half in split(band, -2) for part in split(half, -1))
    across, down, both = (_clip(part, squared_modulus(part), threshold) for part in details)
    is_last = level + 1 == len(_LEVELS)
    smooth = (
        0 * smooth if is_last else _small_details(smooth, threshold * _COARSER_THRESHOLD, level + 1)
    )
    return merge(merge(smooth, across, -1), merge(down, both, -1), -2)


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
        dual = _clip(dual, ops.sum(squared_modulus(dual), 0), threshold)
    return estimate(dual), dual
