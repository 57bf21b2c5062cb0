"""Simulating an accelerated scan from a fully sampled one."""

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from parsrecon.data.fitting import fit_masks
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.data.trajectory import NonCartesianScan
from parsrecon.errors import InputError, SettingError
from parsrecon.operators.fourier import fft2c, ifft2c
from parsrecon.operators.nufft import nufft
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.synthetic import relative_noise, smooth_phase
from parsrecon.simulation.trajectories import Trajectory, TrajectorySettings

Pattern = np.ndarray | MaskSettings | TrajectorySettings | Trajectory


def undersample(
    scan: Scan,
    mask: Pattern | None = None,
    *,
    noise: float = 0.0,
    phase: bool = False,
    seed: int = 0,
) -> Scan:
    """Keep the samples of `mask`: by default, random columns at 4×.

    `mask` is (row, column) or (column,), or has a first or last axis of frames or slices. In its
    place, a trajectory gives a non-Cartesian scan. `noise` is ‖noise‖ / ‖kspace‖ on each slice.
    `phase` gives magnitude images a smooth one. The result keeps the full scan's image as its
    reference.

    >>> undersample(Scan.of_images(np.ones((1, 64, 64))), MaskSettings(rate=0.5)).acceleration
    2.0
    """
    if scan.is_undersampled:
        state = f"undersampled {scan.acceleration:.2f}×" if scan.is_cartesian else "non-Cartesian"
        raise InputError(f"it is already {state}; use it without a mask or noise")
    if not 0 <= noise < np.inf:
        raise SettingError(f"the noise level must be 0 or more, not {noise}")

    def full_kspace(index: int, rng: np.random.Generator) -> np.ndarray:
        kspace = scan.kspace[index]
        if phase and scan.simulated:
            return fft2c(ifft2c(kspace) * smooth_phase(scan.grid, rng))
        return kspace

    if isinstance(mask, TrajectorySettings | Trajectory):
        return _along(scan, mask.draw(scan.grid), full_kspace, noise, seed)
    planned = None
    if not isinstance(mask, np.ndarray):
        settings = mask or MaskSettings()
        mask, planned = settings.draw(scan.grid, seed), 1 / settings.rate
    masks = fit_masks(mask, scan.grid, len(scan), scan.geometry.frames)
    masks = masks.map(lambda sampled: sampled & scan.acquired)
    if not any(sampled.any() for sampled in masks):
        raise InputError("the mask has no samples")

    def load(index: int) -> np.ndarray:
        sampled, rng = masks[index], np.random.default_rng([seed, index])
        kspace = full_kspace(index, rng) * sampled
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


def _along(
    scan: Scan,
    points: np.ndarray,
    full_kspace: Callable[[int, np.random.Generator], np.ndarray],
    noise: float,
    seed: int,
) -> NonCartesianScan:
    """The scan's coil images, sampled at (readout, sample, 2) `points`."""
    every = np.ones(points.shape[:2], bool)

    def load(index: int) -> np.ndarray:
        rng = np.random.default_rng([seed, index])
        samples = nufft(ifft2c(full_kspace(index, rng)), points.reshape(-1, 2), scan.grid)
        samples = samples.reshape(-1, *every.shape).astype(np.complex64)
        if not noise:
            return samples
        # The noise is white, and its size is measured as every error off the grid is.
        sampling = result.sampling(every, index)
        data, weights = sampling.weigh(samples[None]), sampling.weigh(every)
        return samples + sampling.unweigh(relative_noise(data, weights, noise, rng))[0]

    kept: dict[str, Any] = {field.name: getattr(scan, field.name) for field in fields(Scan)}
    kept |= {
        "kspace": Stack((len(scan), scan.coils, *every.shape), load),
        "masks": Stack.repeat(every, len(scan)),
        "reference": scan.full_images,
        "unacquired": None,
        "calibration": None,
        "from_images": False,
    }
    result = NonCartesianScan(
        **kept, trajectories=Stack.repeat(points, len(scan)), matrix=scan.grid
    )
    return result
