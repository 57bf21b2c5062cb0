"""Readouts that lie along a trajectory: from their table to a non-Cartesian scan."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from parsrecon.data.limits import check_bytes, check_readouts_shape
from parsrecon.data.stack import Stack
from parsrecon.data.trajectory import NonCartesianScan
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.arrays.volumes import to_image_space
from parsrecon.io.layouts.noncartesian import check_centre
from parsrecon.io.readouts.coordinates import Locator, columns_of, given_locator, placed_on_grid
from parsrecon.io.readouts.grid import Grid, lengths
from parsrecon.io.readouts.images import SAME_PLACE_MM, gather_images
from parsrecon.io.readouts.slicing import Slicing, keeping_last
from parsrecon.io.readouts.sorting import image_readouts, noise_scan
from parsrecon.io.readouts.table import Encoding, Loader, Role, kept_samples, no_trajectory


def sort_along_trajectory(
    table: np.ndarray,
    load: Loader,
    locate: Locator | None,
    encoding_of: Callable[[int], Encoding],
    options: ReadOptions,
) -> NonCartesianScan:
    """The scan in `table`, along `options.trajectory` or else the one that `locate` reads."""
    image = image_readouts(table)
    encoding, coils = encoding_of(int(image["encoding"][0])), int(image["coils"][0])
    if options.trajectory is not None:
        locate = given_locator(options.trajectory, options.density_weights, image)
    elif options.density_weights is not None:
        raise InputError("density weights go with --trajectory; give both, or neither")
    if locate is None:
        raise no_trajectory(encoding.trajectory)
    if (lengths(image) < 1).any():
        raise InputError("a readout discards all of its samples; convert it again")
    # The coordinates say where each sample lies, so nothing is turned round or averaged.
    image["is_reversed"], image["average"] = False, np.arange(len(image))
    images = gather_images(image, replace(encoding, limits={}))
    groups = list(images.readouts.values())
    if any(np.ptp(group["position"], axis=0).max() > SAME_PLACE_MM for group in groups):
        raise InputError("readouts at different positions share an image; number their slices")

    middle = groups[len(groups) // 2]
    stored = _gathered(middle, locate)
    height, weight = columns_of(stored, _mask(middle))
    if height is not None and not np.ptp(middle["steps"][:, 1]):
        groups = [_numbered_by_height(group, locate, height) for group in groups]
    planes = [_planes(group) for group in groups]
    partitions = np.concatenate([each[:, 0]["steps"][:, 1] for each in planes])
    encoding, scale = placed_on_grid(np.moveaxis(stored[:2], 0, -1), encoding, options.shape)
    grid = _stacked_grid(encoding, partitions)
    slicing = Slicing(grid, encoding, 2)
    depth, first = slicing.depth, slicing.first_slice
    shape = (max(each.shape[1] for each in planes), int(lengths(image).max()))
    check_readouts_shape((len(groups) * depth, coils, *shape))
    check_bytes((grid.shape[2], coils, *shape))

    @keeping_last
    def volume(number: int) -> np.ndarray:
        values = np.zeros((coils, grid.shape[2], *shape), np.complex64)
        for plane in planes[number]:
            values[:, grid.steps(plane[:1])[0, 1]] = _gathered(plane, load, shape)
        return to_image_space(values, 1) if grid.shape[2] > 1 else values

    @keeping_last
    def fields(number: int) -> np.ndarray:
        found = (_gathered(plane, locate, shape) for plane in planes[number])
        own = next(found)
        if len(own) != len(stored):
            raise InputError("its readouts differ in their number of coordinates; convert it again")
        if any(np.abs(other[:2] - own[:2]).max() > 1e-3 * np.abs(own[:2]).max() for other in found):
            raise InputError("its planes have different trajectories, which is not supported")
        return own

    count = len(groups) * depth
    own_fields = Stack((count, len(stored), *shape), lambda index: fields(index // depth))
    geometry, unplaced = slicing.geometry(np.array([group[0] for group in groups]), images.frames)
    notes = [*images.notes, *unplaced]
    notes += ["its stack of planes is transformed into slices"] * (grid.shape[2] > 1)
    notes += ["the last column of its trajectory is taken as density weights"] * (
        weight is not None
    )
    if left_out := (table["role"] == Role.CALIBRATION).sum():
        notes.append(
            f"{left_out} calibration readouts are left out: maps come from the image's own"
        )
    scan = NonCartesianScan(
        Stack((count, coils, *shape), lambda at: volume(at // depth)[:, first + at % depth].copy()),
        masks=Stack((count, *shape), lambda at: _mask(planes[at // depth][0], shape)),
        trajectories=own_fields.map(lambda own: np.moveaxis(own[:2], 0, -1) * scale, (*shape, 2)),
        density_weights=(
            None if weight is None else own_fields.map(lambda own: own[weight].clip(0), shape)
        ),
        matrix=(grid.shape[0], grid.shape[1]),
        noise=noise_scan(table, coils, load),
        crop=slicing.crop,
        geometry=geometry,
        axes=("time", "slice", "coil", "row", "column"),
        notes=tuple(notes),
    )
    check_centre(scan.kspace[count // 2], scan.trajectories[count // 2])
    return scan


def _mask(readouts: np.ndarray, shape: tuple[int, int] | None = None) -> np.ndarray:
    counts = lengths(readouts)
    rows, samples = shape or (len(readouts), counts.max())
    return np.arange(samples) < np.pad(counts, (0, rows - len(counts)))[:, None]


def _gathered(
    readouts: np.ndarray,
    load: Loader | Locator,
    shape: tuple[int, int] | None = None,
) -> np.ndarray:
    """(coil or column, readout, sample). Zeros follow short readouts, and too few."""
    kept = list(map(kept_samples, readouts, load(readouts), strict=True))
    if len({len(each) for each in kept}) > 1:
        raise InputError("its readouts differ in their number of coordinates; convert it again")
    mask = _mask(readouts, shape)
    values = np.zeros((len(kept[0]), *mask.shape), kept[0].dtype)
    values[:, mask] = np.concatenate(kept, 1)
    return values


def _numbered_by_height(readouts: np.ndarray, locate: Locator, column: int) -> np.ndarray:
    """With partition counters, for a stack whose planes differ only in a coordinate."""
    heights = np.array(
        [
            each[column, readout["discard"][0]]
            for readout, each in zip(readouts, locate(readouts), strict=True)
        ]
    )
    levels = np.unique(heights.round(4))
    numbered = readouts.copy()
    if len(levels) > 1:
        numbered["steps"][:, 1] = np.rint((heights - levels[0]) / np.diff(levels).min())
    return numbered


def _planes(readouts: np.ndarray) -> np.ndarray:
    """(partition, readout), with the same lines in the same order in each partition."""
    partitions, counts = np.unique(readouts["steps"][:, 1], return_counts=True)
    if len(partitions) == 1:
        return readouts[None]
    if np.ptp(partitions) >= len(partitions) or np.ptp(counts):
        raise InputError(
            "its stack of planes is undersampled or incomplete, which is not supported"
        )
    return readouts[np.lexsort(readouts["steps"].T)].reshape(len(partitions), -1)


def _stacked_grid(encoding: Encoding, partitions: np.ndarray) -> Grid:
    low, span = int(partitions.min()), int(np.ptp(partitions)) + 1
    if span > 1 and encoding.encoded[2] < span:
        raise InputError(
            f"its readouts span {span} partitions, and its header's encoded matrix has "
            f"{encoding.encoded[2]}; correct the header"
        )
    if span == 1:
        return Grid((*encoding.encoded[:2], 1), (0, low))
    return Grid((*encoding.encoded[:2], encoding.grid[2]), (0, encoding.centre(2)))
