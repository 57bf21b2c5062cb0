from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.findings import BUDGETS, Outcome, finding_row, outcome_options
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import Targets, check_free, target_options
from parsrecon.errors import SettingError
from parsrecon.io.formats import SCAN_OUTPUTS, stem

if TYPE_CHECKING:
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
@click.option(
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
@click.option("--region", type=_REGION, help="Count only rows A up to B and columns C up to D.")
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
    from parsrecon.io.writer import write_scan
    from parsrecon.methods.registry import load_method
    from parsrecon.reports.tables import coverage_lines, finding_rows
    from parsrecon.robustness.attack import Attacker, Objective, attacked_scan, slice_numbers

    outcome.check(targets.force)
    searches, seed = _searches(algorithm, budget, steps, thesis), undersampler.seed
    attacker = Attacker(
        load_method(method, max_gain), searches, Objective(objective, region), seed, device
    )
    others = [Attacker(load_method(name), seed=seed) for name in transfer_to]
    sources = batch.sources(targets.output)
    protected = [Path(method), undersampler.mask, reader.maps]
    plan = targets.plan(sources, SCAN_OUTPUTS, "attacked", protected) if targets.output else {}
    settings = attacker.method.settings | reader.settings(slices) | undersampler.settings
    settings |= {
        "searches": [vars(search) for search in searches],
        "objective": [objective, region],
    }

    def work(source: "Source") -> list[Row]:
        if path := plan.get(source):
            if targets.is_done(path, settings):
                return []
            picture = path.with_name(f"{stem(path)}.png")
            check_free(picture, targets.force, [s.path for s in sources])
        scan = undersampler.apply_if_full(reader.open(source, printer), source.path, printer)
        total = len(slice_numbers(scan, slices)) * attacker.steps
        with printer.progress(source.path.name, total) as advance:
            findings = attacker.run(scan, slices, advance)
        if path:
            from parsrecon.reports.figures import attack_figure, save_figure

            write_scan(path, attacked_scan(scan, findings), settings)
            save_figure(attack_figure(findings), picture)
            printer.note(f"wrote {path} and {picture}")
        printer.table(
            f"{source.path}: {method} under attack",
            finding_rows(findings),
            *coverage_lines(findings),
        )
        everything = list(findings)
        for other in others:
            replays = [other.replay(scan, found) for found in findings]
            printer.table(
                f"Replayed on {other.method}, which was not itself attacked",
                finding_rows(replays),
                *coverage_lines(replays),
            )
            everything += replays
        common = {"input": str(source.path), "output": path and str(path)}
        rows = [common | finding_row(found) for found in everything]
        for row in rows:
            printer.result(row)
        if outcome.report:
            outcome.page.add_findings(source.path.name, everything)
        return rows

    batch.run(plan or sources, work, printer, targets.force, outcome.finish, side_by_side=False)
