"""The fastMRI layout, which M4Raw and our own k-space files share."""

import functools
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import numpy as np

from parsrecon.data.fitting import levels_for
from parsrecon.data.geometry import Geometry
from parsrecon.data.limits import MAX_COILS, check_readouts_shape, check_scan_shape
from parsrecon.data.scan import Scan, stored_levels
from parsrecon.data.stack import Stack
from parsrecon.data.trajectory import NonCartesianScan
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import Axes, arrange, reference_images
from parsrecon.io.arrays.maps import MAP_NAMES, stored_maps
from parsrecon.io.arrays.masks import stored_masks
from parsrecon.io.arrays.stored import Arrays, StoredArray, beside, only_array
from parsrecon.io.faults import decoding
from parsrecon.io.layouts.bare import with_third_axis
from parsrecon.io.layouts.guesses import are_coils
from parsrecon.io.layouts.ismrmrd_header import parse_encoding
from parsrecon.io.layouts.named import axes_by_maps
from parsrecon.io.provenance import Record, encode_record

# Only these are passed on, since free text could name a patient.
_PROTOCOLS = ("CORPD_FBK", "CORPDFS_FBK", "AXT1", "AXT1PRE", "AXT1POST", "AXT2", "AXFLAIR")
_AXES = {3: ("slice", "row", "column"), 4: ("slice", "coil", "row", "column")}


def fastmri_scan(arrays: Arrays, xml: bytes | None, record: Record, attributes: Record) -> Scan:
    rank = len(arrays["kspace"].shape)
    if rank not in _AXES:
        raise InputError(f"its k-space has {rank} axes, and fastMRI's has 3 or 4; add --axes")
    names = ("reconstruction_esc", "reconstruction_rss")
    is_bare = not (xml or record or any(name in arrays for name in names))
    axes, notes = _bare_axes(arrays) if is_bare and rank == 3 else (_AXES[rank], [])
    is_cartesian = "matrix" not in record
    kspace = arrange(
        arrays["kspace"], axes, check_scan_shape if is_cartesian else check_readouts_shape
    )
    slices, coils, rows, columns = kspace.shape
    # A single-coil fastMRI file's RSS image comes from coils that are not in the file.
    preferred = names if coils == 1 else names[::-1]
    stored = next((arrays[name] for name in preferred if name in arrays), None)
    reference = reference_images(arrange(stored, _AXES[3])) if stored else None

    geometry, crop, padding = Geometry(), record.get("crop"), None
    if "geometry" in record:
        geometry = recorded_geometry(record)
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
    maps = beside(arrays, "kspace", MAP_NAMES) if coils > 1 else None
    if maps and not record:
        notes.append(f"coil maps from its array {maps!r}")
    acquisition, acceleration = map((record or attributes).get, ("acquisition", "acceleration"))
    build = Scan if is_cartesian else _along_stored_trajectory(arrays, record, slices)
    return build(
        kspace=kspace,
        masks=stored_masks(arrays["mask"], kspace) if "mask" in arrays else None,
        reference=reference,
        maps=stored_maps(arrays[maps], arrays["kspace"], axes, 1) if maps else None,
        noise_levels=levels_for(record.get("noise_levels"), slices),
        unacquired=padding,
        crop=reference.shape[1:] if reference else crop and tuple(crop),
        geometry=geometry,
        layout=f"fastMRI {'single' if coils == 1 else 'multi'}-coil",
        axes=axes,
        simulated=record.get("simulated", False),
        protocol=str(acquisition) if acquisition in _PROTOCOLS else None,
        planned_acceleration=acceleration if isinstance(acceleration, int) else None,
        notes=tuple(notes),
    )


def _along_stored_trajectory(arrays: Arrays, record: Record, slices: int) -> Callable[..., Scan]:
    def stack(array: StoredArray, rank: int) -> Stack:
        if len(array.shape) == rank:
            return Stack.repeat(array.load(), slices)
        return Stack(array.shape, lambda index: array.at(0, index).load())

    weights = arrays.get("density_weights")
    return functools.partial(
        NonCartesianScan,
        trajectories=stack(only_array(arrays, ("trajectory",)), 3),
        density_weights=stack(weights, 2) if weights else None,
        matrix=tuple(record["matrix"]),
    )


@decoding()
def recorded_geometry(record: Record) -> Geometry:
    return Geometry.from_json(record.get("geometry", {}))


def _bare_axes(arrays: Arrays) -> tuple[Axes, list[str]]:
    """Of three, with nothing of fastMRI's beside them: its slices, or the coils of one slice."""
    kspace, maps = arrays["kspace"], beside(arrays, "kspace", MAP_NAMES)
    if 1 in kspace.shape:
        return _AXES[3], []
    if maps and (axes := axes_by_maps(kspace, arrays[maps])):
        return axes, []
    axes = with_third_axis(kspace.shape, "coil")
    is_plausible = kspace.shape[axes.index("coil")] <= MAX_COILS
    if is_plausible and are_coils(np.nan_to_num(_planes(kspace, axes))):
        return axes, [f"read with axes {','.join(axes)}, as it shows coils; --axes overrides"]
    return _AXES[3], [f"read with axes {','.join(_AXES[3])}; --axes overrides"]


def _planes(kspace: StoredArray, axes: Axes) -> np.ndarray:
    """Only the middle of each, since they may be the slices of a large volume."""
    index = tuple(
        slice(None) if name == "coil" else slice(max(size // 2 - 16, 0), size // 2 + 16)
        for name, size in zip(axes, kspace.shape, strict=True)
    )
    return np.moveaxis(kspace.read(index), axes.index("coil"), 0)


def fastmri_attributes(scan: Scan) -> dict[str, Any]:
    """What fastMRI's evaluator picks files by. It knows only whole accelerations."""
    acceleration = round(scan.planned_acceleration or scan.acceleration)
    return {"acquisition": scan.protocol or "unknown", "acceleration": acceleration}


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
    if isinstance(scan, NonCartesianScan):
        arrays["trajectory"] = _once_if_shared(scan.trajectories)
        if scan.density_weights:
            arrays["density_weights"] = _once_if_shared(scan.density_weights)
    return arrays


def _compact_masks(scan: Scan) -> Stack | np.ndarray:
    """One value for each column where that says it all, as in fastMRI's test files."""
    shape = (len(scan), *scan.kspace.shape[2:])
    masks = _once_if_shared(scan.masks or Stack(shape, lambda index: scan.read(index)[1]))
    return masks[0] if isinstance(masks, np.ndarray) and (masks == masks[0]).all() else masks


def _once_if_shared(stack: Stack) -> Stack | np.ndarray:
    first = stack[0]
    return stack if any((each != first).any() for each in stack) else first


def scan_record(scan: Scan, settings: dict[str, Any]) -> str:
    return encode_record(
        "scan",
        settings=settings,
        geometry=asdict(scan.geometry),
        crop=scan.image_shape,
        simulated=scan.simulated,
        noise_levels=stored_levels(scan),
        **fastmri_attributes(scan),
        **({} if scan.is_cartesian else {"matrix": scan.grid}),
    )
