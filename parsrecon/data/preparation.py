"""Changes of coil basis: noise whitening and compression. Neither can raise a gain."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack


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


def whiten(scan: Scan) -> Scan:
    """The scan with its coils' noise decorrelated, if it has a noise scan."""
    if scan.noise is None or scan.coils == 1 or not scan.noise.any():
        return scan
    matrix = whitening_matrix(scan.noise)
    return _mixed(scan, lambda _: matrix, scan.coils).noting("whitened with the file's noise scan")


def compress(scan: Scan, coils: int) -> Scan:
    """The scan on the `coils` virtual coils that hold most of each slice's energy."""
    if coils >= scan.coils:
        return scan

    @functools.lru_cache(16)
    def matrix(index: int) -> np.ndarray:
        kspace, mask = scan.read(index)
        samples = kspace[:, mask].astype(np.complex128)
        return np.linalg.eigh(samples @ samples.conj().T)[1][:, ::-1][:, :coils].conj().T

    return replace(_mixed(scan, matrix, coils), reference=scan.truth)


def _mixed(scan: Scan, matrix: Callable[[int], np.ndarray], coils: int) -> Scan:
    def mix(stack: Stack) -> Stack:
        return Stack(
            (len(stack), coils, *stack.shape[2:]),
            lambda index: np.tensordot(matrix(index).astype(np.complex64), stack[index], 1),
        )

    maps, calibration = (stack and mix(stack) for stack in (scan.maps, scan.calibration))
    return replace(scan, kspace=mix(scan.kspace), maps=maps, calibration=calibration, noise=None)
