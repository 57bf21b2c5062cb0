"""The non-uniform Fourier transform, on FINUFFT, and the spectrum of its normal operator.

A point of k-space is a pair of frequencies, down the rows and across the columns, in cycles for
each field of view. At whole numbers, the transform equals `fft2c`.
"""

import itertools
import math
from typing import Any

import numpy as np

from parsrecon.backend.threads import for_each, usable_cores

TOLERANCE = 1e-10
"""The most that an entry of the transform's matrix is off by, as a share of its size."""
ROUGH = 1e-3
"""A tolerance for what only shapes the weights, on which no proof rests."""
Grid = tuple[int, ...]


def nufft(
    images: np.ndarray, points: np.ndarray, grid: Grid, tolerance: float = TOLERANCE
) -> np.ndarray:
    """(..., row, column) images to (..., point) samples, for (point, 2) `points`.

    `grid` has the pixels of one field of view. Larger images reach beyond it.
    """
    return _transform(2, images, points, grid, images.shape[-2:], tolerance)


def nufft_adjoint(
    samples: np.ndarray,
    points: np.ndarray,
    grid: Grid,
    shape: Grid | None = None,
    tolerance: float = TOLERANCE,
) -> np.ndarray:
    """The adjoint of `nufft` on images of `shape`: by default, the grid."""
    return _transform(1, samples, points, grid, shape or grid, tolerance)


def _transform(
    kind: int, values: np.ndarray, points: np.ndarray, grid: Grid, shape: Grid, tolerance: float
) -> np.ndarray:
    import finufft

    real, dtype = (np.float32, np.complex64) if tolerance >= ROUGH else (np.float64, np.complex128)
    angles = np.ascontiguousarray((2 * np.pi * points.astype(float) / grid).T, real)
    batch, own = values.shape[: values.ndim - kind], values.shape[-kind:]
    inputs: Any = np.ascontiguousarray(values, dtype).reshape(math.prod(batch), *own)
    result = np.empty((len(inputs), *(shape if kind == 1 else [len(points)])), dtype)
    # FINUFFT's own threads would add up a transform's terms in an order that varies between runs.
    edges = np.linspace(0, len(inputs), min(usable_cores(), len(inputs)) + 1).astype(int).tolist()

    def run(share: int) -> None:
        start, end = edges[share : share + 2]
        sign, name = 1 if kind == 1 else -1, np.dtype(dtype).name
        plan = finufft.Plan(kind, shape, end - start, tolerance, sign, name, nthreads=1)
        plan.setpts(*angles)
        result[start:end] = plan.execute(inputs[start:end])

    for_each(run, len(edges) - 1)
    return result.reshape(*batch, *result.shape[1:]) / real(math.sqrt(math.prod(grid)))


def point_spread(
    points: np.ndarray, weights: np.ndarray, grid: Grid, tolerance: float = TOLERANCE
) -> np.ndarray:
    """The entries of the Toeplitz matrix F* diag(weights) F, for each centred pair of lags."""
    lags = tuple(2 * size - 1 for size in grid)
    return nufft_adjoint(weights, points, grid, lags, tolerance) / math.sqrt(math.prod(grid))


def circulant_spectrum(spread: np.ndarray) -> np.ndarray:
    """The uncentred eigenvalues of a circulant matrix that has that Toeplitz matrix as a block."""
    margins = [(0, _quick_size(size) - size) for size in spread.shape]
    column = np.roll(np.pad(spread, margins), [-(size // 2) for size in spread.shape], (0, 1))
    # Real eigenvalues keep the matrix Hermitian, whatever the NUFFT's error.
    return np.fft.fft2(column, norm="ortho").real * math.sqrt(column.size)


def _quick_size(least: int) -> int:
    """An FFT is quickest at a size with no prime factor above 5."""
    return next(size for size in itertools.count(least) if 30 ** size.bit_length() % size == 0)
