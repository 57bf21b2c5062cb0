"""Arrays that lie in a file as plain bytes."""

from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.io.faults import decoding


def read_raw(
    path: Path,
    dtype: np.dtype,
    shape: tuple[int, ...],
    index: tuple[Any, ...],
    offset: int = 0,
    order: Any = "C",
) -> np.ndarray:
    """Part of one. A fresh mapping for each part keeps the pages already read from piling up."""
    with decoding():
        mapped = np.memmap(path, dtype, "r", offset, shape, order)
    return np.array(mapped[index])
