"""The measurement operator A: coil maps, then the Fourier transform, then the mask."""

from typing import NamedTuple

from parsrecon.backend.arrays import Array, ops_for, squared_modulus, times
from parsrecon.operators.fourier import fft2c, ifft2c, uncentre


class Acquisition(NamedTuple):
    """How a batch of slices was measured. ‖A‖ ≤ 1.

    Images are (batch, row, column) and k-space is (batch, coil, row, column), both complex and
    centred.
    """

    mask: Array
    """Zeros and ones, (batch, 1, row, column)."""
    maps: Array | None = None
    """Coil sensitivities with Σ|S|² ≤ 1, shaped like the k-space. None for one coil."""

    def expand(self, image: Array) -> Array:
        """What each coil sees of an image."""
        return image[:, None] if self.maps is None else image[:, None] * self.maps

    def combine(self, coil_images: Array) -> Array:
        """The adjoint of `expand`. With several coils and no maps, their root-sum-of-squares."""
        ops = ops_for(coil_images)
        if self.maps is not None:
            return ops.sum(coil_images * ops.conj(self.maps), 1)
        if coil_images.shape[1] == 1:
            return coil_images[:, 0]
        magnitude = root_sum_of_squares(coil_images)
        return ops.complex(magnitude, 0 * magnitude)

    def forward(self, image: Array) -> Array:
        """A x."""
        return times(fft2c(self.expand(image)), self.mask)

    def adjoint(self, kspace: Array) -> Array:
        """A* y: the zero-filled image."""
        return self.combine(ifft2c(times(kspace, self.mask)))

    def expand_with_rest(self, image: Array, kspace: Array) -> Array:
        """`expand`, plus what the data shows where no map reaches, so that nothing is blanked."""
        if self.maps is None:
            return self.expand(image)
        ops = ops_for(image)
        unreached = ops.real_like(ops.sum(squared_modulus(self.maps), 1, keepdims=True) == 0, image)
        return self.expand(image) + times(ifft2c(kspace - self.forward(image)), unreached)

    def normal(self, image: Array) -> Array:
        """A* A x. The shifts of the centred transforms cancel, so they are left out."""
        ops = ops_for(image)
        return self.combine(ops.ifft2(times(ops.fft2(self.expand(image)), uncentre(self.mask))))

    def data_step(self, image: Array, zero_filled: Array, step: Array) -> Array:
        """x - τ A*(A x - y), given A* y. On one coil, τ = 1 puts the measured samples back."""
        return image - times(self.normal(image) - zero_filled, step)


def root_sum_of_squares(coil_images: Array) -> Array:
    """The magnitude over the third axis from the end, at any intensity scale."""
    ops = ops_for(coil_images)
    if coil_images.shape[-3] == 1:
        return ops.abs(coil_images[..., 0, :, :])
    unit = ops.stop_gradient(ops.maximum(ops.max(ops.abs(coil_images)), 1e-30))
    squares = ops.sum(squared_modulus(times(coil_images, 1 / unit)), -3)
    # The floor keeps the gradient finite where every coil is zero.
    return unit * ops.sqrt(ops.maximum(squares, 1e-30)) * ops.real_like(squares > 0, squares)
