"""The one reader: any supported file to a scan, a mask or its record."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from parsrecon.data.preparation import compress, whitened
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.data.trajectory import NonCartesianScan
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import Axes, ReadOptions
from parsrecon.io.arrays.checks import guarded
from parsrecon.io.arrays.masks import load_mask
from parsrecon.io.arrays.stored import only_array
from parsrecon.io.arrays.trajectories import (
    TRAJECTORY_NAMES,
    WEIGHT_NAMES,
    coordinates,
    readout_axes,
)
from parsrecon.io.discovery import find_sources
from parsrecon.io.faults import parsing
from parsrecon.io.formats import input_driver
from parsrecon.io.maps import with_maps
from parsrecon.io.provenance import Record
from parsrecon.simulation.trajectories import Trajectory

# Interpolation leaves a magnitude image a little below zero.
_NOTABLY_NEGATIVE = 0.1


def read_scan(
    path: str | Path | Sequence[Path],
    *,
    key: str | None = None,
    axes: Axes | None = None,
    domain: str | None = None,
    slice_axis: int | None = None,
    recentre: bool = True,
    whiten: bool = True,
    maps: str | Path | np.ndarray | None = None,
    coils: int | None = None,
    trajectory: str | Path | np.ndarray | None = None,
    density_weights: str | Path | np.ndarray | None = None,
    shape: tuple[int, int] | None = None,
) -> Scan:
    """Open a scan or a stack of images, in any supported format. Slices load when they are used.

    A DICOM series is a folder or a list of files. `key`, `axes`, `domain`, `slice_axis` and
    `recentre` settle what a file does not say (see `ReadOptions`), and the scan's `notes` say what
    was assumed. The coils are then whitened with the file's noise scan, if any, given `maps` as by
    `with_maps`, and compressed to `coils`.

    Non-Cartesian readouts need their `trajectory`, unless the file has it. They are reconstructed
    on a grid of `shape`, and `density_weights` are computed if none are given.

    The scan's `kspace` is (slice, coil, row, column), complex, centred and orthonormal. Images are
    transformed to it, and are its `reference`, (slice, row, column).

    >>> np.save("kspace.npy", np.ones((4, 32, 24), np.complex64))
    >>> scan = read_scan("kspace.npy", axes=("coil", "row", "column"), domain="kspace")
    >>> scan.kspace.shape, scan.kspace[0].shape
    ((1, 4, 32, 24), (4, 32, 24))
    """
    points, weights = (
        _read_array(given, names, what) if isinstance(given, str | Path) else given
        for given, names, what in (
            (trajectory, TRAJECTORY_NAMES, "trajectory"),
            (density_weights, WEIGHT_NAMES, "density weights"),
        )
    )
    options = ReadOptions(key, axes, domain, slice_axis, recentre, points, weights, shape)
    if isinstance(path, str | Path):
        if len(sources := find_sources([path])) != 1:
            raise InputError(f"{path} holds {len(sources)} scans; name one of them")
        path = sources[0].files
    with parsing(), np.errstate(all="ignore"):
        scan = input_driver(path[0]).read_scan(path, options)
        scan = _noting_signs(_on_grid(scan, options))
        scan = whitened(scan) if whiten else scan
    stacks = {name: guarded(stack) for name, stack in vars(scan).items() if type(stack) is Stack}
    scan = replace(scan, **stacks)  # type: ignore[arg-type]
    scan = scan if maps is None else with_maps(scan, maps)
    return scan if coils is None else compress(scan, coils)


def _on_grid(scan: Scan, options: ReadOptions) -> Scan:
    """No option for a non-Cartesian scan is dropped in silence."""
    if not isinstance(scan, NonCartesianScan):
        if options.shape or not (options.trajectory is None and options.density_weights is None):
            raise InputError(
                "it is Cartesian, so it takes no trajectory file, weights or --shape; "
                "`parsrecon undersample --trajectory` simulates one"
            )
    elif options.shape and options.shape != scan.grid:
        return replace(scan, matrix=options.shape, crop=None, reference=None, maps=None)
    return scan


def read_trajectory(path: str | Path) -> Trajectory:
    """A 2-D trajectory to give to `undersample`, from BART, NumPy, MATLAB or HDF5.

    >>> np.save("spoke.npy", np.linspace((-0.5, 0), (0.5, 0), 64))
    >>> read_trajectory("spoke.npy").draw((32, 32)).max()
    np.float32(16.0)
    """
    points = coordinates(_read_array(path, TRAJECTORY_NAMES, "trajectory"))
    if points.ndim > 3 or points.shape[-1] != 2:
        raise InputError(f"trajectory {path}: only one plane of readouts can be simulated")
    readouts = points.swapaxes(0, 1) if readout_axes(points) == ("column", "row") else points
    return Trajectory(readouts.reshape(-1, *readouts.shape[-2:]))


def _read_array(path: str | Path, names: tuple[str, ...], what: str) -> np.ndarray:
    try:
        with parsing():
            return only_array(input_driver(Path(path)).read_arrays(Path(path)), names).load()
    except InputError as error:
        raise InputError(f"{what} {path}: {error}") from error


def _noting_signs(scan: Scan) -> Scan:
    """A series may hold its phase images after its magnitudes, so the last frame is seen too."""
    if not (scan.from_images and scan.simulated and scan.reference):
        return scan
    middle = len(scan) // scan.geometry.frames // 2
    for index in {middle, len(scan) - len(scan) // scan.geometry.frames + middle}:
        image = scan.reference[index]
        if image.min() < -_NOTABLY_NEGATIVE * image.max():
            return scan.noting(
                "it has negative values, whose sign counts in scores; a magnitude output loses "
                "it, and --complex keeps it"
            )
    return scan


def read_record(path: Path) -> Record:
    """The record in a file that we wrote. Empty for others, and where the format has no room."""
    with parsing():
        return input_driver(path).read_record(path)


def read_mask(path: str | Path) -> np.ndarray:
    """A boolean mask, (row, column) or (column,), from any supported format but DICOM.

    The file holds 0 and one other value, with the zero frequency at `N // 2`. Masks for each
    frame or slice keep that axis, first or last.

    >>> np.save("lines.npy", [0, 255, 255, 0])
    >>> read_mask("lines.npy")
    array([False,  True,  True, False])
    """
    path = Path(path)
    with parsing():
        values = load_mask(only_array(input_driver(path).read_arrays(path), ("mask",)))
        while values.ndim > 2 and 1 in values.shape:
            single = [at for at, size in enumerate(values.shape) if size == 1]
            values = values.squeeze(single[-1] if single[-1] > 1 else single[0])
        return values
