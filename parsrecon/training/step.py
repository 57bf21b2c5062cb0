"""One training step: every device's gradient, their mean, the update and the constraint."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from parsrecon.backend.arrays import Array
from parsrecon.backend.runtime import MemoryFitter, compiled, on_device, rows_of, tensorflow
from parsrecon.backend.threads import for_each
from parsrecon.networks.architecture import Model, Weights
from parsrecon.training.batch import TrainingBatch
from parsrecon.training.loss import BatchGradient, TrainingLoss
from parsrecon.training.replicas import Replicas
from parsrecon.training.settings import TrainSettings

_GRADIENT_LIMIT = 1.0
_STATISTICS_RATE = 0.02


class Trainer:
    """A model's weights as TensorFlow variables, with their optimiser."""

    def __init__(self, model: Model, settings: TrainSettings, replicas: Replicas) -> None:
        tf, objective = tensorflow(), TrainingLoss(model.architecture, settings)
        self._architecture, self._replicas, self._rate_factor = (
            model.architecture,
            replicas,
            objective.rate_factor,
        )
        # Sorted, so that a checkpoint's state lines up with them again.
        weights = sorted((model.weights | objective.own_weights()).items())
        self._variables = {name: tf.Variable(value) for name, value in weights}
        optimizers, decay = tf.keras.optimizers, 0.5 if objective.gan else 0.9
        self._optimizer = (
            optimizers.Adam(beta_1=decay, beta_2=0.99, global_clipnorm=_GRADIENT_LIMIT)
            if settings.optimizer == "adam"
            else optimizers.SGD(momentum=decay, global_clipnorm=_GRADIENT_LIMIT)
        )
        self._optimizer.build(list(self._variables.values()))
        self._state = [
            *self._optimizer.variables,
            *(value for name, value in self._variables.items() if name not in model.weights),
        ]
        self._gradient = functools.cache(
            lambda xla: compiled(lambda shared, batch: objective(shared[0], batch, shared[1]), xla)
        )
        # XLA keeps one example on one core. Batch normalisation needs the examples together.
        self._is_threaded = replicas.is_one_cpu and not model.architecture.has_batch_norm
        self._update, self._in_pieces = compiled(self._apply), MemoryFitter()
        self._values = {name: variable.value() for name, variable in self._variables.items()}

    @property
    def weights(self) -> Weights:
        return {name: self._variables[name].numpy() for name in self._architecture.weight_shapes()}

    @property
    def state(self) -> list[np.ndarray]:
        """All else that a resumed run needs: the optimiser's memory, and any discriminator."""
        return [np.asarray(variable.numpy()) for variable in self._state]

    def restore(self, state: list[np.ndarray]) -> None:
        for variable, value in zip(self._state, state, strict=True):
            variable.assign(value)
        self._values = {name: variable.value() for name, variable in self._variables.items()}

    def step(
        self, batches: Sequence[TrainingBatch], learning_rate: float, options: dict[str, Any]
    ) -> float:
        """Learn from one batch for each of this process's devices, and return the loss.

        `options` go to the architecture's `cascade`.
        """
        gradient = self._gradient(batches[0].acquisition.sampling.is_cartesian)

        def gradient_of(part: slice) -> BatchGradient:
            result = self._replicas.local_mean(
                gradient, (self._values, options), rows_of(batches, part)
            )
            return result._replace(loss=np.asarray(result.loss))

        share_out = _on_threads if self._is_threaded else self._in_pieces
        results = self._replicas.pooled(share_out(gradient_of, len(batches[0].kspace)))
        loss, self._values = self._update(results, np.asarray(learning_rate, np.float32))
        return float(loss)

    def _apply(self, results: list[BatchGradient], learning_rate: Array) -> Any:
        tf, variables = tensorflow(), self._variables
        result = tf.nest.map_structure(lambda *parts: tf.add_n(parts) / len(parts), *results)
        before = {name: variable.value() for name, variable in variables.items()}
        self._optimizer.learning_rate.assign(learning_rate)
        self._optimizer.apply(
            [result.gradients[name] for name in variables], list(variables.values())
        )
        values = {
            name: old + self._rate_factor(name) * (variables[name] - old)
            for name, old in before.items()
        }
        # At first this is a plain mean, which forgets the starting values at once.
        rate = tf.maximum(_STATISTICS_RATE, 1 / tf.cast(self._optimizer.iterations, tf.float32))
        for name, seen in result.statistics.items():
            values[name] += rate * (seen - values[name])
        values = self._architecture.constrain(values)
        for name, value in values.items():
            variables[name].assign(value)
        return result.loss, values


def _on_threads(gradient_of: Callable[[slice], BatchGradient], size: int) -> list[BatchGradient]:
    results: dict[int, BatchGradient] = {}

    def run(at: int) -> None:
        with on_device("cpu"):
            results[at] = gradient_of(slice(at, at + 1))

    for_each(run, size)
    return [results[at] for at in range(size)]
