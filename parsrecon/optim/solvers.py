"""Iterative solvers, for an operator A with ‖A‖ ≤ 1, or one whose `back_project` makes up for more.

What a gradient must reach, the operator included, goes in as an argument, never inside a callable.
"""

import math
from collections.abc import Callable
from typing import Any

from parsrecon.backend.arrays import Array, ops_for, squared_modulus, times
from parsrecon.operators.base import Operator

Map = Callable[[Array], Array]
Prox = Callable[[Array, Array, Array], tuple[Array, Array]]
"""(x, its own memory, the share of the run that is done) to (prox x, new memory)."""


def _inner(first: Array, second: Array) -> Array:
    ops = ops_for(first)
    return ops.sum(
        ops.real(ops.conj(first) * second), tuple(range(1, len(first.shape))), keepdims=True
    )


def fista(
    operator: Operator, back_projection: Array, prox: Prox, memory: Array, steps: int
) -> Array:
    """Minimise ½‖Ax - y‖² + R(x), given A*y (Beck and Teboulle, 2009)."""
    ops = ops_for(back_projection)

    def step(index: Array, state: Any, constants: Any) -> Any:
        (previous, ahead, memory), (operator, target) = state, constants
        index = ops.real_like(index, target)
        current, memory = prox(ahead - operator.alias(ahead) + target, memory, index / steps)
        return current, _look_ahead(current, previous, index), memory

    start = (back_projection, back_projection, memory)
    return ops.iterate(step, start, (operator, back_projection), steps, steps)[0]


def minimise(
    gradient: Callable[[Array, Any], Array],
    start: Array,
    constants: Any,
    tolerance: float,
    steps: int,
) -> Array:
    """Nesterov's method for a convex function with a 1-Lipschitz `gradient(x, constants)`.

    It stops once the gradient's norm is below `tolerance` times that of x.
    """
    ops = ops_for(start)

    def step(_: Array, state: Any, constants: Any) -> Any:
        previous, ahead, age, _ = state
        slope = gradient(ahead, constants)
        current = ahead - slope
        # Dropping the momentum once it points uphill makes convergence linear.
        age = age * ops.real_like(_inner(slope, current - previous) < 0, age)
        excess = ops.max(_inner(slope, slope) - tolerance**2 * _inner(current, current))
        return current, _look_ahead(current, previous, age), age + 1, excess

    first = (start, start, 0 * _inner(start, start), ops.real_like(1, start))
    return ops.iterate(step, first, constants, steps, steps, lambda state: state[3] <= 0)[0]


def _look_ahead(current: Array, previous: Array, index: Array) -> Array:
    return current + times(current - previous, index / (index + 3))


def landweber(operator: Operator, back_projection: Array, steps: int) -> Array:
    """Gradient descent on ½‖Ax - y‖², from A*y (Landweber, 1951)."""

    def step(_: Array, image: Array, constants: Any) -> Array:
        operator, target = constants
        return image - operator.alias(image) + target

    constants = (operator, back_projection)
    return ops_for(back_projection).iterate(step, back_projection, constants, steps, steps)


def within_tolerance(
    operator: Operator, data: Array, prox: Map, tolerance: Array, steps: int
) -> Array:
    """Minimise R(x) subject to ‖Ax - y‖ ≤ tolerance (Chambolle and Pock, 2011).

    The last step is a projection, so the constraint holds exactly if A A* is the identity.
    """
    ops, share = ops_for(data), (operator.norm or 1) ** -2

    def excess(residual: Array, radius: Array) -> Array:
        squares = ops.sum(
            squared_modulus(residual), tuple(range(1, len(data.shape))), keepdims=True
        )
        return times(residual, 1 - radius * ops.rsqrt(ops.maximum(squares, radius**2 + 1e-20)))

    def step(_: Array, state: Any, constants: Any) -> Any:
        (previous, dual), (operator, data, radius) = state, constants
        current = prox(previous - share * operator.adjoint(dual))
        return current, excess(dual + operator.forward(2 * current - previous) - data, radius)

    start = (operator.back_project(data), 0 * data)
    image = ops.iterate(step, start, (operator, data, tolerance), steps, steps)[0]
    return image - operator.back_project(excess(operator.forward(image) - data, tolerance))


def conjugate_gradients(operator: Operator, weight: float, target: Array, steps: int) -> Array:
    """Solve (A*A + weight) x = target, with a target of about unit size."""
    # Once converged, the floor turns further steps into nothing instead of 0 / 0.
    floor = 1e-14

    def step(_: Array, state: Any, operator: Operator) -> Any:
        solution, residual, direction = state
        product, before = (
            operator.alias(direction) + weight * direction,
            _inner(residual, residual),
        )
        length = before / (_inner(direction, product) + floor)
        residual = residual - times(product, length)
        turn = _inner(residual, residual) / (before + floor)
        return solution + times(direction, length), residual, residual + times(direction, turn)

    return ops_for(target).iterate(step, (0 * target, target, target), operator, steps, steps)[0]


def chebyshev(operator: Operator, weight: float, target: Array, steps: int) -> Array:
    """Solve (A*A + weight) x = target.

    Unlike conjugate gradients it is linear in the target, so its gain can be proved.
    """
    ops = ops_for(target)
    middle, radius = weight + 0.5, 0.5

    def step(_: Array, state: Any, operator: Operator) -> Any:
        solution, residual, change, ratio = state
        residual = residual - operator.alias(change) - weight * change
        following = 1 / (2 * middle / radius - ratio)
        turned = times(change, following * ratio) + times(residual, 2 * following / radius)
        return solution + change, residual, turned, following

    start = (0 * target, target, times(target, 1 / middle), ops.real_like(radius / middle, target))
    return ops.iterate(step, start, operator, steps, steps)[0]


def chebyshev_error(weight: float, steps: int) -> float:
    """The most that `chebyshev` is off by along any eigenvector, as a share of the solution."""
    decay = math.exp(-steps * math.acosh(1 + 2 * weight))
    return 2 * decay / (1 + decay**2)


def adam(
    gradient: Array, moments: tuple[Array, Array], count: Array, decays: tuple[float, float]
) -> tuple[Array, tuple[Array, Array]]:
    """Adam's direction at step `count`, from 1, and its new moments (Kingma and Ba, 2015).

    An optimiser object keeps its state where no gradient can pass; this does not.
    """
    ops = ops_for(gradient)
    mean = moments[0] + (1 - decays[0]) * (gradient - moments[0])
    variance = moments[1] + (1 - decays[1]) * (gradient**2 - moments[1])
    unbiased = (1 - decays[1] ** count) ** 0.5 / (1 - decays[0] ** count)
    return unbiased * mean * ops.rsqrt(variance + 1e-16), (mean, variance)
