"""Turning whatever a damaged file does to a parser into one clear error."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, ParsreconError


@contextmanager
def parsing() -> Iterator[None]:
    try:
        yield
    except ParsreconError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(f"cannot read it: {os.strerror(error.errno or 0)}") from error
    # Parsers raise every kind of exception at bytes that they did not expect.
    except Exception as error:
        detail = " ".join(str(error).split())[:160] or type(error).__name__
        raise InputError(f"it is damaged or cut short ({detail}); copy it again") from error


def guarded(stack: Stack) -> Stack:
    """`stack`, with the faults that show only when a slice is loaded reported in the same way."""

    def load(index: int) -> np.ndarray:
        with parsing(), np.errstate(all="ignore"):
            values = stack.load(index)
        if not np.isfinite(values).all():
            raise InputError(
                f"slice {index} holds NaN or infinity; replace those values or use --slices"
            )
        return values

    return Stack(stack.shape, load)
