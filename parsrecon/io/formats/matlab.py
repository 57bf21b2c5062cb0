"""MATLAB files before version 7.3, which is HDF5."""

import functools
import io
import math
import struct
import zlib
from pathlib import Path

import numpy as np

from parsrecon.errors import InputError
from parsrecon.io.arrays.stored import Arrays, StoredArray

_NUMERIC_CLASSES = ("double", "single", "logical", "int", "uint")
_HEADER_BYTES, _TAG_BYTES = 128, 8
_COMPRESSED = 15
_PART_TYPES = {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16}


def matlab5_arrays(path: Path) -> Arrays:
    from scipy.io import whosmat

    return {
        name: StoredArray.whole(shape, functools.partial(_load, path, place, name, shape))
        for place, (name, shape, kind) in enumerate(whosmat(str(path), appendmat=False))
        if kind.startswith(_NUMERIC_CLASSES)
    }


def _load(path: Path, place: int, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """The variable at `place` in the file. The others are not read."""
    from scipy.io import loadmat

    with path.open("rb") as stream:
        header = stream.read(_HEADER_BYTES)
        tag = struct.Struct("<II" if header.endswith(b"IM") else ">II")
        for _ in range(place):
            stream.seek(tag.unpack(stream.read(_TAG_BYTES))[1], io.SEEK_CUR)
        kind, size = tag.unpack(stream.read(_TAG_BYTES))
        element = tag.pack(kind, size) + stream.read(size)
    if kind == _COMPRESSED:
        # Room for complex doubles, so that a small file cannot unpack without end.
        room = 32 * math.prod(shape) + 4096
        element = zlib.decompressobj().decompress(element[_TAG_BYTES:], room)
        if len(element) != _TAG_BYTES + tag.unpack_from(element)[1]:
            raise InputError(f"it is damaged ({name!r} does not unpack); copy it again")
    _check_parts(element, tag)
    return loadmat(io.BytesIO(header + element))[name]


def _check_parts(element: bytes, tag: struct.Struct) -> None:
    """SciPy crashes the process on a part whose type it does not know."""
    at = _TAG_BYTES
    while at < len(element):
        kind, size = tag.unpack_from(element, at)
        if kind & 0xFFFF not in _PART_TYPES:
            raise InputError("it is damaged (an array has an unknown type); copy it again")
        # A small part has its size beside its type, and its values inside the tag.
        at += _TAG_BYTES if kind >> 16 else _TAG_BYTES + size + -size % 8
