"""Making a reconstruction work at any intensity scale."""

import math
from collections.abc import Callable

from parsrecon.backend.arrays import Array, norm, ops_for, peak, times
from parsrecon.certify.certificate import Scaling
from parsrecon.operators.acquisition import Acquisition


def at_unit_scale(
    reconstruct: Callable[[Array], Array],
    kspace: Array,
    acquisition: Acquisition,
    scaling: Scaling = "norm",
) -> Array:
    """The coil images s · reconstruct(y / s), where s puts the image's peak at or near 1."""
    kspace = times(kspace, acquisition.mask)
    if scaling == "peak":
        scale = peak(acquisition.adjoint(kspace))
    else:
        scale = norm(kspace) / unit_norm(acquisition.grid)
    divisor = ops_for(kspace).where(scale > 0, scale, scale + 1)
    return times(reconstruct(times(kspace, 1 / divisor)), scale)


def unit_norm(shape: tuple[int, ...]) -> float:
    """The data's norm at unit scale. An image's peak is typically four times its RMS."""
    return math.sqrt(math.prod(shape)) / 4
