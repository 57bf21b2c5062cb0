"""Compressed sensing by FISTA, with wavelets or total variation."""

import math
from dataclasses import dataclass

from parsrecon.backend.arrays import Array, norm, ops_for
from parsrecon.errors import SettingError
from parsrecon.methods.iterative import Penalised
from parsrecon.operators.base import Operator
from parsrecon.optim.proximal import shrink_variation, shrink_wavelets
from parsrecon.optim.solvers import fista, within_tolerance

_FIRST_WAVELET_WEIGHT, _FIRST_VARIATION_WEIGHT = 0.1, 0.03
_CONSTRAINED_STEP = 0.005


def _falling(first: float, weight: float, done: Array) -> Array:
    """A large weight fills k-space in fast. The last fifth of the run has the real one."""
    ops = ops_for(done)
    return weight * ops.exp(max(0, math.log(first / weight)) * ops.maximum(1 - done / 0.8, 0.0))


@dataclass(eq=False, kw_only=True)
class Wavelet(Penalised):
    """Minimises ½‖Ax - y‖² + weight · ‖Ψx‖₁, averaged over the shifts of a wavelet transform Ψ."""

    name = "wavelet"
    keeps_coils = True
    weight: float = 5e-4
    iterations: int = 30
    epsilon: float | None = None
    """If set, minimise ‖Ψx‖₁ subject to ‖Ax - y‖ ≤ epsilon · ‖y‖ instead, in 4 times the steps."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= (self.epsilon or 0) < 1:
            raise SettingError("epsilon is a share of the data's norm, from 0 to below 1")

    def solve(self, data: Array, operator: Operator) -> Array:
        if self.epsilon is not None:
            return within_tolerance(
                operator,
                data,
                lambda image: shrink_wavelets(image, _CONSTRAINED_STEP),
                self.epsilon * norm(data),
                4 * self.iterations,
            )

        def prox(image: Array, unused: Array, done: Array) -> tuple[Array, Array]:
            return shrink_wavelets(
                image, _falling(_FIRST_WAVELET_WEIGHT, self.weight, done)
            ), unused

        nothing = ops_for(data).real_like(0, data)
        return fista(operator, operator.back_project(data), prox, nothing, self.iterations)


@dataclass(eq=False, kw_only=True)
class TotalVariation(Penalised):
    """Minimises ½‖Ax - y‖² + weight · TV(x)."""

    name = "tv"
    keeps_coils = True
    weight: float = 1e-3
    iterations: int = 50

    def solve(self, data: Array, operator: Operator) -> Array:
        def prox(image: Array, dual: Array, done: Array) -> tuple[Array, Array]:
            return shrink_variation(
                image, dual, _falling(_FIRST_VARIATION_WEIGHT, self.weight, done)
            )

        zero_filled = operator.back_project(data)
        dual = ops_for(data).stack([0 * zero_filled] * 2)
        return fista(operator, zero_filled, prox, dual, self.iterations)
