"""The proximal operators of compressed sensing, on complex images with periodic edges."""

import math

from parsrecon.backend.arrays import (
    Array,
    clip,
    from_channels,
    ops_for,
    squared_modulus,
    times,
    to_channels,
)

Lattice = tuple[float, ...]
"""An orthogonal wavelet as a chain of rotations with delays between, given by their tangents."""

_DAUBECHIES, _HAAR = (math.sqrt(3), 2 - math.sqrt(3)), (1.0,)
# Finest level first. A smooth wavelet suits the finest detail, and Haar the edges.
_LEVELS = (_DAUBECHIES, _HAAR, _HAAR)
_COARSER_THRESHOLD = 0.6
_TV_INNER_STEPS = 3


def shrink_wavelets(image: Array, threshold: Array) -> Array:
    """Soft-threshold the details of an undecimated wavelet transform.

    That is the mean over every shift of the orthonormal transform, so it leaves no blocks and
    takes any image size.
    """
    return image - from_channels(_small_details(to_channels(image, 0), threshold, 0), 0)


def _small_details(channels: Array, threshold: Array, level: int) -> Array:
    """The image made of what shrinking removes, from this level on."""
    ops, lattice, spacing = ops_for(channels), _LEVELS[level], 2**level
    # The rotations are not normalised, which saves a product in each.
    gain = 2 * math.prod(1 + tangent**2 for tangent in lattice)
    threshold = threshold * gain

    def removed(band: Array, is_smooth: bool) -> Array:
        if not is_smooth:
            real, imag = ops.unstack(band * band, axis=0)
            return clip(band, real + imag, threshold)
        if level + 1 == len(_LEVELS):
            return 0 * band
        return _small_details(band, threshold * _COARSER_THRESHOLD, level + 1)

    def across(band: Array, is_smooth: bool) -> Array:
        low, high = _split(band, lattice, spacing, -1)
        return _merge(removed(low, is_smooth), removed(high, False), lattice, spacing, -1)

    low, high = _split(channels, lattice, spacing, -2)
    return _merge(across(low, True), across(high, False), lattice, spacing, -2) * gain**-2


def _split(signal: Array, lattice: Lattice, spacing: int, axis: int) -> tuple[Array, Array]:
    """The low-pass and the high-pass band."""
    low = high = signal
    for at, tangent in enumerate(lattice):
        low, high = _turn(low, ops_for(high).roll(high, spacing * (2 if at else 1), axis), tangent)
    return low, high


def _merge(low: Array, high: Array, lattice: Lattice, spacing: int, axis: int) -> Array:
    """The adjoint of `_split`."""
    for at, tangent in reversed(list(enumerate(lattice))):
        low, high = _turn(low, high, tangent)
        high = ops_for(high).roll(high, -spacing * (2 if at else 1), axis)
    return low + high


def _turn(first: Array, second: Array, tangent: float) -> tuple[Array, Array]:
    if tangent == 1:
        return first + second, first - second
    return first + tangent * second, tangent * first - second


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
