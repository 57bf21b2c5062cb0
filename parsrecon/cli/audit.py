from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from parsrecon.batches.targets import Targets
from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.findings import BUDGETS, Outcome, objective_options, outcome_options
from parsrecon.cli.output import Printer, complain
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import display_options, reading_settings, target_options
from parsrecon.data.display import Display
from parsrecon.names import AUDITED_METHODS
from parsrecon.reports.rows import Row
from parsrecon.reports.text import percent

if TYPE_CHECKING:
    from parsrecon.data.scan import Scan
    from parsrecon.io.discovery import Source


@click.command()
@options.method_option(*AUDITED_METHODS)
@options.max_gain_option
@options.slices_option("the middle one")
@options.single_option(
    "--budget",
    type=BUDGETS,
    show_default="0.001,0.01,0.03",
    help="The sizes of the errors to search for: 0.01 is 1% of the data's norm. Tables show the "
    "size nearest 0.01.",
)
@objective_options("magnitude", " A second search then finds the lowest PSNR.")
@click.option(
    "--steps", type=int, show_default="14", help="Gradient steps for each budget and search."
)
@options.single_option(
    "--summary",
    type=options.ANY_PATH,
    help="Save each method's mean and spread over the scans, as .csv, .md or .tex.",
)
@outcome_options
@target_options((".png",), "no figures are saved")
@display_options
@reader_options
@undersampler_options
@options.device_option
@batch_options
@options.printer_options
def audit(
    method: tuple[str, ...],
    max_gain: float | None,
    slices: slice | None,
    budget: tuple[float, ...] | None,
    objective: str,
    region: tuple[int, int, int, int] | None,
    steps: int | None,
    summary: Path | None,
    outcome: Outcome,
    targets: Targets,
    display: Display,
    reader: Reader,
    undersampler: Undersampler,
    device: str,
    batch: Batch,
    printer: Printer,
) -> None:
    """Test how far each method can be trusted.

    Give -m once for each method. Each gets the same four tests: what the worst small error does,
    whether small text and spots stay visible, whether more samples give a better image, and how
    much noise is amplified. Zero-filling is shown as the baseline. INPUTS are files, folders, or -
    for a list on stdin. With -o, each scan's figures are saved as PNG and PDF.

    \b
    Examples:
      parsrecon audit image.h5 --report audit.html
      parsrecon audit scans/ -m parseval,name=Ours -m wavelet --summary table.tex -o figures/
      parsrecon audit image.h5 -m parseval -m model.h5 -m wavelet --fail-above 10
    """
    from parsrecon.batches.auditing import AuditRun
    from parsrecon.batches.auditor import Auditor
    from parsrecon.reports.summary import summary_notes, summary_rows
    from parsrecon.reports.tables import audit_rows, coverage_lines
    from parsrecon.robustness.attack import Objective
    from parsrecon.robustness.audit import audit_searches

    searches = audit_searches(**options.given(budgets=budget, steps=steps))
    aim = Objective(objective, region)
    auditor = Auditor(method, searches, aim, undersampler.seed, device, max_gain)
    run = AuditRun(auditor, slices, targets, display, outcome.report, summary)
    sources = run.plan(
        batch.find(targets.folder),
        reading_settings(reader, slices) | undersampler.settings,
        [undersampler.mask, *reader.files],
        [batch.csv],
        is_whole=batch.shard[1] == 1,
    )

    def open_scan(source: Source) -> tuple[Scan, Scan]:
        original = reader.open(source, printer)
        scan = undersampler.apply_if_full(original, source.path, printer)
        printer.note_device(device)
        return scan, original

    def work(source: Source) -> list[Row]:
        rows = run.audit(
            source,
            open_scan,
            printer.progress,
            lambda name, error: complain(f"{source.path}: {name}: {error}"),
            printer.note_skipped,
        )
        done = [row for row in rows if "error" not in row]
        printer.table(
            f"{source.path}, slices {', '.join(map(str, done[0]['slices']))}, "
            f"attacked at {percent(done[0]['budget'])}",
            audit_rows(done),
            *coverage_lines([attack for row in done for attack in row["attacks"]]),
        )
        for row in (rows := run.asked_for(rows)):
            printer.result(row)
        return rows

    def close(rows: list[Row]) -> None:
        if any(row["scans"] > 1 for row in run.summary):
            printer.table("All scans", summary_rows(run.summary), *summary_notes(run.summary))
        for path in run.finish(rows):
            printer.note(f"wrote {path}")

    gate = replace(outcome, report=None)
    batch.run(sources, work, printer, targets, gate, side_by_side=False, close=close)
