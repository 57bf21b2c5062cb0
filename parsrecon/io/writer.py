"""The one writer: images, k-space and masks, in the format that the extension picks."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.data.display import Display
from parsrecon.data.geometry import Geometry
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, SettingError
from parsrecon.io.formats import (
    EXTENSIONS,
    IMAGE_OUTPUTS,
    MASK_OUTPUTS,
    SCAN_OUTPUTS,
    output_driver,
    output_extension,
)
from parsrecon.io.formats.driver import Planes
from parsrecon.io.layouts.fastmri import scan_record
from parsrecon.io.provenance import LateFields, encode_record, extended

Settings = dict[str, Any] | None


def write_images(
    path: str | Path,
    images: Stack | np.ndarray,
    geometry: Geometry | None = None,
    settings: Settings = None,
    late_fields: LateFields = dict,
    display: Display | None = None,
) -> None:
    """Write (slice, row, column) images, real or complex. Each slice is loaded once, in order.

    The extension is one of .nii.gz, .nii, .h5, .hdf5, .npy, .cfl and .png. `geometry`, usually a
    scan's, places the images in space. `settings` and `late_fields` go into the file's record.
    `display` changes the window and the orientation of a .png.

    >>> import nibabel
    >>> write_images("images.nii.gz", np.ones((3, 32, 24)))
    >>> nibabel.load("images.nii.gz").shape
    (32, 24, 3)
    """
    path, geometry = Path(path), geometry or Geometry()
    if len(images) % geometry.frames:
        geometry = replace(geometry, frames=1)
    record = encode_record("image", settings=settings, geometry=asdict(geometry))
    first = images[0]
    stack = Stack(images.shape, lambda index: images[index] if index else first)
    dtype = np.complex64 if np.iscomplexobj(first) else np.float32
    planes = Planes("reconstruction", stack, dtype, geometry, display)
    output_driver(path, IMAGE_OUTPUTS).write_planes(path, planes, extended(record, late_fields))


def write_mask(path: str | Path, mask: np.ndarray, settings: Settings = None) -> None:
    """Write a boolean (row, column) mask, in any format that `write_images` takes.

    >>> write_mask("mask.npy", np.eye(8, dtype=bool))
    >>> np.load("mask.npy").shape
    (8, 8)
    """
    path, record = Path(path), encode_record("mask", settings=settings)
    planes = Planes("mask", mask, bool, Geometry())
    output_driver(path, MASK_OUTPUTS).write_planes(path, planes, lambda: record)


def write_scan(
    path: str | Path, scan: Scan, settings: Settings = None, late_fields: LateFields = dict
) -> None:
    """Write k-space with its mask, reference and geometry, as .h5, .hdf5, .nii.gz or .nii.

    HDF5 has the fastMRI layout: `kspace` is (slice, coil, row, column), or (slice, row, column) for
    one coil. A .cfl has room for the k-space only.

    >>> import h5py
    >>> write_scan("scan.h5", Scan.of_images(np.ones((3, 32, 24))))
    >>> with h5py.File("scan.h5") as file:
    ...     file["kspace"].shape
    (3, 32, 24)
    """
    path = Path(path)
    if not scan.is_cartesian and EXTENSIONS[output_extension(path, SCAN_OUTPUTS)] != "hdf5":
        raise SettingError("only HDF5 has room for a trajectory; end the name in .h5")
    record = scan_record(scan, settings or {})
    scan = replace(scan, kspace=scan.kspace.map(_finite))
    output_driver(path, SCAN_OUTPUTS).write_scan(path, scan, extended(record, late_fields))


def _finite(kspace: np.ndarray) -> np.ndarray:
    if not np.isfinite(kspace).all():
        raise InputError("its k-space overflows single precision; lower its scale, or the noise")
    return kspace
