"""Every test of one method on one slice."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.data.measurement import can_calibrate, measure
from parsrecon.data.scan import Scan
from parsrecon.operators.fourier import crop
from parsrecon.robustness.attack import Attacker, Finding
from parsrecon.robustness.details import Detail, detail_test
from parsrecon.robustness.jacobian import LocalSpectrum, local_spectrum
from parsrecon.robustness.noise import noise_map
from parsrecon.robustness.sampling import SamplingResult, sampling_test
from parsrecon.robustness.searches import BudgetSearch, OnStep, budget_searches

BUDGETS = (0.001, 0.01, 0.03)
STEPS = 14
"""For each budget. They need fewer than a lone attack, as each starts from the one before."""
LATER_TESTS = 4


@dataclass(frozen=True)
class LocalGains:
    """How a method treats very small changes of one slice."""

    spectrum: LocalSpectrum
    noise_map: np.ndarray
    """Cropped to the image."""
    typical_noise: float
    worst_noise: float
    """The map's mean and its 99th percentile, over the tissue."""


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]
    """For each slice and budget. The other tests ran on the slice of the worst."""
    details: list[Detail]
    sampling: SamplingResult | None
    local: LocalGains
    g_factor: float | None
    """The typical noise over √acceleration, for a scan with coils."""

    @property
    def worst(self) -> Finding:
        return max(self.findings, key=lambda found: found.gain)

    @property
    def curve(self) -> list[Finding]:
        return [found for found in self.findings if found.slice == self.worst.slice]

    @property
    def detail_recovered(self) -> float:
        return float(np.mean([detail.recovered for detail in self.details]))


def audit_searches(budgets: Sequence[float] = BUDGETS, steps: int = STEPS) -> list[BudgetSearch]:
    return budget_searches(budgets, steps)


def local_gains(attacker: Attacker, scan: Scan, found: Finding) -> LocalGains:
    """At the slice of `found`, starting from its perturbation."""
    probe = attacker.probe(scan, found.slice)
    amplification = crop(noise_map(probe, seed=attacker.seed), scan.image_shape)
    tissue = amplification[found.clean >= 0.1 * found.clean.max()]
    spectrum = local_spectrum(probe, found.perturbation[None])
    return LocalGains(
        spectrum, amplification, float(tissue.mean()), float(np.percentile(tissue, 99))
    )


def _coil_profile(scan: Scan, index: int) -> np.ndarray:
    """(coil, row, column): how each coil sees a detail in the tissue, alike for every method."""
    kspace, acquisition = measure(scan, index, 1 if can_calibrate(scan, index) else 0)
    images = acquisition.expand(acquisition.adjoint(kspace))[0]
    return images / np.maximum(root_sum_of_squares(images), np.finfo(np.float32).tiny)


def run_audit(
    attacker: Attacker,
    scan: Scan,
    original: Scan,
    slices: slice | int | None = None,
    on_step: OnStep = lambda: None,
) -> Audit:
    """`scan` is undersampled. `original` is what it was made from, or itself."""
    findings = attacker.run(scan, slices, on_step)
    index = max(findings, key=lambda found: found.gain).slice
    smallest = next(found for found in findings if found.slice == index)
    on_step()
    method = attacker.method.for_scan(scan)
    details = detail_test(method, smallest.measured, _coil_profile(scan, index))
    on_step()
    sampling = sampling_test(method, original.select(index), attacker.seed)
    on_step()
    local = local_gains(attacker, scan, smallest)
    on_step()
    g_factor = local.typical_noise / math.sqrt(scan.acceleration) if scan.coils > 1 else None
    return Audit(findings, details, sampling, local, g_factor)
