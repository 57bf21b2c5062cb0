"""What a user may choose of a picture. This loads no library, so that help stays quick."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from parsrecon.errors import SettingError

ROTATIONS = ("0", "90", "180", "270", "stored")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Display:
    """How pictures are drawn. By default they show tissue, the way a radiologist expects it.

    `window` is `"WHITE"` or `"BLACK:WHITE"`, in the image's units or, with a `%` at the end, as
    shares of its peak. `rotate` is a further turn clockwise, in degrees, or `"stored"` for the
    array's own rows and columns.

    >>> Display("10:50%").levels(peak=200)
    (20.0, 100.0)
    """

    window: str | None = None
    rotate: int | str = 0

    def __post_init__(self) -> None:
        if str(self.rotate) not in ROTATIONS:
            raise SettingError(f"a rotation is one of {', '.join(ROTATIONS)}")
        self.levels(1)

    def levels(self, peak: float) -> tuple[float, float] | None:
        """Black and white, if they were chosen."""
        if self.window is None:
            return None
        found = re.fullmatch(rf"(?:({_NUMBER})%?[:,])?({_NUMBER})(%?)", str(self.window))
        if not (found and float(found[1] or 0) < float(found[2]) < float("inf")):
            raise SettingError(
                f"the window {self.window!r} is not like 800, 100:800 or 50%, with black first"
            )
        unit = peak / 100 if found[3] else 1
        return float(found[1] or 0) * unit, float(found[2]) * unit

    @property
    def settings(self) -> dict[str, Any]:
        """Those that are not the defaults."""
        return {
            name: str(value)
            for name, value in asdict(self).items()
            if str(value) != str(getattr(Display, name))
        }
