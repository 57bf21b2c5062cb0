"""Proved limits on the gain of a reconstruction. docs/certificate.md has the proofs."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.base import Operator
from parsrecon.operators.fourier import fft2c

Scaling = Literal["none", "norm", "peak"]
"""Where an intensity scale comes from: nowhere, ‖y‖₂, or the zero-filled peak."""
_FIXED_SCALES = {
    "none": [],
    "norm": ["the data's norm is the same"],
    "peak": ["the zero-filled image's peak is the same"],
}


def cascade_bound(stages: Iterable[tuple[float, float]]) -> float:
    """The bound after stages of (the denoiser's Lipschitz constant, the data step τ)."""
    squared = 1.0
    for gain, step in stages:
        squared = gain * gain * squared + step / (2 - step)
    return math.sqrt(squared)


@dataclass(frozen=True)
class Certificate:
    """What is proved of a method. Nothing in it is measured or estimated."""

    gain_bound: float
    """Holds for any two k-spaces that meet the `assumptions`."""
    scaling: Scaling = "none"
    """The intensity scale that `gain_bound` holds fixed. With `none`, it needs none fixed."""
    keeps_samples: Literal["never", "one coil", "always"] = "never"
    """When the last operation puts the measured samples back."""
    fixes_zero: bool = False
    """At a fixed scale, zero k-space gives a zero image."""

    def scan_gain_bound(
        self, kspace: np.ndarray, coil_images: np.ndarray, acquisition: Acquisition, budget: float
    ) -> float | None:
        """The bound at one slice and its reconstruction, with the scale following the data.

        It holds for every perturbation of up to `budget` · ‖kspace‖. None if nothing is proved.
        """
        if self.scaling == "none":
            return self.gain_bound
        if self.scaling == "peak":
            return None
        anywhere = math.sqrt(2) * self.gain_bound if self.fixes_zero else math.inf
        kspace, changing = kspace.astype(np.complex128), coil_images.astype(np.complex128)
        size, here = float(np.linalg.norm(kspace * acquisition.mask)), math.inf
        if budget < 1 and size > 0:
            if acquisition.sampling.is_cartesian and (
                self.keeps_samples == "always"
                or (self.keeps_samples == "one coil" and not acquisition.sensitivities)
            ):
                changing = fft2c(changing) * (1 - acquisition.mask)
            drift = 2 * self.gain_bound * math.sin(math.asin(budget) / 2)
            here = math.hypot(self.gain_bound, float(np.linalg.norm(changing)) / size + drift)
        return min(here, anywhere) if math.isfinite(min(here, anywhere)) else None

    @property
    def scale_assumptions(self) -> list[str]:
        return _FIXED_SCALES[self.scaling]

    def assumptions(self, operator: Operator, covers_scale: bool = False) -> list[str]:
        """What a bound takes for granted of two scans. `scan_gain_bound` covers the scale."""
        scale = [] if covers_scale else self.scale_assumptions
        return [*operator.assumptions(), *scale, "exact arithmetic"]
