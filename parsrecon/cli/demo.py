import contextlib
import gzip
import shlex
from pathlib import Path

import click

from parsrecon.cli import options
from parsrecon.data.display import Display
from parsrecon.errors import OutputError

_COMMANDS = (
    "mask --kind gaussian --shape 256x256 --rate 0.25 -o mask.png",
    "undersample head.png --mask mask.png --phase -o scan.h5",
    "reconstruct scan.h5 -m zero-filled -o zero-filled.png",
    "reconstruct scan.h5 -m wavelet -o wavelet.png",
    "reconstruct scan.h5 -o parseval.png",
    "attack scan.h5 --steps 25 -o attacked.h5",
    "lipschitz -o layers.png",
)


@click.command()
@click.option(
    "-o",
    "--output",
    type=options.ANY_PATH,
    default="parsrecon-demo",
    help="The folder for its files.",
)
@options.force_option
@click.pass_context
def demo(ctx: click.Context, output: Path, force: bool) -> None:
    """Take a real MRI slice through the whole suite.

    The slice is one of Matplotlib's sample files. Each command is shown as it runs.

    \b
    Example:
      parsrecon demo
    """
    import numpy as np
    from matplotlib.cbook import get_sample_data

    from parsrecon.io.reader import read_record
    from parsrecon.io.writer import write_images

    head, mark = output / "head.png", {"demo": True}
    # A folder that the demo made itself can be filled again.
    is_ours = head.exists() and read_record(head).get("settings") == mark
    if output.is_dir() and any(output.iterdir()) and not (force or is_ours):
        raise OutputError(f"{output} has other files in it; add --force, or choose another -o")
    pixels = gzip.decompress(Path(str(get_sample_data("s1045.ima.gz", False))).read_bytes())
    image = np.frombuffer(pixels, ">u2").reshape(1, 256, 256)
    write_images(head, image, settings=mark, display=Display("100%"))

    click.secho(f"$ cd {shlex.quote(str(output))}", bold=True)
    with contextlib.chdir(output):
        for command in _COMMANDS:
            click.secho(f"\n$ parsrecon {command}", bold=True)
            if status := ctx.find_root().command.main(
                [*command.split(), "--force"], standalone_mode=False
            ):
                ctx.exit(status)
    click.echo(f"\nThe pictures are in {click.format_filename(output)}.")
