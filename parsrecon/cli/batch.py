"""Running a command over many inputs, so that one bad file costs only itself."""

import math
import statistics
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import click

from parsrecon.backend.threads import in_parallel, usable_cores, using_cores
from parsrecon.batches.files import Paths, check_apart
from parsrecon.batches.targets import Product, Targets
from parsrecon.cli.findings import Outcome
from parsrecon.cli.options import ANY_PATH, Pattern, option_group
from parsrecon.cli.output import Held, Printer, Row, complain, holding_output, release
from parsrecon.cli.streams import names_on_stdin
from parsrecon.cli.table import Table
from parsrecon.errors import InputError, NotAScanError, ParsreconError, SettingError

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

    def _sources(self, leave_out: Path | None = None) -> list["Source"]:
        from parsrecon.io.discovery import find_sources

        paths = [
            path
            for given in self.inputs
            for path in (names_on_stdin(self.null) if given == "-" else [given])
        ]
        if not (sources := find_sources(paths, leave_out)):
            raise InputError(f"no scans were found in {', '.join(self.inputs)}")
        return sources

    def sources(self, also_read: Paths, outcome: Outcome = _NO_OUTCOME) -> list["Source"]:
        """For a command that writes no file for each input."""
        from parsrecon.batches.plan import source_files

        sources = self._sources()
        check_apart([*source_files(sources), *also_read], [self.csv, outcome.report])
        return sources

    def plan(
        self, targets: Targets, product: Product, also_read: Paths, outcome: Outcome = _NO_OUTCOME
    ) -> dict["Source", "Job"]:
        from parsrecon.batches.plan import plan_jobs

        sources = self._sources(targets.folder)
        jobs = plan_jobs(sources, targets, product, also_read, [self.csv, outcome.report])
        return {job.source: job for job in jobs}

    def run(
        self,
        sources: list["Source"],
        work: Callable[["Source"], list[Row]],
        printer: Printer,
        targets: Targets,
        outcome: Outcome = _NO_OUTCOME,
        side_by_side: bool = True,
    ) -> None:
        """`work` prints its own results, and returns them.

        With `side_by_side`, many inputs get a core each. What they print still comes in order.
        """
        own, rows = sources[self.shard[0] :: self.shard[1]], list[Row]()
        table = self.csv and Table(self.csv, targets, [source.path for source in own])
        if table:
            table.check()
        outcome.check(targets)
        counts = {"done": 0, "failed": 0}
        for source, result in zip(
            own, self._results(own, work, printer, side_by_side), strict=True
        ):
            if isinstance(result, list):
                rows += result
                counts["done"] += 1
            elif source.was_found and isinstance(result, NotAScanError):
                printer.note(f"{source.path}: passed over: {result}")
            elif isinstance(result, SettingError) and not any(counts.values()):
                raise result
            else:
                complain(f"{source.path}: {result}")
                rows.append({"input": str(source.path), "error": str(result)})
                printer.result(rows[-1])
                counts["failed"] += 1
        if len(sources) > 1:
            printer.note(_summary(counts, rows))
        if table:
            table.save(rows)
        outcome.finish(rows, printer, targets)
        if counts["failed"]:
            click.get_current_context().exit(1)

    def _results(
        self,
        sources: list["Source"],
        work: Callable[["Source"], list[Row]],
        printer: Printer,
        side_by_side: bool,
    ) -> Iterator[list[Row] | ParsreconError]:
        def attempt(source: "Source") -> list[Row] | ParsreconError:
            try:
                return work(source)
            except ParsreconError as error:
                return error

        def quietly(at: int) -> tuple[list[Row] | ParsreconError, Held]:
            with holding_output() as held:
                return attempt(sources[at]), held

        with using_cores(self.jobs):
            if not (side_by_side and 1 < usable_cores() <= len(sources) / _INPUTS_FOR_EACH_CORE):
                yield from map(attempt, sources)
                return
            with printer.progress("scans", len(sources)) as advance:
                for result, held in in_parallel(quietly, len(sources)):
                    release(held)
                    advance()
                    yield result


def _summary(counts: dict[str, int], rows: list[Row]) -> str:
    means = [
        style.format(statistics.fmean(values))
        for key, style in _AVERAGED.items()
        if (
            values := [
                row[key] for row in rows if row.get(key) is not None and math.isfinite(row[key])
            ]
        )
    ]
    tally = ", ".join(
        f"{count} {state}" for state, count in counts.items() if count or state == "done"
    )
    return f"{tally}; mean {', '.join(means)}" if means else tally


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
        help="Take every Nth input, starting at I, counted from 0.",
    ),
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(1),
        show_default="all",
        help="Cores to use, over files and slices.",
    ),
    click.option("--csv", type=ANY_PATH, help="Save the table of results."),
)
