"""Fewer, virtual coils that hold most of the signal."""

import numpy as np


def compression_matrix(samples: np.ndarray, coils: int) -> np.ndarray:
    """The orthonormal (virtual coil, coil) matrix that keeps most of (coil, ...) `samples`."""
    samples = samples.reshape(len(samples), -1).astype(np.complex128)
    vectors = np.linalg.eigh(samples @ samples.conj().T)[1][:, ::-1][:, :coils]
    # An eigenvector's phase is arbitrary, and would otherwise jump between similar scans.
    return (vectors * np.exp(-1j * np.angle(vectors.sum(0)))).conj().T


def virtual_coils(images: np.ndarray, coils: int) -> np.ndarray:
    """(coil, row, column) images, on the `coils` virtual coils that keep most of them."""
    matrix = compression_matrix(images[:, ::2, ::2], coils)
    return np.tensordot(matrix.astype(np.complex64), images, 1)
