"""Files that are read or written along with another."""

import re
from pathlib import Path

_BART_PARTNERS = {".cfl": ".hdr", ".hdr": ".cfl"}


def with_companions(path: Path) -> tuple[Path, ...]:
    """`path`, then the other half of a BART pair, or the maps beside an NYU knee's k-space."""
    if partner := _BART_PARTNERS.get(path.suffix.lower()):
        return path, path.with_suffix(partner)
    if re.fullmatch(r"rawdata\d+\.mat", path.name):
        return path, path.with_name(path.name.replace("rawdata", "espirit"))
    return (path,)
