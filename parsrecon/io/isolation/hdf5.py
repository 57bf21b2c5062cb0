"""Every use of the HDF5 library to read. Only our own checksummed files skip the worker."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.errors import InputError
from parsrecon.io.arrays.raw import read_raw
from parsrecon.io.faults import decoding
from parsrecon.io.formats import has_hdf5_checksums
from parsrecon.io.isolation.worker import allow, isolated
from parsrecon.io.provenance import RECORD_NAME, decode_record

# What the library spends on finding one chunk, as bytes of data.
_CHUNK_OVERHEAD = 1000
_FASTMRI_ATTRIBUTES = ("acquisition", "acceleration")
_BLOCK_BYTES = 8 << 20


@dataclass(frozen=True)
class Dataset:
    """What is known of a dataset without reading it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    matlab_class: str | None
    """If MATLAB wrote it, with its axes reversed. Empty and sparse arrays are `other`."""
    offset: int | None
    """Where its values start in the file, if they lie there just as NumPy would hold them."""


class Hdf5File:
    """Opened anew for each read, so it holds no lock and shares nothing with the caller's h5py."""

    def __init__(self, path: Path) -> None:
        self.name, self._path, self._version = path.name, path.absolute(), _version(path)
        self._is_ours = has_hdf5_checksums(path) and _on_file(self._path, _has_checksummed_record)
        self.datasets, self.attributes = self.run(_contents)
        self.record = decode_record(self.attributes.get(RECORD_NAME))

    def run[Result](self, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(the h5py.File, *arguments)`."""
        self._check_version()
        if self._is_ours:
            return _on_file(self._path, function, *arguments)
        return isolated(_on_file, self._path, function, *arguments)

    def read(self, name: str, index: tuple[Any, ...]) -> np.ndarray:
        """Part of a numeric dataset."""
        dataset = self.datasets[name]
        if dataset.offset is None:
            return self.run(_values, name, index)
        self._check_version()
        return read_raw(self._path, dataset.dtype, dataset.shape, index, dataset.offset)

    def read_all(self) -> dict[str, np.ndarray]:
        return self.run(_all_values, list(self.datasets))

    def read_text(self, name: str) -> bytes:
        """Of text that may be stored as a scalar or as an array."""
        return self.run(_first_item, name)

    def read_column(self, name: str, field: str, rows: np.ndarray) -> Iterator[np.ndarray]:
        """One field of a table, for some of its rows, a block at a time."""
        row_bytes = self._version[1] / max(1, math.prod(self.datasets[name].shape))
        row_bytes += _CHUNK_OVERHEAD
        step = max(1, int(_BLOCK_BYTES / row_bytes))
        for first in range(0, len(rows), step):
            yield self.run(_column, name, field, rows[first : first + step], row_bytes)

    def _check_version(self) -> None:
        if _version(self._path) != self._version:
            raise InputError("it has been replaced since it was opened; read it again")


def _version(path: Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_ino, status.st_size


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import h5py

    allow()
    # Through a Python file, HDF5 takes no lock, which many network file systems cannot give, and
    # does not join this opening with another of the same file.
    with path.open("rb") as stream, decoding(), h5py.File(stream, "r") as file:
        yield file


def _on_file[Result](path: Path, function: Callable[..., Result], *arguments: Any) -> Result:
    with _opened(path) as file:
        return function(file, *arguments)


def _has_checksummed_record(file: Any) -> bool:
    return RECORD_NAME in file.attrs and not file.attrs.get_id(RECORD_NAME).dtype.hasobject


def _contents(file: Any) -> tuple[dict[str, Dataset], dict[str, Any]]:
    import h5py

    links: dict[str, int] = {}

    def note(name: bytes, link: Any) -> None:
        if name.decode() not in links:
            allow()
        links[name.decode()] = link.type

    file.id.links.visit(note, info=True, order=h5py.h5.ITER_NATIVE)
    # External links come first, as a soft link may lead through one.
    if outside := [name for name, kind in links.items() if kind == h5py.h5l.TYPE_EXTERNAL]:
        raise _outside(outside[0])
    datasets = {}
    for name in sorted(links):
        allow()
        if not name.startswith("#") and isinstance(item := file.get(name), h5py.Dataset):
            if item.external or item.is_virtual:
                raise _outside(name)
            datasets[name] = Dataset(
                item.shape or (), item.dtype, _matlab_class(item.attrs), _raw_offset(item)
            )
    names = (RECORD_NAME,) if RECORD_NAME in file.attrs else _FASTMRI_ATTRIBUTES
    attributes = {name: _plain(file.attrs[name]) for name in names if name in file.attrs}
    return datasets, attributes


def _plain(value: Any) -> Any:
    value = np.asarray(value).tolist()
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _raw_offset(dataset: Any) -> int | None:
    import h5py

    is_plain = (
        not dataset.dtype.hasobject
        and dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype)
        and dataset.id.get_storage_size() > 0
    )
    return dataset.id.get_offset() if is_plain else None


def _matlab_class(attributes: Any) -> str | None:
    if "MATLAB_class" not in attributes:
        return None
    if "MATLAB_empty" in attributes or "MATLAB_sparse" in attributes:
        return "other"
    return os.fsdecode(attributes["MATLAB_class"])


def _outside(name: str) -> InputError:
    return InputError(f"{name!r} points to another file, which is not followed; copy the data in")


def _values(file: Any, name: str, index: tuple[Any, ...]) -> np.ndarray:
    dataset = file[name]
    # A few values can cost as much as all of them, since chunks are unpacked whole.
    chunks = dataset.size / math.prod(dataset.chunks) if dataset.chunks else 0
    allow(dataset.nbytes + _CHUNK_OVERHEAD * chunks)
    return np.asarray(dataset[index])


def _all_values(file: Any, names: list[str]) -> dict[str, np.ndarray]:
    return {name: _values(file, name, ()) for name in names}


def _first_item(file: Any, name: str) -> bytes:
    return file[name][(0,) * file[name].ndim]


def _column(file: Any, name: str, field: str, rows: np.ndarray, row_bytes: float) -> np.ndarray:
    import h5py

    allow(len(rows) * row_bytes)
    table = file[name]
    # Whole rows are read, since HDF5 never frees the fields of variable length that it passes over.
    # They are picked as points, since the time for h5py's own indexing grows with their square.
    chosen, values = table.id.get_space(), np.zeros(len(rows), table.dtype)
    chosen.select_elements(rows[:, None])
    table.id.read(h5py.h5s.create_simple(values.shape), chosen, values)
    return values[field].copy()
