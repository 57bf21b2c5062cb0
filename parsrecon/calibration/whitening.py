"""Decorrelating the coils' noise."""

import numpy as np

# As shares of the usual variance: of a channel, and of a mixture of channels.
_DEAD, _DOUBLED = 0.03, 1e-5


def whitening_matrix(noise: np.ndarray) -> np.ndarray:
    """The P of norm 1 that makes (coil, sample) noise white."""
    coils, samples = noise.shape
    noise = noise.astype(np.complex128)
    covariance = _revived(noise @ noise.conj().T)
    covariance *= coils / np.trace(covariance).real
    # A short noise scan shows correlations by chance. Shrinking towards white noise by their
    # expected share keeps them from shading the image.
    departure = np.linalg.norm(covariance - np.eye(coils)) ** 2
    shrink = min(1.0, coils**2 / samples / max(departure, 1e-12))
    values, vectors = np.linalg.eigh((1 - shrink) * covariance + shrink * np.eye(coils))
    return (vectors * np.sqrt(values[0] / values)) @ vectors.conj().T


def _revived(covariance: np.ndarray) -> np.ndarray:
    """A dead or doubled channel has no noise of its own, and would set the scale of the rest."""
    variances = covariance.diagonal().real
    usual = np.median(variances[variances > _DOUBLED * variances.max()])
    is_live = variances > _DEAD * usual
    values, vectors = np.linalg.eigh(covariance * np.outer(is_live, is_live))
    return (vectors * np.where(values > _DOUBLED * usual, values, usual)) @ vectors.conj().T
