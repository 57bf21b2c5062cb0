"""From an array with named axes to a stack of (coil, row, column) slices."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from parsrecon.data.limits import check_scan_shape
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, SettingError
from parsrecon.io.arrays.stored import StoredArray

AXIS_NAMES = ("time", "slice", "coil", "row", "column", "complex")
DOMAINS = ("kspace", "image")
Axes = tuple[str, ...]


@dataclass(frozen=True)
class ReadOptions:
    """What to tell a reader when a file does not say."""

    key: str | None = None
    """The array to use, in a file that has several."""
    axes: Axes | None = None
    """From `AXIS_NAMES`, in the file's order. `complex` is an axis of real and imaginary parts."""
    domain: str | None = None
    """`kspace` or `image`."""
    slice_axis: int | None = None
    """Of a NIfTI volume."""
    recentre: bool = True
    """Whether k-space or an image that looks off centre is moved to the centre."""
    trajectory: np.ndarray | None = None
    """Of non-Cartesian readouts, as its own file has it."""
    density_weights: np.ndarray | None = None
    """One for each point of the trajectory."""
    shape: tuple[int, int] | None = None
    """The grid to reconstruct a non-Cartesian scan on."""

    def __post_init__(self) -> None:
        named = [name for name in self.axes or ("row", "column") if name != "time"]
        if not {"row", "column"} <= set(named) <= set(AXIS_NAMES) or len(set(named)) < len(named):
            raise SettingError(
                f"--axes needs row and column, once each, out of {', '.join(AXIS_NAMES)}"
            )
        if self.domain not in (None, *DOMAINS) or self.slice_axis not in (None, 0, 1, 2):
            raise SettingError("the domain is kspace or image, and the slice axis is 0, 1 or 2")


def frame_count(array: StoredArray, axes: Axes) -> int:
    return math.prod(size for size, name in zip(array.shape, axes, strict=True) if name == "time")


def arrange(
    array: StoredArray, axes: Axes, check: Callable[[tuple[int, ...]], None] = check_scan_shape
) -> Stack:
    """Slices in float32 or complex64. Any `time` axes are outermost, then `slice`."""
    sizes = dict(zip(axes, array.shape, strict=False))
    if len(axes) != len(array.shape) or sizes.get("complex", 2) != 2:
        raise InputError(f"axes {','.join(axes)} do not fit its shape {array.shape}; check --axes")
    looped = [at for name in ("time", "slice") for at, axis in enumerate(axes) if axis == name]
    counts = [array.shape[at] for at in looped]
    kept = [name for name in axes if name not in ("time", "slice")]
    order = [kept.index(name) for name in ("complex", "coil", "row", "column") if name in kept]
    shape = (math.prod(counts), sizes.get("coil", 1), sizes["row"], sizes["column"])
    check(shape)

    def load(index: int) -> np.ndarray:
        place = dict(zip(looped, map(int, np.unravel_index(index, counts)), strict=True))
        values = array.read(tuple(place.get(at, slice(None)) for at in range(len(axes))))
        values = values.transpose(order)
        if "complex" in axes:
            values = values[0] + 1j * values[1]
        dtype = np.complex64 if np.iscomplexobj(values) else np.float32
        return np.ascontiguousarray(values, dtype).reshape(shape[1:])

    return Stack(shape, load)


def reference_images(images: Stack) -> Stack:
    """Single-coil slices as (row, column): magnitudes if complex, and as they are if real."""
    return images.map(
        lambda image: np.abs(image[0]) if np.iscomplexobj(image) else image[0], images.shape[2:]
    )
