"""Files of named arrays: which array is the scan, and which layout its name shows."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from parsrecon.data.scan import Scan
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.arrays.axes import Axes, ReadOptions
from parsrecon.io.arrays.maps import MAP_NAMES, plain_maps, stored_maps
from parsrecon.io.arrays.masks import stored_masks
from parsrecon.io.arrays.stored import Arrays, StoredArray, beside, leaf
from parsrecon.io.arrays.trajectories import TRAJECTORY_NAMES, WEIGHT_NAMES
from parsrecon.io.layouts import datasets
from parsrecon.io.layouts.bare import bare_scan, with_third_axis
from parsrecon.io.layouts.noncartesian import readouts_scan

_COMPANIONS = (*MAP_NAMES, *TRAJECTORY_NAMES, *WEIGHT_NAMES)


def named_scan(arrays: Arrays, path: Path, layout: str, options: ReadOptions) -> Scan:
    name = _main_array(arrays, options.key)
    if options.trajectory is not None or beside(arrays, name, TRAJECTORY_NAMES):
        return _readouts_scan(arrays, name, layout, options)
    array, maps, mask = (
        arrays[name],
        beside(arrays, name, MAP_NAMES),
        beside(arrays, name, ("mask",)),
    )
    if array.dtype == bool:
        raise NotAScanError("it is a mask, not a scan")
    is_matlab = layout == "MATLAB" and not options.axes
    if is_matlab and name == "rawdata" and re.fullmatch(r"rawdata\d+", path.stem):
        return datasets.nyu_scan(arrays, path)
    if is_matlab and datasets.is_cmrxrecon_key(name):
        scan = datasets.cmrxrecon_scan(name, array)
    else:
        if leaf(name).startswith("kspace") or datasets.is_cmrxrecon_key(name):
            options = replace(options, domain=options.domain or "kspace")
        has_maps = maps not in (None, name) and array.dtype.kind == "c"
        axes = axes_by_maps(array, arrays[str(maps)]) if has_maps else None
        scan = bare_scan(array, layout, options, axes)
    if scan.from_images:
        return scan
    if mask:
        scan = replace(scan, masks=stored_masks(arrays[mask], scan.kspace, scan.geometry.frames))
    if maps and scan.coils > 1:
        stack = stored_maps(arrays[maps], array, scan.axes, scan.geometry.frames)
        scan = replace(scan, maps=stack).noting(f"coil maps from its array {maps!r}")
    return scan


def _readouts_scan(arrays: Arrays, name: str, layout: str, options: ReadOptions) -> Scan:
    """What the options leave out may lie beside the readouts."""
    found, notes = dict[str, Any](), []
    for field, names in (("trajectory", TRAJECTORY_NAMES), ("density_weights", WEIGHT_NAMES)):
        if getattr(options, field) is None and (stored := beside(arrays, name, names)):
            found[field] = arrays[stored].load()
            notes.append(f"{field.replace('_', ' ')} from its array {stored!r}")
    if maps_name := beside(arrays, name, MAP_NAMES):
        notes.append(f"coil maps from its array {maps_name!r}")
    scan = readouts_scan(arrays[name], layout, replace(options, **found))
    maps = plain_maps(arrays[maps_name]) if maps_name and scan.coils > 1 else None
    return replace(scan, maps=maps, notes=(*notes, *scan.notes))


def axes_by_maps(kspace: StoredArray, maps: StoredArray) -> Axes | None:
    """The axes of k-space, if maps of one slice beside it show which is the coils'."""
    shape = maps.squeezed().shape
    if len(shape) != 3:
        return None
    names = list(with_third_axis(shape, "coil"))
    long = kspace.squeezed().shape
    if long[1:] == shape:
        names.insert(0, "slice")
    elif long[:-1] == shape:
        names.append("slice")
    elif long != shape:
        return None
    return tuple(names.pop(0) if size > 1 else "time" for size in kspace.shape)


def _main_array(arrays: Arrays, key: str | None) -> str:
    planar = [name for name, array in arrays.items() if len(array.squeezed().shape) > 1]
    if key is not None:
        # MATLAB writes a struct's field after a dot.
        for name in (key.strip("/"), key.replace(".", "/")):
            if name in arrays:
                return name
        raise InputError(f"it has no array {key!r}; --key takes one of {', '.join(planar)}")
    if set(planar) == {"sensitivities", "reference"}:
        raise NotAScanError("it holds coil maps, not a scan")
    names = (
        [name for name in planar if name == "kspace"]
        or [name for name in planar if leaf(name) == "kspace"]
        or [
            name
            for name in planar
            if not (leaf(name).startswith("mask") or leaf(name) in MAP_NAMES)
        ]
    )
    if len(names) > 1 and any(leaf(name) in TRAJECTORY_NAMES for name in arrays):
        names = [name for name in names if leaf(name) not in _COMPANIONS]
    if not names:
        raise NotAScanError("it holds no image and no k-space")
    if len(names) > 1:
        raise InputError(f"it holds several arrays; add --key with one of {', '.join(names[:12])}")
    return names[0]
