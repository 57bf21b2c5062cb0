"""The calibration block of any sampling. Off the grid, it is fitted to the central samples."""

from parsrecon.backend.arrays import Array, ops_for, times
from parsrecon.calibration.block import calibration_block
from parsrecon.operators.fourier import fft2c
from parsrecon.operators.sampling import SamplingOperator
from parsrecon.operators.sensitivities import Block
from parsrecon.operators.trajectory import CENTRAL_SIDE, TrajectorySampling
from parsrecon.optim.solvers import chebyshev

_COVERED = 0.5
"""A cell of the grid counts as measured above this coverage."""
_WEIGHT, _STEPS = 2e-3, 50


def block_for(sampling: SamplingOperator) -> Block:
    """It depends on the sampling alone, never on the data."""
    if sampling.is_cartesian:
        return calibration_block(sampling.measured[0, 0] > 0)
    block = calibration_block(sampling.coverage[0, 0] > _COVERED)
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
