"""The array primitives on NumPy. Their docstrings hold for `tensorflow_ops` too."""

import builtins
import functools
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from parsrecon.backend.threads import for_each

abs = np.abs
any = np.any
clamp = np.clip
concat = np.concatenate
conj = np.conj
contiguous = np.ascontiguousarray
eigenvalues = np.linalg.eigvalsh
exp = np.exp
imag = np.imag
inverse = np.linalg.inv
log = np.log
matrix_transpose = np.matrix_transpose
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
take = np.take
tanh = np.tanh
transpose = np.transpose
where = np.where
zeros = np.zeros

# Patches are gathered in tiles of about this many bytes, so that they stay in the cache.
_TILE_BYTES = 1 << 20
_WORTH_THREADS = 100_000

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Otherwise each
# temporary array comes as fresh pages from the kernel, which doubles a reconstruction's time.
np.empty(31 << 20, np.uint8)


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
    factor = real_like(factor, values)
    # NumPy would otherwise make a small factor complex again for every element.
    return values * (factor.astype(values.dtype) if 8 * factor.size < values.size else factor)


def rsqrt(array: np.ndarray) -> np.ndarray:
    return 1 / np.sqrt(array)


def is_known_zero(array: np.ndarray) -> bool:
    """Whether work on it may be skipped. A compiled function can never know."""
    return not array.any()


def stop_gradient(array: np.ndarray) -> np.ndarray:
    return array


def complex_like(values: Any, like: np.ndarray) -> np.ndarray:
    """`values` as a complex array in the precision of `like`."""
    return np.asarray(values, np.result_type(like, np.complex64))


def double_precision(values: np.ndarray) -> np.ndarray:
    return values.astype(np.complex128)


def orthonormal_columns(matrices: np.ndarray) -> np.ndarray:
    """With the span of those of each tall matrix."""
    return np.linalg.qr(matrices).Q


def fft(array: np.ndarray, axis: int) -> np.ndarray:
    """The orthonormal, uncentred FFT of one of the last two axes."""
    return np.fft.fft(array, axis=axis, norm="ortho")


def ifft(array: np.ndarray, axis: int) -> np.ndarray:
    return np.fft.ifft(array, axis=axis, norm="ortho")


def fft2(array: np.ndarray) -> np.ndarray:
    """The orthonormal, uncentred FFT of the last two axes."""
    return _each_plane(np.fft.fftn, array)


def ifft2(array: np.ndarray) -> np.ndarray:
    return _each_plane(np.fft.ifftn, array)


def _each_plane(transform: Callable[..., Any], array: np.ndarray) -> np.ndarray:
    # One plane at a time keeps the second pass in the cache.
    planes = array.reshape(-1, *array.shape[-2:])
    result = np.empty(planes.shape, np.result_type(array, np.complex64))
    _for_each(
        lambda at: transform(planes[at], norm="ortho", out=result[at]), len(planes), array.size
    )
    return result.reshape(array.shape)


def _for_each(work: Callable[[int], Any], count: int, size: int) -> None:
    """On this thread's share of the cores, if work on `size` numbers is worth it."""
    if size > _WORTH_THREADS:
        for_each(work, count)
    else:
        list(map(work, range(count)))


def in_strips(function: Callable[..., Any], arrays: Any, axis: int | None) -> Any:
    """`function(part, *arrays)`, a tuple of arrays, if it treats each index of `axis` alone.

    It is run on strips that fit the cache; `part(array)` cuts that strip from any other array.
    With no axis, it is run on the whole.
    """
    size = builtins.max(array.nbytes for array in arrays)
    if axis is None or size < 2 * _TILE_BYTES:
        return function(lambda array: array, *arrays)
    length, after = arrays[0].shape[axis], (slice(None),) * (-1 - axis)
    strips = _tiles(length, size / _TILE_BYTES)
    results, lock = list[np.ndarray](), threading.Lock()

    def run(at: int) -> None:
        strip: Any = (..., strips[at], *after)
        parts = function(lambda array: array[strip], *(array[strip] for array in arrays))
        with lock:
            if not results:
                whole = arrays[0].shape[-2:]
                results.extend(np.empty(part.shape[:-2] + whole, part.dtype) for part in parts)
        for result, part in zip(results, parts, strict=True):
            result[strip] = part

    _for_each(run, len(strips), size)
    return tuple(results)


