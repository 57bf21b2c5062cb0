"""Where in the image a reconstructor amplifies noise, by pseudo-replicas (Robson et al., 2008)."""

import math

import numpy as np

from parsrecon.backend.threads import in_parallel
from parsrecon.robustness.probe import Probe


def noise_map(probe: Probe, replicas: int = 24, level: float = 0.01, seed: int = 0) -> np.ndarray:
    """Each pixel's noise over that of one k-space sample. A fully sampled scan has 1 everywhere.

    It is that of the magnitude image, which every method has. With coils, this over √acceleration
    is the g-factor.
    """

    def squared_change(replica: int) -> np.ndarray:
        noise = probe.noise(level, np.random.default_rng([seed, replica]))
        change = probe.reconstruct(noise).magnitude - probe.clean.magnitude
        # In tissue, the magnitude shows only the half of the noise that is in phase with it.
        return 2 * (change[0] / probe.size) ** 2

    samples = np.sum(probe.measured.weights**2.0) * probe.measured.kspace.shape[1]
    mean = np.sum(list(in_parallel(squared_change, replicas)), 0) / replicas
    return np.sqrt(mean) / (level / math.sqrt(samples))
