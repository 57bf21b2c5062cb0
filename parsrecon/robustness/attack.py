"""Attacking a reconstructor on the slices of a scan."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from parsrecon.data.measurement import Measurement, calibrate, measure
from parsrecon.data.metrics import score
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, SettingError
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.fourier import crop
from parsrecon.robustness.black_box import BlackBoxProbe
from parsrecon.robustness.jacobian import check_gradient
from parsrecon.robustness.probe import Differentiator, Distance, Probe, gain_of, length
from parsrecon.robustness.searches import BudgetSearch, OnStep, ThesisSearch

Search = BudgetSearch | ThesisSearch
_NOISE_DRAWS = 2


@dataclass(frozen=True)
class Objective:
    """What an attack makes large."""

    kind: str = "change"
    """`change` of the complex image, the change of its cropped `magnitude`, or the `error` of that
    magnitude against the reference."""
    region: tuple[int, int, int, int] | None = None
    """Count only this box of the image: its first row, end row, first column and end column."""

    def __post_init__(self) -> None:
        if self.kind not in ("change", "magnitude", "error"):
            raise SettingError("the objective is change, magnitude or error")

    def distance(self, probe: Probe, part: Scan) -> Distance:
        shape, weights = part.image_shape, np.ones(probe.clean.image.shape)
        anchor = probe.clean.image if self.kind == "change" else probe.clean.magnitude
        if self.region or self.kind != "change":
            top, bottom, left, right = self.region or (0, shape[0], 0, shape[1])
            if not (0 <= top < bottom <= shape[0] and 0 <= left < right <= shape[1]):
                raise InputError(f"the region is not inside its {shape[0]}x{shape[1]} image")
            weights[:] = 0
            crop(weights, shape)[:, top:bottom, left:right] = 1
        if self.kind == "error":
            if (truth := part.truth) is None:
                raise InputError(
                    "it has no reference to measure an error against; drop --objective"
                )
            anchor = np.zeros(weights.shape)
            crop(anchor, shape)[:] = truth[0]
        return Distance(anchor, weights)


@dataclass(frozen=True)
class Finding:
    """What a search found on one slice. Its gains are measured; only the bounds are proved."""

    method: str
    slice: int
    budget: float
    """‖δ‖ / ‖y‖."""
    gain: float
    magnitude_gain: float
    """That of the magnitude image, for the same perturbation."""
    noise_gain: float
    """The mean gain of random noise of the same size."""
    magnitude_noise_gain: float
    """That of the magnitude image, for the same noise."""
    gradient_steps: int
    approximate_gradient: bool
    """If so, the search may have fallen well short. `gain` is a true measurement even then."""
    gain_bound: float | None
    scan_gain_bound: float | None
    """The bound to compare `gain` with."""
    bound_assumes: list[str]
    """The attack is not held to these: it may change the calibration block too."""
    psnr_clean: float | None
    psnr_attacked: float | None
    ssim_clean: float | None
    ssim_attacked: float | None
    measured: Measurement
    perturbation: np.ndarray
    """(coil, row, column) k-space."""
    clean: np.ndarray
    attacked: np.ndarray
    """The magnitude images, cropped."""
    transferred_from: str | None = None
    """The method that the perturbation was found for, if that is another."""
    queries: int = 0
    """How often the search ran a method that has no gradient."""
    is_black_box: bool = False
    """The search had only other methods' gradients, so it may have fallen well short."""

    @property
    def perturbation_norm(self) -> float:
        return length(self.perturbation)


