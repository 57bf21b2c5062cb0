"""The noise level, from the part of the calibration block that no coil can explain."""

import numpy as np

from parsrecon.backend.arrays import Array, ops_for

_SHARE = 0.2
"""This share of the eigenvalues, the smallest, is taken to be of noise alone."""


def noise_variance(gram: Array, length: int) -> Array:
    """Of each entry of H, given the Gram matrix H H* and the `length` of H's longer rows."""
    ops, size = ops_for(gram), gram.shape[0]
    # For noise of variance 1, the Marchenko-Pastur law gives the spread of the eigenvalues.
    low, high = ((1 + sign * (size / length) ** 0.5) ** 2 for sign in (-1, 1))
    values = np.linspace(low, high, 2001)[1:-1]
    density = np.sqrt((high - values) * (values - low)) / values
    density[np.cumsum(density) > _SHARE * density.sum()] = 0
    expected = length * float(np.average(values, weights=density))
    return ops.mean(ops.eigenvalues(gram)[: max(1, round(_SHARE * size))]) / expected
