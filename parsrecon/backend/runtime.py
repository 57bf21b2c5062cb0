"""Starting TensorFlow: quietly, and with the settings that measured gains rely on."""

import functools
import logging
import math
import os
import shutil
import subprocess
from collections.abc import Callable
from typing import Any

import numpy as np

from parsrecon.backend.threads import allowed_cores
from parsrecon.errors import InputError, SettingError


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
        cause = _why_no_gpu() or "install parsrecon[gpu]"
        raise SettingError(f"TensorFlow sees no GPU; {cause}, or drop --device gpu")
    return "GPU" if has_gpu and device != "cpu" else "CPU"


def describe_device(device: str) -> str:
    """Where TensorFlow's work runs, and why a GPU that is there is not used."""
    config = tensorflow().config
    if device_kind(device) == "GPU":
        details = map(config.experimental.get_device_details, config.list_physical_devices("GPU"))
        names = dict.fromkeys(each.get("device_name", "unnamed") for each in details)
        return f"running on the GPU ({', '.join(names)})"
    cause = device != "cpu" and _why_no_gpu()
    return f"running on the CPU: {cause}" if cause else "running on the CPU"


def _why_no_gpu() -> str | None:
    """For when TensorFlow sees none. None if NVIDIA's driver knows of none either."""
    if not (program := shutil.which("nvidia-smi")):
        return None
    try:
        listing = subprocess.run(
            [program, "-L"], capture_output=True, text=True, errors="replace", timeout=20
        )
    except OSError, subprocess.TimeoutExpired:
        return "nvidia-smi does not answer; check NVIDIA's driver"
    said = " ".join((listing.stdout + listing.stderr).split())
    if said.startswith("No devices"):
        return None
    if listing.returncode:
        return f"nvidia-smi fails ({said[:120]}); check NVIDIA's driver"
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1", "NoDevFiles"):
        return "CUDA_VISIBLE_DEVICES hides the GPU; unset it"
    if not tensorflow().test.is_built_with_cuda():
        return "there is a GPU, but this TensorFlow was built without CUDA; install parsrecon[gpu]"
    return (
        "there is a GPU, but TensorFlow could not load CUDA's libraries or open it "
        "(TF_CPP_MIN_LOG_LEVEL=0 shows why); install parsrecon[gpu]"
    )


def on_device(device: str) -> Any:
    """A context that places TensorFlow's work."""
    return tensorflow().device(f"/{device_kind(device)}:0")


class MemoryFitter:
    """Runs a batch in equal pieces, which it makes smaller whenever memory runs short."""

    def __init__(self) -> None:
        self._largest = math.inf

    def __call__[Item](self, work: Callable[[slice], Item], size: int) -> list[Item]:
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


def compiled(function: Any, xla: bool = True) -> Any:
    """`function` as a graph, which is built once for each shape of its arguments.

    XLA cannot call FINUFFT, so work along a trajectory goes without it.
    """
    return tensorflow().function(function, jit_compile=xla, autograph=False)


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
