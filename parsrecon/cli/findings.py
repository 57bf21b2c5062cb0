"""What the commands that measure a gain share: their options, their report and their gate."""

import math
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import click

from parsrecon.batches.run_files import page_title, report_file
from parsrecon.batches.targets import Targets
from parsrecon.cli.options import (
    ANY_PATH,
    Decorator,
    FiniteRange,
    Pattern,
    numbers,
    option_group,
    single_option,
)
from parsrecon.cli.output import Printer
from parsrecon.reports.rows import Row
from parsrecon.reports.text import printable, search_label

if TYPE_CHECKING:
    from parsrecon.reports.page import Page

BUDGETS = numbers(float, "0.01 or 0.001,0.01")
_REGION = Pattern(
    "A:B,C:D", r"(\d+):(\d+),(\d+):(\d+)", lambda *edges: tuple(map(int, edges)), "100:140,90:150"
)


def objective_options(default: str, more_help: str = "") -> Decorator:
    objective = click.option(
        "--objective",
        type=click.Choice(["change", "magnitude", "error"]),
        default=default,
        help="What the search maximises: the change of the complex image, that of the magnitude "
        f"image, or the error against the reference.{more_help}",
    )
    region = single_option(
        "--region",
        type=_REGION,
        help="Count only rows A to B - 1 and columns C to D - 1 of the stored image.",
    )
    return lambda command: objective(region(command))


def _command() -> str:
    return str(click.get_current_context().info_name)


@dataclass(frozen=True)
class Outcome:
    report: Path | None
    fail_above: float | None

    def check(self, targets: Targets) -> None:
        if self.report:
            report_file(self.report, targets, _command()).check()

    @cached_property
    def page(self) -> Page:
        from parsrecon.reports.page import Page

        return Page(page_title(_command()))

    def finish(self, rows: list[Row], printer: Printer, targets: Targets) -> None:
        """Save the report, and exit with 3 if a gain is past the limit."""
        if self.report:
            self.page.add_failures(rows)
            report_file(self.report, targets, _command()).save(self.page.html())
            printer.note(f"wrote {self.report}")
        if self.fail_above is None:
            return
        groups: dict[tuple[str, str], list[Row]] = {}
        for row in rows:
            if "gain" in row:
                groups.setdefault((row["input"], row["method"]), []).append(row)
        has_tripped = False
        for (name, method), group in groups.items():
            found = [each for row in group for each in row.get("attacks", [row])]
            gains = [each[key] for each in found for key in ("gain", "magnitude_gain")]
            # A gain that is not a number must not pass.
            gain = max(math.inf if math.isnan(gain) else gain for gain in gains)
            tried = sorted({at for row in group for at in row.get("slices", [row["slice"]])})
            has_tripped |= gain > self.fail_above
            verdict = "is above" if gain > self.fail_above else "is within"
            line = f"{name}: {method}: gain {gain:.2f}{search_label(group[0])} {verdict}"
            line += f" {self.fail_above:g}"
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
        help="Exit with status 3 if a gain above this is found.",
    ),
)
