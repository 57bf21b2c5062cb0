"""Checking the heaps in which HDF5 keeps values of variable length.

They have no checksum, and the HDF5 library loops for ever on one with a zeroed entry.
"""

import mmap
import struct
from collections.abc import Iterable
from pathlib import Path

import h5py

from parsrecon.errors import InputError

_SIGNATURE = b"GCOL\x01\0\0\0"
_ENTRY = struct.Struct("<H6xQ")
"""An index and a size. A heap's own header has its size in the same place."""


def check_heaps(path: Path, datasets: Iterable[h5py.Dataset]) -> None:
    """Search the file for heaps, passing over the bulk of `datasets`."""
    bulk = sorted(
        (at, data.id.get_storage_size()) for data in datasets if (at := data.id.get_offset())
    )
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as file:
        at = 0
        for stop, size in [*bulk, (len(file), 0)]:
            while (found := file.find(_SIGNATURE, at, stop)) >= 0:
                at = _end_of_heap(file, found)
            at = max(at, min(stop + size, len(file)))


def _end_of_heap(file: mmap.mmap, start: int) -> int:
    at, end = start + _ENTRY.size, start + _ENTRY.unpack_from(file, start)[1]
    while at + _ENTRY.size <= end:
        index, size = _ENTRY.unpack_from(file, at)
        # Entry 0 is the free space, and its size counts its own header.
        step = _ENTRY.size + size + -size % 8 if index else size
        if not 0 < step <= end - at:
            raise InputError("it is damaged (a heap entry has a wrong size); copy it again")
        at += step
    return at
