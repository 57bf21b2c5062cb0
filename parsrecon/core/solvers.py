"""Iterative solvers. They take plain callables, and run a fixed number of steps.

Data that a gradient must reach goes in as an argument, never inside a callable.
"""

from collections.abc import Callable
from typing import Any

from parsrecon.core.arrays import Array, ops_for, squared_modulus, times

Operator = Callable[[Array], Array]
Prox = Callable[[Array, Array, Array], tuple[Array, Array]]
"""(x, its own memory, the share of the run that is done) to (prox x, new memory)."""


def _inner(first: Array, second: Array) -> Array:
    ops = ops_for(first)
    return ops.sum(
        ops.real(ops.conj(first) * second), tuple(range(1, len(first.shape))), keepdims=True
    )


def fista(normal: Operator, back_projection: Array, prox: Prox, memory: Array, steps: int) -> Array:
    """Minimise ½‖Ax - y‖² + R(x), given A*A with ‖A‖ ≤ 1 and A*y (Beck and Teboulle, 2009)."""
    ops = ops_for(back_projection)

    def step(index: Array, state: Any, target: Array) -> Any:
        previous, ahead, memory = state
        index = ops.real_like(index, target)
        current, memory = prox(ahead - normal(ahead) + target, memory, index / steps)
        return current, current + times(current - previous, index / (index + 3)), memory

    start = (back_projection, back_projection, memory)
    return ops.iterate(step, start, back_projection, steps, steps)[0]


def within_tolerance(
    forward: Operator, adjoint: Operator, data: Array, prox: Operator, tolerance: Array, steps: int
) -> Array:
    """Minimise R(x) subject to ‖Ax - y‖ ≤ tolerance, for ‖A‖ ≤ 1 (Chambolle and Pock, 2011).

    The last step is a projection, so the constraint holds exactly if A A* is the identity.
    """
    ops = ops_for(data)

    def excess(residual: Array, radius: Array) -> Array:
        squares = ops.sum(
            squared_modulus(residual), tuple(range(1, len(data.shape))), keepdims=True
        )
        return times(residual, 1 - radius * ops.rsqrt(ops.maximum(squares, radius**2 + 1e-20)))

    def step(_: Array, state: Any, constants: Any) -> Any:
        (previous, dual), (data, radius) = state, constants
        current = prox(previous - adjoint(dual))
        return current, excess(dual + forward(2 * current - previous) - data, radius)

    image = ops.iterate(step, (adjoint(data), 0 * data), (data, tolerance), steps, steps)[0]
    return image - adjoint(excess(forward(image) - data, tolerance))


def conjugate_gradients(matrix: Operator, target: Array, steps: int) -> Array:
    """Solve M x = target for a positive semi-definite M, with a target of about unit size."""
    # Once converged, the floor turns further steps into nothing instead of 0 / 0.
    floor = 1e-14

    def step(_: Array, state: Any, __: Any) -> Any:
        solution, residual, direction = state
        product, before = matrix(direction), _inner(residual, residual)
        length = before / (_inner(direction, product) + floor)
        residual = residual - times(product, length)
        turn = _inner(residual, residual) / (before + floor)
        return solution + times(direction, length), residual, residual + times(direction, turn)

    return ops_for(target).iterate(step, (0 * target, target, target), target, steps, steps)[0]
