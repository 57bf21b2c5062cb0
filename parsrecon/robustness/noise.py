"""Where in the image a reconstructor amplifies noise, by pseudo-replicas (Robson et al., 2008)."""

import math

import numpy as np

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.backend.threads import in_parallel
from parsrecon.data.measurement import Measurement
from parsrecon.methods.base import Reconstructor
from parsrecon.robustness.probe import Probe


def magnitude_with(method: Reconstructor, measured: Measurement, added: np.ndarray) -> np.ndarray:
    """The (row, column) image of a second run, on data with `added`. In float32, for speed."""
    again = measured.with_kspace((measured.kspace + added).astype(np.complex64))
    return root_sum_of_squares(method.coil_images(*again))[0]


def noise_map(probe: Probe, replicas: int = 24, level: float = 0.01, seed: int = 0) -> np.ndarray:
    """Each pixel's noise over that of one k-space sample. A fully sampled scan has 1 everywhere.

    It is that of the magnitude image, which every method has. With coils, this over √acceleration
    is the g-factor.
    """

    def squared_change(replica: int) -> np.ndarray:
        noise = probe.noise(level, np.random.default_rng([seed, replica]))
        change = magnitude_with(probe.method, probe.measured, noise) - probe.clean.magnitude[0]
        # In tissue, the magnitude shows only the half of the noise that is in phase with it.
        return 2 * (change / probe.size) ** 2

    samples = np.sum(probe.measured.weights**2.0) * probe.measured.kspace.shape[1]
    mean = np.sum(list(in_parallel(squared_change, replicas)), 0) / replicas
    return np.sqrt(mean) / (level / math.sqrt(samples))
