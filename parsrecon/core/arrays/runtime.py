"""Starting TensorFlow: quietly, and with the settings that measured gains rely on."""

import functools
import logging
import os
from typing import Any

from parsrecon.core.errors import SettingError


@functools.cache
def tensorflow() -> Any:
    """The `tensorflow` module. Nothing else in the package imports it."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    # oneDNN has made these convolutions 500 times slower under XLA.
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = "0"
    # Threaded FFTs that run side by side can take every worker, then wait on each other for ever.
    flags = os.environ.get("XLA_FLAGS", "")
    os.environ["XLA_FLAGS"] = f"--xla_cpu_multi_thread_eigen=false {flags}".strip()
    import tensorflow as tf

    tf.get_logger().setLevel(logging.ERROR)
    # TF32 rounds at 1e-3, which is the size of a small attack.
    tf.config.experimental.enable_tensor_float_32_execution(False)
    return tf


def on_device(device: str) -> Any:
    """A context that places TensorFlow's work: on the GPU if there is one, unless told not to."""
    tf = tensorflow()
    has_gpu = bool(tf.config.list_physical_devices("GPU"))
    if device == "gpu" and not has_gpu:
        raise SettingError("TensorFlow sees no GPU; install parsrecon[gpu] or drop --device gpu")
    if device == "numpy":
        raise SettingError("this job needs gradients, which NumPy lacks; use --device cpu")
    return tf.device("/GPU:0" if has_gpu and device != "cpu" else "/CPU:0")


def compiled(function: Any) -> Any:
    """`function` under XLA. It is compiled once for each shape of its arguments."""
    return tensorflow().function(function, jit_compile=True, autograph=False)
