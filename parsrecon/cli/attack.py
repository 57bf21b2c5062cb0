from typing import TYPE_CHECKING, Any

import click

from parsrecon.batches.attempts import attempt_method
from parsrecon.batches.targets import Product, Targets
from parsrecon.cli import options
from parsrecon.cli.attack_files import Searched, attack_job
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.findings import BUDGETS, Outcome, objective_options, outcome_options
from parsrecon.cli.output import Printer, complain
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import display_options, reading_settings, target_options
from parsrecon.data.display import Display
from parsrecon.errors import ParsreconError, SettingError
from parsrecon.io.formats import SCAN_OUTPUTS
from parsrecon.reports.rows import Row, finding_row

if TYPE_CHECKING:
    from parsrecon.io.discovery import Source
    from parsrecon.robustness.attack import Search


def _searches(
    algorithm: str, budgets: tuple[float, ...] | None, steps: int | None, thesis: dict[str, Any]
) -> list[Search]:
    from parsrecon.robustness.searches import ThesisSearch, budget_searches

    if algorithm == "thesis":
        if budgets:
            raise SettingError("the thesis's algorithm has no budget: --lambda sets its size")
        return [ThesisSearch(**options.given(steps=steps, **thesis))]
    if options.given(**thesis):
        raise SettingError(
            "--optimizer, --step-size, --lambda, --tau, --momentum and --variance-decay need "
            "--algorithm thesis"
        )
    return [*budget_searches(**options.given(budgets=budgets, steps=steps))]


@click.command()
@options.method_option()
@options.max_gain_option
@options.slices_option("the middle one")
@options.single_option(
    "--budget",
    type=BUDGETS,
    show_default="0.01",
    help="The size of the error to search for: 0.01 is 1% of the data's norm. Give several, as in "
    "0.001,0.01, to try each.",
)
@objective_options("change")
@click.option(
    "--transfer-to",
    metavar="METHOD",
    multiple=True,
    shell_complete=options.complete_method,
    help="Also apply the error that was found to this method.",
)
@click.option(
    "--steps",
    type=int,
    show_default="60; 50 for thesis",
    help="Gradient steps for each slice and budget.",
)
@click.option(
    "--algorithm",
    type=click.Choice(["budget", "thesis"]),
    default="budget",
    help="Search within the budget, or run the thesis's Algorithm 4.1.",
)
@click.option(
    "--optimizer",
    type=click.Choice(["adam", "momentum"]),
    show_default="adam",
    help="The rule for each step.",
)
@click.option(
    "--step-size",
    type=float,
    show_default="0.001",
    help="The step size η, for an image with a peak of 1.",
)
@click.option(
    "--lambda",
    "penalty",
    type=float,
    show_default="1",
    help="The weight of the penalty on the error's size.",
)
@click.option(
    "--tau",
    "start_size",
    type=float,
    show_default="1e-5",
    help="The size of the random start.",
)
@click.option(
    "--momentum",
    type=float,
    show_default="0.9",
    help="The momentum γ. For Adam, the decay rate of the mean.",
)
@click.option(
    "--variance-decay",
    type=float,
    show_default="0.999",
    help="For Adam, the decay rate of the variance.",
)
@target_options(SCAN_OUTPUTS, "nothing is written")
@outcome_options
@display_options
@reader_options
@undersampler_options
@options.device_option
@batch_options
@options.printer_options
def attack(
    method: str,
    max_gain: float | None,
    slices: slice | None,
    budget: tuple[float, ...] | None,
    objective: str,
    region: tuple[int, int, int, int] | None,
    transfer_to: tuple[str, ...],
    steps: int | None,
    algorithm: str,
    outcome: Outcome,
    targets: Targets,
    display: Display,
    reader: Reader,
    undersampler: Undersampler,
    device: str,
    batch: Batch,
    printer: Printer,
    **thesis: Any,
) -> None:
    """Find the small change of k-space that does most harm.

    INPUTS are scans or images: files, folders, or - for a list on stdin. A fully sampled scan
    is undersampled first. With -o, it writes the attacked k-space and a .png. The picture shows the
    reference, the clean and attacked images, their difference and the perturbation.

    \b
    Examples:
      parsrecon attack image.h5
      parsrecon attack image.h5 -m model.h5 --budget 0.01 -o attacked.h5
      parsrecon attack image.h5 --budget 0.001,0.01 --transfer-to wavelet --report attack.html
      parsrecon attack image.h5 -m wavelet --algorithm thesis --steps 20
    """
    from parsrecon.batches.methods import method_files
    from parsrecon.methods.registry import load_method
    from parsrecon.reports.figures import attack_figure, rendered
    from parsrecon.reports.tables import coverage_lines, finding_rows
    from parsrecon.robustness.attack import Attacker, Objective, slice_numbers

    searches, seed = _searches(algorithm, budget, steps, thesis), undersampler.seed
    attacker = Attacker(
        load_method(method, max_gain, device), searches, Objective(objective, region), seed, device
    )
    others = [Attacker(load_method(name, device=device), seed=seed) for name in transfer_to]
    methods = [each.method for each in (attacker, *others)]
    settings = attacker.method.settings | reading_settings(reader, slices)
    settings |= undersampler.settings | display.settings
    settings |= {
        "searches": [vars(search) for search in searches],
        "objective": [objective, region],
        "transfer_to": [other.settings for other in methods[1:]],
    }
    product = Product("attack", "scan", SCAN_OUTPUTS, "attacked", settings, (".png",), display)
    read = [*method_files(*methods), undersampler.mask, *reader.files]
    jobs = batch.plan(targets, product, read, outcome) if targets.output else {}

    def search(source: Source) -> Searched:
        scan = undersampler.apply_if_full(reader.open(source, printer), source.path, printer)
        total = len(slice_numbers(scan, slices)) * attacker.steps
        printer.note_device(device)
        with printer.progress(source.path.name, total) as advance:
            findings = attacker.run(scan, slices, advance)

        def replay(other: Attacker) -> list[Row]:
            rows = attempt_method(lambda: [finding_row(other.replay(scan, f)) for f in findings])
            if not isinstance(rows, ParsreconError):
                return rows
            complain(f"{source.path}: {other.method}: {rows}")
            return [{"method": str(other.method), "error": str(rows)}]

        return Searched(scan, findings, [list(map(finding_row, findings)), *map(replay, others)])

    def work(source: Source) -> list[Row]:
        if job := jobs.get(source):
            by_method = attack_job(job, search, list(map(str, methods)), printer)
        else:
            scan, findings, by_method = search(source)
        done = [rows for rows in by_method if "error" not in rows[0]]
        for rows in done:
            title = f"{source.path}: {attacker.method} under attack"
            if rows[0]["transferred_from"]:
                title = f"Replayed on {rows[0]['method']}, which was not itself attacked"
            printer.table(title, finding_rows(rows), *coverage_lines(rows))
        if outcome.report:
            picture = (
                job.outputs[-1].read_bytes()
                if job
                else rendered(attack_figure(findings, scan, display))
            )
            everything = [row for rows in done for row in rows]
            outcome.page.add_findings(source.path.name, everything, picture)
        names = job.names if job else {"input": str(source.path), "output": None}
        rows = [names | row for rows in by_method for row in rows]
        for row in rows:
            printer.result(row)
        return rows

    sources = list(jobs) or batch.sources(read, outcome)
    batch.run(sources, work, printer, targets, outcome, side_by_side=False)
