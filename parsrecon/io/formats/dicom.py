"""DICOM series: their images, sorted into frames of slices."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_modality_lut, pixel_array
from pydicom.uid import UID, JPEGLSTransferSyntaxes

from parsrecon.data.limits import check_bytes, check_scan_shape
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.faults import damaged, decoding
from parsrecon.io.formats.driver import Driver
from parsrecon.io.layouts.dicom_planes import Plane, planes_of
from parsrecon.io.orientation import are_parallel, locate_slices

_PIXELS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
_SAME_PLACE_MM = 0.02
_MILLIMETRES_AND_SECONDS = 10
# Motion correction moves each volume of a series a little.
_MOTION_MM, _MOTION_COSINES = 20, 0.2


class Dicom(Driver):
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        volumes = [planes for file in files if (planes := _planes(file.absolute()))]
        if not volumes:
            raise NotAScanError("it is a DICOM file with no greyscale image")
        volumes, notes = _without_motion(volumes)
        frames = _sorted([plane for planes in volumes for plane in planes])
        planes = [plane for frame in frames for plane in frame]
        if len({(plane.shape, *np.round(plane.spacing[:2], 3)) for plane in planes}) > 1:
            raise InputError("the images of this series differ in size; give them one at a time")
        geometry, unplaced = locate_slices(
            np.array([[plane.corner for plane in frame] for frame in frames]),
            np.array([plane.directions for plane in planes]),
            planes[0].spacing,
        )
        if len(planes) > 1 and not planes[0].directions.any():
            unplaced = ["its images have no positions, so outputs have no orientation"]
        if len(frames) > len({plane.contrast for plane in planes}) == 1:
            seconds = planes[0].repetition_seconds or 1.0
            geometry = replace(geometry, frame_spacing=seconds, units=_MILLIMETRES_AND_SECONDS)
        return replace(
            Scan.of_images(_stack(planes)),
            geometry=geometry,
            layout="DICOM",
            axes=("slice", "row", "column"),
            notes=(*notes, *unplaced),
        )

    @decoding()
    def series_id(self, path: Path) -> str | None:
        header = _header(path, "SeriesInstanceUID", "SOPClassUID", *_PIXELS)
        return str(header.get("SeriesInstanceUID", path.name)) if _is_image(header) else None


def _header(path: Path, *only: str) -> pydicom.Dataset:
    return pydicom.dcmread(path, defer_size=4096, specific_tags=list(only) or None)


def _is_image(header: pydicom.Dataset) -> bool:
    """Or should be. Scanners export presentation states and private records among the images."""
    kind = UID(str(header.get("SOPClassUID") or header.file_meta.get("MediaStorageSOPClassUID")))
    return any(name in header for name in _PIXELS) or "Image Storage" in kind.name


# pydicom parses a value only when it is used.
@decoding()
def _planes(file: Path) -> list[Plane]:
    header = _header(file)
    if not _is_image(header) or header.get("SamplesPerPixel", 1) != 1:
        return []
    if not any(name in header for name in _PIXELS):
        raise damaged(f"{file.name} has no pixels")
    shape = (int(header.get("NumberOfFrames") or 1), 1, header.Rows, header.Columns)
    check_scan_shape(shape)
    check_bytes(shape, 2)
    for name in _PIXELS:
        header.pop(name, None)
    return planes_of(file, header)


def _without_motion(volumes: list[list[Plane]]) -> tuple[list[list[Plane]], list[str]]:
    """Mosaics that lie nearly where the first one does take its place."""
    first = min(volumes, key=lambda planes: planes[0].moment)
    is_mosaic = first[0].window != first[-1].window
    if not is_mosaic or any(len(planes) != len(first) for planes in volumes):
        return volumes, []
    shift = np.ptp([planes[0].corner for planes in volumes], axis=0).max()
    turn = np.ptp([planes[0].directions for planes in volumes], axis=0).max()
    if not (_SAME_PLACE_MM < shift < _MOTION_MM and turn < _MOTION_COSINES):
        return volumes, []
    moved = [
        [replace(plane, corner=at.corner, directions=at.directions) for plane, at in pairs]
        for pairs in (zip(planes, first, strict=True) for planes in volumes)
    ]
    return moved, [f"its volumes move by up to {shift:.1f} mm; outputs have the first's place"]


def _sorted(planes: list[Plane]) -> list[list[Plane]]:
    """Frames of slices in order of position. Images that share a position are frames."""
    planes = sorted(planes, key=lambda plane: (plane.contrast, plane.moment))
    directions = np.array([plane.directions for plane in planes])
    if not (directions.any() and are_parallel(directions)):
        return [planes]
    depths = np.array([plane.corner for plane in planes]) @ directions[0, 2]
    order = np.argsort(depths)
    groups = np.split(order, np.flatnonzero(np.diff(depths[order]) > _SAME_PLACE_MM) + 1)
    places = [[planes[at] for at in sorted(group)] for group in groups]
    if len(set(map(len, places))) > 1:
        raise InputError(
            "positions in this series differ in their number of images; a file is missing, or is "
            "there twice"
        )
    frames = [list(frame) for frame in zip(*places, strict=True)]
    if len(frames) > 1 and any(len({plane.contrast for plane in frame}) > 1 for frame in frames):
        raise InputError("positions in this series differ in their echoes or image types; split it")
    return frames


def _stack(planes: list[Plane]) -> Stack:
    # A file of many frames is parsed once for all of them.
    dataset, lock = functools.lru_cache(2)(pydicom.dcmread), threading.Lock()

    @decoding()
    def load(index: int) -> np.ndarray:
        plane = planes[index]
        with lock:
            pixels = _decoded(dataset(plane.file), plane.page)
        return apply_modality_lut(pixels[plane.window], plane.rescale).astype(np.float32)

    return Stack((len(planes), *planes[0].shape), load)


def _decoded(dataset: pydicom.Dataset, page: int) -> np.ndarray:
    try:
        return pixel_array(dataset, index=page)
    except RuntimeError as error:
        syntax = dataset.file_meta.TransferSyntaxUID
        package = "pyjpegls" if syntax in JPEGLSTransferSyntaxes else "pylibjpeg[all]"
        raise InputError(
            f"its pixels, in {syntax.name}, cannot be decoded; install {package}, or decompress it"
        ) from error
