"""How each coil sees the image."""

import copy
from typing import NamedTuple, Self

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, squared_modulus
from parsrecon.errors import InputError
from parsrecon.operators.base import Operator

SHORTEST_SIDE = 6
"""Of a block that maps can be estimated from."""
_ROUNDING = 1e-6
"""Float32 maps of norm 1 may be this far over it."""


class Block(NamedTuple):
    """The fully sampled box at the centre of k-space that calibration reads."""

    top: int
    bottom: int
    left: int
    right: int
    fitted_to: int | None = None
    """Off the grid, the side of the central square whose samples the block is fitted to."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.bottom - self.top, self.right - self.left

    @property
    def is_usable(self) -> bool:
        return min(self.shape) >= SHORTEST_SIDE

    def of(self, kspace: Array) -> Array:
        return kspace[..., self.top : self.bottom, self.left : self.right]

    def assumption(self) -> str:
        if side := self.fitted_to:
            return f"the error spares the calibration block, the central {side}×{side} of k-space"
        return "the error spares the calibration block, the central {}×{} samples".format(
            *self.shape
        )


class Sensitivities(Operator):
    """(batch, set, row, column) images to (batch, coil, row, column) images.

    Sets after the first hold what folds into the view from outside it. At every pixel, the
    (coil, set) matrix must have a norm of 1 at most.
    """

    norm = 1.0
    _array_names = ("maps", "noise")

    def __init__(self, maps: Array, block: Block | None = None, noise: Array | None = None) -> None:
        """`maps` is (batch, [set,] coil, row, column).

        `block` is where in the data they were estimated from; None if they were given.
        `noise`, (batch,), comes with maps that were calibrated on the scan itself: it is the norm
        of the scan's noise over that of its signal.
        """
        self.maps: Array = maps[:, None] if len(maps.shape) == 4 else maps
        self.block, self.noise = block, noise
        # Estimated maps have that norm by construction.
        if (
            isinstance(maps, np.ndarray)
            and not block
            and not (self.maps.ndim == 5 and pixel_norms(self.maps).max() <= 1 + _ROUNDING)
        ):
            raise InputError(
                "coil maps have the axes (batch, [set,] coil, row, column), and no bound holds "
                "unless their norm is at most 1 at every pixel; `with_maps` normalises them"
            )

    @property
    def has_phase(self) -> bool:
        """Whether the first set holds the image's smooth phase, as those of the scan itself do."""
        return self.noise is not None

    def with_maps(self, maps: Array) -> Self:
        """The same operator on some of its sets or pixels, which needs no new check."""
        part = copy.copy(self)
        part.maps = maps
        return part

    def first_sets(self, count: int | None) -> Self:
        return self.with_maps(self.maps[:, :count])

    def forward(self, values: Array, /) -> Array:
        coil_images = self.maps[:, 0] * values[:, :1]
        for at in range(1, self.maps.shape[1]):
            coil_images += self.maps[:, at] * values[:, at : at + 1]
        return coil_images

    def adjoint(self, values: Array, /) -> Array:
        ops = ops_for(values)
        # Conjugating the coil images and the result is less work than conjugating every set.
        return ops.conj(ops.sum(self.maps * ops.conj(values)[:, None], 2))

    def unseen_share(self) -> Array:
        """(batch, 1, row, column): 1 where no map reaches, and 0 where they have full size."""
        ops = ops_for(self.maps)
        return ops.maximum(1 - ops.sum(squared_modulus(self.maps), (1, 2))[:, None], 0.0)

    def assumptions(self) -> list[str]:
        return [self.block.assumption() if self.block else "the coil maps are the same"]


def pixel_norms(maps: np.ndarray) -> np.ndarray:
    """An upper limit on the norm of each pixel's matrix, which is exact wherever it passes 1.

    `maps` is (..., set, coil, row, column).
    """
    sets = np.moveaxis(maps, -4, 0)
    gram = np.empty((len(sets), len(sets), *sets[0, ..., 0, :, :].shape), maps.dtype)
    for first, second in zip(*np.triu_indices(len(sets)), strict=True):
        gram[first, second] = (sets[first].conj() * sets[second]).sum(-3)
        gram[second, first] = gram[first, second].conj()
    squares = np.abs(gram).sum(0).max(0)
    # Gershgorin's limit settles nearly every pixel, since sets are usually orthogonal.
    doubtful = (squares > 1 + _ROUNDING) & np.isfinite(squares)
    squares[doubtful] = np.linalg.eigvalsh(gram[:, :, doubtful].T)[:, -1]
    return np.sqrt(squares)
