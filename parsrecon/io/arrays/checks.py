"""Faults that show only when a slice is loaded."""

import numpy as np

from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.faults import parsing


def guarded(stack: Stack) -> Stack:
    """`stack`, with any fault in loading a slice, and any value that is not finite, as one line."""

    def load(index: int) -> np.ndarray:
        with parsing(), np.errstate(all="ignore"):
            values = stack.load(index)
        if not np.isfinite(values).all():
            raise InputError(
                f"slice {index} holds NaN or infinity; replace those values or use --slices"
            )
        return values

    return Stack(stack.shape, load)
