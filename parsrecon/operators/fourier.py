"""Centred, orthonormal Fourier transforms of the last two axes. Both centres are at N // 2."""

from parsrecon.backend.arrays import Array, ops_for
from parsrecon.operators.base import Operator


class Fourier(Operator):
    """Coil images to k-space on the same grid. It is unitary."""

    norm = 1.0

    def forward(self, values: Array, /) -> Array:
        return fft2c(values)

    def adjoint(self, values: Array, /) -> Array:
        return ifft2c(values)


def centre(array: Array) -> Array:
    """Move index 0 to the centre."""
    return ops_for(array).roll(array, [size // 2 for size in array.shape[-2:]], (-2, -1))


def uncentre(array: Array) -> Array:
    """Move the centre to index 0."""
    return ops_for(array).roll(array, [-(size // 2) for size in array.shape[-2:]], (-2, -1))


def fft2c(image: Array) -> Array:
    """Image to k-space."""
    return centre(ops_for(image).fft2(uncentre(image)))


def ifft2c(kspace: Array) -> Array:
    """K-space to image."""
    return centre(ops_for(kspace).ifft2(uncentre(kspace)))


def crop(image: Array, shape: tuple[int, ...]) -> Array:
    """The middle of the last two axes, starting at (N - n) // 2 as fastMRI does."""
    top, left = ((size - kept) // 2 for size, kept in zip(image.shape[-2:], shape, strict=True))
    return image[..., top : top + shape[0], left : left + shape[1]]
