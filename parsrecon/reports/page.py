"""Self-contained HTML reports."""

import base64
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2

from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.data.view import View
from parsrecon.reports.audit_figures import local_figure
from parsrecon.reports.figures import rendered, spectra_figure
from parsrecon.reports.plots import budget_figure
from parsrecon.reports.rows import Row, finding_row
from parsrecon.reports.spending import Spend
from parsrecon.reports.summary import summarise, summary_notes, summary_rows
from parsrecon.reports.tables import (
    audit_rows,
    budget_rows,
    coverage_lines,
    detail_rows,
    finding_rows,
    spending_rows,
)
from parsrecon.reports.text import (
    SPENDING_RULE,
    SPENDING_TITLE,
    bound,
    local_text,
    percent,
    printable,
    search_label,
)
from parsrecon.reports.verdicts import verdict
from parsrecon.robustness.attack import Finding
from parsrecon.robustness.audit import LocalGains
from parsrecon.robustness.details import CONTRASTS
from parsrecon.version import VERSION

MOST_PICTURED_SCANS = 20
"""Each takes some megabytes, and a browser must still open the page."""
_BLUR = (
    "A blurry method looks quiet. Zero-filling has a low gain and little noise only "
    "because it leaves out what was not measured, and with that the fine detail. So read a "
    "method's gain and noise beside its image and its detail score, and never alone."
)
_NOISE = "Noise is relative to a fully sampled scan's. Over √acceleration, it is the g-factor."


