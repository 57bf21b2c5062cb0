"""Decorrelating the coils' noise."""

import numpy as np


def whitening_matrix(noise: np.ndarray) -> np.ndarray:
    """The P of norm 1 that makes (coil, sample) noise white."""
    coils, samples = noise.shape
    noise = noise.astype(np.complex128)
    covariance = noise @ noise.conj().T
    covariance *= coils / np.trace(covariance).real
    # A short noise scan shows correlations by chance. Shrinking towards white noise by their
    # expected share keeps them from shading the image.
    departure = np.linalg.norm(covariance - np.eye(coils)) ** 2
    shrink = min(1.0, coils**2 / samples / max(departure, 1e-12))
    values, vectors = np.linalg.eigh((1 - shrink) * covariance + shrink * np.eye(coils))
    return (vectors * np.sqrt(values[0] / values)) @ vectors.conj().T
