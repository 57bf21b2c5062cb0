"""The coil maps of perturbed data, with the way back from their gradient to the data's."""

import functools
from typing import Any

import numpy as np

from parsrecon.backend.arrays import Array
from parsrecon.backend.runtime import compiled, tensorflow
from parsrecon.calibration.espirit import CoarseMaps, coarse_maps, interpolate_maps
from parsrecon.calibration.regridding import block_samples
from parsrecon.operators.sampling import SamplingOperator
from parsrecon.operators.sensitivities import Block

_STRIP_SIZE = 1 << 20
"""Numbers in a strip of the maps. On a gradient tape, whole maps would take gigabytes."""


def _coarse_maps(kspace: Array, sampling: SamplingOperator, block: Block) -> CoarseMaps:
    return coarse_maps(block_samples(kspace, sampling, block), block, sampling.grid)


@functools.cache
def _calibrate() -> Any:
    """Traced once for each shape, for all methods."""
    # XLA's own inverses and eigenvalues are far slower than TensorFlow's.
    return compiled(_coarse_maps, xla=False)


class Recalibration:
    """Of `kspace`, a tensor of about unit size."""

    def __init__(self, kspace: Array, sampling: SamplingOperator, block: Block, sets: int) -> None:
        self._kspace, self._grid = kspace, sampling.grid
        with tensorflow().GradientTape() as self._tape:
            self._tape.watch(kspace)
            self._coarse = _calibrate()(kspace, sampling, block)
        coarse, single = CoarseMaps(*map(np.asarray, self._coarse)), np.zeros(0, np.complex64)
        self.sensitivities = coarse.sensitivities(block, self._grid, single).first_sets(sets)

    def pull_back(self, of_maps: Array) -> Array:
        """From a gradient for the maps, (1, set, coil, row, column), to that for the k-space."""
        tf, fields, (_, sets, coils, rows, columns) = (
            tensorflow(),
            self._coarse.fields,
            of_maps.shape,
        )
        total, height = tf.zeros_like(fields), 1 + _STRIP_SIZE // (sets * coils * columns)
        for top in range(0, rows, height):
            strip = slice(top, top + height)
            if not np.any(upstream := of_maps[0, :, :, strip]):
                continue
            with tf.GradientTape() as tape:
                tape.watch(fields)
                maps = interpolate_maps(fields, self._grid, upstream, strip)[:sets]
            total += tape.gradient(maps, fields, upstream)
        return self._tape.gradient(fields, self._kspace, total)
