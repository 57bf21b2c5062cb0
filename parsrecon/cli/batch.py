"""Running a command over many inputs, so that one bad file costs only itself."""

import statistics
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from parsrecon.backend.threads import in_parallel, usable_cores, using_cores
from parsrecon.batches.attempts import Attempt, Work, attempt, settle
from parsrecon.batches.files import Paths, check_apart
from parsrecon.batches.targets import Product, Targets
from parsrecon.cli.findings import Outcome
from parsrecon.cli.options import ANY_PATH, Pattern, option_group
from parsrecon.cli.output import Held, Printer, complain, holding_output, release
from parsrecon.cli.streams import names_on_stdin
from parsrecon.cli.table import Table
from parsrecon.errors import InputError, ParsreconError, SettingError
from parsrecon.reports.csv_text import csv_text
from parsrecon.reports.rows import Row
from parsrecon.reports.summary import finite
from parsrecon.reports.text import percent, search_label

if TYPE_CHECKING:
    from parsrecon.batches.job import Job
    from parsrecon.io.discovery import Source

# With fewer, one large file could leave the other cores idle, so they share each file's slices.
_INPUTS_FOR_EACH_CORE = 4
_AVERAGED = {
    "psnr": "PSNR {:.2f} dB",
    "ssim": "SSIM {:.4f}",
    "nmse": "NMSE {:.4g}",
    "gain": "gain {:.2f}",
}
_NO_OUTCOME = Outcome(report=None, fail_above=None)


@dataclass(frozen=True)
class Batch:
    inputs: tuple[str, ...]
    null: bool
    shard: tuple[int, int]
    csv: Path | None
    jobs: int | None

    def __post_init__(self) -> None:
        if not 0 <= self.shard[0] < self.shard[1]:
            raise SettingError("--shard I/N counts from 0, so I must be below N")

    def find(self, leave_out: Path | None = None) -> list[Source]:
        from parsrecon.io.discovery import find_sources

        paths = [
            path
            for given in self.inputs
            for path in (names_on_stdin(self.null) if given == "-" else [given])
        ]
        if not (sources := find_sources(paths, leave_out)):
            raise InputError(f"no scans were found in {', '.join(self.inputs)}")
        return sources

    def sources(self, also_read: Paths, outcome: Outcome = _NO_OUTCOME) -> list[Source]:
        """For a command that writes no file for each input."""
        from parsrecon.batches.plan import source_files

        sources = self.find()
        check_apart([*source_files(sources), *also_read], [self.csv, outcome.report])
        return sources

    def plan(
        self, targets: Targets, product: Product, also_read: Paths, outcome: Outcome = _NO_OUTCOME
    ) -> dict[Source, Job]:
        from parsrecon.batches.plan import plan_jobs

        sources = self.find(targets.folder)
        jobs = plan_jobs(sources, targets, product, also_read, [self.csv, outcome.report])
        return {job.source: job for job in jobs}

    def run(
        self,
        sources: list[Source],
        work: Work,
        printer: Printer,
        targets: Targets,
        outcome: Outcome = _NO_OUTCOME,
        side_by_side: bool = True,
        close: Callable[[list[Row]], None] | None = None,
    ) -> None:
        """`work` prints its own results, and returns them.

        With `side_by_side`, many inputs get a core each. What they print still comes in order.
        `close` gets all the rows, and takes the place of the closing means.
        """
        own = sources[self.shard[0] :: self.shard[1]]
        table = self.csv and Table(self.csv, targets, "input,", tuple(s.path for s in own))
        if table:
            table.check()
        outcome.check(targets)

        def on_failure(row: Row, error: ParsreconError) -> None:
            complain(f"{row['input']}: {error}")
            printer.result(row)

        scans = list(
            settle(
                zip(own, self._results(own, work, printer, side_by_side), strict=True),
                on_failure,
                lambda source, error: printer.note(f"{source.path}: passed over: {error}"),
            )
        )
        rows = [row for scan in scans for row in scan]
        if table:
            table.save(csv_text(rows))
        if close:
            close(rows)
        if len(sources) > 1:
            for line in _closing_lines(scans, [] if close else rows):
                printer.note(line)
        outcome.finish(rows, printer, targets)
        if any("error" in row for row in rows):
            click.get_current_context().exit(1)

    def _results(
        self, sources: list[Source], work: Work, printer: Printer, side_by_side: bool
    ) -> Iterator[Attempt]:
        def quietly(at: int) -> tuple[Attempt, Held]:
            with holding_output() as held:
                return attempt(work, sources[at]), held

        with using_cores(self.jobs):
            if not (side_by_side and 1 < usable_cores() <= len(sources) / _INPUTS_FOR_EACH_CORE):
                yield from (attempt(work, source) for source in sources)
                return
            with printer.progress("scans", len(sources)) as advance:
                for result, held in in_parallel(quietly, len(sources)):
                    release(held)
                    advance()
                    yield result


def _closing_lines(scans: list[list[Row]], averaged: list[Row]) -> list[str]:
    """How many scans were done, and the means. No mean mixes methods or budgets."""
    counts = Counter({"done": 0})
    for rows in scans:
        failed = ["error" in row for row in rows]
        counts["failed" if all(failed) else "partly done" if any(failed) else "done"] += 1
    tally = ", ".join(f"{count} {state}" for state, count in counts.items())
    groups: dict[str, list[Row]] = {}
    for row in averaged:
        if "error" not in row:
            groups.setdefault(_group(row), []).append(row)
    means = {name: text for name, rows in groups.items() if (text := _means(rows))}
    if len(means) == 1:
        return [f"{tally}; mean {text}" for text in means.values()]
    return [tally] + [
        f"{name}, over {len({row['input'] for row in groups[name]})} scans: mean {text}"
        for name, text in means.items()
    ]


def _group(row: Row) -> str:
    if "budget" not in row:
        return row.get("method", "")
    action = "replayed" if row["transferred_from"] else "attacked"
    return f"{row['method']}{search_label(row)}, {action} at {percent(row['budget'])}"


def _means(rows: list[Row]) -> str:
    return ", ".join(
        style.format(statistics.fmean(values))
        for key, style in _AVERAGED.items()
        if (values := finite(row.get(key) for row in rows))
    )


def _anticipated(context: click.Context, _: object, inputs: tuple[str, ...]) -> tuple[str, ...]:
    if inputs and not context.resilient_parsing:
        from parsrecon.io.discovery import anticipate

        anticipate(Path(inputs[0]))
    return inputs


batch_options = option_group(
    "batch",
    Batch,
    click.argument(
        "inputs",
        nargs=-1,
        required=True,
        type=click.Path(allow_dash=True, readable=False),
        callback=_anticipated,
    ),
    click.option(
        "-0", "--null", is_flag=True, help="Names on stdin end in NUL, as from find -print0."
    ),
    click.option(
        "--shard",
        type=Pattern("I/N", r"(\d+)/(\d+)", lambda *parts: tuple(map(int, parts)), "0/4"),
        default="0/1",
        help="Split the inputs into N parts, and do only part I. The first is 0.",
    ),
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(1),
        show_default="all",
        help="The number of CPU cores to use.",
    ),
    click.option("--csv", type=ANY_PATH, help="Save the results as a CSV table."),
)
