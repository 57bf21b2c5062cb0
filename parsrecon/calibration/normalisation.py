"""Bringing given coil maps to a norm of 1 at most, as every bound needs."""

import numpy as np

from parsrecon.operators.sensitivities import pixel_norms

_JUST_UNDER_ONE = 1 - 2e-7
_NEGLIGIBLE = 0.05
"""A later set is dropped where what it adds is below this share of the largest set."""


def orthonormalise(maps: np.ndarray) -> np.ndarray:
    """(set, coil, row, column) maps, made orthonormal wherever they are not zero."""
    done: list[np.ndarray] = []
    largest = np.max([_lengths(vectors) for vectors in maps], 0) if len(maps) > 1 else 0
    for vectors in maps:
        floor = _NEGLIGIBLE * largest if done else 0
        # A second pass removes what rounding left of the earlier sets.
        for earlier in 2 * done:
            vectors = vectors - earlier * np.sum(earlier.conj() * vectors, 0)
        size = _lengths(vectors)
        factor = np.divide(_JUST_UNDER_ONE, size, np.zeros_like(size), where=size > floor + 1e-30)
        done.append((vectors * factor.astype(np.float32)).astype(np.complex64, copy=False))
    return limit_norm(np.stack(done)) if len(done) > 1 else done[0][None]


def limit_norm(maps: np.ndarray) -> np.ndarray:
    """The maps, scaled down at the pixels where their norm is above 1."""
    norms = pixel_norms(maps)
    return maps * np.where(norms > 1, _JUST_UNDER_ONE / np.maximum(norms, 1), 1).astype(np.float32)


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.sum(np.abs(vectors).astype(np.float64) ** 2, 0))
