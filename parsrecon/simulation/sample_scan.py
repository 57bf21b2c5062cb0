"""The demo's scan: a real image of a head, with simulated coils and noise."""

import gzip
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.cbook import get_sample_data

from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.operators.fourier import crop, fft2c, ifft2c
from parsrecon.simulation.synthetic import loop_coils, relative_noise, smooth_phase

_COILS, _NOISE = 8, 0.02
_HEAD = np.s_[16:256, 15:207]
_GRID = (160, 128)
"""Two thirds of the head's own pixels along each side, which keeps the attacks short."""


def sample_scan() -> Scan:
    """One fully sampled slice, from Matplotlib's sample files. Its reference has no added noise.

    >>> sample_scan().kspace.shape
    (1, 8, 160, 128)
    """
    pixels = gzip.decompress(Path(str(get_sample_data("s1045.ima.gz", False))).read_bytes())
    head = np.frombuffer(pixels, ">u2").reshape(256, 256)[_HEAD].astype(np.complex64)
    rng = np.random.default_rng(0)
    image = ifft2c(crop(fft2c(head), _GRID)) * smooth_phase(_GRID, rng)
    fields = loop_coils(_COILS, _GRID, rng)
    scan = Scan.of_images((image * fields / np.linalg.norm(fields, axis=0))[None])
    kspace = np.asarray(scan.kspace)
    noise = relative_noise(kspace, np.ones(_GRID), _NOISE, rng)
    return replace(scan, kspace=Stack.of(kspace + noise), simulated=True).noting(
        f"a real image of a head, with {_COILS} simulated coils and {_NOISE:.0%} noise"
    )
