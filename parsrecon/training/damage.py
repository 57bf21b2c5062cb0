"""Training past the slices of a scan that cannot be used."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.faults import parsing


def with_bad_slices_blank(
    scan: Scan, path: Path, on_bad_slice: Callable[[int, InputError], None]
) -> Scan:
    """No example is drawn from a blank slice. The same ones are blank in a resumed run."""

    def tolerant(stack: Stack, dtype: type) -> Stack:
        def load(index: int) -> np.ndarray:
            try:
                return stack[index]
            except InputError as error:
                # Memory that runs short, or a disk that goes away, is no fault of the slice.
                if isinstance(error.__cause__, MemoryError):
                    raise
                with parsing():
                    path.open("rb").close()
                on_bad_slice(index, error)
                return np.zeros(stack.shape[1:], dtype)

        return Stack(stack.shape, load)

    return replace(
        scan,
        kspace=tolerant(scan.kspace, np.complex64),
        masks=scan.masks and tolerant(scan.masks, bool),
        reference=scan.reference and tolerant(scan.reference, np.float32),
    )
