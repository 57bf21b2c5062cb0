"""Attacking a method that has no gradient, with that of one of our own methods."""

import functools
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from parsrecon.data.measurement import can_calibrate, measure
from parsrecon.data.scan import Scan
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.registry import load_method
from parsrecon.robustness.probe import Differentiator, Distance, Probe, Reconstruction, length, unit

SURROGATES = ("zero-filled", "sense", "wavelet", "tv")
"""The cheapest come first, and win a tie."""
_TRIAL_BUDGET, _TRIAL_STEPS, _TIE = 0.01, 3, 0.95
_PHASE_BLUR = 2
"""In pixels."""

# Every black box in a run then shares the surrogates, and what was compiled for them.
_method = functools.cache(load_method)
_differentiator = functools.cache(Differentiator)


class BlackBoxProbe(Probe):
    """Each ascent queries the method once, and a surrogate carries the answer back to k-space.

    The distance is always the method's own, so a poor surrogate can only understate it.
    """

    def __init__(self, method: Reconstructor, scan: Scan, index: int, device: str = "auto") -> None:
        super().__init__(Differentiator(method), measure(scan, index, method.sets))
        self._scan, self._index, self._device = scan, index, device

    def _candidates(self) -> Sequence[Probe]:
        methods = [_method(name) for name in SURROGATES if name != self.method.name]
        with_maps = self.measured
        if self.method.sets == 0 and can_calibrate(self._scan, self._index):
            # It may find maps of its own.
            with_maps = measure(self._scan, self._index)
        return [
            Probe(
                _differentiator(method.for_scan(self._scan), self._device),
                self.measured if method.sets == 0 else with_maps,
            )
            for method in methods
        ]

    @functools.cached_property
    def surrogate(self) -> Probe:
        """The one whose gradient, in a few steps from the same noise, changes this image most."""
        noise = self.noise(_TRIAL_BUDGET, np.random.default_rng(0))
        radius, clean = length(noise), self.clean.magnitude
        first = self._query(noise).magnitude - clean

        def trial(candidate: Probe) -> float:
            perturbation, errors = noise, first
            for _ in range(_TRIAL_STEPS):
                distance = Distance(clean, np.ones(clean.shape), errors)
                perturbation = radius * unit(candidate.ascent(perturbation, radius, distance)[1])
                errors = self._query(perturbation).magnitude - clean
            return length(errors)

        reached = {candidate: trial(candidate) for candidate in self._candidates()}
        return next(each for each in reached if reached[each] >= _TIE * max(reached.values()))

    def _query(self, perturbation: np.ndarray) -> Reconstruction:
        self.queries += 1
        return self.reconstruct(perturbation)

    @functools.cached_property
    def _to_surrogates_phase(self) -> np.ndarray:
        """The method may return a magnitude, or have the phase of maps of its own."""
        product = self.surrogate.clean.image * self.clean.image.conj()
        return np.exp(1j * np.angle(ndimage.gaussian_filter(product, _PHASE_BLUR, axes=(1, 2))))

    def ascent(
        self, perturbation: np.ndarray, scale: float, distance: Distance | None = None
    ) -> tuple[float, np.ndarray]:
        distance, answer = distance or self.distance, self._query(perturbation)
        if np.iscomplexobj(distance.anchor):
            errors = (answer.image - distance.anchor) * self._to_surrogates_phase
        else:
            errors = answer.magnitude - distance.anchor
        _, gradient = self.surrogate.ascent(perturbation, scale, distance._replace(errors=errors))
        return length(errors * distance.weights) / scale, gradient
