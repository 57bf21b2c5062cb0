"""Coil maps from the calibration block, by a soft form of ESPIRiT (Uecker et al., 2014).

ESPIRiT decides which singular values count, where the object ends and how many sets of maps there
are, and each decision makes the image jump. Here each is a smooth weight. No eigenvector is ever
computed, so the maps are continuous in the data, and have a gradient.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from parsrecon.backend.arrays import (
    Array,
    conjugate_transpose,
    norm,
    ops_for,
    squared_modulus,
    times,
)
from parsrecon.calibration.noise import noise_variance
from parsrecon.errors import InputError
from parsrecon.operators.sensitivities import SHORTEST_SIDE, Block, Sensitivities

_KERNEL_SIDE = 6
_SIGNAL_THRESHOLD = 2.5e-4
"""An eigenvalue of the patches' Gram matrix counts half at this share of the matrix's norm."""
_COARSE_SIDE = 48
"""Maps are smooth, so they are solved on a grid of this side and interpolated."""
_FIRST_RISE, _SECOND_RISE = (0.58, 0.88), (0.67, 0.93)
"""A weight rises from 0 to 1 as the first or second eigenvalue goes through this range."""
SETS = 3
"""The first is the object in view. The others share what folds in: any one field of unit vectors
can have a singular point, where a small change of the data would change it greatly."""
_FADE = 0.1
"""A set fades where the vector that gives its phase is below this share of its typical size."""


class CoarseMaps(NamedTuple):
    """All that the calibration finds. It is small, and the maps are interpolated from it."""

    fields: Array
    """(field, row, column) on a coarse grid: a vector of coils for each set, then two weights."""
    noise: Array
    """(1,): the norm of the whole grid's noise, over that of the block."""

    def sensitivities(self, block: Block, grid: tuple[int, ...], like: Array) -> Sensitivities:
        """In the precision of `like`."""
        maps = interpolate_maps(self.fields, grid, like)
        return Sensitivities(maps[None], block, ops_for(maps).real_like(self.noise, maps))


def estimate_sensitivities(samples: Array, block: Block, grid: tuple[int, ...]) -> Sensitivities:
    """The sets of maps, from the block's (1, coil, row, column) samples.

    The first set carries the image's phase.
    """
    if not block.is_usable:
        raise InputError(
            f"it has {samples.shape[1]} coils, but no coil maps and no calibration region of "
            f"{SHORTEST_SIDE}x{SHORTEST_SIDE} or more; give --maps, or use -m zero-filled"
        )
    return coarse_maps(samples, block, grid).sensitivities(block, grid, samples)


