"""A reconstructor's gradient at one slice, and honest measurements of its gain there."""

import math
from functools import cached_property

import numpy as np

from parsrecon.core.acquisition import Acquisition
from parsrecon.core.arrays import Array, ops_for, squared_modulus, times
from parsrecon.core.arrays.runtime import compiled, on_device, tensorflow
from parsrecon.core.errors import InputError
from parsrecon.core.measurement import Measurement
from parsrecon.methods.base import Reconstructor


def length(values: np.ndarray) -> float:
    return float(np.linalg.norm(values.astype(np.complex128)))


class Differentiator:
    """Compiles a method's gradient, once for each shape."""

    def __init__(self, method: Reconstructor, device: str = "auto") -> None:
        self.method, self._device = method, device

    @cached_property
    def _compiled(self) -> Array:
        return compiled(self._distance_and_gradient)

    def _distance_and_gradient(
        self, kspace: Array, acquisition: Acquisition, anchor: Array, unit: Array
    ) -> tuple[Array, Array]:
        # Working in units of the perturbation keeps every number inside float32's range.
        offset = tensorflow().zeros_like(kspace)
        with tensorflow().GradientTape() as tape:
            tape.watch(offset)
            image = self.method(kspace + times(offset, unit), acquisition)
            half_square = ops_for(image).sum(squared_modulus(times(image - anchor, 1 / unit))) / 2
        return half_square, tape.gradient(half_square, offset)

    def __call__(
        self, kspace: np.ndarray, acquisition: Acquisition, anchor: np.ndarray, unit: float
    ) -> tuple[float, np.ndarray]:
        """‖F(kspace) - anchor‖ and the gradient of half its square, both over `unit`."""
        with on_device(self._device):
            half_square, gradient = self._compiled(kspace, acquisition, anchor, np.float32(unit))
        if not np.isfinite(gradient).all():
            raise InputError(
                f"the gradient of {self.method} is not finite here, so it cannot be attacked"
            )
        return math.sqrt(2 * float(half_square)), np.asarray(gradient)


class Probe:
    """One method at one slice."""

    def __init__(self, differentiator: Differentiator, measured: Measurement) -> None:
        self._differentiator, self.measured = differentiator, measured
        self.size = length(measured.kspace)
        if self.size == 0:
            raise InputError("this slice is blank, so any change is infinitely large; use --slices")
        self.clean_coils = self.coil_images(np.zeros_like(measured.kspace))
        self.clean = measured.acquisition.combine(self.clean_coils)
        self.gradient_steps = 0

    def coil_images(self, perturbation: np.ndarray) -> np.ndarray:
        """A fresh reconstruction in float64, so that rounding cannot pass for gain."""
        kspace = self.measured.kspace.astype(np.complex128) + perturbation
        return np.asarray(
            self._differentiator.method.coil_images(kspace, self.measured.acquisition)
        )

    def gain(self, perturbation: np.ndarray, coil_images: np.ndarray) -> float:
        """Rounded down, since it is only ever a lower limit."""
        change = self.measured.acquisition.combine(coil_images) - self.clean
        return math.floor(1e9 * length(change) / length(perturbation)) / 1e9

    def ascent(self, perturbation: np.ndarray, unit: float) -> tuple[float, np.ndarray]:
        """The image's change, and its steepest ascent over the sampled points, over `unit`."""
        self.gradient_steps += 1
        kspace = (self.measured.kspace + perturbation).astype(np.complex64)
        anchor = self.clean.astype(np.complex64)
        change, gradient = self._differentiator(kspace, self.measured.acquisition, anchor, unit)
        return change, gradient * self.measured.sampled
