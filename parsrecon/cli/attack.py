from typing import TYPE_CHECKING, Any

import click

from parsrecon.batches.targets import Product, Targets
from parsrecon.cli import options
from parsrecon.cli.attack_files import FindingsByMethod, attack_job
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.findings import BUDGETS, Outcome, finding_row, outcome_options
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import reading_settings, target_options
from parsrecon.errors import SettingError
from parsrecon.io.formats import SCAN_OUTPUTS

if TYPE_CHECKING:
    from parsrecon.data.scan import Scan
    from parsrecon.io.discovery import Source
    from parsrecon.robustness.attack import Search

_REGION = options.Pattern(
    "A:B,C:D", r"(\d+):(\d+),(\d+):(\d+)", lambda *edges: tuple(map(int, edges)), "100:140,90:150"
)


def _searches(
    algorithm: str, budgets: tuple[float, ...] | None, steps: int | None, thesis: dict[str, Any]
) -> list["Search"]:
    from parsrecon.robustness.searches import ThesisSearch, budget_searches

    if algorithm == "thesis":
        if budgets:
            raise SettingError("the thesis's algorithm has no budget: --lambda sets its size")
        return [ThesisSearch(**options.given(steps=steps, **thesis))]
    if options.given(**thesis):
        raise SettingError("the options marked Thesis need --algorithm thesis")
    return [*budget_searches(**options.given(budgets=budgets, steps=steps))]


@click.command()
@options.method_option()
@options.max_gain_option
@options.slices_option("the middle one")
@options.single_option(
    "--budget",
    type=BUDGETS,
    show_default="0.01",
    help="The perturbation's norm, as a share of the data's. A list gives a curve.",
)
@click.option(
    "--objective",
    type=click.Choice(["change", "error"]),
    default="change",
    help="Make the image's change large, or its error against the reference.",
)
@options.single_option(
    "--region", type=_REGION, help="Count only rows A up to B and columns C up to D."
)
@click.option(
    "--transfer-to",
    metavar="METHOD",
    multiple=True,
    shell_complete=options.complete_method,
    help="Also replay the perturbation on this method.",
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
    help="Thesis: the update.",
)
@click.option(
    "--step-size",
    type=float,
    show_default="0.001",
    help="Thesis: η, for an image with a peak of 1.",
)
@click.option(
    "--lambda",
    "penalty",
    type=float,
    show_default="1",
    help="Thesis: the penalty on the perturbation.",
)
@click.option(
    "--tau",
    "start_size",
    type=float,
    show_default="1e-5",
    help="Thesis: the size of the random start.",
)
@click.option(
    "--momentum", type=float, show_default="0.9", help="Thesis: γ, or the decay of Adam's mean."
)
@click.option(
    "--variance-decay",
    type=float,
    show_default="0.999",
    help="Thesis: the decay of Adam's variance.",
)
@target_options(SCAN_OUTPUTS, "nothing is written")
@outcome_options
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
    reader: Reader,
    undersampler: Undersampler,
    device: str,
    batch: Batch,
    printer: Printer,
    **thesis: Any,
) -> None:
    """Find the small change of k-space that does most harm.

    INPUTS are scans or images: files, folders, or - for a list on stdin. What is fully sampled is
    undersampled first. With -o, the attacked k-space is written, and beside it a .png of the clean
    and attacked images, their difference and the perturbation.

    \b
    Examples:
      parsrecon attack image.h5
      parsrecon attack image.h5 -m model.h5 --budget 0.01 -o attacked.h5
      parsrecon attack image.h5 --budget 0.001,0.01 --transfer-to wavelet --report attack.html
      parsrecon attack image.h5 -m wavelet --algorithm thesis --steps 20
    """
    from parsrecon.batches.methods import method_files, method_settings
    from parsrecon.methods.registry import load_method
    from parsrecon.reports.tables import coverage_lines, finding_rows
    from parsrecon.robustness.attack import Attacker, Objective, slice_numbers

    searches, seed = _searches(algorithm, budget, steps, thesis), undersampler.seed
    attacker = Attacker(
        load_method(method, max_gain), searches, Objective(objective, region), seed, device
    )
    others = [Attacker(load_method(name), seed=seed) for name in transfer_to]
    methods = [each.method for each in (attacker, *others)]
    settings = method_settings(attacker.method) | reading_settings(reader, slices)
    settings |= undersampler.settings | {
        "searches": [vars(search) for search in searches],
        "objective": [objective, region],
        "transfer_to": list(map(method_settings, methods[1:])),
    }
    product = Product("attack", "scan", SCAN_OUTPUTS, "attacked", settings, side_endings=(".png",))
    read = [*method_files(*methods), undersampler.mask, reader.maps]
    jobs = batch.plan(targets, product, read, outcome) if targets.output else {}

    def search(source: "Source") -> tuple["Scan", FindingsByMethod]:
        scan = undersampler.apply_if_full(reader.open(source, printer), source.path, printer)
        total = len(slice_numbers(scan, slices)) * attacker.steps
        printer.note_device(device)
        with printer.progress(source.path.name, total) as advance:
            findings = attacker.run(scan, slices, advance)
        return scan, [findings, *([other.replay(scan, f) for f in findings] for other in others)]

    def work(source: "Source") -> list[Row]:
        if job := jobs.get(source):
            by_method, picture = attack_job(job, search, list(map(str, methods)), printer)
        else:
            by_method, picture = search(source)[1], None
        titles = [f"{source.path}: {method} under attack"]
        titles += [f"Replayed on {other}, which was not itself attacked" for other in methods[1:]]
        for title, findings in zip(titles, by_method, strict=True):
            printer.table(title, finding_rows(findings), *coverage_lines(findings))
        everything = [found for findings in by_method for found in findings]
        names = job.names if job else {"input": str(source.path), "output": None}
        rows = [names | finding_row(found) for found in everything]
        for row in rows:
            printer.result(row)
        if outcome.report:
            outcome.page.add_findings(source.path.name, everything, picture)
        return rows

    sources = list(jobs) or batch.sources(read, outcome)
    batch.run(sources, work, printer, targets, outcome, side_by_side=False)
