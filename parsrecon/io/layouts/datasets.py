"""The layouts of public data sets other than fastMRI. docs/formats.md lists their axes."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from parsrecon.data.geometry import Geometry
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import arrange, frame_count, reference_images
from parsrecon.io.arrays.stored import Arrays, StoredArray, only_array
from parsrecon.io.companions import with_companions
from parsrecon.io.formats import input_driver
from parsrecon.io.layouts.bare import shifted_image, with_image_centred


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
        reference=reference_images(arrange(arrays["target"], axes)) if "target" in arrays else None,
        geometry=Geometry(frames=frame_count(arrays["kspace"], axes)),
        layout="SKM-TEA",
        axes=axes,
    )


def is_cmrxrecon_key(name: str) -> bool:
    return name == "kus" or name.startswith(("kspace_full", "kspace_sub", "kspace_single"))


def cmrxrecon_scan(name: str, array: StoredArray) -> Scan:
    """Axes are missing from the end: MATLAB drops those of size 1, and BlackBlood has no time."""
    every = ("row", "column", *["coil"] * ("single" not in name), "slice", "time")
    axes = every[: len(array.shape)]
    geometry = Geometry(frames=frame_count(array, axes) if len(axes) == len(array.shape) else 1)
    scan = Scan(arrange(array, axes), geometry=geometry, layout="CMRxRecon", axes=axes)
    return (
        scan if axes == every else scan.noting(f"read with axes {','.join(axes)}; --axes overrides")
    )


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
    # The authors keep half of an oversampled readout, from one row past its first quarter. Rolling
    # the image puts that part in the middle, where every crop is taken.
    kept = rows if rows == columns else 3 * rows // 4 - rows // 4
    shift = 0 if rows == columns else (rows - kept) // 2 - (rows // 4 + 1)
    kspace = kspace.map(lambda values: shifted_image(values, (shift, 0)))
    scan = Scan(kspace, unacquired=padding, crop=(kept, columns), layout="NYU knee", axes=axes)

    companion = with_companions(path)[-1]
    if companion == path or not companion.exists():
        return scan
    try:
        array = only_array(input_driver(companion).read_arrays(companion), ("sensitivities",))
    except InputError as error:
        raise InputError(f"coil maps {companion.name}: {error}") from error
    maps = arrange(array, axes).map(lambda values: np.roll(values, shift, -2))
    return replace(scan, maps=maps).noting(f"coil maps from {companion.name}")
