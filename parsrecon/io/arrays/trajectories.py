"""Trajectories as files store them, and which axes of the k-space they belong to."""

import itertools
from collections.abc import Collection

import numpy as np

from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import Axes

TRAJECTORY_NAMES = ("traj", "trajectory", "ktraj", "coord", "coords")
WEIGHT_NAMES = ("density_weights", "dcf", "w", "weights")


def coordinates(values: np.ndarray) -> np.ndarray:
    """(..., 2 or 3) with no axis of size 1, from an array that has its coordinates first or last,
    or as real and imaginary parts."""
    values = values.squeeze()
    if np.iscomplexobj(values) and values.imag.any():
        return np.stack([values.real, values.imag], -1, dtype=np.float32)
    ends = [at for at in (-1, 0) if values.ndim > 1 and values.shape[at] in (2, 3)]
    if not ends:
        raise InputError(
            f"a trajectory of shape {values.shape} has no first or last axis of 2 or 3 coordinates"
        )
    # Three spokes or arms are not three coordinates. BART's third one is zero in a plane.
    is_bart = len(values) == 3 and not values[2].any()
    points = np.moveaxis(values.real.astype(np.float32), 0 if is_bart else ends[0], -1)
    if not np.isfinite(points).all():
        raise InputError("its trajectory holds NaN or infinity")
    moving = [at for at in range(points.shape[-1]) if points[..., at].any()]
    return points[..., moving] if len(moving) == 2 else points


def with_weights(points: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """The `coordinates`, with any density weights after them on the last axis."""
    if weights is None:
        return points
    weights, shape = np.asarray(weights).squeeze().real.astype(np.float32), points.shape[:-1]
    if shape not in (weights.shape, weights.shape[::-1]):
        raise InputError(f"density weights of shape {weights.shape} do not fit {shape} samples")
    weights = weights if weights.shape == shape else weights.T
    return np.concatenate([points, weights[..., None]], -1)


def matching_axes(
    sizes: tuple[int, ...], shape: tuple[int, ...], barred: Collection[int] = ()
) -> tuple[int, ...]:
    """For each of a trajectory's `sizes`, its axis in k-space of `shape`.

    They keep their order or, as between NumPy and MATLAB, reverse it.
    """
    long = [at for at, size in enumerate(shape) if size > 1 and at not in barred]
    for order in (long, long[::-1]):
        found = [
            places
            for places in itertools.combinations(order, len(sizes))
            if tuple(shape[at] for at in places) == sizes
        ]
        together = [places for places in found if _are_neighbours(places, order)]
        if len(together or found) == 1:
            return (together or found)[0]
        if found:
            raise InputError(
                f"its trajectory fits k-space of shape {shape} in several ways; add --axes"
            )
    data = tuple(size for size in shape if size > 1)
    raise InputError(
        f"a trajectory of {'x'.join(map(str, sizes))} samples does not fit its k-space of shape "
        f"{data}; give its own, or simulate this one with `parsrecon undersample`"
    )


def _are_neighbours(places: tuple[int, ...], order: list[int]) -> bool:
    return order.index(places[-1]) - order.index(places[0]) == len(places) - 1


def readout_axes(points: np.ndarray) -> Axes:
    """Names for the axes of (..., coordinate) points: a readout is a row of samples.

    The points lie closest together along it.
    """
    rank = points.ndim - 1
    steps = [np.median(np.abs(np.diff(points, axis=at)).max(-1)) for at in range(rank)]
    along = min((0, rank - 1), key=lambda at: steps[at] or np.inf)
    names = ("column", "row", *["time"] * rank)[:rank]
    return names if along == 0 else names[::-1]
