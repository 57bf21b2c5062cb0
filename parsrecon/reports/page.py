"""Self-contained HTML reports."""

import base64
import io
from collections.abc import Sequence
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure

from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.io.atomic import replacing
from parsrecon.reports import audit_figures
from parsrecon.reports.figures import attack_figure, spectra_figure
from parsrecon.reports.tables import Rows, audit_rows, coverage_lines, detail_rows, finding_rows
from parsrecon.reports.text import bound, local_text, printable
from parsrecon.reports.verdicts import verdict
from parsrecon.robustness.attack import Finding
from parsrecon.robustness.audit import Audit, LocalGains
from parsrecon.version import VERSION


class Page:
    """Sections are added as results come in. Scans go by their names, without their folders."""

    def __init__(self, title: str) -> None:
        self._title, self._sections = title, list[dict[str, Any]]()

    def _add(
        self,
        level: int,
        heading: str,
        text: str = "",
        tables: Sequence[Rows] = (),
        figures: Sequence[Figure | Path] = (),
    ) -> None:
        pictures = [_encoded(figure) for figure in figures]
        self._sections.append(
            {
                "level": level,
                "heading": heading,
                "text": text,
                "tables": tables,
                "pictures": pictures,
            }
        )

    def add_audits(self, name: str, audits: Sequence[Audit], acceleration: float) -> None:
        slices = sorted({found.slice for found in audits[0].findings})
        text = f"Undersampled {acceleration:.3g}×. Slices tried: {', '.join(map(str, slices))}."
        self._add(2, name, text, [[verdict(audit) for audit in audits], audit_rows(audits)])
        self._add(
            3,
            "1. The worst perturbation found",
            "Each method is attacked on its own. Pictures show the largest budget.",
            [_with_methods([found for audit in audits for found in audit.findings])],
            [
                audit_figures.gain_figure([audit.curve for audit in audits]),
                attack_figure([audit.curve[-1] for audit in audits]),
            ],
        )
        self._add(
            3,
            "2. Details that the method has never seen",
            "Text and spots are added to the data. This share of their contrast comes back.",
            [detail_rows(audits)],
            [audit_figures.detail_figure(audits)],
        )
        if sampling := audits[0].sampling:
            source = (
                " The k-space is simulated from a magnitude image." if sampling.simulated else ""
            )
            text = f"Each nested mask holds the one before it, so quality should only rise.{source}"
            self._add(
                3,
                "3. More samples, and other masks",
                text,
                [],
                [audit_figures.sampling_figure(audits)],
            )
        self.add_local_gains(
            "4. Noise, and the most amplified pattern",
            [(audit.worst, audit.local) for audit in audits],
        )

    def add_local_gains(self, heading: str, results: Sequence[tuple[Finding, LocalGains]]) -> None:
        rows = [
            {"method": found.method, "for very small changes": local_text(local)}
            for found, local in results
        ]
        text = (
            "Noise is relative to a fully sampled scan's. Over √acceleration, it is the g-factor."
        )
        self._add(3, heading, text, [rows], [audit_figures.local_figure(results)])

    def add_findings(
        self, name: str, findings: Sequence[Finding], picture: Path | None = None
    ) -> None:
        """`picture` is a saved figure of findings that no longer have their images."""
        worst = max(
            (found for found in findings if not found.transferred_from),
            key=lambda found: found.gain,
        )
        curve = [f for f in findings if f.slice == worst.slice and not f.transferred_from]
        figures = [audit_figures.gain_figure([curve])] if len(curve) > 1 else []
        text = f"Worst gain found: {worst.gain:.2f}. Proved bound: {bound(worst.scan_gain_bound)}."
        text = " ".join([text, *coverage_lines(findings)])
        self._add(
            2, name, text, [_with_methods(findings)], [*figures, picture or attack_figure(findings)]
        )

    def add_layers(self, method: str, proved: str, layers: Sequence[LayerSpectrum]) -> None:
        text = f"{proved[0].upper()}{proved[1:]}."
        self._add(2, method, text, [], [spectra_figure(layers)] if layers else [])

    def add_failure(self, name: str, error: str) -> None:
        self._add(2, name, f"Not tested: {error}")

    def save(self, path: Path) -> None:
        environment = jinja2.Environment(
            autoescape=True, finalize=lambda text: printable(str(text).replace("\n", " "))
        )
        template = environment.from_string(
            resources.files(__package__).joinpath("page.html").read_text("utf-8")
        )
        with replacing(path) as partial:
            partial.write_text(
                template.render(title=self._title, sections=self._sections, version=VERSION),
                "utf-8",
            )


def _with_methods(findings: Sequence[Finding]) -> Rows:
    return [
        {
            "method": found.method
            + (
                f", replaying the attack on {found.transferred_from}"
                if found.transferred_from
                else ""
            )
        }
        | row
        for found, row in zip(findings, finding_rows(findings), strict=True)
    ]


def _encoded(figure: Figure | Path) -> str:
    if isinstance(figure, Path):
        return base64.b64encode(figure.read_bytes()).decode()
    picture = io.BytesIO()
    figure.savefig(picture, format="png", dpi=100)
    return base64.b64encode(picture.getvalue()).decode()
