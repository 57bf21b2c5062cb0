"""DICOM series. Only pixels and geometry are read: no identifier goes any further."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels import apply_modality_lut, pixel_array

from parsrecon.data.geometry import Geometry, geometry_from_directions
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.faults import decoding
from parsrecon.io.formats.driver import Driver


class Dicom(Driver):
    # pydicom parses a value only when it is used.
    @decoding()
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        return _scan(files)

    @decoding()
    def series_id(self, path: Path) -> str:
        header = pydicom.dcmread(path, specific_tags=["SeriesInstanceUID"])
        return str(header.get("SeriesInstanceUID", path.name))


def _scan(files: Sequence[Path]) -> Scan:
    """Slices in order of position. Images that share a position, such as echoes, are frames."""
    headers = [pydicom.dcmread(file, stop_before_pixels=True) for file in files]
    first = headers[0]
    if "Rows" not in first or first.get("SamplesPerPixel", 1) != 1:
        raise NotAScanError("it is a DICOM file with no greyscale image")
    if len({(header.Rows, header.Columns) for header in headers}) > 1:
        raise InputError("the images of this series differ in size; give them one at a time")

    directions = _directions(headers)
    places = [
        0.0 if directions is None else round(float(directions[2] @ header.ImagePositionPatient), 2)
        for header in headers
    ]
    order = sorted(
        range(len(files)), key=lambda at: (places[at], int(headers[at].get("InstanceNumber") or 0))
    )
    repeats, frames = set(Counter(places).values()), 1
    if len(repeats) > 1:
        raise InputError(
            "positions in this series differ in their number of images; a file is missing"
        )
    if directions is not None:
        frames = repeats.pop()
        order = [at for frame in range(frames) for at in order[frame::frames]]
    pages = [
        (at, page) for at in order for page in range(int(headers[at].get("NumberOfFrames") or 1))
    ]

    @decoding()
    def load(index: int) -> np.ndarray:
        at, page = pages[index]
        try:
            pixels = pixel_array(files[at], index=page)
        except RuntimeError as error:
            raise InputError(
                "its pixels need a decoder; install pylibjpeg[all], or decompress it"
            ) from error
        return apply_modality_lut(pixels, headers[at]).astype(np.float32)

    gaps = np.diff(sorted(set(places)))
    row_mm, column_mm = map(float, first.get("PixelSpacing") or (1, 1))
    spacing = (
        row_mm,
        column_mm,
        float(gaps.mean() if gaps.size else first.get("SliceThickness") or 1),
    )
    scan = Scan.of_images(Stack((len(pages), first.Rows, first.Columns), load))
    scan = replace(scan, layout="DICOM", axes=("slice", "row", "column"))
    if (
        directions is None
        or len(pages) > len(files)
        or (gaps.size and np.ptp(gaps) > 0.1 * gaps.mean())
    ):
        scan = scan.noting(
            "its slices are not evenly spaced and parallel, so outputs have no orientation"
        )
        return replace(scan, geometry=Geometry(spacing, frames=frames, units=2))
    origin = np.array(headers[order[0]].ImagePositionPatient, float)
    return replace(scan, geometry=geometry_from_directions(origin, directions, spacing, frames))


def _directions(headers: list[Any]) -> np.ndarray | None:
    """Of rising row, column and slice, if all the images agree on them."""
    if not all(h.get("ImageOrientationPatient") and h.get("ImagePositionPatient") for h in headers):
        return None
    cosines = np.array([header.ImageOrientationPatient for header in headers], float)
    if np.ptp(cosines, axis=0).max() > 1e-3:
        return None
    across, down = cosines[0].reshape(2, 3)
    return np.stack([down, across, np.cross(across, down)])
