"""Opening HDF5 files safely, to read and to write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.stored import Arrays, StoredArray
from parsrecon.io.atomic import replacing
from parsrecon.io.formats.heaps import check_heaps
from parsrecon.io.provenance import RECORD_NAME, Record, decode_record


def open_hdf5(path: Path) -> tuple[dict[str, h5py.Dataset], Record]:
    """Every dataset by its path, read-only, and our record. The datasets keep the file open."""
    # Readers need no lock, and many network file systems have none to give.
    file = h5py.File(path, "r", locking=False)
    # Asked for links in the order of their names, HDF5 can crash on a damaged group.
    names: list[bytes] = []
    file.id.links.visit(names.append, order=h5py.h5.ITER_NATIVE)
    links = {name.decode(): file.get(name, getlink=True) for name in sorted(names)}
    datasets = {}
    # External links come first, as a soft link may lead through one.
    for name, link in sorted(
        links.items(), key=lambda item: not isinstance(item[1], h5py.ExternalLink)
    ):
        if isinstance(link, h5py.ExternalLink):
            raise _outside(name)
        if not name.startswith("#") and isinstance(item := file.get(name), h5py.Dataset):
            if item.external or item.is_virtual:
                raise _outside(name)
            datasets[name] = item
    types = [dataset.dtype for dataset in datasets.values()]
    types += [file.attrs.get_id(RECORD_NAME).dtype] if RECORD_NAME in file.attrs else []
    if any(dtype.hasobject for dtype in types):
        check_heaps(path, datasets.values())
    return datasets, decode_record(file.attrs.get(RECORD_NAME))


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


def first_item(dataset: h5py.Dataset) -> bytes:
    """Of text that may be stored as a scalar or as an array."""
    return dataset[(0,) * dataset.ndim]


def _outside(name: str) -> InputError:
    return InputError(f"{name!r} points to another file, which is not followed; copy the data in")


@contextmanager
def create_hdf5(path: Path, record: str) -> Iterator[h5py.File]:
    """With `store`, every byte is under a checksum, so damage cannot pass for data."""
    # Through a Python file, a full disk is an ordinary error and no lock is asked for. A cached
    # chunk would be written as its dataset closes, where an error crashes HDF5.
    with (
        replacing(path) as partial,
        partial.open("w+b") as stream,
        h5py.File(stream, "w", libver=("v110", "v110"), rdcc_nbytes=0) as file,
    ):
        # Text of variable length would go to a heap that has no checksum.
        file.attrs[RECORD_NAME] = np.bytes_(record)
        yield file


def store(file: h5py.File, name: str, values: Stack | np.ndarray, dtype: Any = None) -> None:
    """A stack goes in one slice at a time."""
    if not values.shape:
        in_header = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        in_header.set_layout(h5py.h5d.COMPACT)
        file.create_dataset(name, data=values, dcpl=in_header)
    elif isinstance(values, Stack):
        chunk = (1, *values.shape[1:])
        dataset = file.create_dataset(name, values.shape, dtype, chunks=chunk, fletcher32=True)
        for index, item in enumerate(values):
            dataset[index] = item
    else:
        file.create_dataset(name, dtype=dtype, data=values, fletcher32=True)
