"""Starting TensorFlow: quietly, and with the settings that measured gains rely on."""

import functools
import logging
import math
import os
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from parsrecon.backend.threads import allowed_cores
from parsrecon.errors import InputError, SettingError

Item = TypeVar("Item")


@functools.cache
def tensorflow() -> Any:
    """The `tensorflow` module. Nothing else in the package imports it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # This allocator keeps its memory. Fresh pages for each call cost a quarter of a training step.
    os.environ.setdefault("TF_CPU_ALLOCATOR_USE_BFC", "true")
    # oneDNN has made these convolutions 500 times slower under XLA.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    # Threaded FFTs that run side by side can take every worker, then wait on each other for ever.
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = f"--xla_cpu_multi_thread_eigen=false {flags}".strip()
    os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(allowed_cores()))
    import tensorflow as tf

    tf.get_logger().setLevel(logging.ERROR)
    # TF32 rounds at 1e-3, which is the size of a small attack.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return tf


def device_kind(device: str) -> str:
    """GPU if there is one, unless told not to; else CPU."""
    if device == "numpy":
        raise SettingError("this job needs gradients, which NumPy lacks; use --device cpu")
    has_gpu = bool(tensorflow().config.list_physical_devices("GPU"))
    if device == "gpu" and not has_gpu:
        raise SettingError("TensorFlow sees no GPU; install parsrecon[gpu] or drop --device gpu")
    return "GPU" if has_gpu and device != "cpu" else "CPU"


def on_device(device: str) -> Any:
    """A context that places TensorFlow's work."""
    return tensorflow().device(f"/{device_kind(device)}:0")


class MemoryFitter:
    """Runs a batch in equal pieces, which it makes smaller whenever memory runs short."""

    def __init__(self) -> None:
        self._largest = math.inf

    def __call__(self, work: Callable[[slice], Item], size: int) -> list[Item]:
        """`work` of each piece of range(size). It must wait for its result, or errors come late."""
        while True:
            piece = max(
                part for part in range(1, size + 1) if size % part == 0 and part <= self._largest
            )
            try:
                return [work(slice(at, at + piece)) for at in range(0, size, piece)]
            except tensorflow().errors.ResourceExhaustedError as error:
                if piece == 1:
                    raise InputError(
                        "the device's memory is too small for it; try --device cpu"
                    ) from error
                self._largest = piece // 2


def compiled(function: Any) -> Any:
    """`function` under XLA. It is compiled once for each shape of its arguments."""
    return tensorflow().function(function, jit_compile=True, autograph=False)


def single_precision(arrays: Any) -> Any:
    """NumPy arrays, in any nest of tuples and operators, as float32 or complex64 tensors."""
    tf = tensorflow()

    def convert(array: Any) -> Any:
        dtype = np.complex64 if np.iscomplexobj(array) else np.float32
        return None if array is None else tf.constant(np.asarray(array, dtype))

    return tf.nest.map_structure(convert, arrays)


def rows_of(arrays: Any, part: slice) -> Any:
    """That part of the first axis of every array in a nest."""
    return tensorflow().nest.map_structure(
        lambda array: None if array is None else array[part], arrays
    )
