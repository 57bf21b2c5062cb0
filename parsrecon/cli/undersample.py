from dataclasses import replace
from typing import TYPE_CHECKING

import click

from parsrecon.batches.targets import Product, Targets
from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import reading_settings, target_options
from parsrecon.io.formats import SCAN_OUTPUTS

if TYPE_CHECKING:
    from parsrecon.batches.job import Recorder
    from parsrecon.io.discovery import Source


@click.command()
@undersampler_options
@options.slices_option("all")
@target_options(SCAN_OUTPUTS, "NAME_undersampled.h5 in the current folder")
@reader_options
@batch_options
@options.printer_options
def undersample(
    undersampler: Undersampler,
    slices: slice | None,
    targets: Targets,
    reader: Reader,
    batch: Batch,
    printer: Printer,
) -> None:
    """Simulate an accelerated scan.

    INPUTS are images or fully sampled k-space: files, folders, or - for a list on stdin. The
    output keeps the reference image and the geometry.

    \b
    Examples:
      parsrecon undersample scan.nii.gz --mask mask.npy -o scan.h5
      parsrecon undersample scans/ --kind gaussian --rate 0.25 --noise 0.02 -o undersampled/
      parsrecon undersample scan.h5 --trajectory radial --spokes 40 -o radial.h5
    """
    from parsrecon.io.writer import write_scan

    read = [undersampler.mask, *reader.files]
    if reader.trajectory_file:
        # Elsewhere, such a file says where the input's own samples lie.
        undersampler = replace(undersampler, trajectory_file=reader.trajectory_file)
        reader = replace(reader, trajectory=None)
    settings = undersampler.settings | reading_settings(reader, slices)
    product = Product("undersample", "scan", SCAN_OUTPUTS, "undersampled", settings)
    jobs = batch.plan(targets, product, read)

    def work(source: Source) -> list[Row]:
        job = jobs[source]

        def write(record: Recorder) -> None:
            scan = undersampler.apply(reader.open(source, printer, slices), source.path, printer)
            results = {
                "layout": scan.layout,
                "shape": [len(scan), *scan.grid],
                "coils": scan.coils,
                "rate": 1 / scan.acceleration,
                "acceleration": scan.acceleration,
                "simulated": scan.simulated,
            }
            write_scan(job.output, scan, settings, lambda: record(results))

        results, was_skipped = job.run(write)
        if was_skipped:
            printer.note_skipped(job.output)
        row = job.names | results
        rate = f"rate {row['rate']:.4f} ({row['acceleration']:.2f}×)"
        printer.result(row, f"{source.path} → {job.output}: {rate}")
        return [row]

    batch.run(list(jobs), work, printer, targets)
