"""Arrays that lie in a file as plain bytes."""

from pathlib import Path
from typing import IO, Any

import numpy as np

from parsrecon.io.faults import decoding


def read_raw(
    source: Path | IO[bytes] | bytes,
    dtype: np.dtype,
    shape: tuple[int, ...],
    index: tuple[Any, ...],
    offset: int = 0,
    order: Any = "C",
) -> np.ndarray:
    """Part of one. A fresh mapping for each part keeps the pages already read from piling up."""
    with decoding():
        if isinstance(source, bytes):
            whole = np.ndarray(shape, dtype, source, offset, order=order)
        else:
            whole = np.memmap(source, dtype, "r", offset, shape, order)
    return np.array(whole[index])
