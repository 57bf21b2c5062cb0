"""Files of coil maps."""

from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.data.geometry import Geometry
from parsrecon.data.preparation import attach_maps, detach_maps
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.checks import guarded
from parsrecon.io.arrays.maps import MAP_NAMES, for_every_frame, plain_maps
from parsrecon.io.arrays.stored import only_array
from parsrecon.io.faults import parsing
from parsrecon.io.formats import MAP_OUTPUTS, file_format, input_driver, output_driver
from parsrecon.io.formats.cfl import cfl_maps
from parsrecon.io.formats.driver import Planes
from parsrecon.io.provenance import LateFields, encode_record, extended


def with_maps(scan: Scan, maps: str | Path | np.ndarray | Stack | Scan) -> Scan:
    """The scan with coil maps from an array, a file or another scan, for all slices or for each.

    An array is (coil, row, column), or (slice, [set,] coil, row, column); its coils may come last.
    They are those of the scan's file, before any whitening. Maps are normalised when used.

    >>> scan = Scan.of_kspace(np.ones((3, 4, 16, 16)))
    >>> with_maps(scan, np.ones((4, 16, 16))).maps.shape
    (3, 1, 4, 16, 16)
    """
    if isinstance(maps, Scan):
        return attach_maps(scan, *detach_maps(maps))
    if not isinstance(maps, str | Path):
        return attach_maps(scan, maps)
    path = Path(maps)
    try:
        with parsing():
            record = input_driver(path).read_record(path)
            stack = guarded(_read_maps(path, scan))
        return attach_maps(scan, stack, record.get("noise_levels"))
    except InputError as error:
        raise InputError(f"coil maps {path}: {error}") from error


def write_maps(
    path: str | Path,
    scan: Scan,
    settings: dict[str, Any] | None = None,
    late_fields: LateFields = dict,
) -> None:
    """Calibrate a scan, and write (slice, set, coil, row, column) maps that `with_maps` takes.

    >>> scan = Scan.of_kspace(np.ones((3, 4, 16, 16)))
    >>> write_maps("maps.h5", scan)
    >>> with_maps(scan, "maps.h5").maps.shape
    (3, 3, 4, 16, 16)
    """
    maps, levels = detach_maps(scan)
    planes = Planes("maps", maps, np.complex64, Geometry())
    record = encode_record("set of coil maps", settings=settings, noise_levels=levels)
    output_driver(Path(path), MAP_OUTPUTS).write_planes(
        Path(path), planes, extended(record, late_fields)
    )


def _read_maps(path: Path, scan: Scan) -> Stack:
    if file_format(path) == "cfl":
        maps = cfl_maps(path, scan)
    else:
        maps = plain_maps(only_array(input_driver(path).read_arrays(path), MAP_NAMES))
    frames = scan.geometry.frames
    return for_every_frame(maps, frames) if len(maps) * frames == len(scan) else maps
