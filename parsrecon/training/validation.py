"""Scoring a method on held-out slices, or on the held-out samples of undersampled ones."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.backend.threads import in_parallel
from parsrecon.data.measurement import Measurement, measure
from parsrecon.data.metrics import score
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError
from parsrecon.methods.base import Reconstructor
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.trajectories import TrajectorySettings
from parsrecon.simulation.undersampling import undersample
from parsrecon.training.coil_examples import simulated_slice
from parsrecon.training.patches import SliceDrawer
from parsrecon.training.sampling import Sampling, with_centre
from parsrecon.training.slices import TrainingSlice
from parsrecon.training.undersampled import parted, reserved_samples

_SLICES = 6
_CENTRAL_LINES = 8
_HIGHEST_PSNR = 100.0


class _Case(NamedTuple):
    scan: Scan
    measured: Measurement
    """Calibrated once, for the whole run."""
    psnr: Callable[[np.ndarray], float]
    """Of a method's coil images."""


class Validation:
    """A few whole slices from across the set, under masks that stay the same all run."""

    def __init__(self, slices: Sequence[TrainingSlice], sampling: Sampling) -> None:
        count = min(len(slices), _SLICES)
        chosen = [slices[int((at + 0.5) * len(slices) / count)] for at in range(count)]
        # Slices with coils of their own come first among those that get coils.
        chosen.sort(key=lambda item: (bool(item.load_undersampled), not item.load_coils))
        full = sum(not item.load_undersampled for item in chosen)
        with_coils = round(full * (sampling.coil_share or 0))

        def cases_of(at: int) -> list[_Case]:
            item, masks = chosen[at], sampling.validation_masks(at < with_coils)
            if item.load_undersampled:
                return [_on_reserved_samples(scan)] if (scan := item.load_undersampled()) else []
            if not item.load().any():
                return []
            if at >= with_coils:
                whole = Scan.of_images(item.load()[None])
                return [_on_image(undersample(whole, mask, phase=True, seed=at)) for mask in masks]
            # Coils are slow, so many slices take the masks in turn.
            own = [masks[at % len(masks)]] if with_coils > _SLICES // 2 else masks
            return [_on_image(_with_coils(item, mask, at)) for mask in own]

        self._cases = [case for cases in in_parallel(cases_of, count) for case in cases]
        if not self._cases:
            raise InputError("the validation slices are blank; give others with --val")

    def psnr(self, method: Reconstructor) -> float:
        """The mean over them, or NaN if the method overflows."""

        def one(index: int) -> float:
            scan, (kspace, acquisition), psnr = self._cases[index]
            chosen, coils = method.for_scan(scan), acquisition.sensitivities
            chosen.check_sampling(scan)
            with np.errstate(all="ignore"):
                coil_images = chosen.coil_images(
                    kspace, acquisition.with_sensitivities(coils and coils.first_sets(chosen.sets))
                )
            return (
                min(_HIGHEST_PSNR, psnr(coil_images)) if np.isfinite(coil_images).all() else np.nan
            )

        return float(np.mean(list(in_parallel(one, len(self._cases)))))


def _on_image(scan: Scan) -> _Case:
    reference = np.asarray(scan.reference)
    return _Case(
        scan, measure(scan, 0), lambda images: score(root_sum_of_squares(images), reference).psnr
    )


def _on_reserved_samples(scan: Scan) -> _Case:
    """The PSNR that the image would have, if all its k-space were as wrong as those samples."""
    reserved = reserved_samples(scan)
    given, (samples, held) = parted(scan, scan.read(0)[1] & ~reserved, reserved)
    peak = root_sum_of_squares(given.acquisition.zero_filled_coils(given.kspace)).max()
    cells = np.sum(held.sampling.weigh(reserved[None, None]) ** 2, dtype=float)

    def psnr(coil_images: np.ndarray) -> float:
        errors = (held.forward(coil_images) - samples) * reserved / peak
        return 10 * math.log10(cells / (np.sum(np.abs(errors) ** 2, dtype=float) + 1e-30))

    return _Case(scan, given, psnr)


def _with_coils(
    item: TrainingSlice, settings: MaskSettings | TrajectorySettings, seed: int
) -> Scan:
    """Under its own coils, or else simulated ones."""
    rng = np.random.default_rng(seed)
    images = item.load_coils() if item.load_coils else simulated_slice(SliceDrawer([item]), rng)
    scan = Scan.of_images(images[None])
    if isinstance(settings, TrajectorySettings):
        return undersample(scan, settings)
    return undersample(scan, with_centre(settings.draw(scan.grid, seed), _CENTRAL_LINES, False))
