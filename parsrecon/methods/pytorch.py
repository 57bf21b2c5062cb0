"""A user's PyTorch model, run in a child process."""

import os
import subprocess
import sys
import threading
import weakref
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.backend.arrays import Array
from parsrecon.backend.runtime import tensorflow
from parsrecon.errors import InputError
from parsrecon.methods import pytorch_worker
from parsrecon.methods.external import OwnModel
from parsrecon.operators.acquisition import Acquisition

INTERPRETER_VARIABLE = "PARSRECON_TORCH_PYTHON"


class PyTorch(OwnModel):
    def __init__(self, file: Path, factory: str) -> None:
        super().__init__(file, factory)
        self.label, self._lock = f"torch:{file}:{factory}", threading.Lock()
        interpreter = os.environ.get(INTERPRETER_VARIABLE, sys.executable)
        command = [interpreter, pytorch_worker.__file__, str(file), factory]
        try:
            self._child: Any = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE
            )
        except OSError as error:
            raise InputError(f"cannot run {interpreter}; check {INTERPRETER_VARIABLE}") from error
        weakref.finalize(self, self._child.kill)
        self._ask(load=0)

    def _ask(self, **request: Any) -> np.ndarray:
        with self._lock:
            with suppress(BrokenPipeError):
                pytorch_worker.send(self._child.stdin, **request)
            reply = pytorch_worker.receive(self._child.stdout)
        if "result" not in reply:
            cause = " ".join(str(reply.get("error", "its process ended")).split())[:300]
            hint = (
                f"; set {INTERPRETER_VARIABLE} to a Python that has it"
                if "No module" in cause
                else ""
            )
            raise InputError(f"{self} failed: {cause}{hint}")
        return reply["result"]

    def _image(self, kspace: Array, acquisition: Acquisition) -> Array:
        request = {
            "kspace": np.asarray(kspace, np.complex64),
            "mask": np.asarray(acquisition.mask, np.float32),
        }
        if acquisition.maps is not None:
            request["maps"] = np.asarray(acquisition.maps, np.complex64)
        image = self._ask(**request)
        if isinstance(kspace, np.ndarray):
            return image
        tf = tensorflow()

        def backward(upstream: Array) -> list[Array]:
            return tf.unstack(self._ask(**request, upstream=np.asarray(upstream)))

        inputs = [kspace, acquisition.maps][: len(request) - 1]
        return tf.custom_gradient(lambda *_: (tf.constant(image), backward))(*inputs)
