"""GRAPPA (Griswold et al., 2002): each missing line from its neighbours, in every coil."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, root_sum_of_squares, times
from parsrecon.calibration.grappa import calibration_region, find_gaps, fit_kernels, line_axis
from parsrecon.certify.interpolation import linear_gain, noise_variance
from parsrecon.data.measurement import measure
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError, SettingError
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.fourier import crop, ifft2c
from parsrecon.operators.interpolation import LineInterpolation
from parsrecon.operators.sensitivities import Block

_SAME_REFERENCE = "the reference scan is the same"


class FixedGain(NamedTuple):
    """What is proved of GRAPPA at one slice, with the weights that it learned there."""

    bound: float
    is_exact: bool
    """The coils' images reach the bound. If not, the lines are partial, and they may stay below."""
    assumes: list[str]


class _Fit(NamedTuple):
    interpolation: LineInterpolation
    order: tuple[int, int, int]
    """Of the axes, from (coil, row, column) to (line, sample, coil)."""
    assumes: list[str]


@dataclass(eq=False, kw_only=True)
class Grappa(Reconstructor):
    """Its coil images keep every measured sample, and are combined by root-sum-of-squares.

    >>> from parsrecon import MaskSettings, Scan, undersample
    >>> coils = np.random.default_rng(0).normal(size=(1, 4, 32, 64))
    >>> scan = undersample(Scan.of_images(coils), MaskSettings("equispaced", 0.5))
    >>> Grappa().fixed_gain(scan, 0).is_exact, Grappa().g_factor(scan, 0).shape
    (True, (32, 64))
    """

    name = "grappa"
    sets = 0
    keeps_coils = True
    takes_batches = False
    # The mask's values decide which steps there are, so it cannot be compiled for a shape.
    is_compilable = False

    weight: float = 3.0
    """Of the penalty on the kernels, in units of the noise that the calibration lines show."""

    def __post_init__(self) -> None:
        if not 0 <= self.weight < 1e12:
            raise SettingError("grappa needs a weight from 0 to 1e12")

    @classmethod
    def setting_types(cls) -> dict[str, type]:
        return {"weight": float}

    @property
    def settings(self) -> dict[str, Any]:
        return {"method": self.name, "weight": self.weight}

    def coil_images(self, kspace: Array, acquisition: Acquisition) -> Array:
        ops = ops_for(kspace)

        def filled(item: int) -> Array:
            interpolation, order, _ = self._fit(kspace, acquisition, item)
            lines = interpolation(ops.transpose(kspace[item], order))
            return ops.transpose(lines, np.argsort(order))

        return ifft2c(ops.stack(list(map(filled, range(kspace.shape[0])))))

    def fixed_gain(self, scan: Scan, index: int) -> FixedGain:
        """Its gain at one slice, under every error that leaves its weights as they are."""
        self.check_sampling(scan)
        measured = measure(scan, index, self.sets)
        interpolation, _, assumes = self._fit(*measured)
        return FixedGain(
            *linear_gain(interpolation),
            [*measured.acquisition.assumptions(), *assumes, "exact arithmetic"],
        )

    def g_factor(self, scan: Scan, index: int) -> np.ndarray:
        """Each pixel's noise over that of a full scan, over √acceleration (Breuer et al., 2009).

        It is exact for fixed weights, and for white noise that is small beside the pixel. It has
        the cropped image's shape, and is 0 where that image is.
        """
        self.check_sampling(scan)
        measured = measure(scan, index, self.sets)
        interpolation, order, _ = self._fit(*measured)
        images = self.coil_images(measured.kspace.astype(complex), measured.acquisition)[0]
        directions = images / np.maximum(root_sum_of_squares(images), np.finfo(float).tiny)
        variance = noise_variance(interpolation, directions.transpose(0, *order[:2]))
        count = interpolation.measured.sum()
        acquired = count + interpolation.filled.sum()
        factor = np.sqrt(variance * variance.size * count) / max(acquired, 1)
        return crop(factor if order[0] == 1 else factor.T, scan.image_shape)

    def exact_noise_map(self, scan: Scan, index: int) -> np.ndarray:
        return self.g_factor(scan, index) * np.sqrt(scan.acceleration)

    def _fit(self, kspace: Array, acquisition: Acquisition, item: int = 0) -> _Fit:
        sampling, ops, coils = acquisition.sampling, ops_for(kspace), kspace.shape[1]
        measured, known = (
            np.asarray(mask)[item, 0] > 0 for mask in (sampling.measured, sampling.known)
        )
        padding = known & ~measured
        axis = line_axis(measured, padding)
        order = (1 + axis, 2 - axis, 0)
        measured, padding = (np.moveaxis(mask, axis, 0) for mask in (measured, padding))
        gaps, filled = find_gaps(measured, padding)
        if not gaps:
            return _Fit(LineInterpolation(measured, filled, [], []), order, [])
        if coils == 1:
            raise InputError("GRAPPA needs several coils, and it has one; use the default method")
        if acquisition.calibration is None:
            source, sampled = ops.transpose(kspace[item], order), measured
            source = times(source, measured[..., None])
        else:
            source = ops.transpose(acquisition.calibration[item], order)
            sampled = np.asarray(source).any(2)
        block = calibration_region(sampled, gaps, coils)
        region = source[block.top : block.bottom, block.left : block.right]
        assumed = _spared(block, axis) if acquisition.calibration is None else _SAME_REFERENCE
        kernels = fit_kernels(region, gaps, self.weight)
        return _Fit(LineInterpolation(measured, filled, gaps, kernels), order, [assumed])


def _spared(block: Block, axis: int) -> str:
    spans = [f"{block.top} to {block.bottom - 1}", f"{block.left} to {block.right - 1}"]
    return (
        f"the error spares the calibration region, rows {spans[axis]} of columns {spans[1 - axis]}"
    )
