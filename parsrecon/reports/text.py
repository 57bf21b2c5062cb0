"""Numbers and users' text, as they are shown."""

import math
from decimal import ROUND_CEILING, Context
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from parsrecon.core.metrics import Scores


def printable(text: object) -> str:
    """With control characters spelled out, so that a file's name cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def number(value: float | None, style: str = ".2f") -> str:
    return "-" if value is None or math.isnan(value) else format(value, style)


def bound(value: float | None) -> str:
    """Rounded up, so that what is shown is still a bound."""
    if value is None or not math.isfinite(value):
        return "none"
    return format(float(Context(4, ROUND_CEILING).create_decimal(repr(value))), ".4g")


def scores_text(scores: "Scores") -> str:
    psnr, ssim, nmse = number(scores.psnr), number(scores.ssim, ".4f"), number(scores.nmse, ".4g")
    return f"PSNR {psnr} dB, SSIM {ssim}, NMSE {nmse}"
