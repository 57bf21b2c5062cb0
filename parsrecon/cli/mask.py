from dataclasses import asdict
from pathlib import Path

import click

from parsrecon.batches.files import check_outputs
from parsrecon.batches.targets import Targets
from parsrecon.cli import options
from parsrecon.cli.output import Printer
from parsrecon.cli.reading import SHAPE
from parsrecon.cli.sampling import MaskChoice, mask_options
from parsrecon.io.companions import with_companions


@click.command()
@click.option("--shape", type=SHAPE, default="256x256", help="The size of k-space.")
@mask_options()
@options.seed_option
@options.output_option(
    "A .npy, .h5, .nii.gz, .png or .cfl file. Without it, a .npy in the current folder."
)
@options.force_option
@options.printer_options
def mask(
    shape: tuple[int, int],
    choice: MaskChoice,
    seed: int,
    output: str | None,
    force: bool,
    printer: Printer,
) -> None:
    """Make a sampling mask.

    The centre of k-space is in the middle of the mask. Each kind comes as close to --rate as it
    can, except fastMRI's equispaced. That keeps every Rth line plus the centre, and so samples
    more. Use equispaced-fraction for evenly spaced lines at the given rate.

    \b
    Examples:
      parsrecon mask --kind gaussian --shape 256x256 --rate 0.25 -o mask.npy
      parsrecon mask --kind random --shape 640x368 --acceleration 8 -o mask.png
    """
    from parsrecon.io.writer import write_mask

    settings = choice.settings
    path = Path(output or ".")
    if Targets(output).is_folder:
        path /= f"mask_{settings.kind}_{shape[0]}x{shape[1]}.npy"
    check_outputs([], with_companions(path), force)
    drawn = settings.draw(shape, seed)
    write_mask(path, drawn, asdict(settings) | {"seed": seed})
    rate = float(drawn.mean())
    printer.result(
        {
            "output": str(path),
            "kind": settings.kind,
            "shape": shape,
            "rate": rate,
            "acceleration": 1 / rate,
            "seed": seed,
        },
        f"{path}: {settings.kind} mask, {shape[0]}x{shape[1]}, rate {rate:.4f} ({1 / rate:.2f}×)",
    )
