"""Any matrix as an operator, for inverse problems other than MRI."""

import math
from typing import Any

import numpy as np

from parsrecon.backend.arrays import Array, ops_for
from parsrecon.errors import SettingError
from parsrecon.operators.base import Operator


class SystemMatrix(Operator):
    """A dense or sparse matrix, or a SciPy `LinearOperator`, divided by its norm.

    That norm, `scale`, comes from an iteration. It is an estimate, so no bound rests on it.
    """

    norm = None

    def __init__(self, matrix: Any, shape: tuple[int, ...] | None = None) -> None:
        from scipy.sparse.linalg import aslinearoperator, svds

        matrix = aslinearoperator(matrix)
        rows, columns = matrix.shape
        self.shape = shape or (columns,)
        if len(self.shape) > 2 or math.prod(self.shape) != columns:
            raise SettingError(f"{columns} columns do not make an image of shape {self.shape}")
        probe = np.random.default_rng(0).standard_normal(columns)
        if not 0 < np.linalg.norm(matrix @ probe) < math.inf:
            raise SettingError("the matrix is zero, or holds NaN or infinity")
        if min(rows, columns) > 2:
            start = matrix @ probe if rows < columns else probe
            self.scale = float(svds(matrix, 1, v0=start, return_singular_vectors=False)[0])
        else:
            narrow = matrix if columns <= rows else matrix.H
            self.scale = float(np.linalg.norm(narrow @ np.eye(narrow.shape[1]), 2))
        self._matrix, self.is_real = matrix / self.scale, matrix.dtype.kind != "c"
        self.data_shape, self._image_shape = (1, 1, 1, rows), (1, 1, 1, *self.shape)[-4:]

    def forward(self, image: Array, /) -> Array:
        return ops_for(image).linear(
            self._matrix.matvec, self._matrix.rmatvec, image, self.data_shape
        )

    def adjoint(self, data: Array, /) -> Array:
        return ops_for(data).linear(
            self._matrix.rmatvec, self._matrix.matvec, data, self._image_shape
        )
