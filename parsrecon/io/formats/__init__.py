"""The register of file formats. It loads no library, so that help and completion stay quick."""

import errno
import os
import pkgutil
import stat
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from parsrecon.errors import InputError, SettingError
from parsrecon.io.faults import decoding
from parsrecon.io.vendors import needs_converting, raw_file_vendor

if TYPE_CHECKING:
    from parsrecon.io.formats.driver import Driver


@dataclass(frozen=True)
class Format:
    title: str
    driver_name: str
    """`module:Class` in this package. It is imported when a file of the format is met."""
    extensions: tuple[str, ...]
    signatures: tuple[tuple[int, bytes], ...]
    """Any one of these, at its offset, marks the format."""
    writes: tuple[str, ...] = ()
    """Out of `image`, `scan`, `mask` and `maps`."""
    input_extensions: tuple[str, ...] = ()
    """More extensions, which no output takes."""
    is_mri: bool = False
    """A search of a folder takes such a file under any name."""
    shares_extension: bool = False
    """Many other files have its extension, so a search of a folder goes by content alone."""
    is_series: bool = False
    """One scan is many files."""
    is_isolated: bool = False
    """Its library can crash, so it runs in the worker process."""
    may_be_gzipped: bool = False
    has_header_file: bool = False
    """The data has no signature, since its header is a file of its own."""

    @property
    def driver(self) -> Driver:
        return pkgutil.resolve_name(f"{__name__}.{self.driver_name}")()


_ALL = ("image", "scan", "mask")
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"

FORMATS = {
    "nifti": Format(
        "NIfTI",
        "nifti:Nifti",
        (".nii.gz", ".nii"),
        ((344, b"n+1\0"), (4, b"n+2\0")),
        writes=_ALL,
        is_mri=True,
        may_be_gzipped=True,
    ),
    "hdf5": Format(
        "HDF5",
        "hdf5:Hdf5",
        (".h5", ".hdf5"),
        ((0, _HDF5_SIGNATURE), (512, _HDF5_SIGNATURE)),
        writes=(*_ALL, "maps"),
        input_extensions=(".mrd",),
        is_mri=True,
        is_isolated=True,
    ),
    "matlab5": Format(
        "MATLAB", "matlab:Matlab5", (".mat",), ((0, b"MATLAB 5.0"),), is_isolated=True
    ),
    "npy": Format("NumPy", "numpy:Npy", (".npy",), ((0, b"\x93NUMPY"),), writes=("image", "mask")),
    "npz": Format("NumPy", "numpy:Npz", (".npz",), ((0, b"PK\x03\x04"),)),
    "cfl": Format(
        "BART",
        "cfl:Cfl",
        (".cfl",),
        ((0, b"# Dimensions"),),
        writes=(*_ALL, "maps"),
        has_header_file=True,
    ),
    "dicom": Format(
        "DICOM", "dicom:Dicom", (".dcm", ".ima"), ((128, b"DICM"),), is_mri=True, is_series=True
    ),
    # After VB, a file starts with a list of measurements, the first of which is at byte 10240.
    "siemens": Format(
        "Siemens",
        "siemens:Siemens",
        (".dat",),
        ((8, b"Config\0"), (16, (10240).to_bytes(8, "little"))),
        shares_extension=True,
    ),
    "png": Format("PNG", "pictures:Picture", (".png",), ((0, b"\x89PNG"),), ("image", "mask")),
    "tiff": Format("TIFF", "pictures:Picture", (".tif", ".tiff"), ((0, b"II*\0"), (0, b"MM\0*"))),
}

EXTENSIONS = {
    ending: name
    for name, known in FORMATS.items()
    for ending in known.extensions + known.input_extensions
}


def _outputs(content: str, default: str) -> tuple[str, ...]:
    """The extensions that can hold `content`, with those of the default format first."""
    names = sorted(FORMATS, key=lambda name: name != default)
    writers = [FORMATS[name] for name in names if content in FORMATS[name].writes]
    return tuple(ending for writer in writers for ending in writer.extensions)


IMAGE_OUTPUTS = _outputs("image", "nifti")
SCAN_OUTPUTS = _outputs("scan", "hdf5")
MASK_OUTPUTS = _outputs("mask", "npy")
MAP_OUTPUTS = _outputs("maps", "hdf5")


def extension(path: Path) -> str:
    """The known extension that `path` has, in lower case, or nothing."""
    return next((known for known in EXTENSIONS if path.name.lower().endswith(known)), "")


def stem(path: Path) -> str:
    return path.name[: len(path.name) - len(extension(path))]


def output_extension(path: Path, allowed: tuple[str, ...]) -> str:
    if extension(path) not in allowed:
        raise SettingError(f"cannot write {path.name}; end the name in one of {', '.join(allowed)}")
    return extension(path)


def output_driver(path: Path, allowed: tuple[str, ...]) -> Driver:
    return FORMATS[EXTENSIONS[output_extension(path, allowed)]].driver


def sniff(path: Path) -> str | None:
    """The name in `FORMATS` of the format that the content shows."""
    named = EXTENSIONS.get(extension(path))
    start = _first_bytes(path)
    if named and FORMATS[named].has_header_file:
        return named
    if is_gzipped := start.startswith(b"\x1f\x8b"):
        with decoding():
            start = zlib.decompressobj(wbits=31).decompress(start, 1024)
    for name, known in FORMATS.items():
        is_marked = any(start.startswith(mark, at) for at, mark in known.signatures)
        if is_marked and (known.may_be_gzipped or not is_gzipped):
            return name
    return None


def has_hdf5_checksums(path: Path) -> bool:
    """Whether it is HDF5 of the version that we write, whose metadata is under checksums."""
    return _first_bytes(path).startswith(_HDF5_SIGNATURE + b"\x03")


def _first_bytes(path: Path) -> bytes:
    mode = path.stat().st_mode
    if stat.S_ISDIR(mode):
        raise InputError(f"cannot read it: {os.strerror(errno.EISDIR)}")
    if not stat.S_ISREG(mode):
        raise InputError("it is a pipe or a device, not a file; save its content to a file")
    with path.open("rb") as stream:
        return stream.read(4096)


def file_format(path: Path) -> str:
    if found := sniff(path):
        return found
    if path.stat().st_size == 0:
        raise InputError("it is empty; copy it again")
    if vendor := raw_file_vendor(path):
        raise needs_converting(vendor)
    *titles, last = dict.fromkeys(known.title for known in FORMATS.values())
    raise InputError(f"it is damaged, or not {', '.join(titles)} or {last}; convert it")


def input_driver(path: Path) -> Driver:
    return FORMATS[file_format(path)].driver
