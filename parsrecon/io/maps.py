"""Files of coil maps."""

from dataclasses import replace
from pathlib import Path

from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import arrange
from parsrecon.io.arrays.checks import guarded
from parsrecon.io.arrays.stored import only_array
from parsrecon.io.faults import parsing
from parsrecon.io.formats import file_format, input_driver
from parsrecon.io.formats.cfl import cfl_maps
from parsrecon.io.layouts.named import MAP_NAMES


def with_maps(scan: Scan, path: str | Path) -> Scan:
    """The scan with the coil maps in a file: one set for all slices, or one for each."""
    try:
        with parsing():
            maps = _read_maps(Path(path), scan)
    except InputError as error:
        raise InputError(f"coil maps {path}: {error}") from error
    return replace(scan, maps=guarded(maps.select([0] * len(scan)) if len(maps) == 1 else maps))


def _read_maps(path: Path, scan: Scan) -> Stack:
    if file_format(path) == "cfl":
        return cfl_maps(path)
    array = only_array(input_driver(path).read_arrays(path), MAP_NAMES)
    for names in (("slice", "coil", "row", "column"), ("slice", "row", "column", "coil")):
        axes = names[-len(array.shape) :]
        sizes = dict(zip(axes, array.shape, strict=False))
        if (sizes.get("coil"), sizes.get("row"), sizes.get("column")) == scan.kspace.shape[1:]:
            return arrange(array, axes)
    raise InputError(f"their shape {array.shape} does not fit k-space of {scan.kspace.shape}")
