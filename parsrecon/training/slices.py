"""A slice to train on, which is read only when it is needed."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from parsrecon.data.scan import Scan

COILS = 8
"""Every example with coils has this many, some of them silent, so that few shapes are compiled."""
PHANTOM_SHAPE = (192, 192)
_SIZE_RATIO = 1.25


@dataclass(frozen=True)
class TrainingSlice:
    load: Callable[[], np.ndarray]
    """(row, column): real for a magnitude image, complex where the phase is the scan's own."""
    file: str
    subject: str
    load_coils: Callable[[], np.ndarray] | None = None
    """(coil, row, column) images, for a fully sampled scan with several coils."""
    content: str = ""
    """Tells it from a slice of other data, without a path."""
    is_cartesian: bool = True
    load_undersampled: Callable[[], Scan | None] | None = None
    """For a slice with no true image: it alone, calibrated. None if it cannot be used."""
    shape: tuple[int, ...] = PHANTOM_SHAPE
    """Of its image."""
    is_validated_on: bool = False
    """Some of its samples are reserved for validation, and training must not see them."""


def data_fingerprint(*parts: Sequence[TrainingSlice]) -> str:
    contents = [[item.content for item in part] for part in parts]
    return hashlib.sha256(json.dumps(contents).encode()).hexdigest()[:16]


def common_sizes(sizes: Iterable[int]) -> dict[int, int]:
    """For each size, one of a few that is at most a fifth smaller. Each shape costs a compilation.

    >>> common_sizes([372, 128, 368, 320])
    {128: 128, 320: 320, 368: 320, 372: 320}
    """
    common, smallest = {}, 0
    for size in sorted(set(sizes)):
        smallest = common[size] = size if size > _SIZE_RATIO * smallest else smallest
    return common
