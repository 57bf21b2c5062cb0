"""The array primitives on TensorFlow. `numpy_ops` says what each one does."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from parsrecon.backend.arrays import Array
from parsrecon.backend.runtime import tensorflow

tf = tensorflow()

abs = tf.abs
any = tf.reduce_any
clamp = tf.clip_by_value
complex = tf.complex
concat = tf.concat
conj = tf.math.conj
contiguous = tf.identity
exp = tf.exp
imag = tf.math.imag
inverse = tf.linalg.inv
log = tf.math.log
matrix_transpose = tf.linalg.matrix_transpose
max = tf.reduce_max
maximum = tf.maximum
mean = tf.reduce_mean
minimum = tf.minimum
real = tf.math.real
reshape = tf.reshape
roll = tf.roll
rsqrt = tf.math.rsqrt
sqrt = tf.sqrt
stack = tf.stack
stop_gradient = tf.stop_gradient
sum = tf.reduce_sum
take = tf.gather
tanh = tf.tanh
transpose = tf.transpose
unstack = tf.unstack
where = tf.where
zeros = tf.zeros


def real_like(values: Any, like: Array) -> Array:
    dtype = like.dtype.real_dtype
    return tf.cast(values, dtype) if tf.is_tensor(values) else tf.constant(values, dtype)


def times(values: Array, factor: Any) -> Array:
    if not tf.is_tensor(factor):
        # One operation in place of five, each of which costs time to trace and to compile.
        return values * tf.constant(np.asarray(factor, values.dtype.as_numpy_dtype))
    factor = real_like(factor, values)
    if not values.dtype.is_complex:
        return values * factor
    return tf.complex(real(values) * factor, imag(values) * factor)


def is_known_zero(array: Array) -> bool:
    return False


def complex_like(values: Any, like: Array) -> Array:
    dtype = tf.complex128 if like.dtype.real_dtype == tf.float64 else tf.complex64
    return tf.cast(values, dtype) if tf.is_tensor(values) else tf.constant(values, dtype)


def double_precision(values: Array) -> Array:
    return tf.cast(values, tf.complex128)


def eigenvalues(matrix: Array) -> Array:
    return real(tf.linalg.eigvalsh(matrix))


def orthonormal_columns(matrices: Array) -> Array:
    return tf.linalg.qr(matrices).q


def fft(array: Array, axis: int) -> Array:
    return times(_along(tf.signal.fft, array, axis), 1 / math.sqrt(array.shape[axis]))


def ifft(array: Array, axis: int) -> Array:
    return times(_along(tf.signal.ifft, array, axis), math.sqrt(array.shape[axis]))


def _along(transform: Callable[[Array], Array], array: Array, axis: int) -> Array:
    if axis == -1:
        return transform(array)
    return matrix_transpose(transform(matrix_transpose(array)))


def fft2(array: Array) -> Array:
    return times(tf.signal.fft2d(array), 1 / math.sqrt(math.prod(array.shape[-2:])))


def ifft2(array: Array) -> Array:
    return times(tf.signal.ifft2d(array), math.sqrt(math.prod(array.shape[-2:])))


def in_strips(function: Callable[..., Any], arrays: Any, axis: int | None) -> Any:
    return function(lambda array: array, *arrays)


def iterate(
    step: Callable[[Any, Any, Any], Any],
    state: Any,
    constants: Any,
    count: Any,
    limit: int,
    is_done: Callable[[Any], Any] = lambda _: False,
) -> Any:
    # The backward pass keeps only the states and runs each step again, so its memory does not
    # grow with the work inside a step. One compilation serves every count up to the limit.
    @tf.custom_gradient
    def run(start: Any, fixed: Any) -> Any:
        def forward(index: Array, current: Any, saved: Any) -> Any:
            saved = tf.nest.map_structure(lambda to, part: to.write(index, part), saved, current)
            return index + 1, step(index, current, fixed), saved

        empty = tf.nest.map_structure(
            lambda part: tf.TensorArray(part.dtype, limit, element_shape=part.shape), start
        )
        taken, end, states = tf.while_loop(
            lambda index, current, _: (
                (index < count) & ~tf.logical_and(index > 0, is_done(current))
            ),
            forward,
            (0, start, empty),
            maximum_iterations=limit,
        )

        def backward(index: Array, upstream: Any, total: Any) -> Any:
            current = tf.nest.map_structure(lambda saved: saved.read(index), states)
            with tf.GradientTape() as tape:
                tape.watch((current, fixed))
                following = step(index, current, fixed)
            upstream, part = tape.gradient(following, (current, fixed), upstream, "zero")
            return index - 1, upstream, tf.nest.map_structure(tf.add, total, part)

        def gradient(*upstream: Array) -> Any:
            zeros = tf.nest.map_structure(tf.zeros_like, fixed)
            first = (taken - 1, tf.nest.pack_sequence_as(end, upstream), zeros)
            return tf.nest.flatten(tf.while_loop(lambda index, *_: index >= 0, backward, first)[1:])

        return end, gradient

    return run(*tf.nest.map_structure(tf.convert_to_tensor, (state, constants)))


def linear(
    apply: Callable[..., Any],
    adjoint: Callable[..., Any],
    array: Array,
    shape: tuple[int, ...],
    *constants: Array,
) -> Array:
    def call(function: Callable[..., Any], values: Array, shape: Any) -> Array:
        flat = tf.numpy_function(
            lambda part, *rest: function(part.ravel(), *rest).astype(part.dtype),
            [values, *constants],
            values.dtype,
        )
        return tf.reshape(flat, shape)

    return tf.custom_gradient(
        lambda values: (call(apply, values, shape), lambda back: call(adjoint, back, array.shape))
    )(array)


def convolve(images: Array, spectrum: Array) -> Array:
    (rows, columns), (height, width) = images.shape[2:], spectrum.shape[2:]
    factor = complex_like(spectrum, images)

    def run(values: Array) -> Array:
        padded = tf.pad(values, [(0, 0), (0, 0), (0, height - rows), (0, width - columns)])
        return tf.signal.ifft2d(tf.signal.fft2d(padded) * factor)[:, :, :rows, :columns]

    # It is its own adjoint.
    return tf.custom_gradient(lambda values: (run(values), run))(images)


def pad(images: Array, rows: tuple[int, int], columns: tuple[int, int]) -> Array:
    return tf.pad(images, [(0, 0), rows, columns, (0, 0)])


def real_product(matrix: Any, values: Array) -> Array:
    return complex_like(matrix, values) @ values


def conv2d(images: Array, kernel: Array, padded: bool = True) -> Array:
    margin = kernel.shape[0] // 2 if padded else 0
    return tf.cast(_correlate(tf.cast(images, kernel.dtype), kernel, margin), images.dtype)


def _correlate(images: Array, kernel: Array, margin: int) -> Array:
    # On a CPU, XLA's own gradients of a convolution are slow, and a hundred times so in a loop.
    size = kernel.shape[0]

    @tf.custom_gradient
    def run(images: Array, kernel: Array) -> Any:
        def backward(upstream: Array) -> tuple[Array, Array]:
            flipped = tf.transpose(tf.reverse(kernel, (0, 1)), (0, 1, 3, 2))
            return (
                _correlate(upstream, flipped, size - 1 - margin),
                _kernel_gradient(images, upstream, size, margin),
            )

        return _plain_correlation(images, kernel, margin), backward

    return run(images, tf.convert_to_tensor(kernel))


def _plain_correlation(images: Array, kernel: Array, margin: int) -> Array:
    return tf.nn.conv2d(images, kernel, 1, [(0, 0), (margin, margin), (margin, margin), (0, 0)])


def _kernel_gradient(images: Array, upstream: Array, size: int, margin: int) -> Array:
    """For small kernels, one matrix product of shifted copies, made where they are smallest."""
    inputs, outputs = images.shape[-1], upstream.shape[-1]
    if size * outputs < inputs:
        turned = _kernel_gradient(upstream, images, size, size - 1 - margin)
        return tf.transpose(tf.reverse(turned, (0, 1)), (0, 1, 3, 2))
    if size >= 5:
        # Copies would cost more than correlating the two, with channels and batch swapped.
        swapped = tf.transpose(images, (3, 1, 2, 0)), tf.transpose(upstream, (1, 2, 0, 3))
        return tf.transpose(_plain_correlation(*swapped, margin), (1, 2, 0, 3))
    _, rows, columns, _ = upstream.shape
    padded, shifts = pad(images, (margin, margin), (margin, margin)), range(size)
    if size * inputs < outputs:
        left = [padded[:, i : i + rows, j : j + columns] for i in shifts for j in shifts]
        return tf.reshape(_summed_products(left, [upstream]), (size, size, inputs, outputs))
    left = [padded[:, i : i + rows] for i in shifts]
    right = [pad(upstream, (0, 0), (j, size - 1 - j)) for j in shifts]
    products = tf.reshape(_summed_products(left, right), (size, inputs, size, outputs))
    return tf.transpose(products, (0, 2, 1, 3))


def _summed_products(left: list[Array], right: list[Array]) -> Array:
    """Of every channel in `left` with every one in `right`, over all pixels."""
    # Pieces fit the cache, and share out among the cores.
    pieces = math.gcd(16, math.prod(left[0].shape[:2]))
    first, second = (
        tf.reshape(tf.concat(side, -1), (pieces, -1, len(side) * side[0].shape[-1]))
        for side in (left, right)
    )
    return sum(tf.matmul(first, second, transpose_a=True), 0)


def filter_bank(
    images: Array, analysis: Array, respond: Callable[[Array], Array], synthesis: Array
) -> Array:
    (batch, channels, rows, columns), size = images.shape, math.isqrt(analysis.shape[-1])
    margin = size - 1

    def gather(array: Array) -> Array:
        array = tf.concat([array, array[..., :margin, :]], -2)
        array = tf.concat([array, array[..., :margin]], -1)
        array = tf.stack([array[..., at : at + columns] for at in range(size)], 2)
        return tf.stack([array[..., at : at + rows, :] for at in range(size)], 2)

    def spread(array: Array, axis: int) -> Array:
        """Add up the third axis, each part shifted by its index along `axis`."""
        return tf.add_n([tf.roll(part, at, axis) for at, part in enumerate(unstack(array, axis=2))])

    def scatter(patches: Array) -> Array:
        return spread(spread(patches, -2), -1)

    # Each is the other's adjoint, which is cheaper than the gradient of its many slices.
    patches = tf.custom_gradient(lambda array: (gather(array), scatter))(images)
    responses = analysis @ tf.reshape(patches, (batch, channels, size * size, -1))
    changed = tf.transpose(synthesis, (0, 1, 3, 2)) @ respond(responses)
    changed = tf.reshape(changed, patches.shape)
    return tf.custom_gradient(lambda array: (scatter(array), gather))(changed)


def leaky_relu(array: Array, leak: float) -> Array:
    return tf.nn.leaky_relu(array, leak)
