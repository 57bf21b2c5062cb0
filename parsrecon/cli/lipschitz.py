from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parsrecon.batches.files import check_outputs
from parsrecon.batches.targets import Targets
from parsrecon.cli import options
from parsrecon.cli.findings import Outcome, outcome_options
from parsrecon.cli.output import Printer
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import display_options
from parsrecon.data.display import Display
from parsrecon.errors import InputError, SettingError
from parsrecon.names import DEFAULT_METHOD
from parsrecon.reports.rows import Row, finding_row, local_row
from parsrecon.reports.text import (
    SPENDING_RULE,
    SPENDING_TITLE,
    bound,
    bound_text,
    coverage_text,
    local_text,
    method_bound_sentences,
)

if TYPE_CHECKING:
    from parsrecon.data.scan import Scan
    from parsrecon.io.discovery import Source
    from parsrecon.methods.base import Reconstructor
    from parsrecon.methods.grappa import FixedGain, Grappa
    from parsrecon.robustness.attack import Finding
    from parsrecon.robustness.audit import LocalGains


@click.command()
@click.argument("model", required=False, shell_complete=options.complete_method)
@options.method_option()
@options.max_gain_option
@options.single_option(
    "--scan",
    "scan_path",
    type=options.ANY_PATH,
    help="Also measure the gain on this scan or image.",
)
@options.slices_option("the middle one")
@options.single_option(
    "--budget",
    type=float,
    default=0.01,
    help="The size of the error to search for: 0.01 is 1% of the data's norm.",
)
@click.option(
    "--steps", type=int, show_default="as in attack", help="Gradient steps for each slice."
)
@click.option(
    "-o",
    "--output",
    "--plot",
    type=options.ANY_PATH,
    help="Plot the singular values to a .png, .pdf or .svg.",
)
@outcome_options
@options.force_option
@display_options
@reader_options
@undersampler_options
@options.device_option
@options.printer_options
def lipschitz(
    model: str | None,
    method: str,
    max_gain: float | None,
    scan_path: Path | None,
    slices: slice | None,
    budget: float,
    steps: int | None,
    output: Path | None,
    outcome: Outcome,
    force: bool,
    display: Display,
    reader: Reader,
    undersampler: Undersampler,
    device: str,
    printer: Printer,
) -> None:
    """Prove a bound on a model's gain.

    Prints the bound, what it covers, and how much of it each stage spends. Each layer's singular
    values follow. All of it is worked out from the stored weights. MODEL is anything that -m takes.

    A ridge cascade has one bound for all masks, but its steps and filters depend on the mask. They
    are shown for the mask of --scan, or else for random columns at 4×. GRAPPA learns its weights
    from the scan, so it needs --scan.

    \b
    Examples:
      parsrecon lipschitz
      parsrecon lipschitz model.h5 --scan image.h5 -o layers.png
    """
    import numpy as np

    from parsrecon.batches.methods import method_files
    from parsrecon.batches.plan import source_files
    from parsrecon.io.discovery import find_sources
    from parsrecon.methods.grappa import Grappa
    from parsrecon.methods.registry import load_method
    from parsrecon.operators.acquisition import Acquisition
    from parsrecon.reports.spending import bound_spending
    from parsrecon.reports.tables import coverage_lines, finding_rows, spectra_rows, spending_rows

    if model and method not in (model, DEFAULT_METHOD):
        raise SettingError("give MODEL or -m, not both")
    reconstructor = load_method(model or method, max_gain, device)
    name, gain_bound = str(reconstructor), reconstructor.gain_bound
    if outcome.fail_above is not None and not scan_path:
        raise SettingError("--fail-above is about a measured gain, so it needs --scan")
    if output:
        from parsrecon.reports.figures import check_figure_name

        check_figure_name(output)
    sources = find_sources([scan_path] if scan_path else [])
    if scan_path and len(sources) != 1:
        raise SettingError("--scan takes one scan; `parsrecon attack` takes folders")
    read = [*source_files(sources), *method_files(reconstructor), undersampler.mask, *reader.files]
    check_outputs(read, [output, outcome.report], force)
    outcome.check(Targets(force=force))

    row: Row = {"method": name, "gain_bound": gain_bound}
    if scan_path:
        search = options.given(budget=budget, steps=steps)
        scan, findings, local = _measure(
            reconstructor,
            scan_path,
            sources[0],
            slices,
            search,
            reader,
            undersampler,
            device,
            printer,
        )
        if isinstance(reconstructor, Grappa):
            fixed, findings = _with_fixed_gain(reconstructor, scan, findings)
            row["exact_gain"] = fixed.bound if fixed.is_exact else None
        worst = max(findings, key=lambda found: found.gain)
        row |= {"input": str(scan_path), **finding_row(worst), **local_row(local)}
        row["slices"] = [found.slice for found in findings]
        as_run, acquisition = reconstructor.for_scan(scan), worst.measured.acquisition
    else:
        mask = undersampler.mask_for((256, 256)).astype("float32")
        as_run, acquisition = reconstructor, Acquisition(mask[None, None])
    parts, layers = bound_spending(as_run, acquisition), as_run.spectra(acquisition)
    row["spending"] = list(map(vars, parts))
    row["layers"] = [
        {key: np.asarray(value).tolist() for key, value in vars(layer).items()} for layer in layers
    ]

    if output:
        from parsrecon.reports.figures import save_figure, spectra_figure

        if not layers:
            raise SettingError(f"{name} has no layers to plot")
        save_figure(spectra_figure(layers), output)
        printer.note(f"wrote {output}")
    proved = method_bound_sentences(reconstructor)
    if scan_path and (proof := reconstructor.certificate):
        proved = [bound_text(worst.gain_bound, proof.assumptions(acquisition))]
    if isinstance(reconstructor, Grappa):
        proved = [
            _fixed_gain_text(fixed) if scan_path else "its gain depends on the scan; add --scan"
        ]
    printer.result(row, f"{name}: {proved[0]}.", *(f"{sentence}." for sentence in proved[1:]))
    if parts:
        printer.section(SPENDING_TITLE, spending_rows(parts), SPENDING_RULE)
    if layers:
        printer.section("Singular values of each layer", spectra_rows(layers))
    if outcome.report:
        outcome.page.add_proof(name, ". ".join(proved), parts, layers)
    if scan_path:
        title = f"On {scan_path}, with the scale following the data: {local_text(local)}"
        printer.section(title, finding_rows(findings), *coverage_lines(findings))
        if outcome.report:
            from parsrecon.reports.figures import attack_figure, rendered, view_of

            picture = rendered(attack_figure(findings, scan, display))
            outcome.page.add_findings(scan_path.name, findings, picture)
            outcome.page.add_local_gains(worst, local, view_of(scan, worst, display))
    outcome.finish([row], printer, Targets(force=force))


