"""The analytic deep prior (Dittmer, Kluth, Maass and Otero Baguer, 2020)."""

from dataclasses import dataclass
from typing import Any

from parsrecon.backend.arrays import Array, ops_for, squared_modulus, times
from parsrecon.errors import SettingError
from parsrecon.methods.iterative import Penalised
from parsrecon.operators.base import Operator
from parsrecon.optim.proximal import shrink_wavelets

_LAYERS = 10
_STEP_SIZE = 0.7
_FAINT = 1e-4
"""Samples with less than this share of the mean power hardly move their weights."""


@dataclass(eq=False, kw_only=True)
class AnalyticPrior(Penalised):
    """Fits B so that x(B) = argmin ½‖Bx - y‖² + weight · R(x) makes ‖A x(B) - y‖ small.

    B is A with a weight on each sample, and starts as A. An iteration runs ten warm-started layers
    of proximal gradient descent, then takes a gradient step on B through the last of them.
    """

    name = "analytic-prior"
    needs_grid = True
    weight: float = 1e-2
    iterations: int = 5
    penalty: str = "wavelet"
    """R: the ℓ1 norm of `wavelet` details, or the `quadratic` ½‖x‖²."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.penalty not in ("wavelet", "quadratic"):
            raise SettingError("the penalty is wavelet or quadratic")

    @property
    def work(self) -> float:
        return _LAYERS * super().work

    def solve(self, data: Array, operator: Operator) -> Array:
        ops = ops_for(data)

        def layer(_: Array, image: Array, constants: Any) -> Array:
            operator, data, weights = constants
            # A step of 1 / ‖B‖² at most keeps the layers from diverging.
            step = 1 / ops.maximum(ops.max(weights, (1, 2, 3), keepdims=True) ** 2, 1.0)
            misfit = times(operator.forward(image), weights) - data
            moved = image - times(operator.adjoint(times(misfit, weights)), step)
            if self.penalty == "quadratic":
                return times(moved, 1 / (1 + step * self.weight))
            return shrink_wavelets(moved, step * self.weight)

        def iteration(_: Array, state: Any, constants: Any) -> Any:
            (image, weights), (operator, data) = state, constants
            image = ops.iterate(layer, image, (operator, data, weights), _LAYERS, _LAYERS)
            seen = operator.forward(image)
            pull = operator.forward(operator.adjoint(seen - data))
            slope = ops.real(ops.conj(pull) * (data - 2 * times(seen, weights)))
            # Dividing by each sample's power gives faint and bright samples the same pace.
            power = squared_modulus(data)
            power += _FAINT * ops.mean(power, (1, 2, 3), keepdims=True) + 1e-20
            return image, weights * ops.exp(-_STEP_SIZE * ops.tanh(slope / power))

        start = (operator.adjoint(data), 0 * ops.real(data) + 1)
        return ops.iterate(iteration, start, (operator, data), self.iterations, self.iterations)[0]
