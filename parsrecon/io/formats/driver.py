"""What a format's module provides. It overrides only what its format can do."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from parsrecon.data.display import Display
from parsrecon.data.geometry import Geometry
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.arrays.stored import Arrays
from parsrecon.io.provenance import LateRecord, Record


@dataclass(frozen=True)
class Planes:
    """Images, or one mask, to write."""

    name: str
    """Of the array, in a format that names them."""
    values: Stack | np.ndarray
    """A (slice, row, column) stack to load once and in order, or one (row, column) array."""
    dtype: type
    geometry: Geometry
    display: Display | None = None
    """For a picture."""

    @property
    def stack(self) -> Stack:
        return self.values if isinstance(self.values, Stack) else Stack.repeat(self.values, 1)


class Driver:
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        """`files` has one path, unless the format is a series."""
        raise NotImplementedError

    def read_arrays(self, path: Path) -> Arrays:
        """The file's numeric arrays as they are stored. Masks and coil maps are read from these."""
        raise InputError("its format holds no masks and no coil maps")

    def read_record(self, path: Path) -> Record:
        """Empty if another program wrote the file, or the format has no room for one."""
        return {}

    def series_id(self, path: Path) -> str | None:
        """The same for all the files of one scan, in a series. None for a file that is in none."""
        raise NotImplementedError

    def write_planes(self, path: Path, planes: Planes, record: LateRecord) -> None:
        raise NotImplementedError

    def write_scan(self, path: Path, scan: Scan, record: LateRecord) -> None:
        raise NotImplementedError
