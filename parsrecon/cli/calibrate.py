from typing import TYPE_CHECKING

import click

from parsrecon.batches.targets import Product, Targets
from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.targets import reading_settings, target_options
from parsrecon.io.formats import MAP_OUTPUTS

if TYPE_CHECKING:
    from parsrecon.batches.job import Recorder
    from parsrecon.io.discovery import Source


@click.command()
@options.slices_option("all")
@target_options(MAP_OUTPUTS, "NAME_maps.h5 in the current folder")
@reader_options
@batch_options
@options.printer_options
def calibrate(
    slices: slice | None, targets: Targets, reader: Reader, batch: Batch, printer: Printer
) -> None:
    """Estimate coil maps, and save them for --maps.

    They are the maps that reconstruct would estimate, and give the same image. With maps
    given, its bound also covers errors in the calibration block. INPUTS are files, folders, or -
    for a list on stdin.

    \b
    Examples:
      parsrecon calibrate scan.h5 -o maps.h5
      parsrecon calibrate scan.h5 -o maps.cfl
    """
    from parsrecon.io.maps import write_maps

    settings = reading_settings(reader, slices)
    product = Product("calibrate", "set of coil maps", MAP_OUTPUTS, "maps", settings)
    jobs = batch.plan(targets, product, reader.files)

    def work(source: Source) -> list[Row]:
        job = jobs[source]

        def write(record: Recorder) -> None:
            scan = reader.open(source, printer, slices)
            results = {"shape": [len(scan), *scan.grid], "coils": scan.coils}
            write_maps(job.output, scan, settings, lambda: record(results))

        results, was_skipped = job.run(write)
        if was_skipped:
            printer.note_skipped(job.output)
        row = job.names | results
        printer.result(row, f"{source.path} → {job.output}: maps of {row['coils']} coils")
        return [row]

    batch.run(list(jobs), work, printer, targets)
