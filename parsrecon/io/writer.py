"""The one writer: images, k-space and masks, in the format that the extension picks."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.data.geometry import Geometry
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.io.atomic import replacing
from parsrecon.io.formats import (
    EXTENSIONS,
    IMAGE_OUTPUTS,
    MASK_OUTPUTS,
    SCAN_OUTPUTS,
    output_extension,
)
from parsrecon.io.formats.cfl import write_cfl
from parsrecon.io.layouts.fastmri import fastmri_arrays, scan_record
from parsrecon.io.layouts.ismrmrd_header import format_header
from parsrecon.io.provenance import encode_record

Settings = dict[str, Any] | None


def write_images(
    path: str | Path,
    images: Stack | np.ndarray,
    geometry: Geometry | None = None,
    settings: Settings = None,
) -> None:
    """Write (slice, row, column) images, real or complex. Each slice is loaded once, in order."""
    path, geometry = Path(path), geometry or Geometry()
    record = encode_record("image", settings=settings, geometry=asdict(geometry))
    first = images[0]
    stack = Stack(images.shape, lambda index: images[index] if index else first)
    dtype = np.complex64 if np.iscomplexobj(first) else np.float32
    _write_planes(path, IMAGE_OUTPUTS, "reconstruction", stack, dtype, geometry, record)


def write_mask(path: str | Path, mask: np.ndarray, settings: Settings = None) -> None:
    """Write a (row, column) mask."""
    record = encode_record("mask", settings=settings)
    _write_planes(Path(path), MASK_OUTPUTS, "mask", mask, bool, Geometry(), record)


def _write_planes(
    path: Path,
    allowed: tuple[str, ...],
    name: str,
    values: Stack | np.ndarray,
    dtype: Any,
    geometry: Geometry,
    record: str,
) -> None:
    stack = values if isinstance(values, Stack) else Stack.repeat(values, 1)
    match EXTENSIONS[output_extension(path, allowed)]:
        case "hdf5":
            from parsrecon.io.formats.hdf5 import create_hdf5, store

            with create_hdf5(path, record) as file:
                store(file, name, values, dtype)
        case "nifti":
            from parsrecon.io.formats.nifti import write_nifti_images

            write_nifti_images(path, stack, np.uint8 if dtype is bool else dtype, geometry, record)
        case "picture":
            from parsrecon.io.formats.pictures import write_png

            write_png(path, np.abs(np.asarray(stack)).astype(np.float32), record)
        case "cfl":
            write_cfl(path, stack, record)
        case "npy":
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": values.shape}
            with replacing(path) as partial, partial.open("wb") as stream:
                np.lib.format.write_array_header_1_0(stream, header)
                for plane in stack:
                    stream.write(plane.astype(dtype).tobytes())


def write_scan(path: str | Path, scan: Scan, settings: Settings = None) -> None:
    """Write k-space with its mask, reference and geometry. A .cfl has room for the k-space only."""
    path, record = Path(path), scan_record(scan, settings or {})
    match EXTENSIONS[output_extension(path, SCAN_OUTPUTS)]:
        case "nifti":
            from parsrecon.io.formats.nifti import write_nifti_scan

            write_nifti_scan(path, scan, record)
        case "cfl":
            write_cfl(path, Stack(scan.kspace.shape, lambda index: scan.read(index)[0]), record)
        case "hdf5":
            from parsrecon.io.formats.hdf5 import create_hdf5, store

            with create_hdf5(path, record) as file:
                for name, values in fastmri_arrays(scan).items():
                    store(file, name, values, values[0].dtype)
                    if name.startswith("reconstruction"):
                        sizes = [
                            (image.max(), np.linalg.norm(image.astype(float)))
                            for image in file[name]
                        ]
                        file.attrs["max"] = float(max(peak for peak, _ in sizes))
                        file.attrs["norm"] = math.hypot(*(size for _, size in sizes))
                header = format_header(scan.grid, scan.image_shape, scan.geometry.spacing)
                store(file, "ismrmrd_header", np.array(header, bytes))
                file.attrs["acceleration"] = scan.acceleration
