"""NumPy's .npy and .npz. No pickle is loaded."""

import functools
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.errors import InputError
from parsrecon.io.arrays.stored import Arrays, StoredArray


def npy_arrays(path: Path) -> Arrays:
    with path.open("rb") as stream:
        shape, dtype = _npy_header(stream)
    if dtype.kind not in "biufc":
        raise InputError("it holds objects or text, and no pickle is loaded; save a numeric array")
    # A fresh mapping for each slice keeps the pages already read from piling up.
    return {"array": StoredArray(shape, lambda index: np.array(np.load(path, "r")[index]))}


def npz_arrays(path: Path) -> Arrays:
    def load(name: str) -> np.ndarray:
        with np.load(path) as archive:
            return archive[name]

    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    shape, dtype = _npy_header(stream)
                if dtype.kind in "biufc":
                    name = member.removesuffix(".npy")
                    arrays[name] = StoredArray.whole(shape, functools.partial(load, name))
    return arrays


def _npy_header(stream: Any) -> tuple[tuple[int, ...], np.dtype]:
    npy = np.lib.format
    read = (
        npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    )
    shape, _, dtype = read(stream)
    return shape, dtype
