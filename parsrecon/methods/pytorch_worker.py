"""Serves a PyTorch model over stdin and stdout. It runs as a script, in the user's interpreter.

PyTorch and TensorFlow can crash in one process, so this imports nothing from the package.
"""

import io
import json
import os
import runpy
import signal
import sys
import traceback
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

_rules = SimpleNamespace(**runpy.run_path(os.path.join(os.path.dirname(__file__), "interface.py")))


def send(stream: IO[bytes], **arrays: Any) -> None:
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    stream.write(archive.tell().to_bytes(8, "little") + archive.getvalue())
    stream.flush()


def receive(stream: IO[bytes]) -> dict[str, np.ndarray]:
    """Empty once the other side has gone."""
    size = int.from_bytes(stream.read(8), "little")
    return dict(np.load(io.BytesIO(stream.read(size)))) if size else {}


def _refuse_training_mode(module: Any, _: Any) -> None:
    """A function hides its modules, so that `eval` cannot reach them. Each is seen as it runs."""
    kinds = [kind.__name__ for kind in type(module).__mro__]
    has_statistics = getattr(module, "track_running_stats", False)
    is_dropout = any("Dropout" in kind for kind in kinds) and getattr(module, "p", 0) > 0
    if module.training and (has_statistics or is_dropout):
        raise _rules.WrongModel(
            f"runs {kinds[0]} in training mode, which is not the model that is used; call .eval() "
            "on the network in your factory"
        )


class _Model:
    def __init__(self, file: str, factory: str, arguments: dict[str, Any]) -> None:
        self._model = _rules.factory_in(file, factory)(**arguments)
        import torch

        # A function's weights are out of reach, so it gets CPU tensors.
        is_module = isinstance(self._model, torch.nn.Module)
        self._device = "cuda" if is_module and torch.cuda.is_available() else "cpu"
        function = self._model.forward if is_module else self._model
        self.interface = _rules.interface_of(self._model, function)
        if is_module:
            self._model.eval().to(self._device)
        # TF32 rounds at 1e-3, which is the size of a small attack.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
        torch.backends.cudnn.deterministic = True
        torch.nn.modules.module.register_module_forward_pre_hook(_refuse_training_mode)

    def answer(self, request: dict[str, np.ndarray]) -> np.ndarray:
        """The image or, given the gradient with respect to it, those for the k-space and maps."""
        import torch

        names = [name for name in ("kspace", "mask", "maps") if name in request]
        inputs = [torch.from_numpy(request[name]).to(self._device) for name in names]
        keywords = {key: tuple(request[key].tolist()) for key in request.keys() & {"image_shape"}}
        has_gradient = "upstream" in request
        variables = [tensor.requires_grad_(has_gradient) for tensor in inputs[::2]]
        with torch.set_grad_enabled(has_gradient):
            # Copies, which the model may change in place.
            result = self._model(*(tensor.clone() for tensor in inputs), **keywords)
            result = torch.as_tensor(_rules.only_image(result)).to("cpu", torch.complex64)
        if has_gradient:
            if result.requires_grad:
                result.backward(torch.from_numpy(request["upstream"]), inputs=variables)
            result = torch.stack(
                [torch.zeros_like(each) if each.grad is None else each.grad for each in variables]
            )
        return result.detach().resolve_conj().cpu().numpy()


def _serve(file: str) -> None:
    # Ctrl-C is the parent's to report. This ends when its stdin does.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Whatever the model prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path[0], sys.argv = os.path.dirname(os.path.abspath(file)), [file]
    while request := receive(sys.stdin.buffer):
        try:
            if "factory" in request:
                model = _Model(file, str(request["factory"]), json.loads(str(request["arguments"])))
                send(replies, result=model.interface)
            else:
                send(replies, result=model.answer(request))
        except _rules.WrongModel as error:
            send(replies, error=str(error))
        except (Exception, SystemExit) as error:
            cause = f"{type(error).__name__}: {error}"
            send(replies, error=cause, traceback=traceback.format_exc())


if __name__ == "__main__":
    _serve(sys.argv[1])
