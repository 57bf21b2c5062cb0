"""What the commands that measure a gain share: their JSON, their report and their gate."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

from parsrecon.cli.options import ANY_PATH, numbers, option_group
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.targets import check_free
from parsrecon.errors import SettingError
from parsrecon.reports.text import printable

if TYPE_CHECKING:
    from parsrecon.reports.page import Page
    from parsrecon.robustness.attack import Finding
    from parsrecon.robustness.audit import LocalGains

_FINDING_KEYS = (
    "method",
    "slice",
    "budget",
    "gain",
    "magnitude_gain",
    "noise_gain",
    "gain_bound",
    "scan_gain_bound",
    "bound_assumes",
    "gradient_steps",
    "approximate_gradient",
    "psnr_clean",
    "psnr_attacked",
    "perturbation_norm",
    "transferred_from",
)
BUDGETS = numbers(float, "0.01 or 0.001,0.01")


def finding_row(found: "Finding") -> Row:
    return {key: getattr(found, key) for key in _FINDING_KEYS}


def local_row(local: "LocalGains") -> Row:
    return {
        "jacobian_singular_values": local.spectrum.singular_values,
        "noise_amplification": local.typical_noise,
        "noise_amplification_p99": local.worst_noise,
    }


@dataclass(frozen=True)
class Outcome:
    report: Path | None
    fail_above: float | None

    def check(self, force: bool) -> None:
        """Before any work."""
        if self.report:
            if self.report.suffix.lower() not in (".html", ".htm"):
                raise SettingError("a report's name ends in .html")
            check_free(self.report, force)

    @cached_property
    def page(self) -> "Page":
        from parsrecon.reports.page import Page

        return Page(f"parsrecon {click.get_current_context().info_name}")

    def finish(self, rows: list[Row], printer: Printer) -> None:
        """Save the report, and exit with 3 if a gain is past the limit."""
        if self.report:
            for row in rows:
                if "error" in row:
                    self.page.add_failure(Path(row["input"]).name, row["error"])
            self.page.save(self.report)
            printer.note(f"wrote {self.report}")
        if self.fail_above is None:
            return
        groups: dict[tuple[str, str], list[Row]] = {}
        for row in rows:
            if "gain" in row:
                groups.setdefault((row["input"], row["method"]), []).append(row)
        has_tripped = False
        for (name, method), group in groups.items():
            gain = max(row["gain"] for row in group)
            tried = sorted({at for row in group for at in row.get("slices", [row["slice"]])})
            has_tripped |= gain > self.fail_above
            verdict = "is above" if gain > self.fail_above else "is within"
            line = f"{name}: {method}: gain {gain:.2f} {verdict} {self.fail_above:g}"
            click.echo(printable(f"{line}; slices tried: {', '.join(map(str, tried))}"), err=True)
        if has_tripped:
            click.get_current_context().exit(3)


outcome_options = option_group(
    "outcome",
    Outcome,
    click.option("--report", type=ANY_PATH, help="Write an HTML page that opens offline."),
    click.option(
        "--fail-above",
        type=click.FloatRange(0),
        metavar="GAIN",
        help="Exit with 3 if a larger gain is found.",
    ),
)
