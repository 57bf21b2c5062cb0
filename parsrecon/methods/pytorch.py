"""A user's PyTorch model, run in a child process."""

import json
import os
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.backend.arrays import Array
from parsrecon.backend.runtime import tensorflow
from parsrecon.errors import InputError
from parsrecon.methods import pytorch_worker
from parsrecon.methods.interface import Interface
from parsrecon.methods.own_model import OwnModel, factory_settings, failure, one_line
from parsrecon.operators.acquisition import Acquisition

INTERPRETER_VARIABLE = "PARSRECON_TORCH_PYTHON"


class PyTorch(OwnModel):
    def __init__(
        self, file: Path, factory: str, arguments: Mapping[str, Any], may_use_gpu: bool = True
    ) -> None:
        self.label, self._lock = f"torch:{file}:{factory}", threading.Lock()
        interpreter = os.environ.get(INTERPRETER_VARIABLE, sys.executable)
        try:
            self._child: Any = subprocess.Popen(
                [interpreter, pytorch_worker.__file__, str(file)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | ({} if may_use_gpu else {"CUDA_VISIBLE_DEVICES": ""}),
            )
        except OSError as error:
            raise InputError(f"cannot run {interpreter}; check {INTERPRETER_VARIABLE}") from error
        weakref.finalize(self, self._child.kill)
        wants = self._ask(factory=factory, arguments=json.dumps(arguments))
        super().__init__(Interface(*wants.tolist()), *factory_settings(file, factory, arguments))

    def _ask(self, **request: Any) -> np.ndarray:
        with self._lock:
            with suppress(BrokenPipeError):
                pytorch_worker.send(self._child.stdin, **request)
            reply = pytorch_worker.receive(self._child.stdout)
        if "traceback" in reply:
            cause = one_line(reply["error"])
            if "No module" in cause:
                cause += f"; set {INTERPRETER_VARIABLE} to a Python that has it"
            raise failure(f"{self} raised {cause}", str(reply["traceback"]))
        if "result" not in reply:
            raise InputError(f"{self} {reply.get('error', 'failed: its process ended')}")
        return reply["result"]

    def _image(self, kspace: Array, acquisition: Acquisition) -> Array:
        inputs = self._inputs(kspace, acquisition)
        request = self._keywords(acquisition) | {
            name: np.asarray(value, np.float32 if name == "mask" else np.complex64)
            for name, value in inputs.items()
        }
        image = self._ask(**request)
        if isinstance(kspace, np.ndarray):
            return image
        tf = tensorflow()

        def backward(upstream: Array) -> list[Array]:
            return tf.unstack(self._ask(**request, upstream=np.asarray(upstream)))

        variables = [value for name, value in inputs.items() if name != "mask"]
        return tf.custom_gradient(lambda *_: (tf.constant(image), backward))(*variables)
