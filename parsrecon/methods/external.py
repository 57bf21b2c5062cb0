"""Users' own TensorFlow and Keras models. Unlike model files, these run the model's code."""

import gc
import os
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.backend.arrays import Array
from parsrecon.backend.runtime import tensorflow
from parsrecon.errors import InputError
from parsrecon.methods.interface import WrongModel, factory_in, interface_of, only_image
from parsrecon.methods.own_model import OwnModel, factory_settings, users_code
from parsrecon.operators.acquisition import Acquisition

_CHANGED_BY_TRAINING = {"moving_mean": "batch normalisation", "seed_generator_state": "dropout"}


class External(OwnModel):
    """Calls `model(kspace, mask)` on tensors, or `model(kspace, mask, maps)` with several coils.

    K-space and maps are complex64 (1, coil, row, column), and the mask is float32
    (1, 1, row, column). The model returns a complex or real (1, row, column) image.
    """

    def __init__(
        self,
        model: Callable[..., Any],
        source: Path | None = None,
        factory: str | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> None:
        """`source`, `factory` and `arguments` say how it was made, for the outputs' records."""
        keras = tensorflow().keras
        with users_code(f"{source}:{factory}" if factory else "the model"):
            interface = interface_of(model, model.call if isinstance(model, keras.Layer) else model)
        if isinstance(model, keras.Function):
            has_maps = len(model.inputs) > 2
            interface = interface._replace(takes_maps=has_maps, needs_maps=has_maps)
            model = _with_one_list(model)
        super().__init__(interface, *factory_settings(source, factory, arguments or {}))
        self._model = _refusing_training_mode(model)

    def _image(self, kspace: Array, acquisition: Acquisition) -> Array:
        tf = tensorflow()
        inputs = [
            tf.cast(value, tf.float32 if name == "mask" else tf.complex64)
            for name, value in self._inputs(kspace, acquisition).items()
        ]
        keywords = self._keywords(acquisition)
        with users_code(self):
            image = tf.cast(only_image(self._model(*inputs, **keywords)), tf.complex64)
        return np.asarray(image) if isinstance(kspace, np.ndarray) else image


def _with_one_list(model: Any) -> Callable[..., Any]:
    """As a functional Keras model takes its inputs."""
    return lambda *inputs: model(list(inputs))


def _refusing_training_mode(model: Callable[..., Any]) -> Callable[..., Any]:
    """Layers in training mode change their state, which shows even through a compiled function."""
    is_checked, lock = threading.Event(), threading.Lock()

    def call(*inputs: Array, **keywords: Any) -> Any:
        with lock:
            if not is_checked.is_set():
                # Layers make their variables in the first call.
                model(*inputs, **keywords)
                states = _states()
                model(*inputs, **keywords)
                for variable, before, layer in states:
                    if not np.array_equal(variable.numpy(), before, equal_nan=True):
                        raise WrongModel(
                            f"runs {layer} in training mode, which is not the model that is "
                            "used; call it with training=False"
                        )
                is_checked.set()
        return model(*inputs, **keywords)

    return call


def _states() -> list[tuple[Any, np.ndarray, str]]:
    """Of every layer in this process, since a function does not say which ones it calls."""
    kind, states = tensorflow().Variable, []
    for variable in [item for item in gc.get_objects() if kind in type(item).__mro__]:
        # Those left over from tracing or saving a model have no value.
        with suppress(Exception):
            for name, layer in _CHANGED_BY_TRAINING.items():
                if name in variable.name:
                    states.append((variable, variable.numpy(), layer))
    return states


def load_saved_model(folder: Path) -> External:
    if not (folder / "saved_model.pb").exists():
        raise InputError(
            f"{folder} is a folder with no saved_model.pb; give a SavedModel or a model file"
        )
    with users_code(folder):
        loaded = tensorflow().saved_model.load(os.fspath(folder))
    # Keras exports its function as `serve`. The closure keeps the variables alive.
    return External(lambda *inputs: (loaded if callable(loaded) else loaded.serve)(*inputs), folder)


def load_factory(file: Path, name: str, arguments: Mapping[str, Any]) -> External:
    tensorflow()
    # As under `python file.py`, the modules beside it can be imported. Stdout is for results.
    sys.path.insert(0, str(file.resolve().parent))
    with users_code(f"{file}:{name}"), redirect_stdout(sys.stderr):
        return External(factory_in(str(file), name)(**arguments), file, name, arguments)