class Page:
    """Parts are added as results come in. Scans go by their names, without their folders."""

    def __init__(self, title: str) -> None:
        self._title, self._blocks, self.audits = title, list[tuple[str, Any]](), 0

    def _add(self, kind: str, content: Any) -> None:
        if content:
            self._blocks.append((kind, content))

    def _add_picture(self, description: str, png: bytes) -> None:
        self._add("picture", (description, base64.b64encode(png).decode()))

    def add_audit(
        self, name: str, rows: Sequence[Row], baseline: Row | None, pictures: Mapping[str, bytes]
    ) -> None:
        """`rows` has each method's results or its failure, and `pictures` the figures as PNGs."""
        done = [row for row in rows if "error" not in row]
        first, self.audits = done[0], self.audits + 1
        is_pictured = self.audits <= MOST_PICTURED_SCANS
        self._add("h2", name)
        self._add("text", _scan_text(first))
        if is_pictured:
            self._add_picture("The reference, and each method's image", pictures["images"])
        self._add("verdicts", [verdict(row, baseline) for row in rows])
        self._add("table", audit_rows(done))
        self._add("text", _BLUR)
        self._add("text", " ".join(coverage_lines([a for row in done for a in row["attacks"]])))
        if not is_pictured:
            self._add("text", f"Only {MOST_PICTURED_SCANS} scans are pictured; -o saves them all.")
            return

        self._add("h3", "1. The worst error found")
        self._add("text", _attack_text(first))
        self._add_picture("Each attacked image, and its worst region", pictures["attacked"])
        self._add_picture("PSNR and gain against budget", pictures["budget"])
        self._add("table", budget_rows(done))

        self._add("h3", "2. Details that the method has never seen")
        self._add(
            "text",
            "A word or a spot is added to the data. It scores 100% if it is plain to see, and "
            "under 50% if blur, ghosts, noise or anatomy hide it. The pictures have a contrast of "
            f"{percent(CONTRASTS[1])} of white; the table, {' / '.join(map(percent, CONTRASTS))}.",
        )
        self._add_picture("Close-ups of the details", pictures["details"])
        self._add("table", detail_rows(done))

        if sampling := first["sampling"]:
            self._add("h3", "3. More samples, and other masks")
            self._add(
                "text",
                "Each nested mask holds the one before it, so quality should only rise."
                + " The k-space is simulated from a magnitude image." * sampling["simulated"],
            )
            self._add_picture("PSNR under other masks", pictures["sampling"])
        self._add("h3", f"{3 + bool(sampling)}. Noise, and the most amplified pattern")
        self._add("text", f"{_NOISE} Below 1, a method is smoothing, or leaving data out.")
        self._add_picture("Each method's noise", pictures["noise"])

    def add_summary(self, rows: Sequence[Row]) -> None:
        summary = summarise(rows)
        self._add("h2", "All scans")
        self._add("table", summary_rows(summary))
        self._add("text", " ".join(summary_notes(summary)))
        self._add_picture("Mean PSNR and gain against budget", rendered(budget_figure(rows)))

    def add_local_gains(self, found: Finding, local: LocalGains, view: View) -> None:
        self._add("h3", "Noise, and the most amplified pattern")
        self._add("text", f"For very small changes: {local_text(local)}. {_NOISE}")
        self._add_picture("The noise", rendered(local_figure([(found, local)], view)))

    def add_findings(self, name: str, findings: Sequence[Finding | Row], picture: bytes) -> None:
        rows = list(map(finding_row, findings))
        own = [row for row in rows if not row["transferred_from"]]
        worst = max(own, key=lambda row: row["gain"])
        self._add("h2", name)
        self._add_picture("The clean and the attacked image", picture)
        self._add(
            "text",
            f"Worst gain found: {worst['gain']:.2f}{search_label(worst)}. "
            f"Proved bound: {bound(worst['scan_gain_bound'])}. {' '.join(coverage_lines(rows))}",
        )
        cells = finding_rows(rows)
        self._add("table", [{"method": _method(row)} | cells[at] for at, row in enumerate(rows)])
        curve = {f"{row['budget']:g}": row for row in own if row["slice"] == worst["slice"]}
        if len(curve) > 1:
            figure = budget_figure([worst | {"psnr": worst["psnr_clean"], "at_budget": curve}])
            self._add_picture("PSNR and gain against budget", rendered(figure))

    def add_proof(
        self, method: str, proved: str, parts: Sequence[Spend], layers: Sequence[LayerSpectrum]
    ) -> None:
        self._add("h2", method)
        self._add("text", f"{proved[0].upper()}{proved[1:]}.")
        if parts:
            self._add("h3", SPENDING_TITLE)
            self._add("table", spending_rows(parts))
            self._add("text", SPENDING_RULE)
        if layers:
            self._add_picture("Each layer's singular values", rendered(spectra_figure(layers)))

    def add_failures(self, rows: Sequence[Row]) -> None:
        """Of whole scans."""
        for row in rows:
            if "error" in row and "method" not in row:
                self._add("h2", Path(row["input"]).name)
                self._add("text", f"Not tested: {row['error']}")

    def html(self) -> str:
        environment = jinja2.Environment(autoescape=True, finalize=_as_text, trim_blocks=True)
        template = environment.from_string(
            resources.files(__package__).joinpath("page.html").read_text("utf-8")
        )
        links = [(at, text) for at, (kind, text) in enumerate(self._blocks) if kind == "h2"]
        return template.render(title=self._title, blocks=self._blocks, links=links, version=VERSION)


def _as_text(value: object) -> str:
    return printable(str(value).replace("-\n", "-").replace("\n", " "))


def _method(row: Row) -> str:
    source = row["transferred_from"]
    return row["method"] + (f", replaying the attack on {source}" if source else "")


def _scan_text(row: Row) -> str:
    text = f"Slice {row['pictured_slice']}, undersampled {row['acceleration']:.3g}×."
    if len(slices := row["slices"]) > 1:
        text += (
            f" Slices {slices[0]} to {slices[-1]} were attacked: below, scores are their means "
            "and gains their highest."
        )
    if row["simulated"]:
        text += " The k-space is simulated from a magnitude image."
    if row["psnr"] is None:
        text += " The scan has no reference, so errors cannot be shown."
    return f"{text} All images share one window."


def _attack_text(row: Row) -> str:
    aims = {
        "magnitude": "the change of the magnitude image",
        "change": "the change of the complex image",
        "error": "the error against the reference",
    }
    kinds = dict.fromkeys(attack["objective"] for attack in row["attacks"])
    text = (
        "Each method is attacked on its own. The budget is the size of the error, as a share of "
        f"the data's. One search makes {', and another '.join(aims[kind] for kind in kinds)} "
        "as large as it can"
    )
    if row["region"]:
        text += ", within stored rows {} up to {} and columns {} up to {}".format(*row["region"])
    return f"{text}. The pictures show the most harmful error at the largest budget."