class Attacker:
    """Runs searches against one method. Each starts from what the one before it found."""

    def __init__(
        self,
        method: Reconstructor,
        searches: Sequence[Search] = (),
        objective: Objective | None = None,
        seed: int = 0,
        device: str = "auto",
    ) -> None:
        self.method, self.searches = method, searches or [BudgetSearch()]
        self._objective, self.seed, self._device = objective or Objective(), seed, device
        self._differentiator = functools.cache(lambda method: Differentiator(method, device))
        self._is_checked = not (method.is_external and method.is_differentiable)
        # The later tests of an audit come back to a slice, whose maps and image are slow to find.
        self._last: tuple[Scan, int, Probe] | None = None

    @property
    def steps(self) -> int:
        """For each slice."""
        return sum(search.steps for search in self.searches)

    def probe(self, scan: Scan, index: int) -> Probe:
        if not (self._last and self._last[0] is scan and self._last[1] == index):
            self.method.check_sampling(scan)
            method = self.method.for_scan(scan)
            if method.is_differentiable:
                probe = Probe(self._differentiator(method), measure(scan, index, method.sets))
            else:
                probe = BlackBoxProbe(method, scan, index, self._device)
            self._last = scan, index, probe
        return self._last[2]

    def run(
        self,
        scan: Scan,
        slices: slice | int | None = None,
        on_step: OnStep = lambda: None,
        objective: Objective | None = None,
    ) -> list[Finding]:
        """A finding for each slice and search. By default the slice is the middle one.

        `objective` stands in for the attacker's own, in this run alone.
        """
        findings, objective = [], objective or self._objective
        for index in slice_numbers(scan, slices):
            rng, probe = np.random.default_rng([self.seed, index]), self.probe(scan, index)
            if not self._is_checked:
                check_gradient(probe, np.random.default_rng(0))
                self._is_checked = True
            probe.distance = objective.distance(probe, scan.select(index))
            # The gradient is zero at δ = 0, so the first search starts from noise.
            perturbation = probe.noise(1, rng)
            for search in self.searches:
                earlier = probe.queries
                perturbation = search.find(probe, perturbation, rng, on_step)
                found = self._score(probe, scan, index, perturbation, search.steps)
                budget = getattr(search, "budget", found.budget)
                findings.append(replace(found, budget=budget, queries=probe.queries - earlier))
        return findings

    def replay(self, scan: Scan, found: Finding) -> Finding:
        """Another method's perturbation, on this one. A low gain here is no sign of robustness."""
        probe = self.probe(scan, found.slice)
        if not np.array_equal(probe.measured.weights, found.measured.weights):
            raise InputError("the perturbation was found under another mask than this scan's")
        replayed = self._score(probe, scan, found.slice, found.perturbation[None], steps=0)
        return replace(replayed, budget=found.budget, transferred_from=found.method)

    def _score(
        self, probe: Probe, scan: Scan, index: int, perturbation: np.ndarray, steps: int
    ) -> Finding:
        measured, rng = probe.measured, np.random.default_rng([self.seed, index, 1])
        # Score what can be stored: the difference between two float32 k-spaces.
        stored = (measured.kspace + perturbation).astype(np.complex64)
        perturbation = stored.astype(np.complex128) - measured.kspace
        if not perturbation.any():
            raise InputError("the search shrank the perturbation to nothing; lower --lambda")
        budget = length(perturbation) / probe.size
        if self.method.is_external:
            probe.check_repeatable(budget)
        trials = [perturbation, *(probe.noise(budget, rng) for _ in range(_NOISE_DRAWS))]
        # One at a time, since many coils in float64 are large. Each spreads over the cores.
        complex_images, magnitudes = zip(
            *(probe.reconstruct(trial)[1:] for trial in trials), strict=True
        )
        gain, *noise_gains = map(
            gain_of, np.subtract(complex_images, probe.clean.image), trials, strict=True
        )
        clean, *images = (
            crop(each, scan.image_shape) for each in (probe.clean.magnitude, *magnitudes)
        )
        magnitude_gain, *magnitude_noise_gains = map(
            gain_of, np.subtract(images, clean), trials, strict=True
        )

        truth, proof = scan.select(index).truth, probe.method.certificate
        before, after = (score(image, truth) if truth else None for image in (clean, images[0]))
        is_black_box = not self.method.is_differentiable
        at_scan = (measured.kspace, probe.clean.coil_images, measured.acquisition, budget)
        return Finding(
            method=str(self.method),
            slice=index,
            budget=budget,
            gain=gain,
            magnitude_gain=magnitude_gain,
            noise_gain=float(np.mean(noise_gains)),
            magnitude_noise_gain=float(np.mean(magnitude_noise_gains)),
            gradient_steps=0 if is_black_box else steps,
            approximate_gradient=self.method.has_approximate_gradient,
            gain_bound=probe.method.gain_bound,
            scan_gain_bound=proof.scan_gain_bound(*at_scan) if proof else None,
            bound_assumes=proof.assumptions(
                measured.acquisition, covers_scale=proof.scaling == "norm"
            )
            if proof
            else [],
            psnr_clean=before.psnr if before else None,
            psnr_attacked=after.psnr if after else None,
            ssim_clean=before.ssim if before else None,
            ssim_attacked=after.ssim if after else None,
            measured=measured,
            perturbation=perturbation[0].astype(np.complex64),
            clean=clean[0],
            attacked=images[0][0],
            is_black_box=is_black_box,
        )


def slice_numbers(scan: Scan, slices: slice | int | None) -> range:
    """The slices to attack: by default, the middle one."""
    slices = len(scan) // 2 if slices is None else slices
    first = slices if isinstance(slices, int) else slices.start or 0
    return range(first, first + len(scan.select(slices)))


def attacked_scan(scan: Scan, findings: Sequence[Finding]) -> Scan:
    """The attacked slices, each with its last perturbation."""
    last = list({found.slice: found for found in findings}.values())
    part = scan.select(slice(last[0].slice, last[-1].slice + 1))
    kspace = np.concatenate(
        [f.measured.acquisition.sampling.unweigh(f.measured.kspace + f.perturbation) for f in last]
    )
    return replace(
        # A file has no room for a calibration scan, but has for its maps.
        calibrate(part) if part.calibration and part.coils > 1 else part,
        kspace=Stack.of(kspace.astype(np.complex64)),
        reference=part.truth,
    )
