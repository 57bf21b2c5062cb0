"""BART's .cfl and .hdr pairs."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.arrays.raw import read_raw
from parsrecon.io.arrays.stored import Arrays, StoredArray
from parsrecon.io.atomic import replacing, together
from parsrecon.io.faults import decoding
from parsrecon.io.formats.driver import Driver, Planes
from parsrecon.io.layouts.bart import COIL, RANK, SET, SLICE, TIME, bart_maps, bart_scan
from parsrecon.io.provenance import (
    RECORD_NAME,
    LateRecord,
    Record,
    decode_record,
    refuse_other_kinds,
)

_DTYPE = np.dtype("<c8")
_DOMAINS = {"scan": "kspace", "image": "image"}


class Cfl(Driver):
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        array, record = _array(files[0]), self.read_record(files[0])
        refuse_other_kinds(record)
        if record:
            domain = options.domain or _DOMAINS.get(record.get("kind", ""))
            options = replace(options, domain=domain, recentre=False)
        return bart_scan(array, options, is_ours=bool(record))

    def read_arrays(self, path: Path) -> Arrays:
        return {"array": _array(path)}

    def read_record(self, path: Path) -> Record:
        return decode_record(_section(path, RECORD_NAME))

    def write_planes(self, path: Path, planes: Planes, record: LateRecord) -> None:
        write_cfl(path, planes.stack, record, planes.geometry.frames)

    def write_scan(self, path: Path, scan: Scan, record: LateRecord) -> None:
        kspace = Stack(scan.kspace.shape, lambda index: scan.read(index)[0])
        write_cfl(path, kspace, record, scan.geometry.frames)


def cfl_maps(path: Path, scan: Scan) -> Stack:
    return bart_maps(_array(path), scan)


def _section(path: Path, name: str) -> str | None:
    header = path.with_suffix(".hdr")
    if not (header.is_file() and path.with_suffix(".cfl").is_file()):
        raise InputError("BART data needs both its .cfl and its .hdr, and one is missing")
    lines = [line.strip() for line in header.read_text(errors="replace").splitlines()]
    with decoding():
        return lines[lines.index(f"# {name}") + 1] if f"# {name}" in lines else None


def _array(path: Path) -> StoredArray:
    """With all 16 of BART's dimensions."""
    data = path.with_suffix(".cfl").absolute()
    with decoding():
        sizes = [int(size) for size in (_section(path, "Dimensions") or "").split()]
    shape = tuple(sizes + [1] * (RANK - len(sizes)))
    if data.stat().st_size != (size := _DTYPE.itemsize * math.prod(shape)):
        raise InputError(f"its .cfl does not have the {size} bytes that its .hdr declares")
    return StoredArray(shape, functools.partial(read_raw, data, _DTYPE, shape, order="F"), _DTYPE)


def write_cfl(path: Path, slices: Stack, record: LateRecord, frames: int = 1) -> None:
    """From (slice, [set,] [coil,] row, column), frame after frame."""
    sizes = [*slices.shape[-2:], *[1] * (RANK - 2)]
    sizes[SET], sizes[COIL] = (1, 1, *slices.shape[1:-2])[-2:]
    sizes[TIME], sizes[SLICE] = frames, len(slices) // frames
    pair = path, path.with_suffix(".hdr")
    with together(pair), replacing(path) as data, replacing(pair[1]) as header:
        with data.open("wb") as stream:
            for index, values in enumerate(slices):
                frame, place = divmod(index, sizes[SLICE])
                # In BART's order, the frames of one slice lie together.
                stream.seek((place * frames + frame) * values.size * _DTYPE.itemsize)
                stream.write(values.astype(_DTYPE).swapaxes(-2, -1).tobytes())
        dimensions = " ".join(map(str, sizes))
        header.write_text(f"# Dimensions\n{dimensions}\n# {RECORD_NAME}\n{record()}\n")
