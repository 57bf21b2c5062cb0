from typing import TYPE_CHECKING

import click

from parsrecon.cli import options
from parsrecon.cli.batch import Batch, batch_options
from parsrecon.cli.output import Printer, Row
from parsrecon.cli.reading import Reader, reader_options
from parsrecon.cli.sampling import Undersampler, undersampler_options
from parsrecon.cli.targets import Targets, target_options
from parsrecon.io.formats import SCAN_OUTPUTS

if TYPE_CHECKING:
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
    """
    from parsrecon.io.writer import write_scan

    plan = targets.plan(
        batch.sources(targets.output),
        SCAN_OUTPUTS,
        "undersampled",
        [undersampler.mask, reader.maps],
    )
    settings = undersampler.settings | reader.settings(slices)

    def work(source: "Source") -> list[Row]:
        path = plan[source]
        if targets.is_done(path, settings):
            return []
        scan = undersampler.apply(reader.open(source, printer, slices), source.path, printer)
        write_scan(path, scan, settings)
        row = {
            "input": str(source.path),
            "output": str(path),
            "layout": scan.layout,
            "shape": [len(scan), *scan.grid],
            "coils": scan.coils,
            "rate": 1 / scan.acceleration,
            "acceleration": scan.acceleration,
            "simulated": scan.simulated,
        }
        printer.result(
            row, f"{source.path} → {path}: rate {row['rate']:.4f} ({scan.acceleration:.2f}×)"
        )
        return [row]

    batch.run(plan, work, printer, targets.force)
