"""The subspace that holds most of some vectors, as a smooth function of them."""

import numpy as np

from parsrecon.backend.arrays import Array, conjugate_transpose, ops_for, squared_modulus, times

_POWERS = 2
_FLOOR = 1e-6
"""Added to the eigenvalues, whose sum is 1, so that no basis loses its rank."""


def dominant_subspace(vectors: Array, size: int) -> Array:
    """An orthonormal basis, (..., coil, size) in float64, for (..., coil, sample) `vectors`.

    Leading eigenvectors would jump where two eigenvalues cross. This takes a few steps of subspace
    iteration from a fixed start instead, each of which moves the subspace smoothly.
    """
    ops, coils = ops_for(vectors), vectors.shape[-2]
    vectors = ops.double_precision(vectors)
    energy = ops.sum(squared_modulus(vectors), (-2, -1), keepdims=True)
    gram = times(vectors @ conjugate_transpose(vectors), 1 / (energy + 1e-9))
    gram += ops.complex_like(_FLOOR * np.eye(coils), gram)
    # A chirp has a part along every smooth pattern of coils.
    start = np.exp(1j * np.outer(np.arange(coils) ** 2, 0.37 * np.arange(1, size + 1) ** 1.5))
    basis = ops.complex_like(start, gram)
    for _ in range(_POWERS):
        basis = ops.orthonormal_columns(gram @ basis)
    return basis
