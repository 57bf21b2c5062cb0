"""The coordinates of a raw file's readouts: their columns, their units, and the grid they fill."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from parsrecon.data.trajectory import grid_and_scale
from parsrecon.errors import InputError
from parsrecon.io.arrays.trajectories import coordinates, with_weights
from parsrecon.io.readouts.table import Encoding

Locator = Callable[[np.ndarray], Iterable[np.ndarray]]
"""From rows of `READOUT` to each one's (column, sample) coordinates, in the order measured."""

# As shares of a grid's half-width.
_LEAST_REACH, _MOST_REACH = 0.7, 1.02


def given_locator(trajectory: np.ndarray, weights: np.ndarray | None, image: np.ndarray) -> Locator:
    """For a trajectory with a row for each of the file's readouts, or for each line counter."""
    points, samples = with_weights(coordinates(trajectory), weights), int(image["samples"].max())
    sizes, lines = points.shape[:-1], image["steps"][:, 0]
    if points.ndim > 2 and sizes[-1] != samples:
        points = np.moveaxis(points.T, 0, -1)
    if points.shape[-2] != samples or points[..., 0].size not in (
        samples * len(image),
        samples * (np.ptp(lines) + 1),
    ):
        raise InputError(
            f"a trajectory of {'x'.join(map(str, sizes))} samples does not fit its "
            f"{np.ptp(lines) + 1} lines of {samples} samples; give its own"
        )
    rows, addresses, first = (
        points.reshape(-1, *points.shape[-2:]),
        np.sort(image["address"]),
        lines.min(),
    )

    is_in_order = len(rows) != np.ptp(lines) + 1

    def locate(readouts: np.ndarray) -> Iterator[np.ndarray]:
        numbers = readouts["steps"][:, 0] - first
        if is_in_order:
            numbers = np.searchsorted(addresses, readouts["address"])
        return (rows[at, :count].T for at, count in zip(numbers, readouts["samples"], strict=True))

    return locate


def columns_of(stored: np.ndarray, mask: np.ndarray) -> tuple[int | None, int | None]:
    """Of (column, readout, sample) values, any column of heights and any of density weights.

    The first two lie in the plane. A height does not change along a readout, and a weight does.
    """
    if not np.isfinite(stored).all():
        raise InputError("its trajectory holds NaN or infinity")
    if not 2 <= len(stored) <= 4:
        raise InputError(f"its trajectory has {len(stored)} columns, and 2 to 4 are supported")
    height = weight = None
    for at, column in list(enumerate(stored))[2:]:
        size = np.abs(column).max()
        if np.abs(column - column[:, :1])[mask].max() <= 1e-4 * size:
            height = at if height is None and np.ptp(column[:, 0]) > 1e-4 * size else height
        elif at == len(stored) - 1 and column.min() > -0.01 * size and not _leave_plane(stored):
            weight = at
        else:
            raise InputError(
                "its trajectory is 3-D, and only planes or stacks of planes are supported"
            )
    return height, weight


def _leave_plane(stored: np.ndarray) -> bool:
    """Whether readouts are alike in length only if the last column counts as a third axis."""
    flat, solid = (np.linalg.norm(part, axis=0).max(1) for part in (stored[:2], stored))
    return bool(np.ptp(flat) > 0.2 * flat.max() and np.ptp(solid) < 0.05 * solid.max())


def placed_on_grid(
    points: np.ndarray, encoding: Encoding, shape: tuple[int, ...] | None
) -> tuple[Encoding, np.ndarray]:
    """The encoding of the grid to solve on, and the factors that take `points` to its cells.

    Headers often put the number of spokes or of samples in the encoded matrix, and trajectories
    count the cells of either matrix. So the grid is whichever one the trajectory fills.
    """
    recon, recon_mm = np.array(encoding.recon[:2]), np.array(encoding.recon_mm[:2])
    encoded, encoded_mm = np.array(encoding.encoded[:2]), np.array(encoding.encoded_mm[:2])
    if not (recon > 1).all():
        recon, recon_mm = encoded, encoded_mm
    if not (recon > 1).all():
        recon = encoded = np.array(grid_and_scale(points, shape)[0])
    if not (recon_mm.all() and encoded_mm.all()):
        encoded_mm = encoded * (recon_mm if recon_mm.all() else recon) / recon
        recon_mm = recon_mm if recon_mm.all() else recon.astype(float)
    views = [(recon, recon_mm)]
    # Pixels of another aspect show that the encoded matrix counts something else.
    down, across = encoded_mm * recon / (np.maximum(encoded, 1) * recon_mm)
    if np.isclose(down, across, rtol=0.02):
        views.append((encoded, encoded_mm))
    grid, view = views[-1]
    _, scale = grid_and_scale(points, shape or tuple(grid.tolist()))
    if counts_cells := (scale == 1).all():
        # An oversampled spoke widens the view along both axes.
        views.append(
            (np.rint(recon * encoded[0] / recon[0]), recon_mm * encoded_mm[0] / recon_mm[0])
        )
        fills = [_fill(points, each) for each, _ in views]
        if max(fills) < _LEAST_REACH and not shape:
            raise InputError(
                f"its trajectory reaches {np.abs(points).max():.3g}, which does not fit its "
                f"header's matrix of {recon[0]}x{recon[1]}; scale it to run from -0.5 to 0.5, or "
                "give --shape"
            )
        grid, view = views[int(np.argmax(fills))] if max(fills) else (recon, recon_mm)
    if shape:
        grid, view = np.array(shape), view if counts_cells else view * shape / grid
    kept = grid if shape else np.minimum(grid, np.rint(grid * recon_mm / view))
    placed = replace(
        encoding,
        encoded=(*map(int, grid), encoding.encoded[2]),
        encoded_mm=(*view.tolist(), encoding.encoded_mm[2]),
        recon=(*map(int, kept), encoding.recon[2]),
        recon_mm=(*(view * kept / grid).tolist(), encoding.recon_mm[2]),
    )
    return placed, scale


def _fill(points: np.ndarray, grid: np.ndarray) -> float:
    """How far the points reach towards the edge of the grid, or 0 if they pass it."""
    shares = points / np.maximum(grid / 2, 1)
    if (np.abs(points) > _MOST_REACH * grid / 2 + 1).any():
        return 0.0
    return min(1.0, round(float(np.linalg.norm(shares, axis=-1).max()), 2))
