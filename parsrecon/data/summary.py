"""What a scan is, in plain values."""

from typing import Any

import numpy as np

from parsrecon.calibration.block import calibration_block
from parsrecon.data.scan import Scan


def summarise(scan: Scan) -> dict[str, Any]:
    centre = scan.typical_mask
    if scan.calibration is not None:
        centre = np.asarray(scan.calibration[len(scan) // 2].any(0))
    return {
        "layout": scan.layout,
        "domain": "image" if scan.from_images else "kspace",
        "axes": scan.axes,
        "shape": [len(scan), *scan.grid],
        "image_shape": [len(scan), *scan.image_shape],
        "frames": scan.geometry.frames,
        "spacing": scan.geometry.spacing,
        "coils": scan.coils,
        "mask": _mask_kind(scan),
        "readouts": None if scan.is_cartesian else list(scan.kspace.shape[2:]),
        "partial_fourier": bool(scan.partial_fourier_gap.any()),
        "acceleration": scan.acceleration,
        "grid_acceleration": float(1 / scan.typical_mask.mean()),
        "calibration": calibration_block(centre).shape,
        "has_reference": scan.truth is not None,
        "has_maps": scan.maps is not None,
        "simulated": scan.simulated,
    }


def _mask_kind(scan: Scan) -> str:
    if not scan.is_cartesian:
        return "trajectory"
    if not scan.is_undersampled:
        return "full"
    for axis, kind in enumerate(("columns", "rows")):
        if np.array_equal(
            scan.typical_mask.any(axis, keepdims=True) & scan.acquired, scan.typical_mask
        ):
            return kind
    return "points"
