from pathlib import Path

import click

from parsrecon.cli import options
from parsrecon.cli.attack import finding_row
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import check_free
from parsrecon.core.errors import InputError, SettingError
from parsrecon.reports.text import bound

_FIGURE_ENDINGS = (".png", ".pdf", ".svg")


@click.command()
@click.argument("model", required=False, shell_complete=options.complete_method)
@options.method_option
@options.max_gain_option
@click.option(
    "--scan",
    "scan_path",
    type=options.ANY_PATH,
    help="Also measure the gain on this scan or image.",
)
@options.slices_option("the middle one")
@click.option(
    "--budget", type=float, default=0.01, help="The perturbation's norm, as a share of the data's."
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
@options.force_option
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
    force: bool,
    reader: Reader,
    undersampler: Undersampler,
    device: str,
    printer: Printer,
) -> None:
    """Prove a bound on a model's gain.

    Shows each layer's singular values, then the bound for the whole reconstruction, worked out
    from the stored weights. MODEL is anything that -m takes. A ridge cascade's filters depend on
    the mask, so they are shown for the scan's, or else for random columns at 4×; its bound holds
    for every mask.

    \b
    Examples:
      parsrecon lipschitz
      parsrecon lipschitz model.h5 --scan image.h5 -o layers.png
    """
    from parsrecon.core.acquisition import Acquisition
    from parsrecon.methods.registry import load_method
    from parsrecon.reports.tables import print_findings, print_spectra

    method = model or method
    reconstructor = load_method(method, max_gain)
    if output:
        if output.suffix.lower() not in _FIGURE_ENDINGS:
            raise SettingError(f"the plot's name must end in one of {', '.join(_FIGURE_ENDINGS)}")
        check_free(output, force, [scan_path, undersampler.mask])

    findings = []
    if scan_path:
        from parsrecon.io.discovery import find_sources
        from parsrecon.robustness.attack import attack_slice, slice_numbers
        from parsrecon.robustness.probe import Differentiator
        from parsrecon.robustness.searches import BudgetSearch

        search, differentiator = (
            BudgetSearch(**options.given(budget=budget, steps=steps)),
            Differentiator(reconstructor, device),
        )
        if len(sources := find_sources([scan_path])) != 1:
            raise SettingError("--scan takes one scan; `parsrecon attack` takes folders")
        try:
            scan = undersampler.apply_if_full(reader.open(sources[0], printer), scan_path, printer)
            numbers = slice_numbers(scan, slices)
            with printer.progress(scan_path.name, len(numbers) * search.steps) as advance:
                findings = [
                    attack_slice(scan, at, differentiator, search, undersampler.seed, advance)
                    for at in numbers
                ]
        except InputError as error:
            printer.result({"input": str(scan_path), "error": str(error)})
            raise InputError(f"{scan_path}: {error}") from error

    typical = Acquisition(
        undersampler.choice.settings.draw((256, 256)).astype("float32")[None, None]
    )
    layers = reconstructor.spectra(findings[0].measured.acquisition if findings else typical)
    if output:
        from parsrecon.reports.figures import save_figure, spectra_figure

        if not layers:
            raise SettingError(f"{method} has no layers to plot")
        save_figure(spectra_figure(layers), output)
        printer.note(f"wrote {output}")

    row: Row = {"method": method, "gain_bound": reconstructor.gain_bound}
    if findings:
        row |= {"input": str(scan_path), **finding_row(max(findings, key=lambda found: found.gain))}
    row["layers"] = [
        {
            "name": layer.name,
            "norm": layer.norm,
            "singular_values": layer.singular_values.tolist(),
            "unfolded_singular_values": layer.unfolded_singular_values.tolist(),
        }
        for layer in layers
    ]
    if layers and not printer.as_json:
        print_spectra(layers)
    printer.result(
        row,
        f"{method}: no bound is proved"
        if reconstructor.gain_bound is None
        else f"{method}: proved gain bound {bound(reconstructor.gain_bound)}, "
        "for any fixed mask, coil maps and scale",
    )
    if findings and not printer.as_json:
        printer.result({}, f"On {scan_path}, with the scale following the data:")
        print_findings(findings)
