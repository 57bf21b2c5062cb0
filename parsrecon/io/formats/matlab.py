"""MATLAB files before version 7.3, which is HDF5."""

import functools
from collections.abc import Sequence
from pathlib import Path

from parsrecon.data.scan import Scan
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.arrays.stored import Arrays, StoredArray
from parsrecon.io.formats.driver import Driver
from parsrecon.io.isolation.matlab import list_arrays, load_array
from parsrecon.io.isolation.worker import isolated
from parsrecon.io.layouts.named import named_scan


class Matlab5(Driver):
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        return named_scan(self.read_arrays(files[0]), files[0], "MATLAB", options)

    def read_arrays(self, path: Path) -> Arrays:
        path = path.absolute()
        return {
            name: StoredArray.whole(
                shape, functools.partial(isolated, load_array, path, name, shape), dtype
            )
            for name, (shape, dtype) in isolated(list_arrays, path).items()
        }
