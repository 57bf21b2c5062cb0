"""Files of named arrays: which array is the scan, and which layout its name shows."""

import re
from dataclasses import replace
from pathlib import Path

from parsrecon.data.scan import Scan
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.arrays.masks import stored_masks
from parsrecon.io.arrays.stored import Arrays
from parsrecon.io.layouts import datasets
from parsrecon.io.layouts.bare import bare_scan

MAP_NAMES = ("maps", "sensitivities", "sens", "smaps", "csm")
_TRAJECTORY_NAMES = ("traj", "trajectory", "ktraj", "coord", "coords")


def refuse_trajectories(arrays: Arrays) -> None:
    if any(name.lower() in _TRAJECTORY_NAMES for name in arrays):
        raise InputError("it has a non-Cartesian trajectory, and only Cartesian data is supported")


def named_scan(arrays: Arrays, path: Path, layout: str, options: ReadOptions) -> Scan:
    refuse_trajectories(arrays)
    name = _main_array(arrays, options.key)
    array = arrays[name]
    if array.read((slice(1),) * len(array.shape)).dtype == bool:
        raise NotAScanError("it is a mask, not a scan")
    if layout == "MATLAB" and not options.axes:
        if datasets.is_cmrxrecon_key(name):
            return datasets.cmrxrecon_scan(name, array)
        if name == "rawdata" and re.fullmatch(r"rawdata\d+", path.stem):
            return datasets.nyu_scan(arrays, path)
    if name.startswith("kspace"):
        options = replace(options, domain=options.domain or "kspace")
    scan = bare_scan(array, layout, options)
    if "mask" in arrays and not scan.from_images:
        return replace(scan, masks=stored_masks(arrays["mask"], scan.kspace))
    return scan


def _main_array(arrays: Arrays, key: str | None) -> str:
    planar = [name for name, array in arrays.items() if sum(size > 1 for size in array.shape) > 1]
    if key is not None:
        if key.strip("/") not in arrays:
            raise InputError(f"it has no array {key!r}; --key takes one of {', '.join(planar)}")
        return key.strip("/")
    if "kspace" in planar:
        return "kspace"
    if set(planar) == {"sensitivities", "reference"}:
        raise NotAScanError("it holds coil maps, not a scan")
    names = [name for name in planar if not name.startswith("mask") and name not in MAP_NAMES]
    if not names:
        raise NotAScanError("it holds no image and no k-space")
    if len(names) > 1:
        raise InputError(f"it holds several arrays; add --key with one of {', '.join(names[:12])}")
    return names[0]
