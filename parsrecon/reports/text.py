"""Numbers and users' text, as they are shown."""

import math
from collections.abc import Iterable, Mapping
from decimal import ROUND_CEILING, Context
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from parsrecon.data.metrics import Scores
    from parsrecon.methods.base import Reconstructor
    from parsrecon.robustness.audit import LocalGains


SPENDING_TITLE = "How the stages spend the bound L"
SPENDING_RULE = (
    "A stage multiplies L² by the square of its denoiser's bound. Its data step τ then adds "
    "τ / (2 - τ)."
)


def printable(text: object) -> str:
    """With control characters spelled out, so that a file's name cannot steer a terminal."""
    if (text := str(text)).isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def number(value: float | None, style: str = ".2f") -> str:
    return "-" if value is None or math.isnan(value) else format(value, style)


def percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def bound(value: float | None) -> str:
    """Rounded up, so that what is shown is still a bound."""
    if value is None or not math.isfinite(value):
        return "none"
    return format(float(Context(4, ROUND_CEILING).create_decimal(repr(value))), ".4g")


def coverage_text(assumptions: Iterable[str]) -> str:
    """Which pairs of scans a bound holds for, as the end of a sentence."""
    conditions = [line for line in assumptions if line != "exact arithmetic"]
    if len(conditions) > 1:
        conditions = [", ".join(conditions[:-1]), conditions[-1]]
    return f"for any error in the measured samples, if {' and '.join(conditions)}"


def bound_text(gain_bound: float | None, assumptions: Iterable[str]) -> str:
    return f"proved gain bound {bound(gain_bound)}, {coverage_text(assumptions)}"


def method_bound_sentences(method: Reconstructor) -> list[str]:
    """A method's bound and all that it covers, with no scan at hand. They have no full stops."""
    if not (proof := method.certificate):
        return ["no bound is proved"]
    sentences = [bound_text(proof.gain_bound, ["the mask is the same", *proof.scale_assumptions])]
    if method.sets != 0:
        sentences.append(
            "With several coils, the maps must be given, or the error must spare the calibration "
            "block at the centre of k-space"
        )
        if method.chooses_gain:
            sentences.append("Several coils get a higher bound, unless you give --max-gain")
    return sentences


def method_bound_text(method: Reconstructor) -> str:
    return ". ".join(method_bound_sentences(method))


def scores_text(scores: Scores) -> str:
    psnr, ssim, nmse = number(scores.psnr), number(scores.ssim, ".4f"), number(scores.nmse, ".4g")
    return f"PSNR {psnr} dB, SSIM {ssim}, NMSE {nmse}"


def quality_text(psnr: float | None, ssim: float | None) -> str:
    """A second line for a picture's title."""
    return "" if psnr is None else f"\nPSNR {number(psnr, '.1f')} dB, SSIM {number(ssim, '.3f')}"


def search_label(finding: Mapping[str, Any]) -> str:
    """It marks a gain that a weaker search found."""
    if finding["is_black_box"] and not finding["transferred_from"]:
        return " (black box)"
    return " (approx. gradient)" * finding["approximate_gradient"]


def local_text(local: LocalGains) -> str:
    noise = (
        f"noise in tissue {local.typical_noise:.2f} on average, {local.worst_noise:.2f} at the "
        "99th percentile"
    )
    if not local.spectrum:
        return noise
    values = ", ".join(map(number, local.spectrum.singular_values))
    return f"leading singular values of the Jacobian at least {values}; {noise}"
