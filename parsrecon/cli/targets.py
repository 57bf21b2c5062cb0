"""The options that say where each input's output goes, and whether it may be replaced."""

from typing import Any

import click

from parsrecon.batches.targets import Targets
from parsrecon.cli.options import Decorator, force_option, option_group, output_option
from parsrecon.cli.reading import Reader
from parsrecon.data.display import ROTATIONS, Display


def reading_settings(reader: Reader, slices: slice | None = None) -> dict[str, Any]:
    """Those that are not the defaults, so that the shell and the library resume each other."""
    defaults = Reader().settings(None)
    return {
        name: value for name, value in reader.settings(slices).items() if value != defaults[name]
    }


def target_options(allowed: tuple[str, ...], default: str) -> Decorator:
    format_option = click.option(
        "--format",
        type=click.Choice([ending[1:] for ending in allowed]),
        show_default=allowed[0][1:],
        help="The file format, when -o is a folder.",
    )
    return option_group(
        "targets",
        Targets,
        output_option(f"A file, or a folder that mirrors the inputs' tree. Without it, {default}."),
        *[format_option] * (len(allowed) > 1),
        force_option,
        click.option(
            "--skip-existing",
            is_flag=True,
            help="Resume a run: skip each input whose output was already made with the same "
            "settings, and report its stored results.",
        ),
    )


display_options = option_group(
    "display",
    Display,
    click.option(
        "--window",
        metavar="[BLACK:]WHITE",
        show_default="chosen to show the tissue",
        help="The values shown as black and white: in the image's units, as in 100:800, or as a "
        "percentage of its peak, as in 50%.",
    ),
    click.option(
        "--rotate",
        type=click.Choice(ROTATIONS),
        default="0",
        help="Turn pictures clockwise by this many degrees. 'stored' shows the array's rows and "
        "columns as they are.",
    ),
)
