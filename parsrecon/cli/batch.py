"""Running a command over many inputs, so that one bad file costs only itself."""

import csv
import json
import math
import os
import statistics
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parsrecon.backend.threads import in_parallel, usable_cores, using_cores
from parsrecon.cli.options import ANY_PATH, Pattern, option_group
from parsrecon.cli.output import Held, Printer, Row, complain, holding_output, release
from parsrecon.cli.targets import check_free
from parsrecon.errors import InputError, NotAScanError, ParsreconError, SettingError
from parsrecon.io.atomic import replacing

if TYPE_CHECKING:
    from parsrecon.io.discovery import Source

# With fewer, one large file could leave the other cores idle, so they share each file's slices.
_INPUTS_FOR_EACH_CORE = 4
_AVERAGED = {
    "psnr": "PSNR {:.2f} dB",
    "ssim": "SSIM {:.4f}",
    "nmse": "NMSE {:.4g}",
    "gain": "gain {:.2f}",
}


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

    def sources(self, output: str | None = None) -> list["Source"]:
        from parsrecon.io.discovery import find_sources

        paths = [
            path for given in self.inputs for path in (self._listed() if given == "-" else [given])
        ]
        sources = find_sources(paths, Path(output) if output else None)
        if not sources:
            raise InputError(f"no scans were found in {', '.join(self.inputs)}")
        return sources

    def _listed(self) -> list[str]:
        listing = sys.stdin.buffer.read()
        return [
            os.fsdecode(name)
            for name in (listing.split(b"\0") if self.null else listing.splitlines())
            if name
        ]

    def run(
        self,
        sources: Iterable["Source"],
        work: Callable[["Source"], list[Row]],
        printer: Printer,
        force: bool = False,
        finish: Callable[[list[Row], Printer], None] = lambda *_: None,
        side_by_side: bool = True,
    ) -> None:
        """`work` prints its own results, and returns none for an input that was done before.

        With `side_by_side`, many inputs get a core each. What they print still comes in order.
        """
        sources = list(sources)
        if self.csv:
            check_free(self.csv, force, [source.path for source in sources])
        own, rows = sources[self.shard[0] :: self.shard[1]], list[Row]()
        counts = {"done": 0, "skipped": 0, "failed": 0}
        for source, outcome in zip(
            own, self._outcomes(own, work, printer, side_by_side), strict=True
        ):
            if isinstance(outcome, list):
                rows += outcome
                counts["done" if outcome else "skipped"] += 1
            elif source.was_found and isinstance(outcome, NotAScanError):
                printer.note(f"{source.path}: passed over: {outcome}")
            elif isinstance(outcome, SettingError) and not any(counts.values()):
                raise outcome
            else:
                complain(f"{source.path}: {outcome}")
                rows.append({"input": str(source.path), "error": str(outcome)})
                printer.result(rows[-1])
                counts["failed"] += 1
        if len(sources) > 1:
            printer.note(_summary(counts, rows))
        if self.csv:
            _write_csv(self.csv, rows)
        finish(rows, printer)
        if counts["failed"]:
            click.get_current_context().exit(1)

    def _outcomes(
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
                for outcome, held in in_parallel(quietly, len(sources)):
                    release(held)
                    advance()
                    yield outcome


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


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value)
    # A spreadsheet would run text that starts like a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def _write_csv(path: Path, rows: list[Row]) -> None:
    with (
        replacing(path) as partial,
        partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream,
    ):
        table = csv.DictWriter(stream, list(dict.fromkeys(key for row in rows for key in row)))
        table.writeheader()
        table.writerows({key: _cell(value) for key, value in row.items()} for row in rows)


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