def coarse_maps(samples: Array, block: Block, grid: tuple[int, ...]) -> CoarseMaps:
    ops, coils = ops_for(samples), samples.shape[1]
    # In float32, the inverse below would add rounding that passes for gain.
    samples = ops.double_precision(samples)
    samples = times(samples, 1 / (norm(samples) + 1e-200))[0]
    coarse = [min(_COARSE_SIDE, size) for size in grid]
    kernel = [min(_KERNEL_SIDE, side // 2) for side in block.shape]
    by_lag, variance = _signal_projection(samples, kernel)
    noise = ops.sqrt(ops.maximum(variance * (coils * math.prod(grid)), 1e-12))
    matrices = _at_each_pixel(by_lag, coarse)
    # Powers of these matrices keep their largest eigenvalues, and lose the others.
    second_power = matrices @ matrices
    fourth = second_power @ second_power
    eighth = fourth @ fourth

    down, across = (
        ops.complex_like(_windowed_waves(first - size // 2, side, points), samples)
        for first, size, side, points in zip(
            (block.top, block.left), grid, block.shape, coarse, strict=True
        )
    )
    image = ops.transpose(down @ samples @ ops.transpose(across), (1, 2, 0))
    # Any vector with a part along a set's direction gives that direction, and fixes its phase.
    fixed = ops.complex_like(np.exp(1j * np.outer(np.arange(coils) ** 2, [2.6, 1.0])), samples)
    vectors = ops.concat([eighth @ image[..., None], eighth @ fixed], -1)
    # With a = λ₁⁸ and b = λ₂⁸, these traces are about a + b and a² + b².
    total, squares = (ops.sum(squared_modulus(power), (2, 3)) + 1e-30 for power in (fourth, eighth))
    largest = ops.sqrt(squares)
    next_largest = ops.maximum(total**2 - squares, 1e-60) / (2 * largest)
    weights = ops.stack(
        [_rise(largest ** (1 / 8), *_FIRST_RISE), _rise(next_largest ** (1 / 8), *_SECOND_RISE)]
    )
    vectors = times(vectors, 1 / (largest[..., None, None] + 1e-3))
    fields = ops.reshape(ops.transpose(vectors, (3, 2, 0, 1)), (SETS * coils, *coarse))
    return CoarseMaps(ops.concat([fields, ops.complex(weights, 0 * weights)], 0), noise[None])


def interpolate_maps(
    fields: Array, grid: tuple[int, ...], like: Array, rows: slice = slice(None)
) -> Array:
    """(set, coil, row, column) maps in the precision of `like`, on some `rows` of the grid."""
    ops, coils = ops_for(fields), (fields.shape[0] - 2) // SETS
    down = _cubic_weights(fields.shape[1], grid[0])[rows]
    across = ops.complex_like(_cubic_weights(fields.shape[2], grid[1]).T, like)
    fine = ops.real_product(down, ops.complex_like(fields, like) @ across)

    def orthonormalise(_: object, fine: Array) -> tuple[Array]:
        weight, folded = ops.unstack(ops.clamp(ops.real(fine[-2:]), 0.0, 1 - 1e-5), axis=0)
        first, others = fine[:coils], ops.reshape(fine[coils:-2], (SETS - 1, coils, *weight.shape))
        squares = ops.sum(squared_modulus(first), 0)
        first = times(first, ops.rsqrt(ops.maximum(squares, _FADE**2)))
        rest = others - first * ops.sum(ops.conj(first) * others, 1, keepdims=True)
        # Dividing by this keeps the sets' joint norm below 1, even where the first one fades.
        size = ops.rsqrt(ops.maximum(ops.sum(ops.real(ops.conj(others) * rest), (0, 1)), _FADE**2))
        # The others take over what the first one leaves. The factor makes up for rounding.
        left = ops.clamp(200 * (1 - squares / _FADE**2), 0.0, 1.0)
        rest = times(rest, 0.9995 * ops.maximum(weight * left, folded) * size)
        return (ops.concat([times(first, weight)[None], rest], 0),)

    return ops.in_strips(orthonormalise, [fine], -2)[0]


def _rise(values: Array, low: float, high: float) -> Array:
    """0 below `low`, 1 above `high`, and smooth between."""
    share = ops_for(values).clamp((values - low) / (high - low), 0.0, 1.0)
    return share * share * (3 - 2 * share)


def _signal_projection(samples: Array, kernel: list[int]) -> tuple[Array, Array]:
    """N² / (N² + t²) by lag, for the Gram matrix N of the block's patches; the noise's variance."""
    ops, (_, rows, columns) = ops_for(samples), samples.shape
    shifts = [
        samples[:, top : top + rows - kernel[0] + 1, left : left + columns - kernel[1] + 1]
        for top, left in np.ndindex(*kernel)
    ]
    patches = ops.reshape(ops.stack(shifts), (len(shifts) * samples.shape[0], -1))
    others = conjugate_transpose(patches)
    # Both products have the same eigenvalues, so the smaller one serves.
    is_wide = patches.shape[0] <= patches.shape[1]
    gram = patches @ others if is_wide else others @ patches
    size = ops.sqrt(ops.sum(squared_modulus(gram)) + 1e-30)
    # The inverse of N - it is (N + it) / (N² + t²).
    identity, threshold = ops.complex_like(np.eye(gram.shape[0]), gram), _SIGNAL_THRESHOLD * size
    inverse = ops.inverse(gram - times(1j * identity, threshold))
    if is_wide:
        projection = identity + times(0.5j * (inverse - conjugate_transpose(inverse)), threshold)
        by_lag = _by_lag(projection, kernel)
    else:
        weighted = patches @ times(inverse + conjugate_transpose(inverse), 0.5)
        by_lag = _product_by_lag(weighted, patches, kernel)
    return by_lag, noise_variance(gram, max(patches.shape))


def _by_lag(matrix: Array, kernel: list[int]) -> Array:
    """From (tap · coil, tap · coil) to (lag, lag, coil, coil): the pairs of taps, summed by lag."""
    ops, (height, width) = ops_for(matrix), kernel
    coils = matrix.shape[0] // (height * width)
    blocks = ops.reshape(matrix, (height, width, coils, height, width, coils))
    blocks = ops.reshape(ops.transpose(blocks, (0, 3, 1, 4, 2, 5)), (height**2, -1))
    down, across = (ops.complex_like(_lag_sums(side), matrix) for side in kernel)
    summed = across @ ops.reshape(down @ blocks, (2 * height - 1, width**2, -1))
    return ops.reshape(summed, (*summed.shape[:2], coils, coils))


def _product_by_lag(left: Array, right: Array, kernel: list[int]) -> Array:
    """`_by_lag` of left · right*. With many coils, a correlation is far less work than that."""
    ops, taps, lags = ops_for(left), math.prod(kernel), [2 * side - 1 for side in kernel]
    coils = left.shape[0] // taps
    waves = np.kron(*(_waves(np.arange(side), 2 * side - 1) for side in kernel))
    first, second = (
        ops.reshape(
            ops.complex_like(waves, left) @ ops.reshape(factor, (taps, -1)), (len(waves), coils, -1)
        )
        for factor in (left, right)
    )
    back = np.kron(*(_waves(_centred(count), count) for count in lags)).conj().T / (
        len(waves) * taps
    )
    products = ops.reshape(first @ conjugate_transpose(second), (len(waves), -1))
    return ops.reshape(ops.complex_like(back, left) @ products, (*lags, coils, coils))


def _at_each_pixel(by_lag: Array, coarse: list[int]) -> Array:
    """The projection's action on images: (row, column, coil, coil), with eigenvalues of 0 to 1."""
    ops, (rows, columns, coils, _) = ops_for(by_lag), by_lag.shape
    down, across = (
        ops.complex_like(_waves(_centred(count), points), by_lag)
        for count, points in zip((rows, columns), coarse, strict=True)
    )
    half = across @ ops.reshape(by_lag, (rows, columns, -1))
    return ops.reshape(down @ ops.reshape(half, (rows, -1)), (*coarse, coils, coils))


def _centred(count: int) -> np.ndarray:
    return np.arange(count) - count // 2


def _places(points: int) -> np.ndarray:
    return _centred(points) / points


def _lag_sums(side: int) -> np.ndarray:
    """From pairs of taps to their lags."""
    pairs = np.subtract.outer(np.arange(side), np.arange(side)).ravel()
    return (_centred(2 * side - 1)[:, None] == pairs) / side


def _waves(frequencies: np.ndarray, points: int) -> np.ndarray:
    """(point, frequency), on a centred grid."""
    return np.exp(2j * np.pi * np.outer(_places(points), frequencies))


def _windowed_waves(first: int, side: int, points: int) -> np.ndarray:
    """From `side` samples that start at frequency `first` to a blurred image on the coarse grid."""
    return np.hanning(side + 2)[1:-1] * _waves(first + np.arange(side), points)


@functools.lru_cache(16)
def _cubic_weights(points: int, size: int) -> np.ndarray:
    """(size, points): periodic Catmull-Rom interpolation."""
    gaps = np.abs((np.subtract.outer(_places(size), _places(points)) + 0.5) % 1 - 0.5) * points
    near, far = (1.5 * gaps - 2.5) * gaps**2 + 1, ((2.5 - 0.5 * gaps) * gaps - 4) * gaps + 2
    return np.select([gaps < 1, gaps < 2], [near, far])
