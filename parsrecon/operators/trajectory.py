"""Sampling k-space along a trajectory, off the grid. docs/certificate.md proves its norm."""

import copy
import functools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, times
from parsrecon.errors import InputError
from parsrecon.operators.base import Operator
from parsrecon.operators.density import coverage, density_weights, in_cells, levelled
from parsrecon.operators.nufft import (
    TOLERANCE,
    Grid,
    circulant_spectrum,
    nufft,
    nufft_adjoint,
    point_spread,
)
from parsrecon.operators.sampling import SamplingOperator

CENTRAL_SIDE = 40
"""Calibration reads the samples in a central square of this many cells a side."""
_JUST_UNDER_ONE = 1 - 1e-6
"""Leaves room for rounding to float32."""


class Nufft(Operator):
    """Coil images to weighted samples, √weights · NUFFT. The weights are lowered to keep `norm`."""

    norm = 1.0
    _array_names: tuple[str, ...] = ("points", "roots", "_spectrum")

    def __init__(self, points: np.ndarray, weights: np.ndarray, grid: Grid) -> None:
        """`points` is (readout, sample, 2). Those with a weight of 0 are left out."""
        used, weights, level = weights > 0, np.array(weights, np.float32), self.norm**2
        weights[used] = levelled(points[used], weights[used], grid, level)
        spectrum = circulant_spectrum(point_spread(points[used], weights[used], grid))
        # This outweighs the NUFFT's error, both in that spectrum and in the samples.
        allowance = 8 * TOLERANCE * max(weights.sum(dtype=float), 1)
        limit = max(1, (spectrum.max() + allowance) / level) / _JUST_UNDER_ONE
        self.grid = tuple(grid)
        self.points: Array = points[None, None].astype(np.float32)
        self.roots: Array = np.sqrt(weights / limit)[None, None].astype(np.float32)
        """(batch, 1, readout, sample): what each sample is multiplied by."""
        self._spectrum: Array = ((spectrum + allowance) / limit)[None, None].astype(np.float32)

    def forward(self, values: Array, /) -> Array:
        shape = (*values.shape[:2], *self.roots.shape[2:])
        return ops_for(values).linear(*self._maps, values, shape, self.points, self.roots)

    def adjoint(self, values: Array, /) -> Array:
        shape = (*values.shape[:2], *self.grid)
        return ops_for(values).linear(*self._maps[::-1], values, shape, self.points, self.roots)

    def normal(self, values: Array, /) -> Array:
        return ops_for(values).convolve(values, self._spectrum)

    @property
    def _maps(self) -> tuple[functools.partial, ...]:
        return tuple(functools.partial(each, self.grid) for each in (_samples_of, _images_of))


class TrajectorySampling(Nufft, SamplingOperator):
    """Its data are the scan's samples times `roots`, and gains are measured in their norm.

    With true density weights, E* E is near 1 on what is measured, but can only be proved to stay
    below 4. So the data step is preconditioned by 1 - E* E / 4, which takes that range to below 1.
    """

    norm, is_cartesian = 2.0, False
    _array_names = (*Nufft._array_names, "measured", "known", "coverage", "_boost", "centre")

    def __init__(
        self,
        points: np.ndarray,
        grid: Grid,
        measured: np.ndarray | None = None,
        density: np.ndarray | None = None,
        is_estimated: bool = False,
    ) -> None:
        """`points` is (readout, sample, 2), in cycles for each field of view.

        `measured` and the `density` weights are (readout, sample). The latter may have any scale,
        and are computed if they are not given.
        """
        points = np.asarray(points, np.float32)
        used = np.ones(points.shape[:2], bool) if measured is None else measured != 0
        used = used if density is None else used & (density > 0)
        if points.ndim != 3 or points.shape[2] != 2 or not np.isfinite(points).all():
            raise InputError(
                "a trajectory holds finite numbers, with the axes (readout, sample, 2)"
            )
        areas, at = np.zeros(used.shape, np.float32), points[used]
        if used.any():
            areas[used] = (
                density_weights(at, grid) if density is None else in_cells(at, density[used], grid)
            )
        weights = np.minimum(areas, 1)
        super().__init__(points, weights, grid)
        self.measured = self.known = used[None, None].astype(np.float32)
        self.coverage = coverage(at, weights[used], grid)[None, None]
        self._boost: Array = areas / np.where(used, self.roots**2, 1)
        self.is_estimated = is_estimated
        is_central = np.abs(points).max(-1) <= CENTRAL_SIDE / 2
        self.centre = Nufft(points, weights * is_central, (2 * (CENTRAL_SIDE // 2 + 4),) * 2)
        """From images of low resolution to the central samples."""

    @property
    def factors(self) -> list[Operator]:
        return [self]

    @property
    def covered_cells(self) -> np.ndarray:
        """(row, column): the cells of the grid that the samples measure at least half of."""
        return self.coverage[0, 0] > 0.5

    @property
    def gridding_gain(self) -> float:
        """A proved limit on the norm of `zero_filled`."""
        return self.norm * float(self._boost.max())

    def weigh(self, kspace: np.ndarray) -> np.ndarray:
        return kspace * self.roots

    def unweigh(self, data: np.ndarray) -> np.ndarray:
        return data / np.where(self.measured, self.roots, 1)

    def back_project(self, data: Array, /) -> Array:
        return self._preconditioned(self.adjoint(data))

    def zero_filled(self, data: Array) -> Array:
        return self.adjoint(times(data, self._boost))

    def alias(self, coil_images: Array, /) -> Array:
        return self._preconditioned(self.normal(coil_images))

    def _preconditioned(self, coil_images: Array) -> Array:
        return coil_images - times(self.normal(coil_images), self.norm**-2)

    def alias_spectra(self, spectra: Array) -> Array:
        ops = ops_for(spectra)
        return ops.fft2(self.alias(ops.ifft2(spectra)))

    def assumptions(self) -> list[str]:
        zeros = ["the same samples are not zero"] * self.is_estimated
        return ["the trajectory is the same", *zeros]

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return _concatenate(parts)


def _concatenate(parts: Sequence[Any]) -> Any:
    if isinstance(parts[0], np.ndarray):
        return np.concatenate(parts)
    batch = copy.copy(parts[0])
    for name in batch._array_names:
        setattr(batch, name, _concatenate([getattr(part, name) for part in parts]))
    return batch


def _samples_of(
    grid: Grid, images: np.ndarray, points: np.ndarray, roots: np.ndarray
) -> np.ndarray:
    images = images.reshape(len(roots), -1, *grid)
    samples = np.zeros((*images.shape[:2], *roots.shape[2:]), complex)
    for item, used in enumerate(roots[:, 0] > 0):
        samples[item][:, used] = nufft(images[item], points[item, 0][used], grid)
    return samples * roots


def _images_of(
    grid: Grid, samples: np.ndarray, points: np.ndarray, roots: np.ndarray
) -> np.ndarray:
    weighted = samples.reshape(len(roots), -1, *roots.shape[2:]) * roots
    return np.stack(
        [
            nufft_adjoint(weighted[item][:, used], points[item, 0][used], grid)
            for item, used in enumerate(roots[:, 0] > 0)
        ]
    )
