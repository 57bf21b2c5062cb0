"""Tables, as rows of text, and printing them."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text

from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.reports.text import bound, coverage_text, number, percent, printable

if TYPE_CHECKING:
    from parsrecon.robustness.attack import Finding
    from parsrecon.robustness.audit import Audit

Rows = list[dict[str, str]]
_BARS = " ▁▂▃▄▅▆▇█"
_BINS = 14


def print_table(rows: Rows) -> None:
    """Each row maps headings to cells."""
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(rows[0]):
        table.add_column(heading, justify="right" if at else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row.values()))
    Console(highlight=False).print(table)


def spectra_rows(layers: Sequence[LayerSpectrum]) -> Rows:
    unfolded_top = max(layer.unfolded_singular_values[0] for layer in layers)
    true_top = max(layer.singular_values[0] for layer in layers)

    def cells(name: str, values: np.ndarray, top: float) -> dict[str, str]:
        counts, _ = np.histogram(values, _BINS, (0, top or 1))
        heights = np.ceil(counts / counts.max() * (len(_BARS) - 1)).astype(int)
        return {
            name: f"{values[-1]:.2f}-{values[0]:.2f}",
            f"{name.split()[0]},\n0 to {top:.3g}": f"│{''.join(_BARS[at] for at in heights)}│",
        }

    return [
        {
            "layer": layer.name,
            **cells("unfolded\nmatrix", layer.unfolded_singular_values, unfolded_top),
            **cells("true\nconvolution", layer.singular_values, true_top),
            "proved\nnorm": bound(layer.norm),
        }
        for layer in layers
    ]


def _gain(found: "Finding") -> str:
    return number(found.gain) + " (approx. gradient)" * found.approximate_gradient


def _falls(audit: "Audit") -> str:
    if audit.sampling is None:
        return "-"
    return "yes" if audit.sampling.falls else "no"


def finding_rows(findings: Sequence["Finding"]) -> Rows:
    """The thesis's Table 6.1, with random noise and the proved bound beside it."""
    return [
        {
            "slice": str(found.slice),
            "budget": percent(found.budget),
            "k-space\nchange": number(found.perturbation_norm, ".3g"),
            "image\nchange": number(found.gain * found.perturbation_norm, ".3g"),
            "gain\nfound": _gain(found),
            "gain of\nnoise": number(found.noise_gain),
            "proved\nbound": bound(found.scan_gain_bound),
            "PSNR\nclean": number(found.psnr_clean),
            "PSNR\nattacked": number(found.psnr_attacked),
        }
        for found in findings
    ]


def audit_rows(audits: Sequence["Audit"]) -> Rows:
    return [
        {
            "method": audit.worst.method,
            "PSNR": number(audit.worst.psnr_clean),
            "gain\nfound": _gain(audit.worst),
            "proved\nbound": bound(audit.worst.scan_gain_bound),
            "local\ngain": number(audit.local.spectrum.singular_values[0]),
            "noise\nlevel" if audit.g_factor is None else "g-factor": number(
                audit.g_factor or audit.local.typical_noise
            ),
            "detail\nkept": f"{audit.detail_recovered:.0%}",
            "worse with\nmore data": _falls(audit),
        }
        for audit in audits
    ]


def detail_rows(audits: Sequence["Audit"]) -> Rows:
    """The share of each detail's contrast that came back."""
    return [
        {"detail": f"{detail.kind}, {detail.size} px, {percent(detail.contrast)} contrast"}
        | {audit.worst.method: f"{audit.details[at].recovered:.0%}" for audit in audits}
        for at, detail in enumerate(audits[0].details)
    ]


def coverage_lines(findings: Sequence["Finding"]) -> list[str]:
    """What each method's bound covers, to stand under a table of findings."""
    lines = (
        f"The bound of {found.method} holds {coverage_text(found.bound_assumes)}"
        + ("." if found.scan_gain_bound == found.gain_bound else ", up to the budget.")
        for found in findings
        if found.scan_gain_bound is not None
    )
    exceeded = (
        f"The gain of {found.method} is above its bound, as the attack changed the calibration "
        "block. Give --maps to hold the calibration fixed."
        for found in findings
        if found.gain > (found.scan_gain_bound or math.inf)
        and "calibration block" in " ".join(found.bound_assumes)
    )
    return list(dict.fromkeys([*lines, *exceeded]))
