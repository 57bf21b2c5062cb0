"""The 2-D images in one DICOM file: a single one, an enhanced file's frames, a mosaic's tiles."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset

from parsrecon.errors import InputError

with warnings.catch_warnings():
    # The package calls itself experimental as it loads.
    warnings.simplefilter("ignore", UserWarning)
    from nibabel.nicom.dicomwrappers import Wrapper, wrapper_from_data

_RESCALE = ("ModalityLUTSequence", "RescaleSlope", "RescaleIntercept", "PixelRepresentation")
_COMPONENTS = ("M", "MAGNITUDE", "P", "PHASE", "R", "REAL", "I", "IMAGINARY")


@dataclass(frozen=True)
class Plane:
    """Only geometry and order are kept: no identifier goes any further."""

    file: Path
    page: int
    window: tuple[slice, slice]
    """Its part of the page."""
    rescale: Dataset
    corner: np.ndarray
    directions: np.ndarray
    """Of rising row, column and slice. Zeros if the file does not place it."""
    spacing: tuple[float, ...]
    contrast: tuple[Any, ...]
    """Its image type and echo. A magnitude sorts first."""
    moment: tuple[float, ...]
    """Orders the images of one contrast at one place."""
    repetition_seconds: float

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(part.stop - part.start for part in self.window)


def planes_of(file: Path, header: Dataset) -> list[Plane]:
    if "MOSAIC" in _values(header, "ImageType"):
        return _tiles(file, header)
    whole = (slice(0, header.Rows), slice(0, header.Columns))
    count = int(header.get("NumberOfFrames") or 1)
    if frames := header.get("PerFrameFunctionalGroupsSequence"):
        shared = _flattened(header, header.get("SharedFunctionalGroupsSequence") or [])
        pages = [_flattened(shared, [frames[page]]) for page in range(count)]
        return [_plane(file, at, whole, page, Wrapper(page)) for at, page in enumerate(pages)]
    # Without functional groups, nothing says where the later frames lie.
    wrapper = Wrapper(header if count == 1 else {"PixelSpacing": header.get("PixelSpacing")})
    return [_plane(file, page, whole, header, wrapper) for page in range(count)]


def _flattened(base: Dataset, groups: Any) -> Dataset:
    """An enhanced frame as the classic header that it stands for.

    nibabel's wrapper of whole enhanced files drops frames of other stacks and orientations.
    """
    flat = Dataset({item.tag: item for item in base if not (item.is_private or item.VR == "SQ")})
    for group in groups:
        for macro in group:
            if macro.VR == "SQ" and macro.value and not macro.is_private:
                flat.update({item.tag: item for item in macro.value[0] if not item.is_private})
    return flat


def _tiles(file: Path, header: Dataset) -> list[Plane]:
    mosaic = wrapper_from_data(header)
    if not mosaic.is_mosaic:
        raise InputError(
            "it is a Siemens mosaic without the private header that gives its slices; convert it "
            "with dcm2niix"
        )
    rows, columns, count = mosaic.image_shape
    tiles = []
    for tile in range(count):
        down, across = divmod(tile, mosaic.mosaic_size)
        window = (
            slice(down * rows, (down + 1) * rows),
            slice(across * columns, (across + 1) * columns),
        )
        tiles.append(_plane(file, 0, window, header, mosaic, tile))
    return tiles


def _plane(
    file: Path, page: int, window: tuple[slice, slice], header: Dataset, wrapper: Any, tile: int = 0
) -> Plane:
    spacing = tuple(abs(size) or 1.0 for size in wrapper.voxel_sizes or (1.0, 1.0, 1.0))
    corner, directions = np.zeros(3), np.zeros((3, 3))
    if wrapper.image_position is not None and wrapper.image_orient_patient is not None:
        across, down = wrapper.image_orient_patient.T
        directions = np.stack([down, across, np.cross(across, down)])
        corner = wrapper.image_position + tile * spacing[2] * wrapper.slice_normal
    kind = _values(header, "FrameType") or _values(header, "ImageType")
    kind += _values(header, "ComplexImageComponent")
    component = max((_COMPONENTS.index(word) for word in kind if word in _COMPONENTS), default=0)
    echo = _numbers(header, "EchoNumbers") or _numbers(header, "EffectiveEchoTime", "EchoTime")
    order = ("TemporalPositionIndex", "AcquisitionNumber", "InstanceNumber", "DimensionIndexValues")
    return Plane(
        file,
        page,
        window,
        Dataset({header[name].tag: header[name] for name in _RESCALE if name in header}),
        corner,
        directions,
        spacing,
        (component // 2, kind[0:1] == ("DERIVED",), kind, echo),
        (*_numbers(header, *order), page),
        (*_numbers(header, "RepetitionTime"), 0)[0] / 1000,
    )


def _values(header: Dataset, name: str) -> tuple[Any, ...]:
    if name not in header or header[name].is_empty:
        return ()
    return tuple(header[name].value) if header[name].VM > 1 else (header[name].value,)


def _numbers(header: Dataset, *names: str) -> tuple[float, ...]:
    return tuple(float(value) for name in names for value in _values(header, name))
