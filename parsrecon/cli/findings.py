"""What the commands that measure a gain share: their JSON, their report and their gate."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

from parsrecon.batches.files import REMOVE_OR_FORCE, check_free, starts_with_mark
from parsrecon.batches.targets import Targets
from parsrecon.cli.options import ANY_PATH, FiniteRange, numbers, option_group
from parsrecon.cli.output import Printer, Row
from parsrecon.errors import SettingError
from parsrecon.io.atomic import together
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


def _title() -> str:
    return f"parsrecon {click.get_current_context().info_name}"


@dataclass(frozen=True)
class Outcome:
    report: Path | None
    fail_above: float | None

    def check(self, targets: Targets) -> None:
        """A resumed run replaces its earlier report, since it writes every section again."""
        if not self.report:
            return
        if self.report.suffix.lower() not in (".html", ".htm"):
            raise SettingError("a report's name ends in .html")
        if targets.skip_existing:
            is_ours = starts_with_mark(self.report, f"<title>{_title()}</title>")
            check_free(self.report, is_ours, REMOVE_OR_FORCE)
        else:
            check_free(self.report, targets.force)

    @cached_property
    def page(self) -> "Page":
        from parsrecon.reports.page import Page

        return Page(_title())

    def finish(self, rows: list[Row], printer: Printer, targets: Targets) -> None:
        """Save the report, and exit with 3 if a gain is past the limit."""
        if self.report:
            for row in rows:
                if "error" in row:
                    self.page.add_failure(Path(row["input"]).name, row["error"])
            with together([self.report], lambda: self.check(targets)):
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
            # A gain that is not a number must not pass.
            gain = max(math.inf if math.isnan(row["gain"]) else row["gain"] for row in group)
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
        type=FiniteRange(0),
        metavar="GAIN",
        help="Exit with 3 if a larger gain is found.",
    ),
)
