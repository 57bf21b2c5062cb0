"""3-D k-space as a stack of 2-D ones."""

import numpy as np


def to_image_space(kspace: np.ndarray, axis: int) -> np.ndarray:
    """Transform (coil, x, y, z) along one spatial axis, centred and orthonormal, in place."""
    for coil in kspace:
        shifted = np.fft.ifftshift(coil, axis - 1)
        coil[:] = np.fft.fftshift(np.fft.ifft(shifted, axis=axis - 1, norm="ortho"), axis - 1)
    return kspace
