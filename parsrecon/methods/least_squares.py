"""Least squares, tamed by a quadratic penalty or by stopping early.

With one coil there is nothing for these to unfold, and they give the zero-filled image.
"""

import math
from dataclasses import dataclass
from functools import cached_property

from parsrecon.backend.arrays import Array
from parsrecon.certify.certificate import Certificate, cascade_bound
from parsrecon.methods.iterative import MAX_ITERATIONS, Iterative, Penalised
from parsrecon.operators.base import Operator
from parsrecon.optim.solvers import chebyshev, chebyshev_error, conjugate_gradients, landweber

_TOLERANCE = 1e-6


@dataclass(eq=False, kw_only=True)
class Sense(Penalised):
    """CG-SENSE (Pruessmann et al., 2001): conjugate gradients on ‖Ax - y‖² + weight · ‖x‖²."""

    name = "sense"
    keeps_coils = True
    weight: float = 5e-3
    iterations: int = 20

    def solve(self, data: Array, operator: Operator) -> Array:
        # The factor undoes the penalty's darkening of well-measured parts.
        return (1 + self.weight) * conjugate_gradients(
            operator, self.weight, operator.back_project(data), self.iterations
        )


@dataclass(eq=False, kw_only=True)
class Tikhonov(Penalised):
    """The minimiser of ‖Ax - y‖² + weight · ‖x‖², found by linear steps so that it has a bound."""

    name = "tikhonov"
    weight: float = 5e-3
    iterations: int = MAX_ITERATIONS
    """At most. It takes as many as bring it within a millionth of the minimiser."""

    @property
    def _steps(self) -> int:
        needed = math.acosh(1 / _TOLERANCE) / math.acosh(1 + 2 * self.weight)
        return min(self.iterations, math.ceil(needed))

    def solve(self, data: Array, operator: Operator) -> Array:
        return chebyshev(operator, self.weight, operator.back_project(data), self._steps)

    @property
    def work(self) -> float:
        return 0.03 * self._steps

    @cached_property
    def certificate(self) -> Certificate:
        error = chebyshev_error(self.weight, self._steps)
        return Certificate(math.hypot((1 + error) / (2 * math.sqrt(self.weight)), 1))


@dataclass(eq=False, kw_only=True)
class Landweber(Iterative):
    """Gradient descent on ½‖Ax - y‖² from A*y. Fewer iterations regularise more."""

    name = "landweber"
    iterations: int = 48

    def solve(self, data: Array, operator: Operator) -> Array:
        return landweber(operator, operator.back_project(data), self.iterations)

    @cached_property
    def certificate(self) -> Certificate:
        return Certificate(cascade_bound([(1, 1)] * self.iterations))
