"""Opening HDF5 files safely, to read and to write."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py

from parsrecon.core.errors import InputError
from parsrecon.io.atomic import replacing
from parsrecon.io.provenance import RECORD_NAME, Record, decode_record


def open_hdf5(path: Path) -> tuple[dict[str, h5py.Dataset], Record]:
    """Every dataset by its path, read-only, and our record. The datasets keep the file open."""
    # Readers need no lock, and many network file systems have none to give.
    file = h5py.File(path, "r", locking=False)
    links: dict[str, object] = {}
    file.visititems_links(links.__setitem__)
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
    return datasets, decode_record(file.attrs.get(RECORD_NAME))


def first_item(dataset: h5py.Dataset) -> bytes:
    """Of text that may be stored as a scalar or as an array."""
    return dataset[(0,) * dataset.ndim]


def _outside(name: str) -> InputError:
    return InputError(f"{name!r} points to another file, which is not followed; copy the data in")


@contextmanager
def create_hdf5(path: Path, record: str) -> Iterator[h5py.File]:
    # Through a Python file, a full disk is an ordinary error and no lock is asked for.
    with replacing(path) as partial, partial.open("w+b") as stream, h5py.File(stream, "w") as file:
        file.attrs[RECORD_NAME] = record
        yield file
