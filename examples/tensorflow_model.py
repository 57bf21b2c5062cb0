"""parsrecon attack image.h5 -m examples/tensorflow_model.py:build"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf


def build() -> Callable[..., tf.Tensor]:
    kernel = np.random.default_rng(0).normal(0, 0.3, (3, 3, 1, 1)).astype("float32")

    def reconstruct(kspace: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        shifted = tf.signal.ifft2d(tf.signal.ifftshift(kspace[:, 0], (1, 2)))
        scale = tf.sqrt(tf.cast(tf.size(mask), tf.float32))
        image = scale * tf.abs(tf.signal.fftshift(shifted, (1, 2)))[..., None]
        return (image + tf.nn.relu(tf.nn.conv2d(image, kernel, 1, "SAME")))[..., 0]

    return reconstruct
