"""Simulating an accelerated scan from a fully sampled one."""

from dataclasses import replace

import numpy as np

from parsrecon.data.scan import Scan, fit_masks
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, SettingError
from parsrecon.operators.fourier import fft2c, ifft2c
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.synthetic import relative_noise, smooth_phase


def undersample(
    scan: Scan,
    mask: np.ndarray | MaskSettings | None = None,
    *,
    noise: float = 0.0,
    phase: bool = False,
    seed: int = 0,
) -> Scan:
    """Keep the samples of `mask`: by default, random columns at 4×.

    `mask` is (row, column) or (column,), or has a first or last axis of frames or slices. `noise`
    is ‖noise‖ / ‖kspace‖ on each slice. `phase` gives magnitude images a smooth one. The result
    keeps the full scan's image as its reference.

    >>> undersample(Scan.of_images(np.ones((1, 64, 64))), MaskSettings(rate=0.5)).acceleration
    2.0
    """
    if scan.is_undersampled:
        raise InputError(
            f"it is already undersampled {scan.acceleration:.2f}×; use it without a mask or noise"
        )
    if not 0 <= noise < np.inf:
        raise SettingError(f"the noise level must be 0 or more, not {noise}")
    planned = None
    if not isinstance(mask, np.ndarray):
        settings = mask or MaskSettings()
        mask, planned = settings.draw(scan.grid, seed), 1 / settings.rate
    masks = fit_masks(mask, scan.grid, len(scan), scan.geometry.frames)
    masks = masks.map(lambda sampled: sampled & scan.acquired)
    if not any(sampled.any() for sampled in masks):
        raise InputError("the mask has no samples")

    def load(index: int) -> np.ndarray:
        kspace, rng = scan.kspace[index], np.random.default_rng([seed, index])
        sampled = masks[index]
        if phase and scan.simulated:
            kspace = fft2c(ifft2c(kspace) * smooth_phase(scan.grid, rng))
        kspace = kspace * sampled
        return kspace + relative_noise(kspace, sampled, noise, rng) if noise else kspace

    is_whole = all((sampled == scan.acquired).all() for sampled in masks)
    return replace(
        scan,
        kspace=Stack(scan.kspace.shape, load),
        masks=masks,
        # Keeping every sample makes no new scan, and a partial Fourier one is not its own truth.
        reference=scan.truth if is_whole else scan.full_images,
        unacquired=None if scan.acquired.all() else ~scan.acquired,
        calibration=None,
        from_images=False,
        planned_acceleration=planned,
    )
