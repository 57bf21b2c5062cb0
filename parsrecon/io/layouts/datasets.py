"""The layouts of public data sets other than fastMRI. docs/formats.md lists their axes."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from parsrecon.data.geometry import Geometry
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import arrange, frame_count, magnitudes
from parsrecon.io.arrays.stored import Arrays, StoredArray
from parsrecon.io.formats import input_driver
from parsrecon.io.layouts.bare import with_image_centred


def calgary_scan(array: StoredArray) -> Scan:
    """Real and imaginary parts alternate on the last axis, and the image is a plain `ifft2`."""
    axes = ("slice", "row", "column", "coil")
    parts = arrange(array, axes)
    scale = np.float32(1 / math.sqrt(math.prod(parts.shape[2:])))
    kspace = parts.map(
        lambda part: with_image_centred(scale * (part[::2] + 1j * part[1::2])),
        (parts.shape[1] // 2, *parts.shape[2:]),
    )
    columns = kspace.shape[3]
    beyond = (np.arange(columns) >= math.ceil(0.85 * columns)) & ~kspace[len(kspace) // 2].any(
        (0, 1)
    )
    padding = np.broadcast_to(beyond, kspace.shape[2:])
    return Scan(kspace, unacquired=padding, layout="Calgary-Campinas", axes=axes)


def skm_tea_scan(arrays: Arrays) -> Scan:
    """The first axis is already in image space. Each echo becomes a frame."""
    axes = ("slice", "row", "column", "time", "coil")
    kspace = arrange(arrays["kspace"], axes)
    maps = arrange(arrays["maps"], ("slice", "row", "column", "coil", "time"))
    depth = arrays["kspace"].shape[0]
    return Scan(
        kspace,
        maps=maps.select([index % depth for index in range(len(kspace))]),
        reference=magnitudes(arrange(arrays["target"], axes)) if "target" in arrays else None,
        geometry=Geometry(frames=frame_count(arrays["kspace"], axes)),
        layout="SKM-TEA",
        axes=axes,
    )


def is_cmrxrecon_key(name: str) -> bool:
    return name == "kus" or name.startswith(("kspace_full", "kspace_sub", "kspace_single"))


def cmrxrecon_scan(name: str, array: StoredArray) -> Scan:
    axes: tuple[str, ...] = ("row", "column", "coil", "slice", "time")
    if "single" in name:
        axes = ("row", "column", "slice", "time")[: len(array.shape)]
    if len(array.shape) != len(axes):
        raise InputError(
            f"CMRxRecon k-space of shape {array.shape} may lack its coil axis or its time axis; "
            "add --axes row,column,coil,slice or --axes row,column,slice,time"
        )
    geometry = Geometry(frames=frame_count(array, axes))
    return Scan(arrange(array, axes), geometry=geometry, layout="CMRxRecon", axes=axes)


def nyu_scan(arrays: Arrays, path: Path) -> Scan:
    """One slice, with its maps and reference in `espirit<N>.mat` beside it."""
    axes = ("row", "column", "coil")[: len(arrays["rawdata"].shape)]
    kspace = arrange(arrays["rawdata"], axes)
    rows, columns = kspace.shape[2:]
    left, right = (
        int(arrays[name].load().item()) if name in arrays else 0
        for name in ("padlength_left", "padlength_right")
    )
    padding = np.ones((rows, columns), bool)
    padding[:, left : columns - right] = False
    scan = Scan(kspace, unacquired=padding, crop=(rows // 2, columns), layout="NYU knee", axes=axes)

    companion = path.with_name(path.name.replace("rawdata", "espirit"))
    if companion == path or not companion.exists():
        return scan
    extras = input_driver(companion).read_arrays(companion)
    maps: Stack = arrange(extras["sensitivities"], axes)
    return replace(scan, maps=maps).noting(f"coil maps from {companion.name}")
