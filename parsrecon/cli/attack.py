from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import Targets, check_free, target_options
from parsrecon.core.errors import SettingError
from parsrecon.io.formats import SCAN_OUTPUTS, stem

if TYPE_CHECKING:
    from parsrecon.io.discovery import Source
    from parsrecon.robustness.attack import Finding, Search

_FINDING_KEYS = (
    "slice",
    "budget",
    "gain",
    "noise_gain",
    "gain_bound",
    "scan_gain_bound",
    "bound_assumes",
    "gradient_steps",
    "psnr_clean",
    "psnr_attacked",
    "perturbation_norm",
)


def finding_row(found: "Finding") -> Row:
    return {key: getattr(found, key) for key in _FINDING_KEYS}


def _search(
    algorithm: str, budget: float | None, steps: int | None, thesis: dict[str, Any]
) -> "Search":
    from parsrecon.robustness.searches import BudgetSearch, ThesisSearch

    given = options.given(steps=steps, budget=budget, **thesis)
    if algorithm == "thesis":
        if budget is not None:
            raise SettingError("the thesis's algorithm has no budget: --lambda sets its size")
        return ThesisSearch(**given)
    if options.given(**thesis):
        raise SettingError("the options marked Thesis need --algorithm thesis")
    return BudgetSearch(**given)


@click.command()
@options.method_option
@options.max_gain_option
@options.slices_option("the middle one")
@click.option(
    "--budget",
    type=float,
    show_default="0.01",
    help="The perturbation's norm, as a share of the data's.",
)
@click.option(
    "--steps", type=int, show_default="60; 50 for thesis", help="Gradient steps for each slice."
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
@reader_options
@undersampler_options
@options.device_option
@batch_options
@options.printer_options
def attack(
    method: str,
    max_gain: float | None,
    slices: slice | None,
    budget: float | None,
    steps: int | None,
    algorithm: str,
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
      parsrecon attack image.h5 -m wavelet --algorithm thesis --steps 20
    """
    from parsrecon.io.writer import write_scan
    from parsrecon.methods.registry import load_method
    from parsrecon.reports.tables import print_findings
    from parsrecon.robustness.attack import attack_slice, attacked_scan, slice_numbers
    from parsrecon.robustness.probe import Differentiator

    search = _search(algorithm, budget, steps, thesis)
    differentiator = Differentiator(load_method(method, max_gain), device)
    sources = batch.sources(targets.output)
    protected = [Path(method), undersampler.mask, reader.maps]
    plan = targets.plan(sources, SCAN_OUTPUTS, "attacked", protected) if targets.output else {}
    settings = differentiator.method.settings | reader.settings | undersampler.settings
    settings |= {"search": vars(search), "slices": slices and [slices.start, slices.stop]}

    def work(source: "Source") -> list[Row]:
        if path := plan.get(source):
            if targets.is_done(path, settings):
                return []
            picture = path.with_name(f"{stem(path)}.png")
            check_free(picture, targets.force or targets.skip_existing, [s.path for s in sources])
        scan = undersampler.apply_if_full(reader.open(source, printer), source.path, printer)
        numbers = slice_numbers(scan, slices)
        with printer.progress(source.path.name, len(numbers) * search.steps) as advance:
            findings = [
                attack_slice(scan, at, differentiator, search, undersampler.seed, advance)
                for at in numbers
            ]
        if path:
            from parsrecon.reports.figures import attack_figure, save_figure

            save_figure(attack_figure(findings), picture)
            write_scan(path, attacked_scan(scan, findings), settings)
            printer.note(f"wrote {path} and {picture}")
        common = {"input": str(source.path), "output": path and str(path), "method": method}
        rows = [common | finding_row(found) for found in findings]
        for row in rows:
            printer.result(row)
        if not printer.as_json:
            printer.result({}, f"{source.path}: {method} under attack")
            print_findings(findings)
        return rows

    batch.run(plan or sources, work, printer, targets.force)
