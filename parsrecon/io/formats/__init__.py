"""Telling files apart by their first bytes, and outputs by their extension."""

import zlib
from pathlib import Path

from parsrecon.errors import InputError, SettingError

EXTENSIONS = {
    ".nii.gz": "nifti",
    ".nii": "nifti",
    ".h5": "hdf5",
    ".hdf5": "hdf5",
    ".mrd": "hdf5",
    ".mat": "matlab5",
    ".npy": "npy",
    ".npz": "npz",
    ".cfl": "cfl",
    ".png": "picture",
    ".tif": "picture",
    ".tiff": "picture",
    ".dcm": "dicom",
    ".ima": "dicom",
}
IMAGE_OUTPUTS = (".nii.gz", ".nii", ".h5", ".hdf5", ".npy", ".cfl", ".png")
SCAN_OUTPUTS = (".h5", ".hdf5", ".nii.gz", ".nii", ".cfl")
MASK_OUTPUTS = (".npy", ".h5", ".hdf5", ".nii.gz", ".nii", ".png", ".cfl")

_SIGNATURES = (
    (0, b"\x89HDF\r\n\x1a\n", "hdf5"),
    (512, b"\x89HDF\r\n\x1a\n", "hdf5"),
    (0, b"MATLAB 5.0", "matlab5"),
    (0, b"\x93NUMPY", "npy"),
    (0, b"PK\x03\x04", "npz"),
    (128, b"DICM", "dicom"),
    (0, b"\x89PNG", "picture"),
    (0, b"II*\0", "picture"),
    (0, b"MM\0*", "picture"),
    (344, b"n+1\0", "nifti"),
    (4, b"n+2\0", "nifti"),
)


def extension(path: Path) -> str:
    """The known extension that `path` has, in lower case, or nothing."""
    return next((known for known in EXTENSIONS if path.name.lower().endswith(known)), "")


def stem(path: Path) -> str:
    return path.name[: len(path.name) - len(extension(path))]


def output_extension(path: Path, allowed: tuple[str, ...]) -> str:
    if extension(path) not in allowed:
        raise SettingError(f"cannot write {path.name}; end the name in one of {', '.join(allowed)}")
    return extension(path)


def sniff(path: Path) -> str | None:
    """The format that the content shows. A .cfl has no signature, so its name decides."""
    if path.suffix == ".cfl":
        return "cfl"
    with path.open("rb") as stream:
        start = stream.read(4096)
    if start.startswith(b"\x1f\x8b"):
        start = zlib.decompressobj(wbits=31).decompress(start, 1024)
        return "nifti" if start[344:348] == b"n+1\0" or start[4:8] == b"n+2\0" else None
    if path.suffix == ".hdr" and b"# Dimensions" in start:
        return "cfl"
    return next((name for at, mark, name in _SIGNATURES if start.startswith(mark, at)), None)


def file_format(path: Path) -> str:
    if found := sniff(path):
        return found
    if path.stat().st_size == 0:
        raise InputError("it is empty; copy it again")
    raise InputError(
        "it is damaged, or not HDF5, NIfTI, MATLAB, NumPy, BART, DICOM, PNG or TIFF; convert it"
    )
