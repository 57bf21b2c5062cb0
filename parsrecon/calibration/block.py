"""Finding the calibration block. It depends on the mask alone, never on the data."""

import numpy as np

from parsrecon.operators.sensitivities import Block

_LONGEST_SIDE = 32


def calibration_block(mask: np.ndarray) -> Block:
    """The fully sampled box about the centre of a (row, column) mask, up to 32 × 32."""
    low = [size // 2 for size in mask.shape]
    high = [at + 1 for at in low]
    growing = bool(mask[low[0], low[1]])
    while growing:
        growing = False
        for edge, step in ((low, -1), (high, 1)):
            for axis in (0, 1):
                edge[axis] += step
                fits = low[axis] >= 0 and high[axis] <= min(
                    mask.shape[axis], low[axis] + _LONGEST_SIDE
                )
                if fits and mask[low[0] : high[0], low[1] : high[1]].all():
                    growing = True
                else:
                    edge[axis] -= step
    return Block(low[0], high[0], low[1], high[1])
