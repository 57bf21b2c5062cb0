"""What BART's sixteen dimensions mean."""

from dataclasses import replace
from typing import Any

import numpy as np

from parsrecon.data.limits import check_scan_shape
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.arrays.axes import Axes, ReadOptions, arrange
from parsrecon.io.arrays.maps import arrange_maps
from parsrecon.io.arrays.stored import StoredArray
from parsrecon.io.arrays.volumes import to_image_space
from parsrecon.io.layouts.bare import bare_scan, judge_domain
from parsrecon.io.layouts.noncartesian import readouts_scan

COIL, SET, TIME, SLICE, _AVERAGE, RANK = 3, 4, 10, 13, 14, 16
_IN_PLANE, _ALONG_READOUT = ("row", "column", "slice"), ("slice", "row", "column")
_READOUTS = ("time", "column", "row", "coil", *["time"] * 9, "slice", "time", "time")
_NOT_TIME = {
    6: "coefficients",
    7: "coefficients",
    8: "iterations",
    9: "chemical shifts",
    12: "levels",
    15: "batch",
}


def bart_scan(array: StoredArray, options: ReadOptions, is_ours: bool) -> Scan:
    notes: list[str] = []
    if options.trajectory is not None:
        if options.axes:
            return readouts_scan(_with_rank(array, len(options.axes)), "BART", options)
        return readouts_scan(array, "BART", options, _READOUTS if array.shape[0] == 1 else None)
    if options.axes:
        array, axes = _with_rank(array, len(options.axes)), options.axes
    elif is_ours:
        axes = _axes(array.shape, _IN_PLANE)
    else:
        array, axes, options, notes = _understood(array, options)
    scan = bare_scan(array, "BART", options, axes)
    named = tuple(name for name, size in zip(axes, array.shape, strict=True) if size > 1)
    return replace(scan, axes=named, notes=(*notes, *scan.notes))


def bart_maps(array: StoredArray, scan: Scan) -> Stack:
    """A volume of maps is sliced as the scan's k-space was: along the readout, if that fits."""
    spatial = _spatial_axes(array.shape)
    if min(array.shape[:3]) > 1 and array.shape[1:3] == scan.grid and not scan.from_images:
        spatial = _ALONG_READOUT
    axes = _axes(array.shape, spatial)
    return arrange_maps(array, (*axes[:SET], "set", *axes[SET + 1 :]))


def _with_rank(array: StoredArray, rank: int) -> StoredArray:
    """--axes names the first dimensions, or only those longer than 1."""
    if max(array.shape[rank:], default=1) > 1:
        return array.squeezed()
    while len(array.shape) > rank:
        array = array.at(rank, 0)
    return array


def _spatial_axes(shape: tuple[int, ...]) -> Axes:
    if shape[0] <= 3 and min(shape[1:3]) > 3:
        return _ALONG_READOUT
    return ("row", "slice", "column") if shape[1] == 1 else _IN_PLANE


def _axes(shape: tuple[int, ...], spatial: Axes) -> Axes:
    axes = [*spatial, "coil"] + ["time"] * (len(shape) - 4)
    if shape[spatial.index("slice")] == 1:
        axes[spatial.index("slice")], axes[SLICE] = "time", "slice"
    return tuple(axes)


def _understood(
    array: StoredArray, options: ReadOptions
) -> tuple[StoredArray, Axes, ReadOptions, list[str]]:
    """Another program's array as 2-D slices of a known domain, and notes."""
    shape = array.shape
    if shape[0] == 3 and min(shape[1:3]) > 3:
        raise NotAScanError("it looks like a trajectory; give it to --trajectory, with its k-space")
    if shape[SET] > 1 and shape[COIL] > 1:
        raise NotAScanError("it has several sets in dimension 4, so it holds coil maps, not a scan")
    axes = _axes(shape, _spatial_axes(shape))
    array = _averaged(array) if shape[_AVERAGE] > 1 else array
    domain, notes = judge_domain(_first_volume(array, axes), options)
    notes += ["dimension 14 is averaged; --axes overrides"] * (shape[_AVERAGE] > 1)
    notes += [
        f"dimension {at} ({name}) is read as frames; --axes overrides"
        for at, name in _NOT_TIME.items()
        if shape[at] > 1
    ]
    if shape[SET] > 1:
        if domain == "kspace":
            raise InputError("its k-space has sets of maps in dimension 4; name it with --axes")
        axes = (*axes[:COIL], "time", "coil", *axes[SET + 1 :])
        notes.append("its images for each set of maps are combined as coils' are; --axes overrides")
    if domain == "kspace" and min(shape[:3]) > 1:
        array, axes = _in_hybrid_space(array), _axes(shape, _ALONG_READOUT)
    return array, axes, replace(options, domain=domain), notes


def _first_volume(array: StoredArray, axes: Axes) -> Stack:
    """In 3-D k-space, only the middle of a volume shows the domain."""
    slices = arrange(array, axes)
    return slices.select(range(array.shape[2])) if min(array.shape[:3]) > 1 else slices


def _averaged(array: StoredArray) -> StoredArray:
    """Each point is the mean of the averages that sampled it."""

    def read(index: tuple[Any, ...]) -> np.ndarray:
        before, own, after = index[:_AVERAGE], index[_AVERAGE], index[_AVERAGE + 1 :]
        total = hits = np.zeros((), np.float32)
        for at in range(array.shape[_AVERAGE]):
            values = array.read(
                (*before, at if isinstance(own, int) else slice(at, at + 1), *after)
            )
            total, hits = total + values, hits + (values != 0)
        return total / np.maximum(hits, 1)

    shape = (*array.shape[:_AVERAGE], 1, *array.shape[_AVERAGE + 1 :])
    return StoredArray(shape, read, array.dtype)


def _in_hybrid_space(array: StoredArray) -> StoredArray:
    """3-D k-space, transformed along its readout."""
    shape = array.shape
    check_scan_shape((shape[0], shape[COIL], *shape[1:3]))
    volumes = np.moveaxis(array.load().reshape((*shape[:3], -1), order="F"), -1, 0)
    return StoredArray.of(np.moveaxis(to_image_space(volumes, 1), 0, -1).reshape(shape, order="F"))
