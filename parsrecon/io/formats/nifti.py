"""NIfTI images, and NIfTI k-space that carries its mask and reference in a header extension."""

import gzip
import io
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.nifti1 import Nifti1Extension

from parsrecon.data.geometry import Geometry
from parsrecon.data.limits import check_bytes
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.arrays.stored import Arrays, StoredArray
from parsrecon.io.atomic import replacing
from parsrecon.io.faults import decoding
from parsrecon.io.formats.driver import Driver, Planes
from parsrecon.io.formats.late_header import write_gzipped, write_plain
from parsrecon.io.layouts.bare import bare_scan
from parsrecon.io.layouts.fastmri import fastmri_arrays, fastmri_scan
from parsrecon.io.provenance import LateRecord, Record, decode_record, refuse_other_kinds

_RECORD_MARK, _ARRAYS_MARK = b"parsrecon:", b"parsrecon-arrays:"
_COMMENT_CODE, _PRIVATE_CODE = 6, 0
# nibabel strips an extension's trailing zeros, and a zip archive ends in some.
_END_MARK = b":end"


class Nifti(Driver):
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        return _scan(files[0], options)

    def read_arrays(self, path: Path) -> Arrays:
        return {"volume": StoredArray.of(_load(path)[0])}

    def read_record(self, path: Path) -> Record:
        with path.open("rb") as stream, decoding():
            header = _open(stream).header
        return decode_record(_extension(header, _RECORD_MARK))

    def write_planes(self, path: Path, planes: Planes, record: LateRecord) -> None:
        dtype = np.uint8 if planes.dtype is bool else planes.dtype
        _write_images(path, planes.stack, dtype, planes.geometry, record)

    def write_scan(self, path: Path, scan: Scan, record: LateRecord) -> None:
        _write_scan(path, scan, record)


def _open(stream: Any) -> Any:
    """By content, so that neither a wrong extension nor a missing .gz matters."""
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream = gzip.GzipFile(fileobj=stream)
    is_second = stream.read(8)[4:7] == b"n+2"
    stream.seek(0)
    return (nibabel.Nifti2Image if is_second else nibabel.Nifti1Image).from_stream(stream)


def _extension(header: Any, mark: bytes) -> bytes | None:
    contents = (extension.content for extension in header.extensions)
    return next((content[len(mark) :] for content in contents if content.startswith(mark)), None)


@decoding()
def _load(path: Path) -> tuple[np.ndarray, Any]:
    """The scaled values, real or complex, and the header. Gzip makes reading by slice slow."""
    with path.open("rb") as stream:
        image = _open(stream)
        check_bytes(image.shape, image.get_data_dtype().itemsize)
        if image.get_data_dtype().names:
            raise InputError("it holds colours, not MR intensities")
        values = np.asanyarray(image.dataobj).copy()
        # Reading to the end makes gzip check its sum.
        image.dataobj.file_like.read()
        return values, image.header


def _scan(path: Path, options: ReadOptions) -> Scan:
    values, header = _load(path)
    record = decode_record(_extension(header, _RECORD_MARK))
    refuse_other_kinds(record)
    if extras := _extension(header, _ARRAYS_MARK):
        with decoding():
            arrays = dict(np.load(io.BytesIO(extras.removesuffix(_END_MARK))))
        arrays["kspace"] = values.reshape(*values.shape[:3], -1).transpose(2, 3, 0, 1)
        stored = {name: StoredArray.of(array) for name, array in arrays.items()}
        scan = fastmri_scan(stored, None, record)
        return replace(scan, layout="NIfTI k-space", axes=("row", "column", "slice", "coil"))
    if options.axes:
        return bare_scan(StoredArray.of(values), "NIfTI", options)
    if max(values.shape[4:], default=1) > 1:
        raise InputError(f"its shape {values.shape} has axes past time; name them all with --axes")

    values = values.reshape((*values.shape, 1, 1, 1)[:4])
    single = [axis for axis in (2, 1, 0) if values.shape[axis] == 1]
    choices = (options.slice_axis, header.get_dim_info()[2], *single, 2)
    geometry = _geometry(
        header, next(axis for axis in choices if axis is not None), values.shape[3]
    )
    axes = (*(("row", "column", "slice")[at] for at in geometry.volume_axes), "time")
    if record.get("kind") == "image":
        options = replace(options, domain="image")
    return replace(bare_scan(StoredArray.of(values), "NIfTI", options, axes), geometry=geometry)


