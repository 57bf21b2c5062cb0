"""Which points of a Cartesian grid of k-space are known."""

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, times
from parsrecon.errors import InputError
from parsrecon.operators.base import Operator
from parsrecon.operators.fourier import uncentre


class CartesianSampling(Operator):
    """Keeps the known samples of centred k-space, and sets the others to zero.

    A sample is one of three things. A *measured* one came from the scanner, and may be wrong.
    *Padding* is known to be zero. All others are *missing*, and are a method's to fill in.
    """

    norm = 1.0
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
        self.measured: Array = measured
        self.known: Array = known.astype(np.float32, copy=False)
        self.is_estimated = is_estimated
        self.line_axis = next((at for at in (-2, -1) if not np.ptp(known, at).any()), None)
        """The axis along which the known samples form whole lines, if they do."""
        one_line = self.known if self.line_axis is None else self.known.take([0], self.line_axis)
        self._pattern: Array = uncentre(one_line)

    def forward(self, values: Array, /) -> Array:
        return times(values, self.known)

    def adjoint(self, values: Array, /) -> Array:
        return times(values, self.known)

    def alias(self, coil_images: Array) -> Array:
        """The images that the known samples alone give. Lines need the FFT of only one axis.

        Under lines, `coil_images` may be any strip across them. The shifts of the centred
        transforms cancel, so they are left out.
        """
        ops = ops_for(coil_images)
        if self.line_axis is None:
            return ops.ifft2(times(ops.fft2(coil_images), self._pattern))
        across = -3 - self.line_axis
        return ops.ifft(times(ops.fft(coil_images, across), self._pattern), across)

    def assumptions(self) -> list[str]:
        return ["the same samples are not zero" if self.is_estimated else "the mask is the same"]
