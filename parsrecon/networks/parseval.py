"""The parts of a Parseval network: an orthogonal start, the retraction and the convex skip."""

import numpy as np

from parsrecon.backend.arrays import Array, ops_for


def orthogonal(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A random kernel whose unfolded matrix has every singular value 1."""
    left, _, right = np.linalg.svd(rng.standard_normal(shape).reshape(-1, shape[-1]), False)
    return (left @ right).reshape(shape).astype(np.float32)


def retract(kernel: Array, beta: float) -> Array:
    """W ← (1 + β) W - β W Wᵀ W, which draws the unfolded matrix's singular values towards 1."""
    ops = ops_for(kernel)
    matrix = ops.reshape(kernel, (-1, kernel.shape[-1]))
    pulled = (1 + beta) * matrix - beta * matrix @ (ops.transpose(matrix) @ matrix)
    return ops.reshape(pulled, kernel.shape)


def sigmoid(logit: Array) -> Array:
    return (1 + ops_for(logit).tanh(logit / 2)) / 2


def convex_skip(skipped: Array, changed: Array, logit: Array) -> Array:
    """A blend of the two, which is non-expansive if both are."""
    share = sigmoid(logit)
    return share * skipped + (1 - share) * changed
