"""The calibration block of any sampling. Off the grid, it is fitted to the central samples."""

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, times
from parsrecon.calibration.block import calibration_block
from parsrecon.operators.fourier import fft2c
from parsrecon.operators.sampling import SamplingOperator
from parsrecon.operators.sensitivities import Block
from parsrecon.operators.trajectory import CENTRAL_SIDE, TrajectorySampling
from parsrecon.optim.solvers import chebyshev

_REACH = 16
_WEIGHT, _STEPS = 2e-3, 50
"""Of the fit: its Tikhonov penalty, and Chebyshev's steps, which keep it linear."""


def block_for(sampling: SamplingOperator) -> Block:
    """It depends on the sampling alone, never on the data."""
    if not isinstance(sampling, TrajectorySampling):
        return calibration_block(sampling.measured[0, 0] > 0)
    # A trajectory that covers one side better must not draw the block out of what is fitted.
    down, across = (np.abs(np.arange(size) - size // 2) <= _REACH for size in sampling.grid)
    block = calibration_block(sampling.covered_cells & np.outer(down, across))
    return block._replace(fitted_to=CENTRAL_SIDE)


def block_samples(data: Array, sampling: SamplingOperator, block: Block) -> Array:
    """(1, coil, row, column): the block's samples. They are linear in the data."""
    if not isinstance(sampling, TrajectorySampling):
        return block.of(data)
    centre, ops = sampling.centre, ops_for(data)
    target = centre.adjoint(times(data, centre.roots / ops.maximum(sampling.roots, 1e-30)))
    down, across = (
        low // 2 - size // 2 for low, size in zip(centre.grid, sampling.grid, strict=True)
    )
    moved = Block(block.top + down, block.bottom + down, block.left + across, block.right + across)
    return moved.of(fft2c(chebyshev(centre, _WEIGHT, target, _STEPS)))