def _tiles(length: int, count: float) -> list[slice]:
    """About `count` equal parts. Several come in an even number, so that no core is left idle."""
    count = min(length, 2 * math.ceil(count / 2) if count > 0.5 else 1)
    return [slice(length * at // count, length * (at + 1) // count) for at in range(count)]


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
    apply: Callable[..., np.ndarray],
    adjoint: Callable[..., np.ndarray],
    array: np.ndarray,
    shape: tuple[int, ...],
    *constants: np.ndarray,
) -> np.ndarray:
    """A linear map that is given as NumPy code, `apply(flat, *constants)`.

    XLA cannot compile it, and no gradient reaches the constants.
    """
    return apply(array.ravel(), *constants).astype(array.dtype).reshape(shape)


def convolve(images: np.ndarray, spectrum: np.ndarray) -> np.ndarray:
    """Pad (batch, channel, row, column) images with zeros, filter them circularly, and crop again.

    `spectrum` is real and uncentred: (batch, 1, row, column), at the padded size.
    """
    (rows, columns), result = images.shape[2:], np.empty_like(images)
    places = list(np.ndindex(images.shape[:2]))

    def run(at: int) -> None:
        padded = np.zeros(spectrum.shape[2:], images.dtype)
        # The columns of zeros need no transform.
        narrow = padded[:, :columns]
        narrow[:rows] = images[places[at]]
        np.fft.fft(narrow, axis=0, norm="ortho", out=narrow)
        np.fft.fft(padded, axis=1, norm="ortho", out=padded)
        padded *= spectrum[places[at][0], 0]
        np.fft.ifft(padded, axis=1, norm="ortho", out=padded)
        result[places[at]] = np.fft.ifft(narrow, axis=0, norm="ortho", out=narrow)[:rows]

    _for_each(run, len(places), 4 * images.size)
    return result


def pad(images: np.ndarray, rows: tuple[int, int], columns: tuple[int, int]) -> np.ndarray:
    """Put zeros before and after the rows and columns of (batch, row, column, channel)."""
    return np.pad(images, ((0, 0), rows, columns, (0, 0)))


def real_product(matrix: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A real `matrix` @ complex `values`, at half the cost of a complex product."""
    values = np.ascontiguousarray(values)
    return (real_like(matrix, values) @ values.view(values.real.dtype)).view(values.dtype)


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
    tiles = [
        (item, slice(top, top + height)) for item in range(batch) for top in range(0, rows, height)
    ]

    def convolve(at: int) -> None:
        tile = result[tiles[at]].reshape(-1, matrix.shape[1])
        np.matmul(patches[tiles[at]].reshape(-1, len(matrix)), matrix, out=tile)

    _for_each(convolve, len(tiles), patches.size)
    return result


def filter_bank(
    images: np.ndarray, analysis: np.ndarray, respond: Callable[[Any], Any], synthesis: np.ndarray
) -> np.ndarray:
    """Filter circularly, change the responses, and add up the `synthesis` filters that they weigh.

    `images` is (batch, channel, row, column), and both banks are (batch, channel, filter, tap), for
    square kernels. `respond` gets an array that starts (batch, channel), and must treat each pixel
    and filter alone.
    """
    (rows, columns), size = images.shape[2:], math.isqrt(analysis.shape[-1])
    margin = size - 1
    padded = np.pad(images, ((0, 0), (0, 0), (margin, margin), (margin, margin)), "wrap")
    spread = synthesis.reshape(*synthesis.shape[:3], size, size)[..., ::-1, :].swapaxes(2, 4)
    spread = spread.reshape(*synthesis.shape[:2], 1, size, -1)
    result = np.empty_like(images)
    tiles = _tiles(rows, images.nbytes * analysis.shape[2] / (2 * _TILE_BYTES))

    def run(tile: int) -> None:
        top, bottom = tiles[tile].start, tiles[tile].stop
        part = padded[:, :, top : bottom + 2 * margin]
        shifted = np.stack([part[..., at : at + columns + margin] for at in range(size)], 3)
        responses = respond(analysis[:, :, None] @ _with_next_rows(shifted, size))
        sums = spread @ _with_next_rows(responses, size)
        result[:, :, top:bottom] = functools.reduce(
            np.add, (sums[:, :, :, at, margin - at :][..., :columns] for at in range(size))
        )

    _for_each(run, len(tiles), images.size * size**2)
    return result


def _with_next_rows(array: np.ndarray, count: int) -> np.ndarray:
    """A view of (batch, channel, row, depth, column) in which a row has the depth of `count`."""
    array = np.ascontiguousarray(array)
    batch, channels, rows, depth, columns = array.shape
    return as_strided(
        array,
        (batch, channels, rows - count + 1, count * depth, columns),
        array.strides,
        writeable=False,
    )


def leaky_relu(array: np.ndarray, leak: float) -> np.ndarray:
    return np.maximum(array, leak * array if leak else 0)
