from dataclasses import asdict
from typing import TYPE_CHECKING

import click

from parsrecon.batches.targets import Targets
from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.findings import BUDGETS, Outcome, finding_row, local_row, outcome_options
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options

if TYPE_CHECKING:
    from parsrecon.io.discovery import Source
    from parsrecon.robustness.audit import Audit


def _row(result: "Audit") -> Row:
    from parsrecon.robustness.sampling import ACCELERATIONS

    sampling = result.sampling
    return {
        **finding_row(result.worst),
        "slices": sorted({found.slice for found in result.findings}),
        "attacks": [finding_row(found) for found in result.findings],
        "detail_recovered": result.detail_recovered,
        "details": [
            {key: getattr(detail, key) for key in ("kind", "size", "contrast", "recovered")}
            for detail in result.details
        ],
        "sampling": sampling
        and {"accelerations": ACCELERATIONS, **asdict(sampling), "falls": sampling.falls},
        **local_row(result.local),
        "g_factor": result.g_factor,
    }


@click.command()
@options.method_option("parseval", "wavelet", "zero-filled")
@options.max_gain_option
@options.slices_option("the middle one")
@options.single_option(
    "--budget",
    type=BUDGETS,
    show_default="0.001,0.01,0.03",
    help="The perturbations' norms, as shares of the data's.",
)
@click.option("--steps", type=int, show_default="14", help="Gradient steps for each budget.")
@outcome_options
@options.force_option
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
    steps: int | None,
    outcome: Outcome,
    force: bool,
    reader: Reader,
    undersampler: Undersampler,
    device: str,
    batch: Batch,
    printer: Printer,
) -> None:
    """Test how far each method can be trusted.

    Every method, one for each -m, gets the same four tests: the worst perturbation over budgets;
    small text and spots added to the data; more samples and other masks; and noise, with the most
    amplified pattern. INPUTS are as for attack.

    \b
    Examples:
      parsrecon audit image.h5 --report audit.html
      parsrecon audit image.h5 -m parseval -m model.h5 -m wavelet --fail-above 10
    """
    from parsrecon.batches.methods import method_files
    from parsrecon.methods.registry import load_method
    from parsrecon.reports.tables import audit_rows, coverage_lines
    from parsrecon.robustness.attack import Attacker, slice_numbers
    from parsrecon.robustness.audit import LATER_TESTS, audit_searches, run_audit

    searches, seed = audit_searches(**options.given(budgets=budget, steps=steps)), undersampler.seed
    attackers = [
        Attacker(load_method(name, max_gain), searches, None, seed, device)
        for name in dict.fromkeys(method)
    ]

    def work(source: "Source") -> list[Row]:
        original = reader.open(source, printer)
        scan = undersampler.apply_if_full(original, source.path, printer)
        total = sum(
            len(slice_numbers(scan, slices)) * each.steps + LATER_TESTS for each in attackers
        )
        printer.note_device(device)
        with printer.progress(source.path.name, total) as advance:
            results = [run_audit(each, scan, original, slices, advance) for each in attackers]
        rows = [{"input": str(source.path), **_row(result)} for result in results]
        for row in rows:
            printer.result(row)
        printer.table(
            f"{source.path}, slices {', '.join(map(str, rows[0]['slices']))}",
            audit_rows(results),
            *coverage_lines([result.worst for result in results]),
        )
        if outcome.report:
            outcome.page.add_audits(source.path.name, results, scan.acceleration)
        return rows

    models = method_files(*(each.method for each in attackers))
    sources = batch.sources([*models, undersampler.mask, reader.maps], outcome)
    batch.run(sources, work, printer, Targets(force=force), outcome, side_by_side=False)
