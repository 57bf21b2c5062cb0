"""Siemens' `.dat` files."""

from collections.abc import Sequence
from pathlib import Path

from parsrecon.data.scan import Scan
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.formats.driver import Driver
from parsrecon.io.siemens.scan import siemens_scan


class Siemens(Driver):
    def read_scan(self, files: Sequence[Path], options: ReadOptions) -> Scan:
        return siemens_scan(files[0].absolute(), options)
