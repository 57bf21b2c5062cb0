"""The array primitives on NumPy. Their docstrings hold for `tensorflow_ops` too."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view

abs = np.abs
concat = np.concatenate
conj = np.conj
exp = np.exp
imag = np.imag
log = np.log
max = np.max
maximum = np.maximum
mean = np.mean
minimum = np.minimum
real = np.real
reshape = np.reshape
roll = np.roll
sqrt = np.sqrt
stack = np.stack
sum = np.sum
tanh = np.tanh
transpose = np.transpose
where = np.where

# Patches are gathered in tiles of about this many bytes, so that they stay in the cache.
_TILE_BYTES = 1 << 20


def unstack(array: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    before: Any = (slice(None),) * (axis % array.ndim)
    return tuple(array[(*before, at)] for at in range(array.shape[axis]))


def complex(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    result = np.empty(real.shape, np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result


def real_like(values: Any, like: np.ndarray) -> np.ndarray:
    """`values` as a real array in the precision of `like`."""
    return np.asarray(values, like.real.dtype)


def times(values: np.ndarray, factor: Any) -> np.ndarray:
    return values * real_like(factor, values)


def rsqrt(array: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(array)


def stop_gradient(array: np.ndarray) -> np.ndarray:
    return array


def fft2(array: np.ndarray) -> np.ndarray:
    """The orthonormal, uncentred FFT of the last two axes."""
    return scipy.fft.fft2(array, norm="ortho")


def ifft2(array: np.ndarray) -> np.ndarray:
    return scipy.fft.ifft2(array, norm="ortho")


def iterate(
    step: Callable[[Any, Any, Any], Any],
    state: Any,
    constants: Any,
    count: Any,
    limit: int,
    is_done: Callable[[Any], Any] = lambda _: False,
) -> Any:
    """Run `state = step(index, state, constants)` for `count` indices, or until `is_done(state)`.

    `count` may be an array, and is at most `limit`. Gradients reach `state` and `constants`, and
    nothing else that `step` refers to.
    """
    for index in range(int(count)):
        state = step(index, state, constants)
        if is_done(state):
            break
    return state


def linear(
    apply: Callable[[np.ndarray], np.ndarray],
    adjoint: Callable[[np.ndarray], np.ndarray],
    array: np.ndarray,
    shape: tuple[int, ...],
) -> np.ndarray:
    """A linear map that is given as NumPy code. XLA cannot compile it."""
    return apply(array.ravel()).astype(array.dtype).reshape(shape)


def pad(images: np.ndarray, rows: tuple[int, int], columns: tuple[int, int]) -> np.ndarray:
    """Put zeros before and after the rows and columns of (batch, row, column, channel)."""
    return np.pad(images, ((0, 0), rows, columns, (0, 0)))


def conv2d(images: np.ndarray, kernel: np.ndarray, padded: bool = True) -> np.ndarray:
    """Correlate (batch, row, column, in) with (size, size, in, out), in the kernel's precision.

    If `padded`, zeros around the images keep their size.
    """
    size = len(kernel)
    if padded:
        images = pad(images, (size // 2, size // 2), (size // 2, size // 2))
    patches = np.moveaxis(sliding_window_view(images, (size, size), (1, 2)), 3, -1)
    batch, rows, columns = patches.shape[:3]
    matrix = kernel.reshape(-1, kernel.shape[-1])
    result = np.empty((batch, rows, columns, matrix.shape[1]), images.dtype)
    height = 1 + _TILE_BYTES // (columns * len(matrix) * images.itemsize)
    for item in range(batch):
        for top in range(0, rows, height):
            tile = patches[item, top : top + height]
            result[item, top : top + height] = tile.reshape(-1, columns, len(matrix)) @ matrix
    return result


def map_patches(
    transform: Callable[[np.ndarray], np.ndarray], images: np.ndarray, size: int
) -> np.ndarray:
    """Transform every circular size × size patch, and add the results back where they came from.

    `images` is (batch, channel, row, column). `transform` maps (batch, channel, size², patch) to
    the same shape, and must treat each patch alone.
    """
    batch, channels, rows, columns = images.shape
    margin = size - 1
    padded = np.pad(images, ((0, 0), (0, 0), (margin, margin), (margin, margin)), "wrap")
    # On flattened rows a shift is one contiguous slice. The patches that straddle two rows only
    # reach the margin, which is dropped.
    width = padded.shape[-1]
    flat = padded.reshape(batch, channels, -1)
    offsets = [row * width + column for row in range(size) for column in range(size)]
    count = flat.shape[-1] - offsets[-1]
    result = np.zeros_like(flat)
    length = 1 + _TILE_BYTES // (channels * size * size * images.itemsize)
    for start in range(0, count, length):
        stop = min(start + length, count)
        tile = transform(np.stack([flat[..., start + at : stop + at] for at in offsets], 2))
        for tap, at in enumerate(offsets):
            result[..., start + at : stop + at] += tile[:, :, tap]
    return result.reshape(padded.shape)[..., margin : margin + rows, margin : margin + columns]


def leaky_relu(array: np.ndarray, leak: float) -> np.ndarray:
    return np.maximum(array, leak * array if leak else 0)
