"""The usual defences against attack, for any architecture. None of them proves anything."""

import math
from collections.abc import Callable
from dataclasses import astuple, dataclass

from parsrecon.backend.arrays import Array, norm, ops_for, squared_modulus, times
from parsrecon.backend.runtime import tensorflow
from parsrecon.errors import SettingError
from parsrecon.networks.architecture import Weights
from parsrecon.training.batch import TrainingBatch

Map = Callable[[Array], Array]
_ATTACK_STEPS = 2
_PROBE_SIZE = 0.01


@dataclass(frozen=True)
class Defences:
    """Each is off at 0. Sizes are shares of the k-space's norm, as an attack's budget is."""

    adversarial: float = 0.0
    """Half the loss is then on data attacked within this budget."""
    jacobian_penalty: float = 0.0
    """The weight of the squared gain along a random direction: the Jacobian's mean square."""
    weight_decay: float = 0.0
    """The weight of the summed squares of every kernel and matrix."""
    input_noise: float = 0.0
    """Noise of this size goes into the data, and not into the target."""

    def __post_init__(self) -> None:
        if not all(0 <= value < math.inf for value in astuple(self)) or self.adversarial > 1:
            raise SettingError("a defence's setting must be 0 or more, and a budget at most 1")

    def noisy(self, batch: TrainingBatch) -> Array:
        """The k-space to train on."""
        if not self.input_noise:
            return batch.kspace
        return batch.kspace + _sized(batch.directions[:, 0], batch.kspace, self.input_noise)

    def attacked(
        self, reconstruct: Map, kspace: Array, images: Array, batch: TrainingBatch
    ) -> Array:
        """`kspace`, changed so that its reconstruction moves far from `images`."""
        ops, change = ops_for(kspace), batch.directions[:, 1]
        for _ in range(_ATTACK_STEPS):
            change = _sized(change, kspace, self.adversarial)
            with tensorflow().GradientTape() as tape:
                tape.watch(change)
                distance = ops.sum(squared_modulus(reconstruct(kspace + change) - images))
            change = ops.stop_gradient(tape.gradient(distance, change))
        return kspace + _sized(change, kspace, self.adversarial)

    def jacobian_term(
        self, reconstruct: Map, kspace: Array, images: Array, batch: TrainingBatch
    ) -> Array:
        # A finite difference needs no second derivatives, so it works through every solver.
        change = _sized(batch.directions[:, 1], kspace, _PROBE_SIZE)
        gains = norm(reconstruct(kspace + change) - images) / norm(change)
        return self.jacobian_penalty * ops_for(gains).mean(gains**2)

    def decay_term(self, weights: Weights) -> Array:
        matrices = (value for value in weights.values() if len(value.shape) > 1)
        return self.weight_decay * sum(ops_for(value).sum(value**2) for value in matrices)


def _sized(direction: Array, kspace: Array, share: float) -> Array:
    return times(direction, share * norm(kspace) / (norm(direction) + 1e-30))
