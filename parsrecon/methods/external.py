"""Users' own models. Unlike model files, these run the model's code."""

import copy
import os
import runpy
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, times
from parsrecon.backend.runtime import tensorflow
from parsrecon.data.measurement import can_calibrate
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError, ParsreconError
from parsrecon.io.fingerprint import fingerprint
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.acquisition import Acquisition


@contextmanager
def _users_code(what: object) -> Iterator[None]:
    try:
        yield
    except ParsreconError:
        raise
    except Exception as error:
        detail = " ".join(str(error).split())[:300]
        raise InputError(f"{what} raised {type(error).__name__}: {detail}") from error


class OwnModel(Reconstructor):
    """Gives one image from a user's code. `source` is where that came from."""

    name = "external"
    is_external = is_single_precision = True
    takes_batches = False
    sets = 1

    def __init__(self, source: Path | None, factory: str | None = None) -> None:
        self.files, self._factory = [source] if source else [], factory

    def for_scan(self, scan: Scan) -> Reconstructor:
        """With no block to estimate maps from, the model is called without them."""
        return (
            self if scan.coils == 1 or can_calibrate(scan, len(scan) // 2) else self._without_maps
        )

    @cached_property
    def _without_maps(self) -> Reconstructor:
        variant = copy.copy(self)
        variant.sets = 0
        return variant

    @abstractmethod
    def _image(self, kspace: Array, acquisition: Acquisition) -> Array: ...

    @property
    def settings(self) -> dict[str, Any]:
        settings = {"method": self.name, "source": fingerprint(*self.files) if self.files else None}
        return settings | ({"factory": self._factory} if self._factory else {})

    def coil_images(self, kspace: Array, acquisition: Acquisition) -> Array:
        image = self._image(times(kspace, acquisition.mask), acquisition)
        ops, shape = ops_for(image), (1, *kspace.shape[-2:])
        if tuple(image.shape) not in (shape, (1, *shape)):
            raise InputError(f"{self} returned shape {tuple(image.shape)}, where {shape} is needed")
        image = ops.reshape(image, (1, *shape))
        return acquisition.expand(ops.complex(ops.real(image), ops.imag(image)))


class External(OwnModel):
    """Calls `model(kspace, mask)` on tensors, or `model(kspace, mask, maps)` with several coils.

    K-space and maps are complex64 (1, coil, row, column), and the mask is float32
    (1, 1, row, column). The model returns a complex or real (1, row, column) image.
    """

    def __init__(
        self, model: Callable[..., Any], source: Path | None = None, factory: str | None = None
    ) -> None:
        super().__init__(source, factory)
        self._model = model

    def _image(self, kspace: Array, acquisition: Acquisition) -> Array:
        tf = tensorflow()
        inputs = [tf.cast(kspace, tf.complex64), tf.cast(acquisition.mask, tf.float32)]
        if acquisition.maps is not None:
            inputs.append(tf.cast(acquisition.maps, tf.complex64))
        with _users_code(self):
            # A functional Keras model takes its inputs as one list.
            image = (
                self._model(inputs)
                if isinstance(self._model, tf.keras.Function)
                else self._model(*inputs)
            )
            image = tf.cast(image, tf.complex64)
        return np.asarray(image) if isinstance(kspace, np.ndarray) else image


def load_saved_model(folder: Path) -> External:
    if not (folder / "saved_model.pb").exists():
        raise InputError(
            f"{folder} is a folder with no saved_model.pb; give a SavedModel or a model file"
        )
    with _users_code(folder):
        loaded = tensorflow().saved_model.load(os.fspath(folder))
    # Keras exports its function as `serve`. The closure keeps the variables alive.
    return External(lambda *inputs: (loaded if callable(loaded) else loaded.serve)(*inputs), folder)


def load_factory(file: Path, name: str) -> External:
    tensorflow()
    # As under `python file.py`, the modules beside it can be imported. Stdout is for results.
    sys.path.insert(0, str(file.resolve().parent))
    with _users_code(f"{file}:{name}"), redirect_stdout(sys.stderr):
        return External(runpy.run_path(str(file))[name](), file, name)
