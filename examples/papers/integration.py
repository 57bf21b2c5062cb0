"""The talk's test problem: undoing an integral."""

import numpy as np


def integration_problem(size: int = 200) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The matrix, its fifth singular vector, and that vector's integral with 10% noise."""
    matrix = (np.tri(size) - np.eye(size) / 2) / size
    truth = np.linalg.svd(matrix)[2][4]
    clean, noise = matrix @ truth, np.random.default_rng(0).standard_normal(size)
    return matrix, truth, clean + 0.1 * np.linalg.norm(clean) * noise / np.linalg.norm(noise)
