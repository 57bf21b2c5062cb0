"""A few numbers that tell a network what kind of undersampling it faces.

They depend on the mask and on the calibration, which a bound holds fixed, so they cost it nothing.
"""

import itertools

import numpy as np

from parsrecon.backend.arrays import Array, ops_for
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.fourier import uncentre

FEATURE_COUNT = 9


def mask_features(acquisition: Acquisition, like: Array) -> tuple[Array, Array]:
    """The features (batch, feature), each about -1 to 1, and (batch,) ones where rows are dropped.

    A mask of rows has the features of its transpose.
    """
    ops, coils = ops_for(like), acquisition.sensitivities
    mask = uncentre(ops.real_like(acquisition.sampling.coverage[:, 0], like))
    rate = ops.mean(mask, (1, 2))
    rows, columns = (np.fft.fftfreq(size) for size in mask.shape[1:])

    def energy(missing: Array, decay: float) -> Array:
        """Of a typical image, whose spectrum falls as a power of the frequency."""
        spectrum = (rows[:, None] ** 2 + columns**2 + 0.03**2) ** -decay
        return ops.sum(missing * ops.real_like(spectrum / spectrum.sum(), mask), (1, 2))

    def line_share(axis: int) -> Array:
        """The part of the mask's variance that is due to whole lines along `axis`."""
        variance = ops.mean((ops.mean(mask, axis) - rate[:, None]) ** 2, 1)
        return variance / (rate * (1 - rate) + 1e-6)

    of_columns, of_rows = line_share(1), line_share(2)
    # Missing samples two or more from any measured one, as in a partial Fourier gap.
    remote = 1 - mask
    for shift, axis in itertools.product((1, -1, 2, -2), (1, 2)):
        remote *= 1 - ops.roll(mask, shift, axis)
    # Is one half of k-space sampled more than the other?
    imbalance = sum(
        ops.abs(ops.mean(mask * ops.real_like(np.sign(side), mask), (1, 2)))
        for side in (rows[:, None], columns)
    )
    noise = coils.noise if coils else None
    features = [
        ops.log(4 * rate + 0.05),
        ops.log(energy(1 - mask, 1.0) + 0.02) + 1,
        (ops.log(energy(1 - mask, 1.75) + 0.002) + 3) / 1.5,
        2 * ops.maximum(of_columns, of_rows) - 1,
        0 * rate + (1.5 if coils else 0.0),
        0 * rate + (1.5 if coils and coils.has_phase else 0.0),
        (ops.log(energy(remote, 1.0) + 0.005) + 3.5) / 1.5,
        3 * imbalance / (rate + 1e-6),
        0 * rate if noise is None else 1.3 * (ops.log(ops.real_like(noise, like) + 0.01) + 2.1),
    ]
    return ops.stack(features, 1), ops.real_like(of_rows > of_columns + 0.25, mask)
