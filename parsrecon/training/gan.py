"""DAGAN's discriminator and its four loss terms (Yang et al., 2018)."""

import numpy as np

from parsrecon.backend.arrays import (
    Array,
    norm,
    ops_for,
    peak,
    root_sum_of_squares,
    squared_modulus,
    times,
)
from parsrecon.backend.runtime import tensorflow
from parsrecon.errors import InputError
from parsrecon.networks.architecture import Weights
from parsrecon.networks.layers import batch_statistics, halve, standardise

PREFIX = "discriminator."
PIXEL, FREQUENCY, PERCEPTUAL = 15, 0.1, 0.0025
ADVERSARIAL = 0.1
"""A tenth of the paper's, with which a small network ends up worse than zero-filling."""
RATE_FACTOR = 0.1
"""Of the discriminator. At the generator's own, it wins at once and the images get worse."""
_LEVELS = 4


def discriminator_weights(width: int, rng: np.random.Generator) -> Weights:
    channels = [1, *(width << level for level in range(_LEVELS))]
    shapes = {f"{at}.kernel": (4, 4, *channels[at : at + 2]) for at in range(_LEVELS)}
    shapes["score.kernel"] = (channels[-1], 1)
    weights = {name: 0.02 * rng.standard_normal(shape) for name, shape in shapes.items()}
    weights |= {f"{at}.bias": np.zeros(channels[at + 1]) for at in range(_LEVELS)}
    return {PREFIX + name: value.astype(np.float32) for name, value in weights.items()}


def _discriminate(weights: Weights, images: Array) -> Array:
    """For each image, the logit of its being fully sampled."""
    ops, hidden = ops_for(images), images[..., None]
    for at in range(_LEVELS):
        hidden = halve(hidden, weights[f"{PREFIX}{at}.kernel"])
        hidden = standardise(hidden, *batch_statistics(hidden)) if at else hidden
        hidden = ops.leaky_relu(hidden + weights[f"{PREFIX}{at}.bias"], 0.2)
    return ops.mean(hidden, (1, 2)) @ weights[f"{PREFIX}score.kernel"]


class GanLoss:
    """`vgg` is `imagenet`, for Keras's own download, or a weights file. None drops that term."""

    def __init__(self, vgg: str | None) -> None:
        keras, self._features = tensorflow().keras, None
        if vgg:
            try:
                whole = keras.applications.VGG16(include_top=False, weights=vgg)
            # Keras reports a failed download as a bare Exception.
            except Exception as error:
                raise InputError(
                    f"cannot load VGG16 from {vgg}; --vgg takes imagenet, which is downloaded, or "
                    "a Keras weights file of VGG16 without its top"
                ) from error
            self._features = keras.Model(whole.input, whole.get_layer("block4_conv3").output)

    def __call__(self, weights: Weights, coil_images: Array, target: Array) -> tuple[Array, Array]:
        """The generator's loss and the discriminator's."""
        tf, ops = tensorflow(), ops_for(target)
        # DAGAN's images run from -1 to 1.
        scale = 2 / peak(target)
        coil_images, target = times(coil_images, scale), times(target, scale)
        made, real = (root_sum_of_squares(part) - 1 for part in (coil_images, target))
        moduli = [
            ops.sqrt(squared_modulus(ops.fft2(part)) + 1e-12) for part in (coil_images, target)
        ]
        # One batch, so that the two share their batch norm.
        of_made, of_real = tf.split(_discriminate(weights, ops.concat([made, real], 0)), 2)
        # Both errors are relative, so the terms keep their balance at any patch size.
        generator = (
            PIXEL * ops.mean(norm(coil_images - target) / norm(target))
            + FREQUENCY * ops.mean(norm(moduli[0] - moduli[1]) / norm(target))
            + ADVERSARIAL * ops.mean(tf.nn.softplus(-of_made))
        )
        if self._features is not None:
            preprocess = tf.keras.applications.vgg16.preprocess_input
            first, second = (
                self._features(preprocess(127.5 * ops.stack([part + 1] * 3, -1)))
                for part in (made, real)
            )
            generator += PERCEPTUAL * ops.mean((first - second) ** 2)
        return generator, ops.mean(tf.nn.softplus(of_made) + tf.nn.softplus(-of_real))
