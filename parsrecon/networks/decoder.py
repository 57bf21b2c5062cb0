"""The untrained network of the deep image prior."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from parsrecon.backend.arrays import Array, from_channels, ops_for
from parsrecon.networks.architecture import Weights
from parsrecon.networks.layers import batch_statistics, standardise


class Generator(Protocol):
    """Makes a complex (1, row, column) image from nothing but its weights."""

    def initial_weights(self, shape: tuple[int, int], rng: np.random.Generator) -> Weights: ...

    def __call__(self, weights: Weights, shape: tuple[int, int]) -> Array: ...


@dataclass(frozen=True)
class Decoder:
    """Convolutions that turn fixed noise into an image, doubling its size after each.

    It interpolates to do so. Transposed convolutions would add checkerboards, which lie at
    frequencies that are rarely measured, so the fit could not remove them.
    """

    width: int
    levels: int = 4

    def initial_weights(self, shape: tuple[int, int], rng: np.random.Generator) -> Weights:
        shapes: dict[str, tuple[int, ...]] = {
            f"level{at}": (3, 3, self.width, self.width) for at in range(self.levels)
        }
        shapes |= {"mix": (self.width, self.width), "output": (self.width, 2)}
        weights = {}
        for name, size in shapes.items():
            weights[f"{name}.kernel"] = rng.standard_normal(size) / math.sqrt(
                3 * math.prod(size[:-1])
            )
            weights[f"{name}.bias"] = np.zeros(size[-1])
        return weights

    def __call__(self, weights: Weights, shape: tuple[int, int]) -> Array:
        ops = ops_for(weights["output.kernel"])
        coarse = [max(2, math.ceil(size / 2**self.levels)) for size in shape]
        noise = np.random.default_rng(0).standard_normal((1, *coarse, self.width))
        hidden = ops.real_like(noise, weights["output.kernel"])
        for at in range(self.levels):
            hidden = ops.conv2d(_enlarge(hidden) if at else hidden, weights[f"level{at}.kernel"])
            hidden = standardise(hidden, *batch_statistics(hidden)) + weights[f"level{at}.bias"]
            hidden = ops.leaky_relu(hidden, 0.0)
        hidden = _enlarge(hidden @ weights["mix.kernel"] + weights["mix.bias"])
        channels = ops.leaky_relu(hidden, 0.0) @ weights["output.kernel"] + weights["output.bias"]
        return from_channels(channels[:, : shape[0], : shape[1]], -1)


def _enlarge(images: Array) -> Array:
    """To twice the size, linearly and periodically."""
    ops = ops_for(images)
    for axis in (1, 2):
        halves = [0.75 * images + 0.25 * ops.roll(images, shift, axis) for shift in (1, -1)]
        shape = [2 * size if at == axis else size for at, size in enumerate(images.shape)]
        images = ops.reshape(ops.stack(halves, axis + 1), shape)
    return images
