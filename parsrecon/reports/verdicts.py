"""An audit's row in plain words."""

import math
from typing import NamedTuple

from parsrecon.reports.rows import Row
from parsrecon.reports.text import bound, percent
from parsrecon.robustness.details import CONTRASTS, SEEN

_CLEAR_LEAD = 1
_SLIGHT_LOSS, _HEAVY_LOSS = 1, 3
"""In dB."""
_FALSE_DETAIL = CONTRASTS[1]
"""A change as strong as a plain detail could pass for one."""


class Verdict(NamedTuple):
    method: str
    headline: str
    answers: dict[str, str]


def verdict(row: Row, baseline: Row | None) -> Verdict:
    """`baseline` is zero-filling's row."""
    if "error" in row:
        return Verdict(row["method"], "Failed on this scan.", {"Why?": row["error"]})
    answers = {
        "How good is the image?": _quality(row, baseline),
        "Can a small error wreck it?": _stability(row),
        "Do small details show?": _details(row),
        "Does more data help?": _sampling(row),
    }
    return Verdict(row["method"], _headline(row, baseline), answers)


def _has_score(row: Row | None) -> bool:
    return bool(row and row["psnr"] is not None and math.isfinite(row["psnr"]))


def _headline(row: Row, baseline: Row | None) -> str:
    if row is baseline:
        return "The baseline: what was not measured is left out. It is stable, but blurred."
    shown = f"{_shown(row['details'])} of {len(row['details'])} small details show."
    limit = (
        "Its gain has no proved limit."
        if row["scan_gain_bound"] is None
        else "Its gain has a proved limit."
    )
    if max(row["gain"], row["magnitude_gain"]) > (row["scan_gain_bound"] or math.inf):
        limit = "Its proved limit does not cover this attack."
    attack = f"A {percent(row['budget'])} {'black-box ' * row['is_black_box']}attack"
    is_false = row["local_change"] >= _FALSE_DETAIL
    false = f"{attack} can draw a false detail."
    if not (baseline and _has_score(row) and _has_score(baseline)):
        grew = f"{attack} grew {row['magnitude_gain']:.1f} times."
        return f"{shown} {false if is_false else grew} {limit}"
    lead, loss = row["psnr"] - baseline["psnr"], row["psnr"] - row["psnr_attacked"]
    quality = (
        "Better" if lead > _CLEAR_LEAD else "Worse" if lead < -_CLEAR_LEAD else "Hardly different"
    )
    harm = "little" if loss < _SLIGHT_LOSS else "some" if loss < _HEAVY_LOSS else "much"
    joint = "from" if abs(lead) <= _CLEAR_LEAD else "than"
    effect = false if is_false else f"{attack} did {harm} harm."
    return f"{quality} {joint} zero-filling. {shown} {effect} {limit}"


def _quality(row: Row, baseline: Row | None) -> str:
    if not _has_score(row):
        return "There is no reference to score against."
    text = f"PSNR {row['psnr']:.1f} dB, SSIM {row['ssim']:.3f}."
    if baseline and row is not baseline:
        text += f" Zero-filling has {baseline['psnr']:.1f} dB and {baseline['ssim']:.3f}."
    return text


def _stability(row: Row) -> str:
    text = (
        f"The worst {percent(row['budget'])} error found changed the image "
        f"{row['magnitude_gain']:.1f} times as much as the data; noise of that size, "
        f"{row['magnitude_noise_gain']:.1f} times."
    )
    if _has_score(row):
        text += (
            f" The most harmful left {row['psnr_attacked']:.1f} dB and SSIM "
            f"{row['ssim_attacked']:.3f}."
        )
    text += f" In one place the image changed by {row['local_change']:.0%} of white."
    if row["is_black_box"]:
        text += " It has no gradient, so it was attacked as a black box, which is weaker."
    if row["approximate_gradient"]:
        text += " The search had only an approximate gradient."
    if row["scan_gain_bound"] is None:
        return f"{text} A worse error may exist."
    limit = bound(row["scan_gain_bound"])
    return f"{text} The gain is proved to be at most {limit}, on the terms below."


def _shown(details: list[Row], key: str = "recovered") -> int:
    return sum(detail[key] >= SEEN for detail in details)


def _details(row: Row) -> str:
    texts, spots = ([d for d in row["details"] if d["kind"] == kind] for kind in ("text", "spot"))
    text = (
        f"{_shown(texts)} of {len(texts)} words can be read, and {_shown(spots)} of {len(spots)} "
        "spots stand out."
    )
    if texts[0]["in_reference"] is None:
        return text
    words, marks = (_shown(details, "in_reference") for details in (texts, spots))
    return f"{text} The reference shows {words} and {marks}."


def _sampling(row: Row) -> str:
    if not (sampling := row["sampling"]):
        return "Not tested: that needs a fully sampled scan or a reference."
    refused = "".join(f" Under some masks it gave no image: {r}." for r in sampling["refusals"][:1])
    if sampling["falls"]:
        return f"Not always. With the {'; '.join(sampling['falls'])}.{refused}"
    if refused:
        return f"No fall was seen.{refused}"
    first, *_, last = sampling["accelerations"]
    return f"Yes, at every step from {first}× to {last}×."
