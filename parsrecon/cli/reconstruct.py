from dataclasses import fields
from typing import TYPE_CHECKING

import click

from parsrecon.batches.targets import Targets
from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.output import Printer
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import display_options, reading_settings, target_options
from parsrecon.data.display import Display
from parsrecon.io.formats import IMAGE_OUTPUTS
from parsrecon.reports.rows import Row
from parsrecon.reports.text import bound, coverage_text, scores_text

if TYPE_CHECKING:
    from parsrecon.data.scan import Scan
    from parsrecon.io.discovery import Source


@click.command()
@options.method_option()
@options.max_gain_option
@options.slices_option("all")
@click.option("--complex", "keep_complex", is_flag=True, help="Write the complex, uncropped image.")
@target_options(IMAGE_OUTPUTS, "NAME_reconstructed.nii.gz in the current folder")
@display_options
@reader_options
@undersampler_options
@options.device_option
@batch_options
@options.printer_options
def reconstruct(
    method: str,
    max_gain: float | None,
    slices: slice | None,
    keep_complex: bool,
    targets: Targets,
    display: Display,
    reader: Reader,
    undersampler: Undersampler,
    device: str,
    batch: Batch,
    printer: Printer,
) -> None:
    """Turn k-space into images.

    INPUTS are files, folders, or - for a list on stdin. A scan with a reference is scored as
    fastMRI does. Given a mask or a kind, a fully sampled scan is undersampled first.

    \b
    Examples:
      parsrecon reconstruct scan.h5 -o image.nii.gz
      parsrecon reconstruct scan.h5 --max-gain 8 -o sharper.png
      parsrecon reconstruct undersampled/ -m wavelet -o images/ --json
    """
    from parsrecon.batches.methods import method_files
    from parsrecon.batches.reconstruction import image_product, reconstruct_job
    from parsrecon.data.metrics import Scores
    from parsrecon.methods.registry import load_method
    from parsrecon.methods.runner import Runner

    reconstructor = load_method(method, max_gain, device)
    sampling = undersampler.settings if undersampler.is_asked_for else {}
    product = image_product(
        reconstructor, keep_complex, display, **reading_settings(reader, slices), **sampling
    )
    jobs = batch.plan(
        targets, product, [*method_files(reconstructor), undersampler.mask, *reader.files]
    )
    runner = Runner(reconstructor, device, scans=len(jobs) // batch.shard[1] or 1)

    def open_scan(source: Source) -> Scan:
        scan = reader.open(source, printer, slices)
        if undersampler.is_asked_for:
            return undersampler.apply(scan, source.path, printer)
        if scan.from_images:
            printer.note(f"{source.path}: images already; --kind or --mask undersamples them first")
        return scan

    def work(source: Source) -> list[Row]:
        row = reconstruct_job(jobs[source], runner, open_scan, printer.progress)
        if row["seconds"] is None:
            printer.note_skipped(row["output"])
        facts = [row["layout"], f"{row['acceleration']:.2f}×", str(reconstructor)]
        facts.append(f"gain bound {bound(row['gain_bound'])}")
        if reconstructor.chooses_gain and row["coils"] > 1:
            facts[-1] += f" (chosen for this mask and {row['coils']} coils; --max-gain sets it)"
        assumed = row["bound_assumes"]
        covers = [f"  The bound holds {coverage_text(assumed)}."] if assumed else []
        scores = Scores(**{field.name: row[field.name] for field in fields(Scores)})
        quality = "" if row["psnr"] is None else f"; {scores_text(scores)}"
        printer.result(
            row, f"{source.path} → {row['output']}: {', '.join(facts)}{quality}", *covers
        )
        return [row]

    batch.run(list(jobs), work, printer, targets)
