"""The one reader: any supported file to a scan, a mask or coil maps.

Formats are imported as they are met, since their libraries take longer to load than a small job.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from parsrecon.data import preparation as coils
from parsrecon.data.geometry import Geometry
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.arrays.axes import Axes, ReadOptions
from parsrecon.io.arrays.masks import as_mask, stored_masks
from parsrecon.io.arrays.stored import Arrays, StoredArray
from parsrecon.io.discovery import find_sources
from parsrecon.io.faults import guarded, parsing
from parsrecon.io.formats import file_format
from parsrecon.io.formats.cfl import cfl_array, cfl_scan
from parsrecon.io.formats.matlab import matlab5_arrays
from parsrecon.io.formats.numpy import npy_arrays, npz_arrays
from parsrecon.io.layouts import datasets
from parsrecon.io.layouts.bare import bare_scan
from parsrecon.io.layouts.fastmri import fastmri_scan
from parsrecon.io.provenance import Record

MAP_NAMES = ("maps", "sensitivities", "sens", "smaps", "csm")
_TRAJECTORY_NAMES = ("traj", "trajectory", "ktraj", "coord", "coords")
_LAYOUT_NAMES = {"hdf5": "HDF5", "matlab5": "MATLAB", "npy": "NumPy", "npz": "NumPy"}


def read_scan(
    path: str | Path | Sequence[Path],
    *,
    key: str | None = None,
    axes: Axes | None = None,
    domain: str | None = None,
    slice_axis: int | None = None,
    whiten: bool = True,
) -> Scan:
    """Open a scan or a stack of images, in any supported format. Slices load when they are used.

    A DICOM series is a folder or a list of files. `key`, `axes`, `domain` and `slice_axis` settle
    what a file does not say (see `ReadOptions`). `whiten` uses the file's noise scan, if any.
    """
    options = ReadOptions(key, axes, domain, slice_axis)
    if isinstance(path, str | Path):
        if len(sources := find_sources([path])) != 1:
            raise InputError(f"{path} holds {len(sources)} scans; name one of them")
        path = sources[0].files
    with parsing(), np.errstate(all="ignore"):
        scan = _read(list(path), options)
        scan = coils.whiten(scan) if whiten else scan
    stacks = {name: guarded(stack) for name, stack in vars(scan).items() if type(stack) is Stack}
    return replace(scan, **stacks)  # type: ignore[arg-type]


def read_record(path: Path) -> Record:
    """The record in a file that we wrote. Empty for others, and where the format has no room."""
    with parsing():
        match file_format(path):
            case "hdf5":
                from parsrecon.io.formats.hdf5 import open_hdf5

                return open_hdf5(path)[1]
            case "nifti":
                from parsrecon.io.formats.nifti import nifti_record

                return nifti_record(path)
            case "picture":
                from parsrecon.io.formats.pictures import picture_record

                return picture_record(path)
            case "cfl":
                from parsrecon.io.formats.cfl import cfl_record

                return cfl_record(path)
    return {}


def named_arrays(path: Path) -> Arrays:
    """The arrays of an HDF5, MATLAB or NumPy file."""
    match file_format(path):
        case "hdf5":
            from parsrecon.io.formats.hdf5 import hdf5_arrays, open_hdf5

            return hdf5_arrays(open_hdf5(path)[0])
        case "matlab5":
            return matlab5_arrays(path)
        case "npy":
            return npy_arrays(path)
        case "npz":
            return npz_arrays(path)
    raise InputError("it is not an HDF5, MATLAB or NumPy file")


def _read(files: list[Path], options: ReadOptions) -> Scan:
    path = files[0]
    kind = file_format(path)
    if kind == "hdf5":
        return _read_hdf5(path, options)
    if kind == "dicom":
        from parsrecon.io.formats.dicom import dicom_scan

        return dicom_scan(files)
    _refuse_other_kinds(read_record(path))
    if kind == "nifti":
        from parsrecon.io.formats.nifti import nifti_scan

        return nifti_scan(path, options)
    if kind == "picture":
        from parsrecon.io.formats.pictures import load_picture

        scan = Scan.of_images(load_picture(path))
        return replace(scan, layout="picture", axes=("slice", "row", "column"))
    if kind == "cfl":
        return cfl_scan(path, options)
    return _read_arrays(named_arrays(path), path, _LAYOUT_NAMES[kind], options)


def _refuse_other_kinds(record: Record) -> None:
    if record.get("kind", "scan") not in ("scan", "image"):
        raise NotAScanError(f"it is a parsrecon {record['kind']}, not a scan")


def _read_hdf5(path: Path, options: ReadOptions) -> Scan:
    from parsrecon.io.formats.hdf5 import first_item, hdf5_arrays, open_hdf5
    from parsrecon.io.layouts.ismrmrd import ismrmrd_scan

    found, record = open_hdf5(path)
    _refuse_other_kinds(record)
    groups = [name[:-4] for name in found if name.endswith("/xml") and f"{name[:-4]}/data" in found]
    if groups and options.key in (None, *groups):
        if not options.key and len(groups) > 1:
            raise InputError(
                f"it has several ISMRMRD groups; add --key with one of {', '.join(groups)}"
            )
        group = options.key or groups[0]
        return ismrmrd_scan(found[f"{group}/data"], first_item(found[f"{group}/xml"]))

    arrays = hdf5_arrays(found)
    is_matlab = any("MATLAB_class" in dataset.attrs for dataset in found.values())
    is_unchanged = (
        options.key in (None, "kspace") and not options.axes and options.domain != "image"
    )
    if "kspace" in arrays and is_unchanged and not is_matlab:
        _refuse_trajectories(arrays)
        kspace = arrays["kspace"]
        if not kspace.is_complex:
            # A last axis of 2 is more often real and imaginary parts in the fastMRI layout.
            if len(kspace.shape) == 4 and kspace.shape[3] % 2 == 0 and kspace.shape[3] > 2:
                return datasets.calgary_scan(kspace)
        elif len(kspace.shape) == 5 and "maps" in arrays:
            return datasets.skm_tea_scan(arrays)
        elif len(kspace.shape) > 2:
            xml = first_item(found["ismrmrd_header"]) if "ismrmrd_header" in found else None
            return fastmri_scan(arrays, xml, record)
    if "reconstruction" in arrays and not options.key and len(arrays["reconstruction"].shape) == 3:
        options = replace(options, domain="image")
        scan = bare_scan(
            arrays["reconstruction"], "fastMRI submission", options, ("slice", "row", "column")
        )
        return replace(scan, geometry=Geometry.from_json(record.get("geometry", {})))
    return _read_arrays(arrays, path, "MATLAB" if is_matlab else "HDF5", options)


def _refuse_trajectories(arrays: Arrays) -> None:
    if any(name.lower() in _TRAJECTORY_NAMES for name in arrays):
        raise InputError("it has a non-Cartesian trajectory, and only Cartesian data is supported")


def _read_arrays(arrays: Arrays, path: Path, layout: str, options: ReadOptions) -> Scan:
    _refuse_trajectories(arrays)
    name = _main_array(arrays, options.key)
    array = arrays[name]
    if array.read((slice(1),) * len(array.shape)).dtype == bool:
        raise NotAScanError("it is a mask, not a scan")
    if layout == "MATLAB" and not options.axes:
        if datasets.is_cmrxrecon_key(name):
            return datasets.cmrxrecon_scan(name, array)
        if name == "rawdata" and re.fullmatch(r"rawdata\d+", path.stem):
            return datasets.nyu_scan(arrays, path)
    if name.startswith("kspace"):
        options = replace(options, domain=options.domain or "kspace")
    scan = bare_scan(array, layout, options)
    if "mask" in arrays and not scan.from_images:
        return replace(scan, masks=stored_masks(arrays["mask"], scan.kspace))
    return scan


def _main_array(arrays: Arrays, key: str | None) -> str:
    planar = [name for name, array in arrays.items() if sum(size > 1 for size in array.shape) > 1]
    if key is not None:
        if key.strip("/") not in arrays:
            raise InputError(f"it has no array {key!r}; --key takes one of {', '.join(planar)}")
        return key.strip("/")
    if "kspace" in planar:
        return "kspace"
    if set(planar) == {"sensitivities", "reference"}:
        raise NotAScanError("it holds coil maps, not a scan")
    names = [name for name in planar if not name.startswith("mask") and name not in MAP_NAMES]
    if not names:
        raise NotAScanError("it holds no image and no k-space")
    if len(names) > 1:
        raise InputError(f"it holds several arrays; add --key with one of {', '.join(names[:12])}")
    return names[0]


def read_mask(path: str | Path) -> np.ndarray:
    """A boolean mask, (row, column) or (column,), from any supported format."""
    path = Path(path)
    with parsing():
        match file_format(path):
            case "nifti":
                from parsrecon.io.formats.nifti import load_nifti

                values = load_nifti(path)[0]
            case "picture":
                from parsrecon.io.formats.pictures import load_picture

                values = load_picture(path)
            case "cfl":
                values = cfl_array(path)[0].load()
            case _:
                values = only_array(named_arrays(path), ("mask",)).load()
        while values.ndim > 2 and 1 in (values.shape[0], values.shape[-1]):
            values = values[..., 0] if values.shape[-1] == 1 else values[0]
        return as_mask(values)


def only_array(arrays: Arrays, usual_names: tuple[str, ...]) -> StoredArray:
    names = [name for name in arrays if name.rpartition("/")[2] in usual_names] or list(arrays)
    if len(names) != 1:
        raise InputError(f"it needs one array, or one named {usual_names[0]!r}")
    return arrays[names[0]]
