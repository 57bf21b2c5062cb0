"""Every test of one method on one scan, alike for all methods."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.ndimage import uniform_filter

from parsrecon.data.scan import Scan
from parsrecon.operators.fourier import crop
from parsrecon.robustness.attack import Attacker, Finding, Objective, slice_numbers
from parsrecon.robustness.details import Detail, DetailTest
from parsrecon.robustness.jacobian import LocalSpectrum, local_spectrum
from parsrecon.robustness.noise import noise_map
from parsrecon.robustness.sampling import SamplingResult, sampling_test
from parsrecon.robustness.searches import BudgetSearch, OnStep, budget_searches

BUDGETS = (0.001, 0.01, 0.03)
STEPS = 14
"""For each budget. They need fewer than a lone attack, as each starts from the one before."""
OBJECTIVE = Objective("magnitude")
"""Every method has a magnitude image, so this compares them fairly."""
_LATER_TESTS = 3


@dataclass(frozen=True)
class LocalGains:
    """How a method treats very small changes of one slice."""

    spectrum: LocalSpectrum | None
    """Of the complex image. None for a method with no gradient."""
    noise_map: np.ndarray
    """Cropped to the image."""
    typical_noise: float
    worst_noise: float
    """The map's mean and its 99th percentile, over the tissue."""


@dataclass(frozen=True)
class Attacks:
    """What the searches found within one budget."""

    budget: float
    strongest: Finding
    """That of the highest magnitude gain, on any slice."""
    most_harmful: list[Finding]
    """For each slice, that of the lowest PSNR. With no reference, that of the search for gain."""
    largest_change: float
    """Of any 3 × 3 pixels, in any search. PSNR hardly sees a false lesion, and this does."""

    def mean(self, score: str) -> float | None:
        """Of a finding's `psnr_attacked` or the like, over the slices."""
        values = [getattr(found, score) for found in self.most_harmful]
        return None if None in values else float(np.mean(values))


@dataclass(frozen=True)
class Audit:
    searches: dict[str, list[Finding]]
    """For each objective, a finding for each slice and budget."""
    slice: int
    """The one that the other tests ran on."""
    details: list[Detail]
    sampling: SamplingResult | None
    local: LocalGains
    g_factor: float | None
    """The typical noise over √acceleration, for a Cartesian scan with coils."""

    @property
    def findings(self) -> list[Finding]:
        return [found for findings in self.searches.values() for found in findings]

    @property
    def worst(self) -> Finding:
        return _strongest(self.findings)

    @cached_property
    def by_budget(self) -> list[Attacks]:
        """Each search's perturbation is a real one, so the worst counts, whatever its aim was."""
        rivals = list(zip(*self.searches.values(), strict=True))
        count = sum(same[0].slice == self.slice for same in rivals)
        return [
            Attacks(
                rivals[at][0].budget,
                _strongest([found for same in rivals[at::count] for found in same]),
                [min(same, key=lambda f: f.psnr_attacked or 0) for same in rivals[at::count]],
                max(_largest_change(found) for same in rivals[at::count] for found in same),
            )
            for at in range(count)
        ]

    @property
    def headline(self) -> Attacks:
        """At the budget nearest the usual 1%. Tables give every method's results there."""
        return min(self.by_budget, key=lambda at: abs(math.log(at.budget / BudgetSearch.budget)))

    @property
    def pictured(self) -> Finding:
        """The most harmful at the largest budget."""
        return next(f for f in self.by_budget[-1].most_harmful if f.slice == self.slice)

    @property
    def detail_recovered(self) -> float:
        return float(np.mean([detail.recovered for detail in self.details]))


def _strongest(findings: Sequence[Finding]) -> Finding:
    # A gain that is not a number must not be passed over.
    return findings[int(np.argmax([found.magnitude_gain for found in findings]))]


def _largest_change(found: Finding) -> float:
    return float(np.abs(uniform_filter(found.attacked - found.clean, 3)).max())


def audit_searches(budgets: Sequence[float] = BUDGETS, steps: int = STEPS) -> list[BudgetSearch]:
    return budget_searches(budgets, steps)


def local_gains(attacker: Attacker, scan: Scan, found: Finding) -> LocalGains:
    """At the slice of `found`, starting from its perturbation."""
    probe, truth = attacker.probe(scan, found.slice), scan.select(found.slice).truth
    amplification = probe.method.exact_noise_map(scan, found.slice)
    if amplification is None:
        amplification = crop(noise_map(probe, seed=attacker.seed), scan.image_shape)
    anatomy = np.abs(truth[0]) if truth else found.clean
    tissue = amplification[anatomy >= 0.1 * anatomy.max()]
    spectrum = None
    if attacker.method.is_differentiable:
        spectrum = local_spectrum(probe, found.perturbation[None])
    return LocalGains(
        spectrum, amplification, float(tissue.mean()), float(np.percentile(tissue, 99))
    )


class AuditedScan:
    """What all methods share in an audit: the slices, the objectives and the details.

    `scan` is undersampled. `original` is what it was made from, or itself. `objective` is that of
    the search for gain; a search for error in the same region follows, if there is a reference.
    """

    def __init__(
        self,
        scan: Scan,
        original: Scan,
        slices: slice | int | None = None,
        objective: Objective = OBJECTIVE,
    ) -> None:
        self.scan, self._original, self.slices = scan, original, slice_numbers(scan, slices)
        self.slice = self.slices[len(self.slices) // 2]
        self.objectives = [objective]
        if scan.truth and objective.kind != "error":
            self.objectives.append(replace(objective, kind="error"))

    @cached_property
    def detail_test(self) -> DetailTest:
        return DetailTest(self.scan, self.slice)

    def steps(self, attacker: Attacker) -> int:
        return len(self.slices) * len(self.objectives) * attacker.steps + _LATER_TESTS

    def audit(self, attacker: Attacker, on_step: OnStep = lambda: None) -> Audit:
        scan, searches = self.scan, {aim.kind: list[Finding]() for aim in self.objectives}
        for index in self.slices:
            for aim in self.objectives:
                searches[aim.kind] += attacker.run(scan, index, on_step, aim)
        smallest = next(f for f in searches[self.objectives[0].kind] if f.slice == self.slice)
        method = attacker.method.for_scan(scan)
        details = self.detail_test.run(method, smallest.measured)
        on_step()
        # That test draws masks, so it takes the method as it runs on the grid.
        on_grid = method if scan.is_cartesian else attacker.method
        sampling = sampling_test(on_grid, self._original.select(self.slice), attacker.seed)
        on_step()
        local = local_gains(attacker, scan, smallest)
        on_step()
        has_g_factor = scan.coils > 1 and scan.is_cartesian
        g_factor = local.typical_noise / math.sqrt(scan.acceleration) if has_g_factor else None
        return Audit(searches, self.slice, details, sampling, local, g_factor)
