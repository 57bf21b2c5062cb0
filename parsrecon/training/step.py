"""One training step: every device's gradient, their mean, the update and the constraint."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from parsrecon.core.arrays import Array
from parsrecon.core.arrays.runtime import MemoryFitter, compiled, rows_of, tensorflow
from parsrecon.networks.architecture import Model, Weights
from parsrecon.networks.ridge import Stages
from parsrecon.training.examples import Batch
from parsrecon.training.objective import Lesson, TrainingObjective
from parsrecon.training.settings import TrainSettings
from parsrecon.training.team import Team

_GRADIENT_LIMIT = 1.0
_STATISTICS_RATE = 0.02


class Learner:
    """A model's weights as TensorFlow variables, with their optimiser."""

    def __init__(self, model: Model, settings: TrainSettings, team: Team) -> None:
        tf, objective = tensorflow(), TrainingObjective(model.architecture, settings)
        self._architecture, self._team, self._pace = model.architecture, team, objective.pace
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
        self._study = compiled(lambda shared, batch: objective(shared[0], batch, shared[1]))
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

    def step(self, batches: Sequence[Batch], learning_rate: float, stages: Stages | None) -> float:
        """Learn from one batch for each of this process's devices, and return the loss."""
        # Arrays, not Python numbers, so that a new value needs no new compilation.
        options = {"stages": Stages(np.int32(stages[0]), np.float32(stages[1]))} if stages else {}

        def study(part: slice) -> Lesson:
            lesson = self._team.mean(self._study, (self._values, options), rows_of(batches, part))
            return lesson._replace(loss=np.asarray(lesson.loss))

        lessons = self._in_pieces(study, len(batches[0].kspace))
        loss, self._values = self._update(lessons, np.asarray(learning_rate, np.float32))
        return float(loss)

    def _apply(self, lessons: list[Lesson], learning_rate: Array) -> Any:
        tf, variables = tensorflow(), self._variables
        lesson = tf.nest.map_structure(lambda *parts: tf.add_n(parts) / len(parts), *lessons)
        before = {name: variable.value() for name, variable in variables.items()}
        self._optimizer.learning_rate.assign(learning_rate)
        self._optimizer.apply(
            [lesson.gradients[name] for name in variables], list(variables.values())
        )
        values = {
            name: old + self._pace(name) * (variables[name] - old) for name, old in before.items()
        }
        # At first this is a plain mean, which forgets the starting values at once.
        rate = tf.maximum(_STATISTICS_RATE, 1 / tf.cast(self._optimizer.iterations, tf.float32))
        for name, seen in lesson.statistics.items():
            values[name] += rate * (seen - values[name])
        values = self._architecture.constrain(values)
        for name, value in values.items():
            variables[name].assign(value)
        return lesson.loss, values
