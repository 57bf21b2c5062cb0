"""HDF5, which is also MATLAB 7.3."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.arrays.stored import Arrays, StoredArray, beside
from parsrecon.io.arrays.trajectories import TRAJECTORY_NAMES
from parsrecon.io.atomic import replacing
from parsrecon.io.formats.driver import Driver, Planes
from parsrecon.io.isolation.hdf5 import Hdf5File
from parsrecon.io.layouts import datasets
from parsrecon.io.layouts.bare import bare_scan
from parsrecon.io.layouts.fastmri import (
    fastmri_arrays,
    fastmri_attributes,
    fastmri_scan,
    recorded_geometry,
)
from parsrecon.io.layouts.ismrmrd import ismrmrd_group, ismrmrd_scan
from parsrecon.io.layouts.ismrmrd_header import format_header
from parsrecon.io.layouts.named import named_scan
from parsrecon.io.provenance import RECORD_NAME, LateRecord, Record, refuse_other_kinds

_COMPLEX_FIELDS = (("real", "imag"), ("re", "im"))


class Hdf5(Driver):
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        return _scan(files[0], options)

    def read_arrays(self, path: Path) -> Arrays:
        return _arrays(Hdf5File(path))

    def read_record(self, path: Path) -> Record:
        return Hdf5File(path).record

    def write_planes(self, path: Path, planes: Planes, record: LateRecord) -> None:
        with create_hdf5(path, record) as file:
            store(file, planes.name, planes.values, planes.dtype)

    def write_scan(self, path: Path, scan: Scan, record: LateRecord) -> None:
        with create_hdf5(path, record) as file:
            for name, values in fastmri_arrays(scan).items():
                store(file, name, values, values[0].dtype)
                if name.startswith("reconstruction"):
                    sizes = [
                        (image.max(), np.linalg.norm(image.astype(float))) for image in file[name]
                    ]
                    file.attrs["max"] = float(max(peak for peak, _ in sizes))
                    file.attrs["norm"] = math.hypot(*(size for _, size in sizes))
            header = format_header(scan.grid, scan.image_shape, scan.geometry.spacing)
            store(file, "ismrmrd_header", np.array(header, bytes))
            # For other programs, which need text of variable length. We read the record.
            file.attrs.update(fastmri_attributes(scan))


def _scan(path: Path, options: ReadOptions) -> Scan:
    file = Hdf5File(path)
    found, record = file.datasets, file.record
    refuse_other_kinds(record)
    if group := ismrmrd_group(file, options.key):
        return ismrmrd_scan(file, group, options)

    arrays = _arrays(file)
    is_matlab = any(dataset.matlab_class for dataset in found.values())
    is_unchanged = (
        options.key in (None, "kspace") and not options.axes and options.domain != "image"
    )
    is_off_grid = options.trajectory is not None or beside(arrays, "kspace", TRAJECTORY_NAMES)
    if "kspace" in arrays and is_unchanged and not is_matlab and (record or not is_off_grid):
        kspace = arrays["kspace"]
        if kspace.dtype.kind != "c":
            # A last axis of 2 is more often real and imaginary parts in the fastMRI layout.
            if len(kspace.shape) == 4 and kspace.shape[3] % 2 == 0 and kspace.shape[3] > 2:
                return datasets.calgary_scan(kspace)
        elif len(kspace.shape) == 5 and "maps" in arrays:
            return datasets.skm_tea_scan(arrays)
        elif len(kspace.shape) > 2:
            xml = file.read_text("ismrmrd_header") if "ismrmrd_header" in found else None
            return fastmri_scan(arrays, xml, record, file.attributes)
    if "reconstruction" in arrays and not options.key and len(arrays["reconstruction"].shape) == 3:
        options = replace(options, domain="image")
        scan = bare_scan(
            arrays["reconstruction"], "fastMRI submission", options, ("slice", "row", "column")
        )
        return replace(scan, geometry=recorded_geometry(record))
    return named_scan(arrays, path, "MATLAB" if is_matlab else "HDF5", options)


def _arrays(file: Hdf5File) -> Arrays:
    return {
        name: _array(file, name)
        for name, dataset in file.datasets.items()
        if dataset.shape
        and (dataset.dtype.kind in "biufc" or dataset.dtype.names in _COMPLEX_FIELDS)
        and dataset.matlab_class not in ("char", "other")
    }


def _array(file: Hdf5File, name: str) -> StoredArray:
    dataset = file.datasets[name]

    def read(index: tuple[Any, ...]) -> np.ndarray:
        values = file.read(name, index)
        # h5py turns these compounds into zeros if asked to convert them itself.
        if parts := dataset.dtype.names:
            return values[parts[0]] + 1j * values[parts[1]]
        return values

    dtype = np.dtype(np.complex128) if dataset.dtype.names else dataset.dtype
    if dataset.matlab_class:
        dtype = np.dtype(bool) if dataset.matlab_class == "logical" else dtype
        return StoredArray(dataset.shape[::-1], lambda index: read(index[::-1]).T, dtype)
    return StoredArray(dataset.shape, read, dtype)


@contextmanager
def create_hdf5(path: Path, record: LateRecord) -> Iterator[Any]:
    """With `store`, every byte is under a checksum, so damage cannot pass for data."""
    import h5py

    with (
        replacing(path) as partial,
        partial.open("w+b") as stream,
        h5py.File(_new_file(stream)) as file,
    ):
        yield file
        # Text of variable length would go to a heap that has no checksum.
        file.attrs[RECORD_NAME] = np.bytes_(record())


def _new_file(stream: Any) -> Any:
    from h5py import h5f, h5fd, h5p

    access, creation = h5p.create(h5p.FILE_ACCESS), h5p.create(h5p.FILE_CREATE)
    # Through a Python file, a full disk is an ordinary error and no lock is asked for.
    access.set_fileobj_driver(h5fd.fileobj_driver, stream)
    access.set_libver_bounds(h5f.LIBVER_V110, h5f.LIBVER_V110)
    # A cached chunk would be written as its dataset closes, where an error crashes HDF5.
    access.set_cache(0, 0, 0, 0)
    # With no time in it, equal runs give equal files, whose fingerprints are equal too.
    creation.set_obj_track_times(False)
    return h5f.create(repr(stream).encode(), h5f.ACC_TRUNC, fcpl=creation, fapl=access)


def store(file: Any, name: str, values: Stack | np.ndarray, dtype: Any = None) -> None:
    """A stack goes in one slice at a time."""
    from h5py import h5d, h5p, h5s, h5t

    if not values.shape:
        # Only the header has a checksum for a scalar, and `create_dataset` will not put one there.
        in_header, value = h5p.create(h5p.DATASET_CREATE), np.asarray(values)
        in_header.set_layout(h5d.COMPACT)
        in_header.set_obj_track_times(False)
        group, _, leaf = f"/{name}".rpartition("/")
        place = file.require_group(group or "/").id, leaf.encode()
        kind, space = h5t.py_create(value.dtype, logical=True), h5s.create(h5s.SCALAR)
        h5d.create(*place, kind, space, in_header).write(h5s.ALL, h5s.ALL, value)
    elif isinstance(values, Stack):
        chunk = (1, *values.shape[1:])
        dataset = file.create_dataset(name, values.shape, dtype, chunks=chunk, fletcher32=True)
        for index, item in enumerate(values):
            dataset[index] = item
    else:
        file.create_dataset(name, dtype=dtype, data=values, fletcher32=True)
