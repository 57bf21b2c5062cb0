from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from parsrecon.batches.targets import Targets
from parsrecon.cli import options
from parsrecon.cli.output import Printer
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import display_options
from parsrecon.data.display import Display
from parsrecon.errors import InputError, SettingError
from parsrecon.reports.rows import finding_row
from parsrecon.reports.text import bound

if TYPE_CHECKING:
    from parsrecon.data.scan import Scan
    from parsrecon.io.discovery import Source


@click.command()
@click.argument("scan_path", metavar="[SCAN]", required=False, type=options.ANY_PATH)
@options.output_option(
    "The picture: a .png, .pdf or .svg file, or a folder for it. Without it, parsrecon-demo.png "
    "or NAME_demo.png in the current folder."
)
@options.single_option(
    "-m",
    "--method",
    metavar="METHOD",
    shell_complete=options.complete_method,
    show_default="wavelet",
    help="The rival: any method that reconstruct takes.",
)
@click.option(
    "--max-gain",
    type=float,
    show_default="6; with one coil, 4",
    help="The bundled model's bound, from 1.5 to 20.",
)
@options.slices_option("the middle one", "The slice to show. The first is 0.")
@click.option("--steps", type=int, show_default="12", help="Gradient steps of each attack.")
@options.force_option
@display_options
@reader_options
@partial(undersampler_options, kinds="equispaced; with one coil, random")
@options.device_option
@options.printer_options
def demo(
    scan_path: Path | None,
    output: str | None,
    method: str | None,
    max_gain: float | None,
    slices: slice | None,
    steps: int | None,
    force: bool,
    display: Display,
    reader: Reader,
    undersampler: Undersampler,
    device: str,
    printer: Printer,
) -> None:
    """See what a 1% error does to an image.

    It reconstructs one slice with the bundled model and with compressed sensing, which has no
    bound. Then it searches for the 1% error in the data that changes each image most. It saves one
    picture, and prints each method's PSNR, the gain found and the bound.

    Without SCAN, it takes a real image of a head, simulates coils and noise, and needs about half
    a minute. A larger scan takes longer. A fully sampled one is undersampled first.

    \b
    Examples:
      parsrecon demo
      parsrecon demo scan.h5 -o picture.png
      parsrecon demo scan.h5 -m model.h5 --max-gain 4
    """
    from parsrecon.batches import demonstration
    from parsrecon.batches.methods import method_files
    from parsrecon.batches.plan import source_files
    from parsrecon.methods.registry import load_method

    rival = load_method(method or demonstration.RIVAL, device=device)
    steps = demonstration.STEPS if steps is None else steps
    source = _only_source(scan_path) if scan_path else None
    picture = Path(output or ".")
    if Targets(output).is_folder:
        picture /= f"{source.name.name}_demo.png" if source else "parsrecon-demo.png"
    read = [*source_files([source] if source else []), *method_files(rival), *reader.files]
    is_plain = not (source or undersampler.is_asked_for)
    demonstration.check_picture(picture, is_plain, force, [*read, undersampler.mask])

    names = {"input": scan_path and str(scan_path), "output": str(picture)}
    try:
        scan = reader.open(source, printer) if source else _sample(reader, printer)
        if undersampler.is_asked_for:
            chosen = undersampler.preferring(demonstration.mask_kind(scan))
            # The sample's own note has said what is simulated.
            scan = chosen.apply(
                scan, scan_path or Path(), printer if source else Printer(quiet=True)
            )
        with printer.progress(f"attacking {rival} and parseval", 2 * steps) as advance:
            comparison = demonstration.demo(
                None if is_plain else scan,
                picture,
                rival,
                max_gain=max_gain,
                slices=slices,
                steps=steps,
                seed=undersampler.seed,
                display=display,
                force=force,
                device=device,
                on_step=advance,
            )
    except InputError as error:
        printer.result({"input": names["input"], "error": str(error)})
        raise InputError(f"{scan_path or 'the sample scan'}: {error}") from error

    for line in comparison.conditions:
        printer.note(line)
    usual = load_method().for_scan(comparison.scan).gain_bound
    if max_gain is None and usual != comparison.ours.gain_bound:
        printer.note(f"reconstruct would choose a bound of {bound(usual)}; --max-gain tries it.")
    printer.note(f"wrote {picture}")
    first, *lines = comparison.lines
    if not printer.as_json:
        printer.result({}, first)
    for found, line in zip(comparison.findings, lines, strict=True):
        printer.result(names | finding_row(found), line)


def _only_source(path: Path) -> Source:
    from parsrecon.io.discovery import find_sources

    if len(sources := find_sources([path])) != 1:
        raise SettingError(f"the demo takes one scan, and {path} has {len(sources)}; name a file")
    return sources[0]


def _sample(reader: Reader, printer: Printer) -> Scan:
    from parsrecon.simulation.sample_scan import sample_scan

    if reader.files or replace(reader, trajectory=None) != Reader():
        raise SettingError("the options for reading a scan need SCAN")
    scan = sample_scan()
    printer.note(f"the sample scan is {scan.notes[0]}")
    return scan
