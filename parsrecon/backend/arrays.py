"""The array primitives. The argument's type picks NumPy or TensorFlow.

`numpy_ops` and `tensorflow_ops` define the same names; all other maths is written against them.
"""

import functools
import importlib
from types import ModuleType
from typing import Any

import numpy as np

type Array = Any
"""A NumPy array or a TensorFlow tensor."""


def ops_for(array: Array) -> ModuleType:
    """The primitives that work on `array`."""
    return _ops_for_type(array.__class__)


@functools.cache
def _ops_for_type(kind: type) -> ModuleType:
    name = "numpy_ops" if issubclass(kind, np.ndarray | np.generic) else "tensorflow_ops"
    return importlib.import_module(f"parsrecon.backend.{name}")


def to_channels(image: Array, axis: int) -> Array:
    """Real and imaginary parts, side by side on a new axis."""
    ops = ops_for(image)
    return ops.stack([ops.real(image), ops.imag(image)], axis)


def from_channels(channels: Array, axis: int) -> Array:
    """The inverse of `to_channels`."""
    ops = ops_for(channels)
    return ops.complex(*ops.unstack(channels, axis=axis))


def times(values: Array, factor: Array) -> Array:
    """Complex `values` times a real `factor`, in the precision of `values`."""
    return ops_for(values).times(values, factor)


def squared_modulus(values: Array) -> Array:
    """|values|², with a gradient that is right at zero."""
    ops = ops_for(values)
    return ops.real(values) ** 2 + ops.imag(values) ** 2


def root_sum_of_squares(coil_images: Array) -> Array:
    """The magnitude over the third axis from the end, at any intensity scale."""
    ops = ops_for(coil_images)
    if coil_images.shape[-3] == 1:
        return ops.abs(coil_images[..., 0, :, :])
    unit = ops.stop_gradient(ops.maximum(ops.max(ops.abs(coil_images)), 1e-30))
    squares = ops.sum(squared_modulus(times(coil_images, 1 / unit)), -3)
    # The floor keeps the gradient finite where every coil is zero.
    return unit * ops.sqrt(ops.maximum(squares, 1e-30)) * ops.real_like(squares > 0, squares)


def conjugate_transpose(matrix: Array) -> Array:
    """Of the last two axes."""
    ops = ops_for(matrix)
    return ops.conj(ops.matrix_transpose(matrix))


def peak(values: Array) -> Array:
    """The largest modulus in each item of a batch, or 1 where all is zero. Axes are kept."""
    ops = ops_for(values)
    largest = ops.max(ops.abs(values), tuple(range(1, len(values.shape))), keepdims=True)
    return ops.where(largest > 0, largest, largest + 1)


def norm(values: Array) -> Array:
    """The ℓ2 norm of each item of a batch, at any intensity scale. Axes are kept."""
    ops = ops_for(values)
    # Dividing first keeps the squares inside float32's range.
    unit = ops.stop_gradient(peak(values))
    squares = squared_modulus(times(values, 1 / unit))
    return unit * ops.sqrt(ops.sum(squares, tuple(range(1, len(values.shape))), keepdims=True))


def clip(values: Array, squares: Array, limit: Array) -> Array:
    """Project `values`, whose squared moduli are `squares`, on the ball of radius `limit`."""
    ops = ops_for(values)
    return times(values, limit * ops.rsqrt(ops.maximum(squares, limit * limit)))
