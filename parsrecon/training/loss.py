"""What training makes small, and its gradient: a pure function of the weights and a batch."""

from typing import Any, NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, peak, root_sum_of_squares, squared_modulus
from parsrecon.backend.runtime import tensorflow
from parsrecon.data.metrics import ssim_terms
from parsrecon.names import LOSSES
from parsrecon.networks.architecture import Architecture, Weights
from parsrecon.training import gan
from parsrecon.training.batch import TrainingBatch
from parsrecon.training.settings import TrainSettings


class BatchGradient(NamedTuple):
    """The results of equal parts of a batch are averaged."""

    loss: Array
    gradients: Weights
    statistics: Weights
    """Of its batch norms, by the names of the weights that follow them."""


def log_error(coil_images: Array, target: Array) -> Array:
    """The mean logarithm of each example's squared error, so that every mask and rate counts alike.

    Magnitudes are what is scored, so their error counts for more than the phase's.
    """
    ops = ops_for(coil_images)
    errors = (root_sum_of_squares(coil_images) - root_sum_of_squares(target)) ** 2
    errors += ops.sum(squared_modulus(coil_images - target), 1) / 4
    return ops.mean(ops.log(ops.mean(errors, (1, 2)) + 3e-4))


def absolute_error(coil_images: Array, target: Array) -> Array:
    """L1, of the magnitude images."""
    ops = ops_for(coil_images)
    return ops.mean(ops.abs(root_sum_of_squares(coil_images) - root_sum_of_squares(target)))


def dissimilarity(coil_images: Array, target: Array) -> Array:
    """1 - SSIM, of the magnitude images. The data range is each target's peak."""
    ops, truth = ops_for(coil_images), root_sum_of_squares(target)
    data_range = ops.stop_gradient(peak(truth))
    luminance, structure = ssim_terms(
        truth / data_range, root_sum_of_squares(coil_images) / data_range
    )
    return 1 - ops.mean(luminance * structure)


_LOSSES = dict(zip(LOSSES, (log_error, absolute_error, dissimilarity), strict=True))


class TrainingLoss:
    def __init__(self, architecture: Architecture, settings: TrainSettings) -> None:
        self._architecture, self._settings = architecture, settings
        self.gan = gan.GanLoss(settings.vgg) if architecture.is_adversarial else None

    def own_weights(self) -> Weights:
        """Those that are trained beside the model's, and are no part of it."""
        if not self.gan:
            return {}
        rng = np.random.default_rng([self._settings.seed, 1])
        return gan.discriminator_weights(vars(self._architecture)["width"], rng)

    def rate_factor(self, name: str) -> float:
        """How many times the optimiser's step the weights `name` take."""
        return (
            gan.RATE_FACTOR if name.startswith(gan.PREFIX) else self._architecture.rate_factor(name)
        )

    def __call__(
        self, weights: Weights, batch: TrainingBatch, options: dict[str, Any]
    ) -> BatchGradient:
        statistics: Weights = {}
        with tensorflow().GradientTape(persistent=True) as tape:
            tape.watch(weights)
            loss, discriminator_loss = self._losses(weights, batch, options, statistics)
        own = {name: value for name, value in weights.items() if name.startswith(gan.PREFIX)}
        learned = {name: weights[name] for name in weights.keys() - own.keys()}
        gradients = tape.gradient(loss, learned, unconnected_gradients="zero")
        return BatchGradient(
            loss, gradients | (tape.gradient(discriminator_loss, own) if own else {}), statistics
        )

    def _losses(
        self, weights: Weights, batch: TrainingBatch, options: dict[str, Any], statistics: Weights
    ) -> tuple[Array, Array | None]:
        """The network's, and the discriminator's if there is one."""
        tf, architecture, defences = tensorflow(), self._architecture, self._settings.defences
        used = {
            # A convolution works in its kernel's precision. Bfloat16 needs no loss scaling.
            name: tf.cast(value, tf.bfloat16)
            if self._settings.mixed_precision and len(value.shape) == 4
            else value
            for name, value in weights.items()
        }
        network = {name: used[name] for name in architecture.weight_shapes()}

        def reconstruct(kspace: Array, seen: Weights | None = None) -> Array:
            extra = (
                {"statistics": {} if seen is None else seen} if architecture.has_batch_norm else {}
            )
            return architecture.reconstruct(network, kspace, batch.acquisition, **options, **extra)

        def errors(images: Array) -> tuple[Array, Array | None]:
            if self.gan:
                return self.gan(used, images, batch.target)
            return _LOSSES[self._settings.loss](images, batch.target_for(images)), None

        kspace = defences.noisy(batch)
        images = reconstruct(kspace, statistics)
        loss, discriminator_loss = errors(images)
        if defences.adversarial:
            attacked = defences.attacked(reconstruct, kspace, images, batch)
            loss = (loss + errors(reconstruct(attacked))[0]) / 2
        if defences.jacobian_penalty:
            loss += defences.jacobian_term(reconstruct, kspace, images, batch)
        if defences.weight_decay:
            loss += defences.decay_term({name: weights[name] for name in network})
        return loss, discriminator_loss
