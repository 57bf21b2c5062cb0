"""An array of readouts and its trajectory, as BART, SigPy and MATLAB users keep them."""

import math
from dataclasses import replace

import numpy as np

from parsrecon.data.geometry import Geometry
from parsrecon.data.limits import check_bytes, check_readouts_shape
from parsrecon.data.stack import Stack
from parsrecon.data.trajectory import NonCartesianScan, grid_and_scale
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import Axes, ReadOptions, arrange, frame_count
from parsrecon.io.arrays.stored import StoredArray
from parsrecon.io.arrays.trajectories import coordinates, matching_axes, readout_axes, with_weights
from parsrecon.io.arrays.volumes import to_image_space
from parsrecon.io.readouts.slicing import keeping_last

_STRONGEST_SHARE = 0.01


def readouts_scan(
    array: StoredArray, layout: str, options: ReadOptions, axes: Axes | None = None
) -> NonCartesianScan:
    """The scan of `array` along `options.trajectory`. `axes` are the format's own, if it has any.

    In them, `row` counts the readouts and `column` their samples.
    """
    points, axes = coordinates(np.asarray(options.trajectory)), options.axes or axes
    barred = [at for at, name in enumerate(axes or ()) if name in ("coil", "complex")]
    places = matching_axes(points.shape[:-1], array.shape, barred)
    axes = axes or _likely_axes(array.shape, dict(zip(places, readout_axes(points), strict=True)))
    if "row" not in axes:
        array, axes = _with_first_axis(array), ("row", *axes)
        places = tuple(at + 1 for at in places)
    if array.dtype.kind != "c" and "complex" not in axes:
        raise InputError("its samples are not complex; name their axis of two parts in --axes")

    def spread(values: np.ndarray) -> Stack:
        """Over every slice of the k-space, with the last axis of `values` in the coils' place."""
        shape = [size if at in places else 1 for at, size in enumerate(array.shape)]
        aligned = values.transpose(*np.argsort(places), -1).reshape(*shape, -1)
        names = [name if name not in ("coil", "complex") else "time" for name in axes]
        sizes = np.where(np.equal(names, axes), array.shape, 1)
        whole = StoredArray.of(np.broadcast_to(aligned, (*sizes, aligned.shape[-1])))
        return arrange(whole, (*names, "coil"), check_readouts_shape)

    kspace, frames = arrange(array, axes, check_readouts_shape), frame_count(array, axes)
    fields, notes = spread(with_weights(points, options.density_weights)), []
    if points.shape[-1] == 3:
        kspace, fields, frames = _stack_of_planes(kspace, fields, frames)
        notes.append("its stack of planes is transformed into slices")
    plane = np.moveaxis(fields[len(fields) // 2][:2], 0, -1)
    grid, scale = grid_and_scale(plane, options.shape)
    check_centre(kspace[len(kspace) // 2], plane)
    if not options.shape:
        notes.append("its trajectory spans a grid of {}x{}; --shape overrides".format(*grid))
    shape = kspace.shape[2:]
    return NonCartesianScan(
        kspace,
        trajectories=fields.map(lambda own: np.moveaxis(own[:2], 0, -1) * scale, (*shape, 2)),
        density_weights=fields.map(lambda own: own[2], shape) if fields.shape[1] > 2 else None,
        matrix=grid,
        geometry=Geometry(frames=frames),
        layout=layout,
        axes=tuple(name for name, size in zip(axes, array.shape, strict=True) if size > 1),
        notes=tuple(notes),
    )


def _likely_axes(shape: tuple[int, ...], matched: dict[int, str]) -> Axes:
    """The one axis that the trajectory lacks is the coils'."""
    others = [at for at, size in enumerate(shape) if size > 1 and at not in matched]
    names = matched | dict(zip(others[::-1], ("coil", "slice"), strict=False))
    axes = tuple(names.get(at, "time") for at in range(len(shape)))
    if len(others) > 1:
        raise InputError(
            f"its k-space of shape {shape} does not say which axis holds the coils; name them, "
            f"with row for readouts and column for samples, as in --axes {','.join(axes)}"
        )
    return axes


def _with_first_axis(array: StoredArray) -> StoredArray:
    return replace(array, shape=(1, *array.shape), read=lambda index: array.read(index[1:])[None])


def _stack_of_planes(kspace: Stack, fields: Stack, frames: int) -> tuple[Stack, Stack, int]:
    """A stack of stars or spirals, transformed across its planes.

    `fields` holds three coordinates, then any weights. The planes may be among a slice's
    readouts, or be slices themselves.
    """
    # Readouts that lie in one plane have one coordinate that does not change along them.
    flat = [at for at in (2, 0, 1) if np.ptp(fields[0][at], 1).max() < 1e-3]
    if not flat:
        raise InputError("its trajectory is 3-D, and only planes or stacks of planes are supported")
    heights = np.stack([each[flat[0], :, 0] for each in fields])
    levels = np.unique(heights.round(4))
    planes = len(levels)
    group = 1 if np.ptp(heights[0]) > 0 else planes
    steps = np.rint(levels / (np.diff(levels).min() if planes > 1 else 1))
    is_whole = planes == 1 or np.array_equal(steps, np.arange(planes) - planes // 2)
    if not is_whole or len(kspace) % group or (group * kspace.shape[2]) % planes:
        raise InputError("its planes are not a full, even stack about the centre of k-space")
    kept = [at for at in range(fields.shape[1]) if at != flat[0]]
    readouts = (group * kspace.shape[2] // planes, kspace.shape[3])
    check_bytes((planes, kspace.shape[1], *readouts))

    @keeping_last
    def volume(number: int) -> tuple[np.ndarray, np.ndarray]:
        members = range(number * group, (number + 1) * group)
        order = np.argsort(heights[members].ravel().round(4), kind="stable")
        samples, own = (
            np.concatenate([stack[at] for at in members], 1)[:, order].reshape(
                -1, planes, *readouts
            )
            for stack in (kspace, fields)
        )
        if np.ptp(own[kept[:2]], 1).max() > 1e-3 * np.abs(own[kept[:2]]).max():
            raise InputError("its planes have different trajectories, which is not supported")
        return to_image_space(samples, 1), own[kept, 0]

    count = len(kspace) // group * planes
    return (
        Stack(
            (count, kspace.shape[1], *readouts), lambda at: volume(at // planes)[0][:, at % planes]
        ),
        Stack((count, len(kept), *readouts), lambda at: volume(at // planes)[1]),
        math.gcd(frames, len(kspace) // group) if group == 1 else len(kspace) // group,
    )


def check_centre(samples: np.ndarray, points: np.ndarray) -> None:
    """Another scan's trajectory may well have the right shape."""
    power, radii = (
        (np.abs(samples.astype(complex)) ** 2).sum(0).ravel(),
        np.hypot(*points.T).T.ravel(),
    )
    strongest = np.argsort(power)[-math.ceil(_STRONGEST_SHARE * len(power)) :]
    is_peaked = np.median(power[strongest]) > 100 * np.median(power)
    if is_peaked and np.median(radii[strongest]) > 0.3 * radii.max():
        raise InputError(
            "its strongest samples are not at the centre of the trajectory, so the two do not fit; "
            "check the trajectory's order, and that it runs from -N/2 to N/2"
        )
