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
from parsrecon.io.arrays.axes import Axes, ReadOptions, arrange
from parsrecon.io.arrays.maps import arrange_maps
from parsrecon.io.arrays.raw import read_raw
from parsrecon.io.arrays.stored import Arrays, StoredArray
from parsrecon.io.atomic import replacing, together
from parsrecon.io.faults import decoding
from parsrecon.io.formats.driver import Driver, Planes
from parsrecon.io.layouts.bare import bare_scan, find_domain
from parsrecon.io.provenance import (
    RECORD_NAME,
    LateRecord,
    Record,
    decode_record,
    refuse_other_kinds,
)

_COIL, _MAPS, _SLICE, _RANK = 3, 4, 13, 16


class Cfl(Driver):
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        return _scan(files[0], options)

    def read_arrays(self, path: Path) -> Arrays:
        return {"array": cfl_array(path)[0]}

    def read_record(self, path: Path) -> Record:
        return _record(path)

    def write_planes(self, path: Path, planes: Planes, record: LateRecord) -> None:
        write_cfl(path, planes.stack, record)

    def write_scan(self, path: Path, scan: Scan, record: LateRecord) -> None:
        write_cfl(path, Stack(scan.kspace.shape, lambda index: scan.read(index)[0]), record)


@decoding()
def _section(path: Path, name: str) -> str | None:
    lines = [
        line.strip() for line in path.with_suffix(".hdr").read_text(errors="replace").splitlines()
    ]
    return lines[lines.index(f"# {name}") + 1] if f"# {name}" in lines else None


def _record(path: Path) -> Record:
    return decode_record(_section(path, RECORD_NAME))


def cfl_array(path: Path) -> tuple[StoredArray, Axes]:
    """The array with all 16 of BART's dimensions, and their names."""
    data = path.with_suffix(".cfl")
    if not (data.is_file() and path.with_suffix(".hdr").is_file()):
        raise InputError("BART data needs both its .cfl and its .hdr, and one is missing")
    with decoding():
        sizes = [int(size) for size in (_section(path, "Dimensions") or "").split()]
    shape = tuple(sizes + [1] * (_RANK - len(sizes)))
    if data.stat().st_size != 8 * math.prod(shape):
        raise InputError(
            f"its .cfl does not have the {8 * math.prod(shape)} bytes that its .hdr declares"
        )
    if shape[0] <= 3 and min(shape[1:3]) > 3:
        if shape[0] == 3:
            raise InputError(
                "it looks like a non-Cartesian trajectory, and only Cartesian data is supported"
            )
        spatial = ["slice", "row", "column"]
    else:
        spatial = ["row", "slice", "column"] if shape[1] == 1 else ["row", "column", "slice"]
    axes = [*spatial, "coil"] + ["time"] * (len(shape) - 4)
    if shape[spatial.index("slice")] == 1:
        axes[spatial.index("slice")], axes[_SLICE] = "time", "slice"
    read = functools.partial(read_raw, data.absolute(), np.dtype("<c8"), shape, order="F")
    return StoredArray(shape, read), tuple(axes)


def _scan(path: Path, options: ReadOptions) -> Scan:
    array, axes = cfl_array(path)
    refuse_other_kinds(record := _record(path))
    domain = options.domain or {"scan": "kspace", "image": "image"}.get(record.get("kind", ""))
    if min(array.shape[:3]) > 1:
        partitions = arrange(array, axes)
        if (domain or find_domain(partitions[array.shape[2] // 2])) == "kspace":
            shifted = np.fft.ifftshift(array.load(), 0)
            array = StoredArray.of(np.fft.fftshift(np.fft.ifft(shifted, axis=0, norm="ortho"), 0))
            axes, domain = ("slice", "row", "column", *axes[3:]), "kspace"
    if array.shape[0] == 1 and not domain and _looks_like_readouts(arrange(array, axes)[0]):
        raise InputError(
            "it looks like non-Cartesian readouts, and only Cartesian data is supported"
        )
    scan = bare_scan(array, "BART", ReadOptions(domain=domain), axes)
    return replace(
        scan, axes=tuple(name for name, size in zip(axes, array.shape, strict=True) if size > 1)
    )


def _looks_like_readouts(values: np.ndarray) -> bool:
    """Every spoke of a radial scan crosses the centre, so all have about the same high peak."""
    sizes = np.abs(values).sum(0)
    return bool(sizes.max(0).min() > 0.5 * sizes.max() > 5 * np.median(sizes))


def cfl_maps(path: Path) -> Stack:
    array, axes = cfl_array(path)
    return arrange_maps(array, (*axes[:_MAPS], "set", *axes[_MAPS + 1 :]))


def write_cfl(path: Path, slices: Stack, record: LateRecord) -> None:
    """From (slice, [set,] [coil,] row, column)."""
    sizes = [*slices.shape[-2:], *[1] * (_RANK - 2)]
    sizes[_MAPS], sizes[_COIL] = (1, 1, *slices.shape[1:-2])[-2:]
    sizes[_SLICE] = len(slices)
    pair = path, path.with_suffix(".hdr")
    with together(pair), replacing(path) as data, replacing(pair[1]) as header:
        with data.open("wb") as stream:
            for values in slices:
                stream.write(values.astype("<c8").swapaxes(-2, -1).tobytes())
        dimensions = " ".join(map(str, sizes))
        header.write_text(f"# Dimensions\n{dimensions}\n# {RECORD_NAME}\n{record()}\n")
