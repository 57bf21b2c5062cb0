"""Weights for the samples of a trajectory, which crowd together at the centre of k-space."""

import math

import numpy as np

from parsrecon.operators.fourier import fft2c
from parsrecon.operators.nufft import (
    ROUGH,
    Grid,
    circulant_spectrum,
    nufft,
    point_spread,
)

_DENSITY_STEPS = 5
_LEVELLING_STEPS = 2
_REACH = 3


def density_weights(points: np.ndarray, grid: Grid) -> np.ndarray:
    """The area of k-space that each of (point, 2) stands for, in cells of the grid, and 1 at most.

    It is the iteration of Pipe and Menon (1999), with the squared spectrum of the field of view as
    its kernel (Johnson and Pipe, 2009).
    """
    weights = np.ones(len(points), np.float32)
    for _ in range(_DENSITY_STEPS):
        weights /= _density(points, weights, grid)
    return weights


def in_cells(points: np.ndarray, weights: np.ndarray, grid: Grid) -> np.ndarray:
    """Given weights, scaled as `density_weights` are: the centre of k-space keeps its size."""
    central = np.argsort(np.hypot(*points.T))[: max(1, len(points) // 20)]
    density = _density(points, weights, grid)[central]
    return weights / np.float32(np.average(density, weights=weights[central] + 1e-30))


def coverage(points: np.ndarray, weights: np.ndarray, grid: Grid) -> np.ndarray:
    """(row, column): how much of each cell of k-space the samples measure, from 0 to 1."""
    tapered = _tapered_spread(points, weights, grid)
    for axis, size in enumerate(grid):
        # Lags that are one field of view apart look alike to a frequency of the grid.
        lags = np.moveaxis(tapered, axis, 0)
        folded = lags[size - 1 :] + np.concatenate([0 * lags[:1], lags[: size - 1]])
        tapered = np.moveaxis(np.roll(folded, size // 2, 0), 0, axis)
    return np.clip(fft2c(tapered).real * math.sqrt(math.prod(grid)), 0, 1).astype(np.float32)


def levelled(points: np.ndarray, weights: np.ndarray, grid: Grid, level: float) -> np.ndarray:
    """The weights, lowered wherever the circulant's spectrum passes `level`.

    Its highest peak limits the norm. Dividing all weights by that would shorten the data step
    everywhere, for the sake of a few places.
    """
    for _ in range(_LEVELLING_STEPS):
        peaks = circulant_spectrum(point_spread(points, weights, grid, ROUGH))
        if peaks.max() <= level:
            break
        shifts = range(-_REACH, _REACH + 1)
        for join in (np.max, np.mean):
            for axis in (0, 1):
                peaks = join([np.roll(peaks, shift, axis) for shift in shifts], 0)
        cells = np.rint(points * np.divide(peaks.shape, grid)).astype(int) % peaks.shape
        weights = weights / np.maximum(peaks[cells[:, 0], cells[:, 1]] / level, 1)
    return weights


def _density(points: np.ndarray, weights: np.ndarray, grid: Grid) -> np.ndarray:
    """The weights, blurred by the kernel, at each point."""
    blurred = nufft(_tapered_spread(points, weights, grid), points, grid, ROUGH).real
    # The kernel is positive, so only the NUFFT's error can put this below a point's own weight.
    return np.maximum(blurred * np.float32(math.sqrt(math.prod(grid))), weights)


def _tapered_spread(points: np.ndarray, weights: np.ndarray, grid: Grid) -> np.ndarray:
    down, across = (1 - np.abs(np.arange(1 - size, size, dtype=np.float32)) / size for size in grid)
    return point_spread(points, weights, grid, ROUGH) * np.outer(down, across)
