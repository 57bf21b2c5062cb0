"""Simulating an accelerated scan from a fully sampled one."""

from dataclasses import replace

import numpy as np

from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, SettingError
from parsrecon.operators.fourier import fft2c, ifft2c
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.synthetic import relative_noise, smooth_phase


def fit_mask(mask: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """A (row, column) boolean mask from one that may give only columns or only rows."""
    flat = mask.reshape((1, *mask.shape)[-2:]) if set(mask.shape[:-2]) <= {1} else mask
    if flat.ndim != 2 or any(
        size not in (1, side) for size, side in zip(flat.shape, grid, strict=True)
    ):
        raise InputError(
            f"a mask of shape {mask.shape} does not fit k-space of {grid[0]}x{grid[1]}; "
            f"make one with `parsrecon mask --shape {grid[0]}x{grid[1]}`"
        )
    return np.broadcast_to(flat != 0, grid)


def undersample(
    scan: Scan,
    mask: np.ndarray | MaskSettings | None = None,
    *,
    noise: float = 0.0,
    phase: bool = False,
    seed: int = 0,
) -> Scan:
    """Keep the samples of `mask`: by default, random columns at 4×.

    `noise` is ‖noise‖ / ‖kspace‖ on each slice. `phase` gives magnitude images a smooth one.
    """
    if scan.is_undersampled:
        raise InputError(
            f"it is already undersampled {scan.acceleration:.2f}×; use it without a mask or noise"
        )
    if not 0 <= noise < np.inf:
        raise SettingError(f"the noise level must be 0 or more, not {noise}")
    if not isinstance(mask, np.ndarray):
        mask = (mask or MaskSettings()).draw(scan.grid, seed)
    sampled = fit_mask(mask, scan.grid) & scan.acquired
    if not sampled.any():
        raise InputError("the mask has no samples")

    def load(index: int) -> np.ndarray:
        kspace, rng = scan.kspace[index], np.random.default_rng([seed, index])
        if phase and scan.simulated:
            kspace = fft2c(ifft2c(kspace) * smooth_phase(scan.grid, rng))
        kspace = kspace * sampled
        return kspace + relative_noise(kspace, sampled, noise, rng) if noise else kspace

    return replace(
        scan,
        kspace=Stack(scan.kspace.shape, load),
        masks=Stack.repeat(sampled, len(scan)),
        reference=scan.truth,
        unacquired=None if scan.acquired.all() else ~scan.acquired,
        calibration=None,
        from_images=False,
    )
