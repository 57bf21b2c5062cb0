"""The untrained network of the deep image prior."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from parsrecon.core.arrays import Array, from_channels, ops_for
from parsrecon.networks.architecture import Weights
from parsrecon.networks.layers import batch_statistics, depth_to_space, standardise


class Generator(Protocol):
    """Makes a complex (1, row, column) image from nothing but its weights."""

    def initial_weights(self, shape: tuple[int, int], rng: np.random.Generator) -> Weights: ...

    def __call__(self, weights: Weights, shape: tuple[int, int]) -> Array: ...


@dataclass(frozen=True)
class Decoder:
    """Convolutions that turn fixed noise into an image, doubling its size at each level."""

    width: int
    levels: int = 3

    def initial_weights(self, shape: tuple[int, int], rng: np.random.Generator) -> Weights:
        weights = {"output.kernel": 0.01 * rng.standard_normal((1, 1, self.width, 2))}
        for level in range(self.levels):
            size = (3, 3, self.width, 4 * self.width)
            weights[f"level{level}.kernel"] = 0.1 * rng.standard_normal(size)
            weights[f"level{level}.bias"] = np.zeros(self.width)
        return weights

    def __call__(self, weights: Weights, shape: tuple[int, int]) -> Array:
        ops = ops_for(weights["output.kernel"])
        coarse = [math.ceil(size / 2**self.levels) for size in shape]
        noise = np.random.default_rng(0).standard_normal((1, *coarse, self.width))
        hidden = ops.real_like(noise, weights["output.kernel"])
        for level in range(self.levels):
            hidden = depth_to_space(ops.conv2d(hidden, weights[f"level{level}.kernel"]))
            hidden = standardise(hidden, *batch_statistics(hidden)) + weights[f"level{level}.bias"]
            hidden = ops.leaky_relu(hidden, 0.0)
        channels = ops.conv2d(hidden, weights["output.kernel"])
        return from_channels(channels[:, : shape[0], : shape[1]], -1)
