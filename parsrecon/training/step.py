"""One compiled training step: the loss, its gradient, the update and the constraint."""

from typing import Any

import numpy as np

from parsrecon.core.acquisition import root_sum_of_squares
from parsrecon.core.arrays import Array, ops_for, squared_modulus
from parsrecon.core.arrays.runtime import compiled, tensorflow
from parsrecon.networks.architecture import Model, Weights
from parsrecon.networks.ridge import Stages
from parsrecon.training.examples import Batch

OPTIMIZERS = ("adam", "sgd")
_GRADIENT_LIMIT = 1.0


def log_error(coil_images: Array, target: Array) -> Array:
    """The mean logarithm of each example's squared error, so that every mask and rate counts alike.

    Magnitudes are what is scored, so their error counts for more than the phase's.
    """
    ops = ops_for(coil_images)
    errors = (root_sum_of_squares(coil_images) - root_sum_of_squares(target)) ** 2
    errors += ops.sum(squared_modulus(coil_images - target), 1) / 4
    return ops.mean(ops.log(ops.mean(errors, (1, 2)) + 3e-4))


class Learner:
    """A model's weights as TensorFlow variables, with their optimiser."""

    def __init__(self, model: Model, optimizer: str) -> None:
        tf = tensorflow()
        self._architecture = model.architecture
        # Sorted, so that a checkpoint's optimiser state lines up with them again.
        self._variables = {
            name: tf.Variable(value) for name, value in sorted(model.weights.items())
        }
        optimizers = tf.keras.optimizers
        self._optimizer = (
            optimizers.Adam(beta_2=0.99, global_clipnorm=_GRADIENT_LIMIT)
            if optimizer == "adam"
            else optimizers.SGD(momentum=0.9, global_clipnorm=_GRADIENT_LIMIT)
        )
        self._optimizer.build(list(self._variables.values()))
        self._compiled_step = compiled(self._step)

    @property
    def weights(self) -> Weights:
        return {name: variable.numpy() for name, variable in self._variables.items()}

    @property
    def optimizer_state(self) -> list[np.ndarray]:
        return [np.asarray(variable.numpy()) for variable in self._optimizer.variables]

    def restore_optimizer(self, state: list[np.ndarray]) -> None:
        self._optimizer.set_weights(state)

    def step(self, batch: Batch, learning_rate: float, stages: Stages | None) -> float:
        """Learn from one batch, and return its loss."""
        # Arrays, not Python numbers, so that a new value needs no new compilation.
        options = {"stages": Stages(np.int32(stages[0]), np.float32(stages[1]))} if stages else {}
        return float(self._compiled_step(batch, np.float32(learning_rate), options))

    def _step(self, batch: Batch, learning_rate: Array, options: dict[str, Any]) -> Array:
        variables = list(self._variables.values())
        with tensorflow().GradientTape() as tape:
            image = self._architecture.reconstruct(
                self._values(), batch.kspace, batch.acquisition, **options
            )
            loss = log_error(image, batch.target)
        self._optimizer.learning_rate.assign(learning_rate)
        self._optimizer.apply(
            tape.gradient(loss, variables, unconnected_gradients="zero"), variables
        )
        for name, value in self._architecture.constrain(self._values()).items():
            self._variables[name].assign(value)
        return loss

    def _values(self) -> Weights:
        return {name: variable.value() for name, variable in self._variables.items()}
