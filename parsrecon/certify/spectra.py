"""The singular values of a convolution, and a proved limit on its norm."""

import math
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LayerSpectrum:
    name: str
    norm: float
    """A proved limit on the convolution's norm, at any image size."""
    singular_values: np.ndarray
    """Of the true convolution, on a grid of frequencies, largest first."""
    unfolded_singular_values: np.ndarray
    """Of the kernel as a matrix with one row per filter, largest first."""


def unfolded_singular_values(kernel: np.ndarray) -> np.ndarray:
    """`kernel` is (rows, columns, in, out), here and below."""
    return np.linalg.svd(kernel.astype(np.float64).reshape(-1, kernel.shape[-1]), compute_uv=False)


def convolution_singular_values(kernel: np.ndarray, grid: int) -> np.ndarray:
    """Those of the frequency response at grid × grid frequencies, less their mirror images."""
    response = np.fft.rfft2(kernel.astype(np.float64), (grid, grid), (0, 1))
    if response.shape[-2] > response.shape[-1]:
        response = response.swapaxes(-2, -1)
    squares = np.linalg.eigvalsh(response @ response.conj().swapaxes(-2, -1))
    return np.sort(np.sqrt(np.maximum(squares, 0)), axis=None)[::-1]


def layer_spectrum(name: str, kernel: np.ndarray, divisor: float = 1.0) -> LayerSpectrum:
    """The spectrum of a convolution by `kernel / divisor`."""
    reaches = [(size - 1) / 2 for size in kernel.shape[:2]]
    grid = max(1, math.ceil(16 * max(reaches)))
    unfolded = unfolded_singular_values(kernel)
    values = convolution_singular_values(kernel, grid) / divisor
    # Between grid points the response can rise by this margin at most. The second limit holds
    # since each pixel lies in as many patches as there are taps.
    margin = 1 / math.prod(math.cos(math.pi * reach / grid) for reach in reaches)
    norm = min(values[0] * margin, unfolded[0] * math.sqrt(math.prod(kernel.shape[:2])) / divisor)
    return LayerSpectrum(name, float(norm), values, unfolded)
