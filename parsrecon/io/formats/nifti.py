"""NIfTI images, and NIfTI k-space that carries its mask and reference in a header extension."""

import gzip
import io
import math
import tempfile
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import nibabel
import numpy as np
from nibabel.nifti1 import Nifti1Extension

from parsrecon.data.geometry import Geometry
from parsrecon.data.limits import check_bytes
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import ReadOptions, arrange
from parsrecon.io.arrays.raw import read_raw
from parsrecon.io.arrays.stored import Arrays, StoredArray
from parsrecon.io.atomic import replacing
from parsrecon.io.faults import damaged, decoding
from parsrecon.io.formats.driver import Driver, Planes
from parsrecon.io.formats.late_header import write_gzipped, write_plain
from parsrecon.io.layouts.bare import bare_scan
from parsrecon.io.layouts.fastmri import fastmri_arrays, fastmri_scan
from parsrecon.io.provenance import LateRecord, Record, decode_record, refuse_other_kinds

_RECORD_MARK, _ARRAYS_MARK = b"parsrecon:", b"parsrecon-arrays:"
_COMMENT_CODE, _PRIVATE_CODE = 6, 0
# nibabel strips an extension's trailing zeros, and a zip archive ends in some.
_END_MARK = b":end"
_KSPACE_AXES = ("row", "column", "slice", "coil")
_UNPACKED_IN_MEMORY = 64 << 20


class Nifti(Driver):
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        return _scan(files[0], options)

    def read_arrays(self, path: Path) -> Arrays:
        return {"volume": _Volume(path).array()}

    def read_record(self, path: Path) -> Record:
        return _Volume(path).record

    def write_planes(self, path: Path, planes: Planes, record: LateRecord) -> None:
        dtype = np.uint8 if planes.dtype is bool else planes.dtype
        _write_images(path, planes.stack, dtype, planes.geometry, record)

    def write_scan(self, path: Path, scan: Scan, record: LateRecord) -> None:
        _write_scan(path, scan, record)


class _Volume:
    """A file's header, and its values, which are scaled as they are read."""

    def __init__(self, path: Path) -> None:
        self._path = path.absolute()
        with self._opened() as stream:
            is_zipped = isinstance(stream, gzip.GzipFile)
            is_second = stream.read(8)[4:7] == b"n+2"
            stream.seek(0)
            image = (nibabel.Nifti2Image if is_second else nibabel.Nifti1Image).from_stream(stream)
        self.header, self.shape = image.header, image.shape
        self._stored: Any = image.dataobj
        self.record = decode_record(self.extension(_RECORD_MARK))
        self._source: Any = None if is_zipped else self._path

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        """By content, so that neither a wrong extension nor a missing .gz matters."""
        with self._path.open("rb") as stream, decoding():
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream

    def extension(self, mark: bytes) -> bytes | None:
        contents = (extension.content for extension in self.header.extensions)
        return next((each[len(mark) :] for each in contents if each.startswith(mark)), None)

    def array(self, shape: tuple[int, ...] | None = None) -> StoredArray:
        """`shape` may add, drop or join the last axes."""
        stored, shape = self._stored, shape or self.shape
        if stored.dtype.names:
            raise InputError("it holds colours, not MR intensities")

        def read(index: tuple[Any, ...]) -> np.ndarray:
            if self._source is None:
                self._source = self._unpack()
            values = read_raw(self._source, stored.dtype, shape, index, stored.offset, "F")
            is_scaled = (stored.slope, stored.inter) != (1, 0)
            return values * np.array(stored.slope, float) + stored.inter if is_scaled else values

        return StoredArray(shape, read, stored.dtype)

    def _unpack(self) -> bytes | IO[bytes]:
        """Gzip cannot go back, so it is unpacked once: to a temporary file, if it is large."""
        check_bytes(self.shape, self._stored.dtype.itemsize)
        left = self._stored.offset + math.prod(self.shape) * self._stored.dtype.itemsize
        target: Any = io.BytesIO() if left <= _UNPACKED_IN_MEMORY else tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, target.close)
        with self._opened() as stream:
            # Reading to the end makes gzip check its sum.
            while block := stream.read(1 << 20):
                try:
                    left -= target.write(block[:left])
                    target.flush()
                except OSError as error:
                    raise InputError(
                        f"cannot unpack it in {tempfile.gettempdir()}: {error.strerror}; set TMPDIR"
                    ) from error
        if left:
            raise damaged(f"{left} bytes are missing")
        return target.getvalue() if isinstance(target, io.BytesIO) else target


def _scan(path: Path, options: ReadOptions) -> Scan:
    volume = _Volume(path)
    refuse_other_kinds(volume.record)
    if extras := volume.extension(_ARRAYS_MARK):
        return _own_kspace(volume, extras)
    if volume.record.get("kind") == "image":
        options = replace(options, domain="image")
    if options.axes:
        return bare_scan(volume.array(), "NIfTI", options)
    if max(volume.shape[4:], default=1) > 1:
        raise InputError(f"its shape {volume.shape} has axes past time; name them all with --axes")

    shape = (*volume.shape, 1, 1, 1)[:4]
    single = [axis for axis in (2, 1, 0) if shape[axis] == 1]
    choices = (options.slice_axis, volume.header.get_dim_info()[2], *single, 2)
    geometry = _geometry(
        volume.header, next(axis for axis in choices if axis is not None), shape[3]
    )
    axes = (*(("row", "column", "slice")[at] for at in geometry.volume_axes), "time")
    return replace(bare_scan(volume.array(shape), "NIfTI", options, axes), geometry=geometry)


def _own_kspace(volume: _Volume, extras: bytes) -> Scan:
    with decoding(), np.load(io.BytesIO(extras.removesuffix(_END_MARK))) as archive:
        arrays = {name: StoredArray.of(array) for name, array in archive.items()}
    shape = (*(*volume.shape, 1, 1)[:3], math.prod(volume.shape[3:]))
    kspace = arrange(volume.array(shape), _KSPACE_AXES)
    arrays["kspace"] = StoredArray(kspace.shape, lambda at: kspace[at[0]][at[1:]], np.dtype("c8"))
    return replace(
        fastmri_scan(arrays, None, volume.record, {}), layout="NIfTI k-space", axes=_KSPACE_AXES
    )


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
    """From (slice, row, column). They stream by slice if slices are the last axis, or by frame."""
    sizes = (*images.shape[1:], len(images) // geometry.frames)
    shape = [sizes[at] for at in geometry.volume_axes] + [geometry.frames] * (geometry.frames > 1)
    planes: Iterable[np.ndarray] = images
    if geometry.slice_axis != 2:
        frames = (range(first, first + sizes[2]) for first in range(0, len(images), sizes[2]))
        planes = (np.stack(list(images.select(frame)), geometry.slice_axis) for frame in frames)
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
