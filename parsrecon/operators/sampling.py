"""Which points of k-space are known: what every kind of sampling offers, and that on a grid."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, times
from parsrecon.errors import InputError
from parsrecon.operators.base import Operator
from parsrecon.operators.fourier import Fourier, ifft2c, uncentre


class SamplingOperator(Operator):
    """How the data follow from the coil images z, as E z.

    `back_project` and `alias` give coil images.

    A sample is one of three things. A *measured* one came from the scanner, and may be wrong.
    *Padding* is known to be zero. All others are *missing*, and are a method's to fill in.
    """

    is_cartesian: bool
    grid: tuple[int, ...]
    """The images' rows and columns."""
    measured: Array
    known: Array
    """Zeros and ones in the data's shape, with one coil: measured, and measured or padding."""
    coverage: Array
    """(batch, 1, row, column): how much of each cell of the grid is known, from 0 to 1."""
    line_axis: int | None = None
    """The axis along which the known samples form whole lines of the grid, if they do."""

    @property
    @abstractmethod
    def factors(self) -> list[Operator]:
        """Of E, in the order that they are applied."""

    @classmethod
    @abstractmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """One batch of several."""

    @abstractmethod
    def alias_spectra(self, spectra: Array) -> Array:
        """`alias`, from and to the uncentred FFT of the coil images."""

    def part(self, index: tuple[Any, ...]) -> Self:
        """The same sampling on a strip across its lines, which `index` cuts from an image."""
        strip = copy.copy(self)
        strip.measured, strip.known = self.measured[index], self.known[index]
        return strip

    def zero_filled(self, data: Array) -> Array:
        """The coil images in their true scale, with what is missing taken as zero."""
        return self.back_project(data)

    def weigh(self, kspace: np.ndarray) -> np.ndarray:
        """A scan's samples as E's data."""
        return kspace

    def unweigh(self, data: np.ndarray) -> np.ndarray:
        return data


class CartesianSampling(SamplingOperator):
    """Keeps the known samples of centred k-space, and sets the others to zero."""

    norm, is_cartesian = 1.0, True
    _array_names = ("measured", "known", "_pattern")

    def __init__(
        self, measured: np.ndarray, padding: np.ndarray | None = None, is_estimated: bool = False
    ) -> None:
        """Both are zeros and ones, (batch, 1, row, column).

        `is_estimated` says that the measured samples were taken to be those that are not zero.
        """
        measured = np.asarray(measured, np.float32)
        known = measured if padding is None else measured + padding
        if measured.ndim != 4 or not all(((a == 0) | (a == 1)).all() for a in (measured, known)):
            raise InputError("a mask holds zeros and ones, with the axes (batch, 1, row, column)")
        self.measured, self.known = measured, known.astype(np.float32, copy=False)
        self.is_estimated = is_estimated
        self.line_axis = next((at for at in (-2, -1) if not np.ptp(known, at).any()), None)
        one_line = self.known if self.line_axis is None else self.known.take([0], self.line_axis)
        self._pattern: Array = uncentre(one_line)

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        measured = np.concatenate([part.measured for part in parts])
        return cls(measured, np.concatenate([part.known for part in parts]) - measured)

    @property
    def grid(self) -> tuple[int, ...]:  # type: ignore[override]
        return tuple(self.known.shape[2:])

    @property
    def coverage(self) -> Array:
        return self.known

    @property
    def factors(self) -> list[Operator]:
        return [Fourier(), self]

    def forward(self, values: Array, /) -> Array:
        return times(values, self.known)

    def adjoint(self, values: Array, /) -> Array:
        return times(values, self.known)

    def back_project(self, data: Array, /) -> Array:
        return ifft2c(self.adjoint(data))

    def alias_spectra(self, spectra: Array) -> Array:
        return times(spectra, self._pattern)

    def alias(self, coil_images: Array, /) -> Array:
        """Under lines, `coil_images` may be any strip across them."""
        # The shifts of the centred transforms cancel, and lines need the FFT of only one axis.
        ops = ops_for(coil_images)
        if self.line_axis is None:
            return ops.ifft2(self.alias_spectra(ops.fft2(coil_images)))
        across = -3 - self.line_axis
        return ops.ifft(times(ops.fft(coil_images, across), self._pattern), across)

    def assumptions(self) -> list[str]:
        return ["the same samples are not zero" if self.is_estimated else "the mask is the same"]
