"""Attacking a method that has no gradient, with those of our own methods."""

from collections.abc import Sequence

import numpy as np

from parsrecon.robustness.probe import Distance, Probe, length


class BlackBoxProbe(Probe):
    """Each ascent queries the method once, and surrogates carry its answer back to k-space."""

    surrogates: Sequence[Probe] = ()

    def ascent(
        self, perturbation: np.ndarray, scale: float, distance: Distance | None = None
    ) -> tuple[float, np.ndarray]:
        distance, answer = distance or self.distance, self.reconstruct(perturbation)
        seen = answer.image if np.iscomplexobj(distance.anchor) else answer.magnitude
        errors = (seen - distance.anchor) * distance.weights
        gradients = [
            surrogate.ascent(perturbation, scale, distance._replace(seen=seen))[1]
            for surrogate in self.surrogates
        ]
        return length(errors) / scale, np.mean(gradients, 0)
