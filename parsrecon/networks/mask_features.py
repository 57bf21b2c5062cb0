"""A few numbers that tell a network what kind of undersampling it faces.

They depend on the mask alone, never on the data, so they cost nothing in the bound.
"""

import numpy as np

from parsrecon.backend.arrays import Array, ops_for
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.fourier import uncentre

FEATURE_COUNT = 5


def mask_features(acquisition: Acquisition) -> tuple[Array, Array]:
    """The features (batch, feature), each about -1 to 1, and (batch,) ones where rows are dropped.

    A mask of rows has the features of its transpose.
    """
    ops, mask = ops_for(acquisition.mask), uncentre(acquisition.mask[:, 0])
    rate = ops.mean(mask, (1, 2))
    rows, columns = (np.fft.fftfreq(size) for size in mask.shape[1:])

    def missing_energy(decay: float) -> Array:
        """Of a typical image, whose spectrum falls as a power of the frequency."""
        spectrum = (rows[:, None] ** 2 + columns**2 + 0.03**2) ** -decay
        return ops.sum((1 - mask) * ops.real_like(spectrum / spectrum.sum(), mask), (1, 2))

    def line_share(axis: int) -> Array:
        """The part of the mask's variance that is due to whole lines along `axis`."""
        variance = ops.mean((ops.mean(mask, axis) - rate[:, None]) ** 2, 1)
        return variance / (rate * (1 - rate) + 1e-6)

    of_columns, of_rows = line_share(1), line_share(2)
    features = [
        ops.log(4 * rate + 0.05),
        ops.log(missing_energy(1.0) + 0.02) + 1,
        (ops.log(missing_energy(1.75) + 0.002) + 3) / 1.5,
        2 * ops.maximum(of_columns, of_rows) - 1,
        0 * rate + (0.0 if acquisition.maps is None else 1.5),
    ]
    return ops.stack(features, 1), ops.real_like(of_rows > of_columns + 0.25, mask)