def _with_fixed_gain(
    grappa: Grappa, scan: Scan, findings: list[Finding]
) -> tuple[FixedGain, list[Finding]]:
    """The gain that covers all their slices, and the findings with it as their bound."""
    gains = [grappa.fixed_gain(scan, found.slice) for found in findings]
    assumed = list(dict.fromkeys(line for gain in gains for line in gain.assumes))
    largest = max(gains)._replace(assumes=assumed)
    limit = largest.bound
    return largest, [
        replace(found, gain_bound=limit, scan_gain_bound=limit, bound_assumes=assumed)
        for found in findings
    ]


def _fixed_gain_text(gain: FixedGain) -> str:
    kind = "exact gain" if gain.is_exact else "proved gain bound"
    return (
        f"{kind} {bound(gain.bound)} on the slices tested, {coverage_text(gain.assumes)}. "
        "That is the gain of the coils' images, and the magnitude's is no larger. A search "
        "that changes the calibration changes the weights, and may find more"
    )


def _measure(
    method: Reconstructor,
    path: Path,
    source: Source,
    slices: slice | None,
    search: dict[str, Any],
    reader: Reader,
    undersampler: Undersampler,
    device: str,
    printer: Printer,
) -> tuple[Scan, list[Finding], LocalGains]:
    from parsrecon.robustness.attack import Attacker, slice_numbers
    from parsrecon.robustness.audit import local_gains
    from parsrecon.robustness.searches import BudgetSearch

    attacker = Attacker(method, [BudgetSearch(**search)], None, undersampler.seed, device)
    try:
        scan = undersampler.apply_if_full(reader.open(source, printer), path, printer)
        total = len(slice_numbers(scan, slices)) * attacker.steps
        printer.note_device(device)
        with printer.progress(path.name, total) as advance:
            findings = attacker.run(scan, slices, advance)
            worst = max(findings, key=lambda found: found.gain)
            return scan, findings, local_gains(attacker, scan, worst)
    except InputError as error:
        printer.result({"input": str(path), "error": str(error)})
        raise InputError(f"{path}: {error}") from error
