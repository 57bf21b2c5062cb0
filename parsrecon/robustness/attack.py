"""Attacking a reconstructor on the slices of a scan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from parsrecon.core.acquisition import root_sum_of_squares
from parsrecon.core.errors import InputError
from parsrecon.core.fourier import crop
from parsrecon.core.measurement import Measurement, measure
from parsrecon.core.metrics import score
from parsrecon.core.scan import Scan
from parsrecon.core.stack import Stack
from parsrecon.core.synthetic import relative_noise
from parsrecon.robustness.probe import Differentiator, Probe, length
from parsrecon.robustness.searches import BudgetSearch, OnStep, ThesisSearch

Search = BudgetSearch | ThesisSearch
_NOISE_DRAWS = 3


@dataclass(frozen=True)
class Finding:
    """What a search found on one slice. Its gains are measured; only the bounds are proved."""

    slice: int
    budget: float
    """‖δ‖ / ‖y‖."""
    gain: float
    noise_gain: float
    """The mean gain of random noise of the same size."""
    gradient_steps: int
    gain_bound: float | None
    scan_gain_bound: float | None
    """The bound to compare `gain` with."""
    bound_assumes: list[str]
    psnr_clean: float | None
    psnr_attacked: float | None
    measured: Measurement
    perturbation: np.ndarray
    """(coil, row, column) k-space."""
    clean: np.ndarray
    attacked: np.ndarray
    """The magnitude images, cropped."""

    @property
    def perturbation_norm(self) -> float:
        return length(self.perturbation)


def attack_slice(
    scan: Scan,
    index: int,
    differentiator: Differentiator,
    search: Search,
    seed: int = 0,
    on_step: OnStep = lambda: None,
) -> Finding:
    method, rng = differentiator.method, np.random.default_rng([seed, index])
    part = scan.select(index)
    measured = measure(part, 0, method.needs_maps)
    probe = Probe(differentiator, measured)
    # Score what can be stored: the difference between two float32 k-spaces.
    stored = (measured.kspace + search.find(probe, rng, on_step)).astype(np.complex64)
    perturbation = stored.astype(np.complex128) - measured.kspace
    if not perturbation.any():
        raise InputError("the search shrank the perturbation to nothing; lower --lambda")
    budget, attacked = length(perturbation) / probe.size, probe.coil_images(perturbation)
    noises = [relative_noise(perturbation, measured.sampled, 1, rng) for _ in range(_NOISE_DRAWS)]

    images = [
        crop(root_sum_of_squares(part), scan.image_shape) for part in (probe.clean_coils, attacked)
    ]
    truth, proof = part.truth, method.certificate
    psnrs = [score(image, truth).psnr if truth else None for image in images]
    return Finding(
        slice=index,
        budget=search.budget if isinstance(search, BudgetSearch) else budget,
        gain=probe.gain(perturbation, attacked),
        noise_gain=float(
            np.mean([probe.gain(noise, probe.coil_images(noise)) for noise in noises])
        ),
        gradient_steps=probe.gradient_steps,
        gain_bound=method.gain_bound,
        scan_gain_bound=proof.scan_gain_bound(
            measured.kspace, probe.clean_coils, measured.acquisition, budget
        )
        if proof
        else None,
        bound_assumes=proof.assumptions(measured.acquisition) if proof else [],
        psnr_clean=psnrs[0],
        psnr_attacked=psnrs[1],
        measured=measured,
        perturbation=perturbation[0],
        clean=images[0][0],
        attacked=images[1][0],
    )


def attacked_scan(scan: Scan, findings: Sequence[Finding]) -> Scan:
    """The consecutive slices of `findings` with their perturbations, and the coil maps used."""
    part = scan.select(slice(findings[0].slice, findings[-1].slice + 1))
    kspace = np.stack([(found.measured.kspace[0] + found.perturbation) for found in findings])
    maps = [np.asarray(found.measured.acquisition.maps) for found in findings]
    has_maps = findings[0].measured.acquisition.maps is not None
    return replace(
        part,
        kspace=Stack.of(kspace.astype(np.complex64)),
        reference=part.truth,
        maps=Stack.of(np.concatenate(maps)) if has_maps else part.maps,
    )


def slice_numbers(scan: Scan, slices: slice | int | None) -> range:
    """The slices to attack: by default, the middle one."""
    slices = len(scan) // 2 if slices is None else slices
    first = slices if isinstance(slices, int) else slices.start or 0
    return range(first, first + len(scan.select(slices)))
