"""Files that hold named arrays: HDF5, .npy and .npz. Nothing is loaded until indexed."""

import functools
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.data.limits import check_bytes
from parsrecon.errors import InputError


@dataclass(frozen=True)
class StoredArray:
    """A numeric array in a file, with its axes as the program that wrote it saw them."""

    shape: tuple[int, ...]
    read: Callable[[tuple[Any, ...]], np.ndarray]
    """Takes one index or slice for each axis."""

    @classmethod
    def of(cls, array: np.ndarray) -> "StoredArray":
        return cls(array.shape, array.__getitem__)

    @classmethod
    def whole(cls, shape: tuple[int, ...], load: Callable[[], np.ndarray]) -> "StoredArray":
        """For a format that can only be loaded all at once."""

        @functools.cache
        def loaded() -> np.ndarray:
            check_bytes(shape)
            return load()

        return cls(shape, lambda index: loaded()[index])

    def load(self) -> np.ndarray:
        check_bytes(self.shape)
        return self.read((slice(None),) * len(self.shape))

    @property
    def is_complex(self) -> bool:
        return np.iscomplexobj(self.read((slice(1),) * len(self.shape)))


Arrays = dict[str, StoredArray]


def hdf5_arrays(datasets: dict[str, Any]) -> Arrays:
    return {
        name: _hdf5_array(dataset)
        for name, dataset in datasets.items()
        if dataset.shape
        and (
            dataset.dtype.kind in "biufc" or dataset.dtype.names in (("real", "imag"), ("re", "im"))
        )
        and not {"MATLAB_empty", "MATLAB_sparse"} & set(dataset.attrs)
        and dataset.attrs.get("MATLAB_class") != b"char"
    }


def _hdf5_array(dataset: Any) -> StoredArray:
    def read(index: tuple[Any, ...]) -> np.ndarray:
        values = dataset[index]
        # h5py turns these compounds into zeros if asked to convert them itself.
        if parts := dataset.dtype.names:
            return values[parts[0]] + 1j * values[parts[1]]
        return values

    if "MATLAB_class" in dataset.attrs:
        return StoredArray(dataset.shape[::-1], lambda index: read(index[::-1]).T)
    return StoredArray(dataset.shape, read)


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
