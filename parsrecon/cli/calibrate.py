from typing import TYPE_CHECKING

import click

from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.targets import Targets, target_options
from parsrecon.io.formats import MAP_OUTPUTS

if TYPE_CHECKING:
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

    They are the two sets that reconstruct would estimate, and give the same image. With maps
    given, its bound also covers errors in the calibration block. INPUTS are files, folders, or -
    for a list on stdin.

    \b
    Examples:
      parsrecon calibrate scan.h5 -o maps.h5
      parsrecon calibrate scan.h5 -o maps.cfl
    """
    from parsrecon.io.maps import write_maps

    plan = targets.plan(batch.sources(targets.output), MAP_OUTPUTS, "maps", [reader.maps])
    settings = reader.settings(slices)

    def work(source: "Source") -> list[Row]:
        path = plan[source]
        if targets.is_done(path, settings):
            return []
        scan = reader.open(source, printer, slices)
        write_maps(path, scan, settings)
        row = {
            "input": str(source.path),
            "output": str(path),
            "shape": [len(scan), *scan.grid],
            "coils": scan.coils,
        }
        printer.result(row, f"{source.path} → {path}: maps of {scan.coils} coils")
        return [row]

    batch.run(plan, work, printer, targets.force)
