"""A reconstructor's gradient at one slice, and honest measurements of its gain there."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, squared_modulus, times
from parsrecon.backend.runtime import compiled, on_device, single_precision, tensorflow
from parsrecon.data.measurement import Measurement
from parsrecon.errors import InputError
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.acquisition import Acquisition, root_sum_of_squares
from parsrecon.simulation.synthetic import relative_noise


def length(values: np.ndarray) -> float:
    return float(np.linalg.norm(values.astype(np.complex128)))


def unit(values: np.ndarray) -> np.ndarray:
    return values / (length(values) or 1)


class Distance(NamedTuple):
    """The distance that a search makes large: ‖weights · (image - anchor)‖."""

    anchor: Array
    """(1, row, column). A real one is compared with the magnitude image."""
    weights: Array


class Differentiator:
    """Compiles a method's gradient, once for each shape."""

    def __init__(self, method: Reconstructor, device: str = "auto") -> None:
        self.method, self._device = method, device

    @cached_property
    def _function(self) -> Any:
        return self._ascend if self.method.is_external else compiled(self._ascend)

    def _ascend(self, kspace: Array, acquisition: Acquisition, goal: Distance, scale: Array) -> Any:
        # Working in units of the perturbation keeps every number inside float32's range.
        offset = tensorflow().zeros_like(kspace)
        with tensorflow().GradientTape() as tape:
            tape.watch(offset)
            coil_images = self.method.coil_images(kspace + times(offset, scale), acquisition)
            merge = acquisition.combine if goal.anchor.dtype.is_complex else root_sum_of_squares
            errors = times(merge(coil_images) - goal.anchor, goal.weights / scale)
            half_square = ops_for(errors).sum(squared_modulus(errors)) / 2
        return half_square, tape.gradient(half_square, offset, unconnected_gradients="zero")

    def __call__(
        self, kspace: np.ndarray, acquisition: Acquisition, goal: Distance, scale: float
    ) -> tuple[float, np.ndarray]:
        """The goal's distance, and the gradient of half its square, both over `scale`."""
        with on_device(self._device):
            arguments = single_precision((kspace, acquisition, goal, scale))
            half_square, gradient = self._function(*arguments)
        if not np.isfinite(gradient).all():
            raise InputError(
                f"the gradient of {self.method} is not finite here, so it cannot be attacked"
            )
        return math.sqrt(2 * float(half_square)), np.asarray(gradient)


class Probe:
    """One method at one slice."""

    def __init__(self, differentiator: Differentiator, measured: Measurement) -> None:
        self._differentiator, self.measured = differentiator, measured
        self.method, self.size = differentiator.method, length(measured.kspace)
        if self.size == 0:
            raise InputError("this slice is blank, so any change is infinitely large; use --slices")
        self.clean_coils = self.coil_images(np.zeros_like(measured.kspace))
        self.clean = measured.acquisition.combine(self.clean_coils)
        self.goal = Distance(self.clean, np.ones(self.clean.shape))

    def coil_images(self, perturbation: np.ndarray) -> np.ndarray:
        """A fresh reconstruction in float64, so that rounding cannot pass for gain."""
        kspace = self.measured.kspace.astype(np.complex128) + perturbation
        return self.method.coil_images(kspace, self.measured.acquisition)

    def change(self, coil_images: np.ndarray) -> np.ndarray:
        """Of the complex image."""
        return self.measured.acquisition.combine(coil_images) - self.clean

    def gain(self, perturbation: np.ndarray, coil_images: np.ndarray) -> float:
        """Rounded down, since it is only ever a lower limit."""
        return math.floor(1e9 * length(self.change(coil_images)) / length(perturbation)) / 1e9

    def ascent(
        self, perturbation: np.ndarray, scale: float, goal: Distance | None = None
    ) -> tuple[float, np.ndarray]:
        """The goal's distance, and its steepest ascent over the sampled points, over `scale`."""
        kspace, acquisition = self.measured.kspace + perturbation, self.measured.acquisition
        distance, gradient = self._differentiator(kspace, acquisition, goal or self.goal, scale)
        return distance, gradient * self.measured.sampled

    def noise(self, budget: float, rng: np.random.Generator) -> np.ndarray:
        return relative_noise(self.measured.kspace, self.measured.sampled, budget, rng)
