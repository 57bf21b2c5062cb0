"""The deep image prior (Ulyanov, Vedaldi and Lempitsky, 2018)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, squared_modulus, times
from parsrecon.backend.runtime import compiled, single_precision, tensorflow
from parsrecon.errors import SettingError
from parsrecon.methods.iterative import Iterative
from parsrecon.networks.architecture import Weights
from parsrecon.networks.decoder import Decoder, Generator
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.base import Operator
from parsrecon.optim.solvers import adam

_LAST_STEPS = 10
"""These see every sample, and an attack's gradient goes through them."""
_CENTRE_RADIUS = 0.05
"""Samples within it are too large to do without, so none is held out."""
_LEAST_PROGRESS = 0.99


class _Fit(NamedTuple):
    weights: Weights
    moments: dict[str, tuple[Array, Array]]
    count: Array
    image: Array
    """A running mean of the generator's output."""


@dataclass(eq=False, kw_only=True)
class DeepPrior(Iterative):
    """Fits an untrained network to the one scan, and stops before it fits the aliasing too.

    It stops when the error on samples that are kept out of the fit no longer falls. A data step
    follows, which on one coil puts the measured samples back.
    """

    name = "deep-prior"
    needs_grid = True
    is_single_precision = True
    takes_batches = False
    sets = 1
    has_approximate_gradient = True

    iterations: int = 1500
    """At most."""
    width: int = 24
    step_size: float = 0.02
    optimizer: str = "adam"
    """Or `sgd`: plain gradient descent on ½‖Ax - y‖²."""
    emphasis: float = 0.75
    """K-space errors are weighted by this power of the frequency, so detail is fitted sooner."""
    held_out: float = 0.04
    """The share of samples that decides when to stop. With 0, all iterations run."""
    patience: int = 80
    """Stop after this many iterations in which the held-out error has not fallen by 1%."""
    smoothing: float = 0.95
    """The decay of the running mean that is returned."""
    generator: Generator | None = None
    """Your own network, in place of the decoder."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not (0 <= self.held_out <= 0.5 and 0 <= self.smoothing < 1 and self.patience >= 1):
            raise SettingError("need 0 ≤ held-out ≤ 0.5, 0 ≤ smoothing < 1 and a patience of 1 up")
        if not (1 <= self.width <= 256 and 0 < self.step_size < math.inf):
            raise SettingError("deep-prior takes a width of 1 to 256 and a positive step size")
        if not 0 <= self.emphasis <= 2:
            raise SettingError("the emphasis runs from 0 to 2")
        if self.optimizer not in ("adam", "sgd"):
            raise SettingError("the optimizer is adam or sgd")

    @property
    def work(self) -> float:
        # It runs in TensorFlow on any device, so there is no start-up left to weigh.
        return 0.0

    @cached_property
    def _compiled(self) -> Any:
        return compiled(self._fit)

    def solve(self, data: Array, operator: Operator) -> Array:
        if not isinstance(data, np.ndarray):
            return self._fit(data, operator)
        if isinstance(operator, Acquisition):
            image = self._compiled(*single_precision((data, operator)))
        else:
            fit = tensorflow().function(lambda data: self._fit(data, operator), autograph=False)
            image = fit(single_precision(data))
        return np.asarray(image, data.dtype)

    def _fit(self, data: Array, operator: Operator) -> Array:
        tf, ops, rng = tensorflow(), ops_for(data), np.random.default_rng(0)
        zero_filled, is_mri = operator.adjoint(data), isinstance(operator, Acquisition)
        generator, shape = self.generator or Decoder(self.width), tuple(zero_filled.shape[2:])
        # A system matrix keeps XLA from compiling the whole loop.
        draw = generator if is_mri else compiled(generator.__call__)
        held, emphasis = rng.random(tuple(data.shape[2:])) < self.held_out, np.ones(1)
        if is_mri:
            down, across = (np.fft.fftshift(np.fft.fftfreq(size)) for size in shape)
            radius = np.hypot(down[:, None], across)
            held, emphasis = held & (radius > _CENTRE_RADIUS), (radius + 0.01) ** self.emphasis

        def error(image: Array, data: Array, counted: Array) -> Array:
            return ops.sum(squared_modulus(times(operator.forward(image) - data, counted))) / 2

        def step(fit: _Fit, data: Array, counted: Array) -> _Fit:
            return self._step(
                fit,
                lambda weights: draw(weights, shape)[:, None],
                lambda image: error(image, data, counted * emphasis),
            )

        def watched_step(fit: _Fit, lowest: Array, since: Array) -> Any:
            fit = step(fit, fixed, ~held)
            now = error(fit.image, fixed, 1.0 * held)
            has_fallen = now <= _LEAST_PROGRESS * lowest
            return fit, tf.where(has_fallen, now, lowest), tf.where(has_fallen, 0, since + 1)

        weights = single_precision(generator.initial_weights(shape, rng))
        moments = {name: (0 * value, 0 * value) for name, value in weights.items()}
        fixed, last = ops.stop_gradient(data), min(_LAST_STEPS, self.iterations)
        fit = _Fit(weights, moments, tf.constant(0.0), tf.zeros_like(zero_filled))
        fit, _, _ = tf.while_loop(
            lambda fit, _, since: (fit.count < self.iterations - last) & (since < self.patience),
            watched_step,
            (fit, tf.float32.max, 0),
        )
        fit = tf.nest.map_structure(ops.stop_gradient, fit)
        image = ops.iterate(lambda _, fit, data: step(fit, data, 1.0), fit, data, last, last).image
        return image - operator.alias(image) + zero_filled

    def _step(
        self, fit: _Fit, draw: Callable[[Weights], Array], error: Callable[[Array], Array]
    ) -> _Fit:
        with tensorflow().GradientTape() as tape:
            tape.watch(fit.weights)
            image = draw(fit.weights)
            loss = error(image)
        gradients, count = tape.gradient(loss, fit.weights), fit.count + 1
        weights, moments = {}, dict(fit.moments)
        for name, direction in gradients.items():
            if self.optimizer == "adam":
                direction, moments[name] = adam(direction, moments[name], count, (0.9, 0.99))
            weights[name] = fit.weights[name] - self.step_size * direction
        share = (1 - self.smoothing) / (1 - self.smoothing**count)
        return _Fit(weights, moments, count, fit.image + times(image - fit.image, share))
