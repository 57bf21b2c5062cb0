"""NumPy's .npy and .npz. No pickle is loaded."""

import functools
import math
import os
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.arrays.raw import read_raw
from parsrecon.io.arrays.stored import Arrays, StoredArray
from parsrecon.io.atomic import replacing
from parsrecon.io.faults import decoding
from parsrecon.io.formats.driver import Driver, Planes
from parsrecon.io.layouts.named import named_scan
from parsrecon.io.provenance import LateRecord, Record, decode_record

_RECORD_START, _LONGEST_RECORD = b'{"kind": ', 1 << 20


class Npy(Driver):
    """Images are followed by their record as a second array, which `np.load` leaves unread."""

    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        arrays = self.read_arrays(files[0])
        if self.read_record(files[0]):
            axes = options.axes or ("slice", "row", "column")
            options = replace(options, axes=axes, domain=options.domain or "image")
        return named_scan(arrays, files[0], "NumPy", options)

    def read_arrays(self, path: Path) -> Arrays:
        with path.open("rb") as stream:
            shape, is_fortran, dtype = _npy_header(stream)
            start, order = stream.tell(), "F" if is_fortran else "C"
        if dtype.kind not in "biufc":
            raise InputError(
                "it holds objects or text, and no pickle is loaded; save a numeric array"
            )

        read = functools.partial(read_raw, path.absolute(), dtype, shape, offset=start, order=order)
        return {"array": StoredArray(shape, read, dtype)}

    def write_planes(self, path: Path, planes: Planes, record: LateRecord) -> None:
        dtype: np.dtype = np.dtype(planes.dtype)
        header = {"descr": dtype.str, "fortran_order": False, "shape": planes.values.shape}
        with replacing(path) as partial, partial.open("wb") as stream:
            np.lib.format.write_array_header_1_0(stream, header)
            for plane in planes.stack:
                stream.write(plane.astype(dtype).tobytes())
            if isinstance(planes.values, Stack):
                np.save(stream, np.bytes_(record()))

    def read_record(self, path: Path) -> Record:
        with path.open("rb") as stream:
            shape, _, dtype = _npy_header(stream)
            stream.seek(math.prod(shape) * dtype.itemsize, os.SEEK_CUR)
            _, mark, rest = stream.read(_LONGEST_RECORD).partition(_RECORD_START)
        return decode_record(mark + rest)


class Npz(Npy):
    def read_record(self, path: Path) -> Record:
        return {}

    def read_arrays(self, path: Path) -> Arrays:
        return npz_arrays(path.absolute())


def npz_arrays(path: Path) -> Arrays:
    def load(name: str) -> np.ndarray:
        with decoding(), np.load(path) as archive:
            return archive[name]

    arrays = {}
    with decoding(), zipfile.ZipFile(path) as archive:
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stream:
                    shape, _, dtype = _npy_header(stream)
                if dtype.kind in "biufc":
                    name = member.removesuffix(".npy")
                    arrays[name] = StoredArray.whole(shape, functools.partial(load, name), dtype)
    return arrays


@decoding()
def _npy_header(stream: Any) -> tuple[tuple[int, ...], bool, np.dtype]:
    npy = np.lib.format
    read = (
        npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    )
    return read(stream)
