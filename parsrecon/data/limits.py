"""The sizes past which input is refused, before anything is allocated."""

import math

from parsrecon.errors import InputError

MAX_SIDE = 4096
MAX_SAMPLES = 1 << 24
"""Of one coil and one slice, along a trajectory."""
MAX_COILS = 128
MAX_SLICES = 100_000
MAX_READ_BYTES = 4 << 30
"""The most that is read at once: a slice of a streamed file, or the whole of any other."""


def check_bytes(shape: tuple[int, ...], item_bytes: int = 8) -> None:
    """Refuse an array that is too large to read at once."""
    if math.prod(shape) * item_bytes > MAX_READ_BYTES:
        raise InputError(
            f"an array of shape {shape} is past the limit of {MAX_READ_BYTES >> 30} GiB read at "
            "once; split it, or store it as HDF5 slices"
        )


def check_readouts_shape(shape: tuple[int, ...]) -> None:
    """Refuse (slice, coil, readout, sample) sizes that are empty or past a limit."""
    check_scan_shape((*shape[:2], 1, 1))
    if not 1 <= (count := math.prod(shape[2:])) <= MAX_SAMPLES:
        raise InputError(f"a slice has {count} samples, and 1 to {MAX_SAMPLES} are allowed")
    check_bytes(shape[1:])


def check_scan_shape(shape: tuple[int, ...]) -> None:
    """Refuse (slice, coil, row, column) sizes that are empty or past a limit."""
    limits = {"slices": MAX_SLICES, "coils": MAX_COILS, "rows": MAX_SIDE, "columns": MAX_SIDE}
    for size, (name, limit) in zip(shape, limits.items(), strict=True):
        if not 1 <= size <= limit:
            raise InputError(f"it has {size} {name}, and 1 to {limit} are allowed; check --axes")
    check_bytes(shape[1:])
