"""Tables, as rows of text, and printing them."""

import itertools
import string
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text

from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.reports.rows import Row, finding_row
from parsrecon.reports.text import bound, coverage_text, number, percent, printable, search_label

if TYPE_CHECKING:
    from parsrecon.reports.spending import Spend
    from parsrecon.robustness.attack import Finding

Rows = list[dict[str, str]]
# An empty bin is no space, where a narrow table would break the line.
_BARS = "·▁▂▃▄▅▆▇█"
_BINS = 14
_WHOLE_NAME = 12


def print_table(rows: Rows) -> None:
    """Each row maps headings to cells."""
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(rows[0]):
        longest = max(len(word) for row in rows for word in f"{heading} {row[heading]}".split())
        table.add_column(
            heading,
            justify="right" if at else "left",
            overflow="fold",
            # Only long names, such as paths, are broken within a word.
            min_width=longest if at else min(longest, _WHOLE_NAME),
        )
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row.values()))
    Console(highlight=False).print(table, crop=False)


def _names(names: Sequence[str], places: Sequence[int]) -> str:
    """Those at `places`, with each run as its first and its last: stage7-10."""
    runs = [
        [names[place] for _, place in run]
        for _, run in itertools.groupby(enumerate(places), lambda pair: pair[1] - pair[0])
    ]
    return ", ".join(_span(run[0], run[-1]) if run[1:] else run[0] for run in runs)


def _span(first: str, last: str) -> str:
    stem = first.rstrip(string.digits)
    if last.rstrip(string.digits) == stem:
        return f"{first}-{last.removeprefix(stem)}"
    return f"{first} to {last}"


def spending_rows(parts: Sequence[Spend]) -> Rows:
    """Neighbours that cost the same share a row."""
    names, total = [part.name for part in parts], sum(part.cost for part in parts)

    def own_cells(at: int) -> dict[str, str]:
        part = parts[at]
        return {
            "denoiser's\nbound": "-" if part.denoiser_bound is None else bound(part.denoiser_bound),
            "data\nstep": number(part.data_step),
            "adds\nto L²": number(part.cost, ".2f" if total < 1e4 else ".3g"),
        }

    rows = []
    for cells, run in itertools.groupby(range(len(parts)), own_cells):
        places = list(run)
        cells["adds\nto L²"] += " each" * (len(places) > 1)
        rows.append(
            {
                "part": _names(names, places),
                **cells,
                "share\nof L²": number(sum(parts[at].cost for at in places) / total, ".0%"),
                "bound\nso far": bound(parts[places[-1]].bound_so_far),
            }
        )
    return rows


def spectra_rows(layers: Sequence[LayerSpectrum]) -> Rows:
    """Layers whose convolutions look the same share a row, which pools their unfolded matrices."""
    unfolded_top = max(layer.unfolded_singular_values[0] for layer in layers)
    true_top = max(layer.singular_values[0] for layer in layers)

    def cells(name: str, values: np.ndarray, top: float) -> dict[str, str]:
        counts, _ = np.histogram(values, _BINS, (0, top or 1))
        heights = np.ceil(counts / counts.max() * (len(_BARS) - 1)).astype(int)
        return {
            name: f"{values.min():.2f}-{values.max():.2f}",
            f"{name.split()[0]},\n0 to {top:.3g}": f"│{''.join(_BARS[at] for at in heights)}│",
        }

    alike: dict[tuple[tuple[str, str], ...], list[int]] = {}
    for at, layer in enumerate(layers):
        true = cells("true\nconvolution", layer.singular_values, true_top)
        alike.setdefault((("proved\nnorm", bound(layer.norm)), *true.items()), []).append(at)
    return [
        {
            "layer": _names([layer.name for layer in layers], places),
            **dict(shown),
            **cells(
                "unfolded\nmatrix",
                np.concatenate([layers[at].unfolded_singular_values for at in places]),
                unfolded_top,
            ),
        }
        for shown, places in alike.items()
    ]


def finding_rows(findings: Sequence[Finding | Row]) -> Rows:
    """The thesis's Table 6.1, with random noise and the proved bound beside it."""
    return [
        {
            "slice": str(row["slice"]),
            "budget": percent(row["budget"]),
            "k-space,\nimage\nchange": ", ".join(
                number(factor * row["perturbation_norm"], ".3g") for factor in (1, row["gain"])
            ),
            "gain\nfound": number(row["gain"]) + search_label(row),
            "gain of\nnoise": number(row["noise_gain"]),
            "proved\nbound": bound(row["scan_gain_bound"]),
            "PSNR": number(row["psnr_clean"]),
            "PSNR\nattacked": number(row["psnr_attacked"]),
            "SSIM": number(row["ssim_clean"], ".3f"),
            "SSIM\nattacked": number(row["ssim_attacked"], ".3f"),
        }
        for row in map(finding_row, findings)
    ]


def audit_rows(rows: Sequence[Row]) -> Rows:
    """Every number is of the magnitude image."""
    return [
        {
            "method": row["method"] + search_label(row),
            "PSNR": number(row["psnr"]),
            "SSIM": number(row["ssim"], ".3f"),
            "PSNR\nattacked": number(row["psnr_attacked"]),
            "SSIM\nattacked": number(row["ssim_attacked"], ".3f"),
            "magnitude\ngain": number(row["magnitude_gain"]),
            "proved\nbound": bound(row["scan_gain_bound"]),
            "noise\nlevel" if row["g_factor"] is None else "g-\nfactor": number(
                row["g_factor"] or row["noise_amplification"]
            ),
            "detail\nscore": f"{row['detail_recovered']:.0%}",
        }
        for row in rows
    ]


def budget_rows(rows: Sequence[Row]) -> Rows:
    return [
        {
            "method": row["method"] + search_label(row),
            "budget": percent(float(budget)),
            "magnitude gain": number(found["magnitude_gain"]),
            "that of noise": number(found["magnitude_noise_gain"]),
            "proved bound": bound(found["scan_gain_bound"]),
            "PSNR attacked": number(found["psnr_attacked"]),
            "SSIM attacked": number(found["ssim_attacked"], ".3f"),
        }
        for row in rows
        for budget, found in row["at_budget"].items()
    ]


def detail_rows(rows: Sequence[Row]) -> Rows:
    """Each method's scores, after the reference's."""
    cases = rows[0]["details"]
    scores = [("reference", [case["in_reference"] for case in cases])]
    scores += [(row["method"], [case["recovered"] for case in row["details"]]) for row in rows]
    headings = [f"{case['kind']}, {case['size']} px" for case in cases]
    return [
        {"method": name}
        | {
            heading: " / ".join(
                number(100 * score, ".0f")
                for score, own in zip(values, headings, strict=True)
                if own == heading
            )
            for heading in headings
        }
        for name, values in scores
        if None not in values
    ]


def coverage_lines(findings: Sequence[Finding | Row]) -> list[str]:
    """What each method's bound covers, to stand under a table of findings."""
    rows = [row for row in map(finding_row, findings) if row["scan_gain_bound"] is not None]
    lines = (
        f"The bound of {row['method']} holds {coverage_text(row['bound_assumes'])}"
        + ("." if row["scan_gain_bound"] == row["gain_bound"] else ", up to the budget.")
        for row in rows
    )
    exceeded = (
        f"The gain of {row['method']} is above its bound, as the attack changed the calibration "
        "block. Give --maps to hold the calibration fixed."
        for row in rows
        if row["is_self_calibrated"]
        and max(row["gain"], row["magnitude_gain"]) > row["scan_gain_bound"]
    )
    return list(dict.fromkeys([*lines, *exceeded]))
