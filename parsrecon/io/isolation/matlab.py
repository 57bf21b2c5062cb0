"""SciPy's reader of MATLAB 5 files, which crashes on some damaged ones. It runs in the worker."""

import math
from pathlib import Path

import numpy as np

from parsrecon.io.faults import decoding
from parsrecon.io.isolation.worker import allow

_NUMERIC_CLASSES = ("double", "single", "logical", "int", "uint")
_COMPLEX_DOUBLE_BYTES = 16


def array_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    from scipy.io import whosmat

    allow(path.stat().st_size)
    with path.open("rb") as stream, decoding():
        variables = whosmat(stream)
    return {name: shape for name, shape, kind in variables if kind.startswith(_NUMERIC_CLASSES)}


def load_array(path: Path, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """The other variables are not read."""
    from scipy.io import loadmat

    allow(path.stat().st_size + _COMPLEX_DOUBLE_BYTES * math.prod(shape))
    with path.open("rb") as stream, decoding():
        return loadmat(stream, variable_names=[name])[name]
