"""What one training step learns from."""

from typing import NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, times
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.sampling import SamplingOperator
from parsrecon.simulation.synthetic import complex_noise

Streams = list[np.random.Generator]
"""One for each example, so that a batch is the same however it is shared out."""


class TrainingBatch(NamedTuple):
    kspace: np.ndarray
    acquisition: Acquisition
    target: np.ndarray
    """Coil images: the true ones, or else those of the held-out samples alone."""
    directions: np.ndarray
    """Two draws of noise on the sampled points, (batch, 2, coil, row, column), for defences."""
    held_out: SamplingOperator | None = None
    """For a self-supervised batch: measured samples that the network is not given."""

    def target_for(self, coil_images: Array) -> Array:
        """What a network's images are compared with.

        With no true image, they are compared with themselves, corrected by the held-out samples
        (SSDU; Yaman et al., 2020). The correction is enlarged to stand for all that is missing.
        """
        if self.held_out is None:
            return self.target
        ops, axes = ops_for(coil_images), (1, 2, 3)
        missing = ops.mean(1 - self.acquisition.sampling.coverage, axes, keepdims=True)
        held = ops.mean(self.held_out.coverage, axes, keepdims=True)
        error = self.held_out.alias(coil_images) - self.target
        return coil_images - times(error, ops.sqrt(missing / held))


def batch_of(
    kspace: np.ndarray,
    acquisition: Acquisition,
    target: np.ndarray,
    streams: Streams,
    held_out: SamplingOperator | None = None,
) -> TrainingBatch:
    noise = np.stack([complex_noise((2, *kspace.shape[1:]), stream) for stream in streams])
    directions = noise * acquisition.sampling.measured[:, None]
    return TrainingBatch(kspace, acquisition, target, directions, held_out)
