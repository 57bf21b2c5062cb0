from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from parsrecon.batches.targets import Targets
from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.output import Printer
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.errors import InputError
from parsrecon.reports.rows import Row
from parsrecon.reports.text import scores_text

if TYPE_CHECKING:
    from parsrecon.io.discovery import Source


@click.command()
@options.single_option(
    "-r",
    "--reference",
    type=options.ANY_PATH,
    required=True,
    help="A scan or an image, or a folder of them.",
)
@click.option("--reference-key", help="The array to read, in a reference that has several.")
@options.slices_option("all")
@click.option(
    "--fit-scale",
    is_flag=True,
    help="Scale each image to fit its reference first, for tools that lose the scale.",
)
@reader_options
@batch_options
@options.force_option
@options.printer_options
def score(
    reference: Path,
    reference_key: str | None,
    slices: slice | None,
    fit_scale: bool,
    reader: Reader,
    batch: Batch,
    force: bool,
    printer: Printer,
) -> None:
    """Compare any tool's images with a reference.

    Prints PSNR, SSIM and NMSE for each volume, as fastMRI defines them. An image is paired with
    the file of the same name in a reference folder. --slices picks from the reference; the other
    reading options are for INPUTS.

    \b
    Examples:
      parsrecon score image.nii.gz --reference scan.h5
      parsrecon score images/ --reference undersampled/ --csv scores.csv
    """
    from parsrecon.data.metrics import score_scans
    from parsrecon.io.pairing import References

    references = References(reference)

    def work(source: Source) -> list[Row]:
        images, match = reader.open(source, printer), references.of(source)
        try:
            truth = Reader(key=reference_key).open(match, printer, slices)
        except InputError as error:
            raise InputError(f"reference {match.path}: {error}") from error
        scores = score_scans(images, truth, fit_scale)
        row = {"input": str(source.path), "reference": str(match.path), **asdict(scores)}
        printer.result(row, f"{source.path}: {scores_text(scores)}")
        return [row]

    sources = batch.sources([*references.files, *reader.files])
    batch.run(sources, work, printer, Targets(force=force))
