"""SciPy's reader of MATLAB 5 files, which crashes on some damaged ones. It runs in the worker."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.io.faults import decoding
from parsrecon.io.isolation.worker import allow

_NUMERIC_CLASSES = ("double", "single", "int", "uint")
_COMPLEX = np.dtype(np.complex128)
# A struct does not say how large it is, and its file may be compressed this much.
_PACKING = 20


def list_arrays(path: Path) -> dict[str, tuple[tuple[int, ...], np.dtype]]:
    """Shapes and types, with a struct's fields named `struct/field`.

    A variable's header does not show SciPy whether it is complex, so any number may be.
    """
    from scipy.io import whosmat

    allow(path.stat().st_size)
    with path.open("rb") as stream, decoding():
        variables = whosmat(stream)
    arrays = {}
    for name, shape, kind in variables:
        if kind == "logical" or kind.startswith(_NUMERIC_CLASSES):
            arrays[name] = (shape, np.dtype(bool) if kind == "logical" else _COMPLEX)
        elif kind == "struct" and math.prod(shape) == 1:
            fields = _arrays_in(name, _variable(path, name, 0))
            arrays |= {field: (values.shape, values.dtype) for field, values in fields}
    return arrays


def load_array(path: Path, name: str, shape: tuple[int, ...]) -> np.ndarray:
    variable = name.partition("/")[0]
    values = _variable(path, variable, _COMPLEX.itemsize * math.prod(shape))
    with decoding():
        return dict(_arrays_in(variable, values))[name].reshape(shape)


def _variable(path: Path, name: str, size: int) -> Any:
    """The other variables are not read."""
    from scipy.io import loadmat

    allow(_PACKING * path.stat().st_size + size)
    with path.open("rb") as stream, decoding():
        return loadmat(stream, variable_names=[name])[name]


def _arrays_in(name: str, value: Any) -> Iterator[tuple[str, np.ndarray]]:
    if not isinstance(value, np.ndarray):
        return
    if value.dtype.names and value.size == 1:
        for field in value.dtype.names:
            yield from _arrays_in(f"{name}/{field}", value.flat[0][field])
    elif value.dtype.kind in "biufc":
        yield name, value