@decoding()
def _geometry(header: Any, slice_axis: int, frames: int) -> Geometry:
    zooms = [abs(float(zoom)) or 1.0 for zoom in header["pixdim"][1:5]]
    slice_spacing = zooms.pop(slice_axis)
    (sform, sform_code), (qform, qform_code) = header.get_sform(True), header.get_qform(True)
    return Geometry(
        (zooms[0], zooms[1], slice_spacing),
        slice_axis,
        frames,
        zooms[2],
        sform.tolist() if sform_code else None,
        int(sform_code),
        qform.tolist() if qform_code else None,
        int(qform_code),
        int(header["xyzt_units"]),
    )


def _write_images(
    path: Path, images: Stack, dtype: Any, geometry: Geometry, record: LateRecord
) -> None:
    """From (slice, row, column). They stream if the slices are the volume's last axis."""
    sizes = (*images.shape[1:], len(images) // geometry.frames)
    shape = [sizes[at] for at in geometry.volume_axes] + [geometry.frames] * (geometry.frames > 1)
    planes: Iterable[np.ndarray] = images
    if geometry.slice_axis != 2:
        volumes = np.asarray(images).reshape(geometry.frames, sizes[2], *sizes[:2])
        planes = np.moveaxis(volumes, 1, 1 + geometry.slice_axis)
    _write(path, _header(shape, dtype, geometry), planes, record)


def _write_scan(path: Path, scan: Scan, record: LateRecord) -> None:
    """As (row, column, slice), with any coils on NIfTI's fifth axis."""
    arrays = fastmri_arrays(scan)
    kspace = arrays.pop("kspace")
    archive = io.BytesIO()
    np.savez(archive, **{name: np.asarray(array) for name, array in arrays.items()})  # type: ignore[arg-type]
    shape = [*scan.grid, len(scan)] + [1, scan.coils] * (scan.coils > 1)
    geometry = scan.geometry if scan.geometry.slice_axis == 2 else Geometry(scan.geometry.spacing)
    header = _header(shape, np.complex64, geometry)
    header.extensions.append(
        Nifti1Extension(_PRIVATE_CODE, _ARRAYS_MARK + archive.getvalue() + _END_MARK)
    )
    if scan.coils > 1:
        kspace = np.asarray(kspace).swapaxes(0, 1).reshape(-1, *scan.grid)
    _write(path, header, kspace, record)


def _header(shape: list[int], dtype: Any, geometry: Geometry) -> Any:
    header = nibabel.Nifti1Header() if max(shape) < 1 << 15 else nibabel.Nifti2Header()
    header.set_data_dtype(dtype)
    header.set_data_shape(shape)
    header["pixdim"][1:5] = [
        *(geometry.spacing[at] for at in geometry.volume_axes),
        geometry.frame_spacing,
    ]
    if geometry.qform:
        header.set_qform(np.array(geometry.qform), geometry.qform_code)
    if geometry.sform:
        header.set_sform(np.array(geometry.sform), geometry.sform_code)
    header.set_dim_info(slice=geometry.slice_axis)
    header["xyzt_units"] = geometry.units
    return header


def _write(path: Path, header: Any, blocks: Iterable[np.ndarray], record: LateRecord) -> None:
    def finished_header() -> bytes:
        comment = Nifti1Extension(_COMMENT_CODE, _RECORD_MARK + record().encode())
        header.extensions.insert(0, comment)
        header.write_to(stream := io.BytesIO())
        return stream.getvalue()

    write = write_gzipped if path.suffix.lower() == ".gz" else write_plain
    data = (block.astype(header.get_data_dtype()).tobytes("F") for block in blocks)
    with replacing(path) as partial:
        write(partial, finished_header, data)
