"""Scanners' raw files that must be converted before they can be read."""

import os
import re
from pathlib import Path

from parsrecon.errors import InputError

# They have no signature that holds across releases. Each is known by its name and, if that is a
# common one, by a file that lies beside it.
_RAW_FILES = (
    ("GE", r".*\.7", None),
    ("Philips", r".*\.(raw|sin)", "{stem}.lab"),
    ("Philips", r".*\.lab", "{stem}.raw"),
    ("Bruker", r"fid|ser|rawdata\.job\d+", "acqp"),
)


def needs_converting(vendor: str) -> InputError:
    return InputError(
        f"it is {vendor} raw data, which is not read directly; convert it to ISMRMRD with "
        f"{vendor.lower()}_to_ismrmrd (github.com/ismrmrd)"
    )


def raw_file_vendor(path: Path) -> str | None:
    for vendor, pattern, beside in _RAW_FILES:
        if re.fullmatch(pattern, path.name) and (
            beside is None or os.path.isfile(path.with_name(beside.format(stem=path.stem)))
        ):
            return vendor
    return None
