"""One slice of a scan, made ready for a reconstructor."""

from dataclasses import dataclass

import numpy as np

from parsrecon.calibration.espirit import espirit_maps, normalise_maps
from parsrecon.data.scan import Scan
from parsrecon.operators.acquisition import Acquisition


@dataclass(frozen=True)
class Measurement:
    kspace: np.ndarray
    """(1, coil, row, column)."""
    acquisition: Acquisition
    """Its mask counts zero padding as known, so that no method invents detail there."""
    sampled: np.ndarray
    """(row, column): the points that a scanner measured, and so can get wrong."""


def measure(scan: Scan, index: int, with_maps: bool = True) -> Measurement:
    """Slice `index`. With several coils, the maps are the scan's own or ESPIRiT's."""
    kspace, sampled = scan.read(index)
    maps = None
    if with_maps and scan.coils > 1:
        if scan.maps is not None:
            maps = normalise_maps(scan.maps[index])
        elif not kspace.any():
            maps = np.zeros_like(kspace)
        else:
            source = kspace if scan.calibration is None else scan.calibration[index]
            maps = espirit_maps(source, sampled | source.any(0))
        maps = maps[None]
    known = (sampled | ~scan.acquired).astype(np.float32)
    return Measurement(kspace[None], Acquisition(known[None, None], maps), sampled)
