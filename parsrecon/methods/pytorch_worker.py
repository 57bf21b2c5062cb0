"""Serves a PyTorch model over stdin and stdout. It runs as a script, in the user's interpreter.

PyTorch and TensorFlow can crash in one process, so this imports nothing from the package.
"""

import io
import os
import runpy
import sys
from typing import IO, Any

import numpy as np


def send(stream: IO[bytes], **arrays: Any) -> None:
    archive = io.BytesIO()
    np.savez(archive, **arrays)
    stream.write(archive.tell().to_bytes(8, "little") + archive.getvalue())
    stream.flush()


def receive(stream: IO[bytes]) -> "dict[str, np.ndarray]":
    """Empty once the other side has gone."""
    size = int.from_bytes(stream.read(8), "little")
    return dict(np.load(io.BytesIO(stream.read(size)))) if size else {}


def _answer(model: Any, request: "dict[str, np.ndarray]") -> np.ndarray:
    """The image or, given the gradient with respect to it, those for the k-space and any maps."""
    import torch

    inputs = [
        torch.from_numpy(request[name]) for name in ("kspace", "mask", "maps") if name in request
    ]
    has_gradient = "upstream" in request
    variables = [tensor.requires_grad_(has_gradient) for tensor in inputs[::2]]
    with torch.set_grad_enabled(has_gradient):
        result = model(*inputs).to("cpu", torch.complex64)
    if has_gradient:
        if result.requires_grad:
            result.backward(torch.from_numpy(request["upstream"]))
        result = torch.stack([torch.zeros_like(v) if v.grad is None else v.grad for v in variables])
    return result.detach().resolve_conj().numpy()


def _serve(file: str, factory: str) -> None:
    # Whatever the model prints must stay out of the replies.
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path[0] = os.path.dirname(os.path.abspath(file))
    model = None
    while request := receive(sys.stdin.buffer):
        try:
            if model is None:
                model = runpy.run_path(file)[factory]()
                model = model.eval() if hasattr(model, "eval") else model
            send(replies, result=_answer(model, request) if "kspace" in request else 0)
        except Exception as error:
            send(replies, error=f"{type(error).__name__}: {error}")


if __name__ == "__main__":
    _serve(*sys.argv[1:])
