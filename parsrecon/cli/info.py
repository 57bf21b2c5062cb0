from typing import TYPE_CHECKING

import click

from parsrecon.batches.targets import Targets
from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options

if TYPE_CHECKING:
    from parsrecon.io.discovery import Source


def _lines(row: Row) -> dict[str, str]:
    slices, *grid = row["shape"]
    image = row["image_shape"][1:]
    padded = f" ({row['grid_acceleration']:.2f}× with the zero padding)"
    is_padded = not row["readouts"] and row["grid_acceleration"] > 1.001 * row["acceleration"]
    return {
        "layout": f"{row['layout']}, {row['domain']} as {', '.join(row['axes'])}",
        "slices": f"{slices} of {grid[0]}x{grid[1]}"
        + (f", cropped to {image[0]}x{image[1]}" if image != grid else "")
        + (f", in {row['frames']} frames" if row["frames"] > 1 else ""),
        "coils": f"{row['coils']}" + (", with maps" if row["has_maps"] else ""),
        "mask": f"{row['mask']}, {row['acceleration']:.2f}×"
        + (padded if is_padded else "")
        + (", {} readouts of {} samples".format(*row["readouts"]) if row["readouts"] else ""),
        "reference": "yes" if row["has_reference"] else "no",
    }


@click.command()
@reader_options
@batch_options
@options.force_option
@options.printer_options
def info(reader: Reader, batch: Batch, force: bool, printer: Printer) -> None:
    """Say what a scan file holds.

    INPUTS are files, folders, or - for a list on stdin. The acceleration is the real one, counted
    from the samples, over the part of the grid that is not zero padding.

    \b
    Examples:
      parsrecon info scan.h5
      parsrecon info scans/ --csv scans.csv
    """
    from parsrecon.data.summary import summarise

    def work(source: Source) -> list[Row]:
        row = {"input": str(source.path), **summarise(reader.open(source, printer))}
        lines = (f"  {name:10}{text}" for name, text in _lines(row).items())
        printer.result(row, str(source.path), *lines)
        return [row]

    batch.run(batch.sources(reader.files), work, printer, Targets(force=force))
