"""Where a stack of slices lies in space."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parsrecon.errors import InputError

Matrix = list[list[float]]


@dataclass(frozen=True)
class Geometry:
    """What a NIfTI header needs, and nothing that names a patient."""

    spacing: tuple[float, float, float] = (1.0, 1.0, 1.0)
    """Between rows, columns and slices."""
    slice_axis: int = 2
    """The volume's axis that slices are stacked on. Rows, then columns, take the other two."""
    frames: int = 1
    """Volumes in the stack, one after another: times, echoes or repetitions."""
    frame_spacing: float = 1.0
    sform: Matrix | None = None
    sform_code: int = 0
    qform: Matrix | None = None
    qform_code: int = 0
    units: int = 0
    """NIfTI's `xyzt_units`; 2 is millimetres."""

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Geometry:
        geometry = cls(**fields)
        rows, columns, slices = geometry.spacing
        return replace(geometry, spacing=(rows, columns, slices))

    @property
    def volume_axes(self) -> list[int]:
        """For each axis of the volume, its place in (row, column, slice)."""
        axes = [0, 1]
        axes.insert(self.slice_axis, 2)
        return axes

    def starting_at(self, row: int, column: int, index: int) -> Geometry:
        """The geometry of a part whose first voxel is at this row, column and slice."""
        shift = np.eye(4)
        shift[:3, 3] = np.take([row, column, index], self.volume_axes)
        sform, qform = (form and (form @ shift).tolist() for form in (self.sform, self.qform))
        return replace(self, sform=sform, qform=qform)

    def of_slices(self, chosen: range, total: int) -> Geometry:
        """The geometry of consecutive slices out of `total`."""
        if len(chosen) == total:
            return self
        depth = total // self.frames
        if depth == 1:
            return replace(self, frames=len(chosen))
        if chosen[0] // depth != chosen[-1] // depth:
            raise InputError(
                f"slices {chosen[0]} to {chosen[-1]} run from one frame of {depth} into another; "
                "keep --slices within one"
            )
        return replace(self.starting_at(0, 0, chosen[0] % depth), frames=1)


def geometry_from_directions(
    first_voxel: np.ndarray,
    directions: np.ndarray,
    spacing: tuple[float, float, float],
    frames: int,
) -> Geometry:
    """From a scanner's LPS millimetres: unit `directions` of rising row, column and slice."""
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = directions.T * spacing, first_voxel
    form = (np.diag([-1, -1, 1, 1]) @ affine).tolist()
    return Geometry(spacing, 2, frames, 1.0, form, 1, form, 1, units=2)
