"""From the positions of a scanner's slices to one affine, where they have one."""

import numpy as np

from parsrecon.data.geometry import Geometry, geometry_from_directions

# As shares of a direction's length, and of a voxel.
_SAME_DIRECTION, _SAME_PLACE = 1e-3, 0.1


def are_parallel(directions: np.ndarray) -> bool:
    return bool(np.ptp(directions, axis=0).max() <= _SAME_DIRECTION)


def slice_order(positions: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """Along their normal, for (slice, 3) positions of slices that are parallel. Else as given."""
    depths = positions @ directions[0, 2] if are_parallel(directions) else np.zeros(len(positions))
    return np.argsort(depths, kind="stable")


def locate_slices(
    corners: np.ndarray, directions: np.ndarray, spacing: tuple[float, ...]
) -> tuple[Geometry, list[str]]:
    """The geometry, and a note if the slices do not make up a volume.

    `corners` is (frame, slice, 3): each slice's first voxel, in LPS millimetres. `directions` is
    (image, 3, 3): those of rising row, column and slice, or zeros. The last of `spacing` serves
    where positions do not give the distance between slices.
    """
    frames, slices = corners.shape[:2]
    rows, columns, thickness = spacing
    unplaced = Geometry((rows, columns, thickness), frames=frames, units=2)
    is_given = np.isfinite(corners).all() and np.isfinite(directions).all()
    if not (is_given and (np.abs(np.abs(np.linalg.det(directions)) - 1) < 0.1).all()):
        return unplaced, []
    if not are_parallel(directions):
        return unplaced, ["its slices are not parallel, so outputs have no orientation"]
    places = (corners - corners[0, 0]) @ np.linalg.inv(directions[0])
    gap = float(places[0, -1, 2]) / (slices - 1) if slices > 1 else thickness
    errors = np.abs(places - np.outer(np.arange(slices), [0, 0, gap]))
    if gap <= 0 or (errors > _SAME_PLACE * np.array([rows, columns, gap])).any():
        return unplaced, ["its slices are not evenly spaced, so outputs have no orientation"]
    return geometry_from_directions(corners[0, 0], directions[0], (rows, columns, gap), frames), []
