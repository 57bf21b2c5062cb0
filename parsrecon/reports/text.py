"""Numbers and users' text, as they are shown."""

import math
from decimal import ROUND_CEILING, Context
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from parsrecon.data.metrics import Scores
    from parsrecon.robustness.audit import LocalGains


def printable(text: object) -> str:
    """With control characters spelled out, so that a file's name cannot steer a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def short(name: str) -> str:
    """The end of a long path, to fit a figure."""
    return printable(name if len(name) <= 28 else f"…{name[-27:]}")


def number(value: float | None, style: str = ".2f") -> str:
    return "-" if value is None or math.isnan(value) else format(value, style)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def bound(value: float | None) -> str:
    """Rounded up, so that what is shown is still a bound."""
    if value is None or not math.isfinite(value):
        return "none"
    return format(float(Context(4, ROUND_CEILING).create_decimal(repr(value))), ".4g")


def scores_text(scores: "Scores") -> str:
    psnr, ssim, nmse = number(scores.psnr), number(scores.ssim, ".4f"), number(scores.nmse, ".4g")
    return f"PSNR {psnr} dB, SSIM {ssim}, NMSE {nmse}"


def local_text(local: "LocalGains") -> str:
    values = ", ".join(map(number, local.spectrum.singular_values))
    return (
        f"leading singular values of the Jacobian at least {values}; noise in tissue "
        f"{local.typical_noise:.2f} on average, {local.worst_noise:.2f} at the 99th percentile"
    )
