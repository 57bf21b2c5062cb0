"""Coil maps as files store them."""

import numpy as np

from parsrecon.data.stack import Stack
from parsrecon.io.arrays.axes import Axes, arrange
from parsrecon.io.arrays.stored import StoredArray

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
        part = StoredArray(
            (*array.shape[:at], *array.shape[at + 1 :]),
            lambda index: array.read((*index[:at], number, *index[at:])),
        )
        return arrange(part, (*axes[:at], *axes[at + 1 :]))

    sets = [one_set(number) for number in range(1 if at is None else array.shape[at])]
    return Stack(
        (len(sets[0]), len(sets), *sets[0].shape[1:]),
        lambda index: np.stack([each[index] for each in sets], dtype=np.complex64),
    )
