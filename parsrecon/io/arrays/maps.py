"""Coil maps as files store them."""

import numpy as np

from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import Axes, arrange
from parsrecon.io.arrays.stored import StoredArray

MAP_NAMES = ("maps", "sensitivities", "sens", "smaps", "csm", "sens_maps", "coil_maps", "mps")
MAP_AXES = {
    3: ("coil", "row", "column"),
    4: ("slice", "coil", "row", "column"),
    5: ("slice", "set", "coil", "row", "column"),
}


def arrange_maps(array: StoredArray, axes: Axes) -> Stack:
    """(slice, set, coil, row, column), from an array that may have an axis named `set`."""
    at = axes.index("set") if "set" in axes else None

    def one_set(number: int) -> Stack:
        if at is None:
            return arrange(array, axes)
        return arrange(array.at(at, number), (*axes[:at], *axes[at + 1 :]))

    sets = [one_set(number) for number in range(1 if at is None else array.shape[at])]
    return Stack(
        (len(sets[0]), len(sets), *sets[0].shape[1:]),
        lambda index: np.stack([each[index] for each in sets], dtype=np.complex64),
    )


def stored_maps(array: StoredArray, kspace: StoredArray, axes: Axes, frames: int) -> Stack:
    """Maps that lie beside k-space with these axes: in its order, or else in the usual one."""
    for left_out in ((), ("time",), ("time", "slice")):
        kept = [at for at, name in enumerate(axes) if name not in left_out]
        long = [at for at in kept if kspace.shape[at] > 1]
        if array.squeezed().shape == tuple(kspace.shape[at] for at in long):
            maps = arrange_maps(array.squeezed(), tuple(axes[at] for at in long))
            return for_every_frame(maps, frames) if left_out == ("time",) else maps
    return plain_maps(array)


def plain_maps(array: StoredArray) -> Stack:
    """With the axes of `MAP_AXES`. If the coils come last, the scan sees that from their shape."""
    if len(array.shape) not in MAP_AXES:
        raise InputError(f"maps of shape {array.shape} have no axes of coils, rows and columns")
    return arrange_maps(array, MAP_AXES[len(array.shape)])


def for_every_frame(maps: Stack, frames: int) -> Stack:
    return maps.select(list(range(len(maps))) * frames)
