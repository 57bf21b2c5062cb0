"""A reconstructor's gradient at one slice, and honest measurements of its gain there.

Both go through the calibration, as a second run on the perturbed data would.
"""

import math
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, root_sum_of_squares, squared_modulus, times
from parsrecon.backend.runtime import compiled, on_device, single_precision, tensorflow
from parsrecon.data.measurement import Measurement
from parsrecon.errors import InputError
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.own_model import users_code
from parsrecon.robustness.recalibration import Recalibration
from parsrecon.simulation.synthetic import relative_noise

_TOLERATED_JITTER = 0.01
"""The gain that a method's own randomness may add."""


def length(values: np.ndarray) -> float:
    return float(np.linalg.norm(np.asarray(values, np.complex128)))


def unit(values: np.ndarray) -> np.ndarray:
    return values / (length(values) or 1)


class Distance(NamedTuple):
    """What a search makes large: ‖weights · (image - anchor)‖."""

    anchor: Array
    """(1, row, column). A real one is compared with the magnitude image."""
    weights: Array
    errors: Array | None = None
    """Another method's image - anchor, to take for this one's. The derivative stays this one's."""


class Reconstruction(NamedTuple):
    coil_images: np.ndarray
    image: np.ndarray
    """Complex, (1, row, column)."""
    magnitude: np.ndarray


class Differentiator:
    """Compiles a method's gradient, once for each shape."""

    def __init__(self, method: Reconstructor, device: str = "auto") -> None:
        self.method, self._device = method, device
        self._function = cache(self._build)

    def _build(self, xla: bool) -> Any:
        if self.method.is_external:
            return users_code(f"the gradient of {self.method}")(self._ascend)
        return compiled(self._ascend, xla) if self.method.is_compilable else self._ascend

    def _ascend(self, measured: Measurement, distance: Distance, scale: Array) -> Any:
        """Half the squared distance, and its gradients for the data and for any estimated maps."""
        # Working in units of the perturbation keeps every number inside float32's range.
        (kspace, acquisition), tf = measured, tensorflow()
        offset, coils = tf.zeros_like(kspace), acquisition.sensitivities
        variables = [offset, coils.maps] if coils and coils.block else [offset]
        with tf.GradientTape() as tape:
            tape.watch(variables)
            coil_images = self.method.coil_images(kspace + times(offset, scale), acquisition)
            merge = acquisition.combine if distance.anchor.dtype.is_complex else root_sum_of_squares
            image = merge(coil_images)
            errors = image - distance.anchor
            if distance.errors is not None:
                errors = image - tf.stop_gradient(image) + distance.errors
            errors = times(errors, distance.weights / scale)
            half_square = ops_for(errors).sum(squared_modulus(errors)) / 2
        return half_square, tape.gradient(half_square, variables, unconnected_gradients="zero")

    def __call__(
        self, measured: Measurement, distance: Distance, scale: float
    ) -> tuple[float, np.ndarray]:
        """The distance, and the gradient of half its square, both over `scale`."""
        (kspace, acquisition), size = measured, length(measured.kspace)
        coils, sampling = acquisition.sensitivities, acquisition.sampling
        with on_device(self._device):
            if coils and coils.block:
                # Maps do not depend on the intensity scale, so a safe one serves.
                normalised, in_tensors = single_precision((times(kspace, 1 / size), sampling))
                again = Recalibration(normalised, in_tensors, coils.block, coils.maps.shape[1])
                measured = Measurement(kspace, acquisition.with_sensitivities(again.sensitivities))
            ascend = self._function(sampling.is_cartesian)
            half_square, (gradient, *of_maps) = ascend(
                *single_precision((measured, distance, scale))
            )
            if of_maps:
                gradient += times(again.pull_back(of_maps[0]), scale / size)
        if not np.isfinite(gradient).all():
            raise InputError(
                f"the gradient of {self.method} is not finite here, so it cannot be attacked"
            )
        return math.sqrt(2 * float(half_square)), np.asarray(gradient)


class Probe:
    """One method at one slice."""

    queries = 0
    """How often searches have run the method, for want of its gradient."""

    def __init__(self, differentiator: Differentiator, measured: Measurement) -> None:
        self._differentiator, self.measured = differentiator, measured
        self.method, self.size = differentiator.method, length(measured.kspace)
        if self.size == 0:
            raise InputError("this slice is blank, so any change is infinitely large; use --slices")
        self.clean = self.reconstruct(np.zeros_like(measured.kspace))
        self.distance = Distance(self.clean.image, np.ones(self.clean.image.shape))

    def with_fixed_maps(self) -> Probe:
        return Probe(self._differentiator, self.measured.with_fixed_maps())

    def reconstruct(self, perturbation: np.ndarray) -> Reconstruction:
        """Afresh, and in float64, so that rounding cannot pass for gain."""
        measured = self.measured.with_kspace(self.measured.kspace.astype(complex) + perturbation)
        coil_images = self.method.coil_images(*measured)
        image = measured.acquisition.combine(coil_images)
        return Reconstruction(coil_images, image, root_sum_of_squares(coil_images))

    def change(self, perturbation: np.ndarray) -> np.ndarray:
        """Of the complex image."""
        return self.reconstruct(perturbation).image - self.clean.image

    def check_repeatable(self, budget: float) -> None:
        """Refuse a method whose own randomness would pass for gain at this budget."""
        jitter = length(self.change(0 * self.measured.kspace)) / (length(self.clean.image) or 1)
        if jitter > _TOLERATED_JITTER * budget:
            raise InputError(
                f"{self.method} gives a new image each time ({100 * jitter:.2g}% apart on the same "
                "data), which would pass for gain; fix its seed, and switch off dropout and noise"
            )

    def ascent(
        self, perturbation: np.ndarray, scale: float, distance: Distance | None = None
    ) -> tuple[float, np.ndarray]:
        """The distance, and its steepest ascent over the sampled points, over `scale`."""
        moved = self.measured._replace(kspace=self.measured.kspace + perturbation)
        value, gradient = self._differentiator(moved, distance or self.distance, scale)
        return value, gradient * self.measured.sampled

    def packed(self, kspace: np.ndarray) -> np.ndarray:
        """Only its sampled points, on which a search's own sums are quicker and smaller."""
        return kspace[..., self.measured.sampled]

    def unpacked(self, samples: np.ndarray) -> np.ndarray:
        kspace = np.zeros(self.measured.kspace.shape, samples.dtype)
        kspace[..., self.measured.sampled] = samples
        return kspace

    def noise(self, budget: float, rng: np.random.Generator) -> np.ndarray:
        return relative_noise(self.measured.kspace, self.measured.weights, budget, rng)


def gain_of(change: np.ndarray, perturbation: np.ndarray) -> float:
    """Rounded down, since it is only ever a lower limit."""
    return math.floor(1e9 * length(change) / length(perturbation)) / 1e9
