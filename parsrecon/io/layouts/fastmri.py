"""The fastMRI layout, which M4Raw and our own k-space files share."""

from dataclasses import asdict
from typing import Any

import numpy as np

from parsrecon.data.geometry import Geometry
from parsrecon.data.measurement import noise_levels
from parsrecon.data.scan import Scan, levels_for
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import arrange, magnitudes
from parsrecon.io.arrays.maps import MAP_AXES, arrange_maps
from parsrecon.io.arrays.masks import stored_masks
from parsrecon.io.arrays.stored import Arrays
from parsrecon.io.layouts.ismrmrd_header import parse_encoding
from parsrecon.io.provenance import Record, encode_record

_AXES = {3: ("slice", "row", "column"), 4: ("slice", "coil", "row", "column")}


def fastmri_scan(arrays: Arrays, xml: bytes | None, record: Record) -> Scan:
    rank = len(arrays["kspace"].shape)
    if rank not in _AXES:
        raise InputError(f"its k-space has {rank} axes, and fastMRI's has 3 or 4; add --axes")
    kspace = arrange(arrays["kspace"], _AXES[rank])
    slices, coils, rows, columns = kspace.shape
    # A single-coil fastMRI file's RSS image comes from coils that are not in the file.
    names = ("reconstruction_esc", "reconstruction_rss")[:: 1 if coils == 1 else -1]
    stored = next((arrays[name] for name in names if name in arrays), None)
    reference = magnitudes(arrange(stored, _AXES[3])) if stored else None

    geometry, crop, padding = Geometry(), record.get("crop"), None
    if "geometry" in record:
        geometry = Geometry.from_json(record["geometry"])
        padding = arrays["padding"].load() != 0 if "padding" in arrays else None
    elif xml:
        encoding = parse_encoding(xml)
        geometry = Geometry(encoding.spacing, units=2)
        if min(encoding.recon[:2]) > 0:
            height, width = encoding.recon[:2] if encoding.recon[1] <= columns else (columns,) * 2
            crop = (min(height, rows), width)
        if 1 in encoding.limits:
            _, middle, high = encoding.limits[1]
            counters = np.arange(columns) - (columns // 2 - middle)
            padding = np.broadcast_to((counters < 0) | (counters > high), (rows, columns))
            # Converters do write wrong limits, and those must not cost any samples.
            padding = padding & ~kspace[slices // 2].any((0, 1))
    maps = arrays.get("maps") if coils > 1 else None
    return Scan(
        kspace=kspace,
        masks=stored_masks(arrays["mask"], kspace) if "mask" in arrays else None,
        reference=reference,
        maps=arrange_maps(maps, MAP_AXES.get(len(maps.shape), _AXES[4])) if maps else None,
        noise_levels=levels_for(record.get("noise_levels"), slices),
        unacquired=padding,
        crop=reference.shape[1:] if reference else crop and tuple(crop),
        geometry=geometry,
        layout=f"fastMRI {'single' if coils == 1 else 'multi'}-coil",
        axes=_AXES[rank],
        simulated=record.get("simulated", False),
    )


def fastmri_arrays(scan: Scan) -> dict[str, Stack | np.ndarray]:
    """The scan's arrays, under their names in this layout."""
    shape = scan.kspace.shape
    shape = shape if scan.coils > 1 else (shape[0], *shape[2:])
    arrays: dict[str, Stack | np.ndarray] = {
        "kspace": Stack(shape, lambda index: scan.read(index)[0].reshape(shape[1:])),
        "mask": _compact_masks(scan),
    }
    if reference := scan.truth:
        arrays["reconstruction_esc" if scan.coils == 1 else "reconstruction_rss"] = reference
    if scan.maps:
        first = scan.maps.map(lambda sets: sets[0], scan.maps.shape[2:])
        arrays["maps"] = first if scan.maps.shape[1] == 1 else scan.maps
    if not scan.acquired.all():
        arrays["padding"] = ~scan.acquired
    return arrays


def _compact_masks(scan: Scan) -> Stack | np.ndarray:
    """One value for each column where that says it all, as in fastMRI's test files."""
    masks = scan.masks or Stack((len(scan), *scan.grid), lambda index: scan.read(index)[1])
    first = masks[0]
    if any((mask != first).any() for mask in masks):
        return masks
    return first[0] if (first == first[0]).all() else first


def scan_record(scan: Scan, settings: dict[str, Any]) -> str:
    return encode_record(
        "scan",
        settings=settings,
        geometry=asdict(scan.geometry),
        crop=scan.image_shape,
        simulated=scan.simulated,
        noise_levels=noise_levels(scan) if scan.maps else None,
    )
