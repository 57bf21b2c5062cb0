"""A learned Tikhonov penalty: the minimiser of ½‖Ax - y‖² + R(x), with R convex and trained."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, times
from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.errors import SettingError
from parsrecon.networks.architecture import Architecture, Weights
from parsrecon.networks.frames import cosine_basis
from parsrecon.networks.parseval import sigmoid
from parsrecon.networks.ridge_penalty import RidgePenalty, check_size, hold_size
from parsrecon.operators.acquisition import Acquisition
from parsrecon.optim.solvers import minimise

_TOLERANCE = 1e-6
_MOST_ITERATIONS = 400
_STIFFEST = 0.5
"""The limit on the strengths, and so on R's curvature."""
_LOWEST_THRESHOLD = 2e-3
"""A weaker pull would need more iterations to converge."""


@dataclass(frozen=True)
class LearnedTikhonov(Architecture):
    """R is a `RidgePenalty`. It is trained through the solver, which runs until it converges."""

    name: ClassVar[str] = "learned-tikhonov"
    learning_rate: ClassVar[float] = 2e-2
    is_faster_compiled: ClassVar[bool] = False

    width: int = 12
    kernel_size: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 3 <= self.kernel_size <= 9 or not 1 <= self.width <= 128:
            raise SettingError("learned-tikhonov takes 1 to 128 filters of size 3 to 9")

    @property
    def work(self) -> float:
        return self.width * self.kernel_size**2 / 10

    def describe(self) -> str:
        return (
            f"convex ridge penalty of {self.width} filters of {self.kernel_size}×{self.kernel_size}"
        )

    def weight_shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            "filters.kernel": (self.width, self.kernel_size**2),
            "threshold.bias": (self.width,),
            "strength.bias": (self.width,),
        }

    def initial_weights(self, rng: np.random.Generator) -> Weights:
        weights = {
            name: np.zeros(shape, np.float32) for name, shape in self.weight_shapes().items()
        }
        shape = (self.width, self.kernel_size**2)
        weights["filters.kernel"] += np.eye(*shape) + 0.01 * rng.standard_normal(shape)
        # The first filter is a mean, and an image should not pay for being bright.
        weights["strength.bias"][0] = -3
        return self.constrain(weights)

    def constrain(self, weights: Weights) -> Weights:
        return weights | {"filters.kernel": hold_size(weights["filters.kernel"])}

    def check(self, weights: Weights) -> None:
        super().check(weights)
        check_size(weights["filters.kernel"])

    def penalty(self, weights: Weights) -> RidgePenalty:
        filters = weights["filters.kernel"]
        ops = ops_for(filters)
        return RidgePenalty(
            (filters @ ops.real_like(cosine_basis(self.kernel_size), filters))[None, None],
            _LOWEST_THRESHOLD
            * (1 + ops.exp(2 * weights["threshold.bias"]))[None, None, None, None],
            _STIFFEST * sigmoid(2 * weights["strength.bias"])[None, None],
        )

    def cascade(self, weights: Weights, kspace: Array, acquisition: Acquisition) -> Array:
        ops = ops_for(kspace)

        def gradient(image: Array, constants: Any) -> Array:
            penalty, zero_filled, operator = constants
            of_penalty = ops.ifft2(penalty.gradient(ops.fft2(image)))
            return times(operator.alias(image) - zero_filled + of_penalty, 1 / (1 + _STIFFEST))

        start = acquisition.adjoint(kspace)
        image = minimise(
            gradient,
            start,
            (self.penalty(weights), start, acquisition),
            _TOLERANCE,
            _MOST_ITERATIONS,
        )
        return acquisition.expand_with_rest(image, kspace)

    def certificate(self, weights: Weights) -> None:
        # The data term is not strongly convex, and the solver has momentum.
        return None

    def spectra(self, weights: Weights, acquisition: Acquisition) -> list[LayerSpectrum]:
        return [self.penalty(weights).layer_spectrum("penalty")]
