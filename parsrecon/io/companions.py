"""Reading the files that go with a scan: masks and coil maps."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from parsrecon.core.errors import InputError
from parsrecon.core.scan import Scan
from parsrecon.core.stack import Stack
from parsrecon.io.axes import arrange
from parsrecon.io.cfl import cfl_array, cfl_maps
from parsrecon.io.containers import Arrays, StoredArray
from parsrecon.io.faults import guarded, parsing
from parsrecon.io.formats import file_format
from parsrecon.io.masks import as_mask
from parsrecon.io.reader import MAP_NAMES, named_arrays


def read_mask(path: str | Path) -> np.ndarray:
    """A boolean mask, (row, column) or (column,), from any supported format."""
    path = Path(path)
    with parsing():
        match file_format(path):
            case "nifti":
                from parsrecon.io.nifti import load_nifti

                values = load_nifti(path)[0]
            case "picture":
                from parsrecon.io.pictures import load_picture

                values = load_picture(path)
            case "cfl":
                values = cfl_array(path)[0].load()
            case _:
                values = _only(named_arrays(path), ("mask",)).load()
        while values.ndim > 2 and 1 in (values.shape[0], values.shape[-1]):
            values = values[..., 0] if values.shape[-1] == 1 else values[0]
        return as_mask(values)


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
    array = _only(named_arrays(path), MAP_NAMES)
    for names in (("slice", "coil", "row", "column"), ("slice", "row", "column", "coil")):
        axes = names[-len(array.shape) :]
        sizes = dict(zip(axes, array.shape, strict=False))
        if (sizes.get("coil"), sizes.get("row"), sizes.get("column")) == scan.kspace.shape[1:]:
            return arrange(array, axes)
    raise InputError(f"their shape {array.shape} does not fit k-space of {scan.kspace.shape}")


def _only(arrays: Arrays, usual_names: tuple[str, ...]) -> StoredArray:
    names = [name for name in arrays if name.rpartition("/")[2] in usual_names] or list(arrays)
    if len(names) != 1:
        raise InputError(f"it needs one array, or one named {usual_names[0]!r}")
    return arrays[names[0]]
