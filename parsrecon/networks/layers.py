"""Strided convolutions and batch normalisation, on (batch, row, column, channel) arrays.

A 4×4 convolution of stride 2 is a 2×2 one of stride 1 on blocks of 2×2 pixels. That form is used
both to run it and to bound it.
"""

from collections.abc import Sequence

from parsrecon.backend.arrays import Array, ops_for

VARIANCE_FLOOR = 1e-5


def space_to_depth(images: Array) -> Array:
    """Each block of 2×2 pixels as one pixel with four times the channels."""
    ops, (batch, rows, columns, channels) = ops_for(images), images.shape
    blocks = ops.reshape(images, (batch, rows // 2, 2, columns // 2, 2 * channels))
    return ops.reshape(ops.transpose(blocks, (0, 1, 3, 2, 4)), (batch, rows // 2, columns // 2, -1))


def depth_to_space(images: Array) -> Array:
    """The inverse of `space_to_depth`."""
    ops, (batch, rows, columns, channels) = ops_for(images), images.shape
    blocks = ops.reshape(images, (batch, rows, columns, 2, channels // 2))
    return ops.reshape(ops.transpose(blocks, (0, 1, 3, 2, 4)), (batch, 2 * rows, 2 * columns, -1))


def on_blocks(kernel: Array) -> Array:
    """A (4, 4, in, out) kernel of stride 2 as the (2, 2, 4 · in, out) kernel on blocks."""
    ops = ops_for(kernel)
    return ops.reshape(
        space_to_depth(ops.reshape(kernel, (1, 4, 4, -1))), (2, 2, -1, kernel.shape[-1])
    )


def halve(images: Array, kernel: Array) -> Array:
    """Convolve images of even size with a (4, 4, in, out) kernel, at a stride of 2."""
    ops = ops_for(images)
    blocks = space_to_depth(ops.pad(images, (1, 1), (1, 1)))
    return ops.conv2d(blocks, on_blocks(kernel), padded=False)


def double(images: Array, kernel: Array) -> Array:
    """The transposed convolution: the adjoint of `halve`, so its kernel is (4, 4, out, in)."""
    ops = ops_for(images)
    reversed_kernel = ops.transpose(on_blocks(kernel)[::-1, ::-1], (0, 1, 3, 2))
    blocks = ops.conv2d(ops.pad(images, (1, 1), (1, 1)), reversed_kernel, padded=False)
    return depth_to_space(blocks)[:, 1:-1, 1:-1]


def batch_statistics(images: Array) -> tuple[Array, Array]:
    """Each channel's mean and variance."""
    ops = ops_for(images)
    mean = ops.mean(images, (0, 1, 2))
    return mean, ops.mean((images - mean) ** 2, (0, 1, 2))


def standardise(images: Array, mean: Array, variance: Array) -> Array:
    return (images - mean) * ops_for(images).rsqrt(variance + VARIANCE_FLOOR)


def renormalise(images: Array, own: Sequence[Array], running: Sequence[Array]) -> Array:
    """Batch norm in training, corrected to give what the `running` statistics will (Ioffe, 2017).

    A batch has one kind of mask, so its `own` statistics would hide what a network must learn.
    """
    ops = ops_for(images)
    ratio = ops.sqrt((own[1] + VARIANCE_FLOOR) / (running[1] + VARIANCE_FLOOR))
    ratio = ops.minimum(ops.maximum(ratio, 1 / 3), 3.0)
    shift = ops.minimum(ops.maximum(standardise(own[0], *running), -5.0), 5.0)
    return standardise(images, *own) * ops.stop_gradient(ratio) + ops.stop_gradient(shift)
