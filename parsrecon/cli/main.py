"""The `parsrecon` command."""

import atexit
import gc
import logging
import signal
import sys
import warnings
from typing import Any

import click

from parsrecon.cli import (
    attack,
    audit,
    calibrate,
    demo,
    info,
    lipschitz,
    mask,
    reconstruct,
    score,
    train,
    undersample,
)
from parsrecon.cli.headings import CommandWithHeadings
from parsrecon.cli.output import complain
from parsrecon.cli.streams import guarding_streams
from parsrecon.errors import ParsreconError, SettingError
from parsrecon.reports.text import printable
from parsrecon.version import VERSION


class _Details(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        for line in record.getMessage().splitlines():
            click.echo(printable(line), err=True)


def _show_details(ctx: click.Context, _: click.Parameter, is_wanted: bool) -> None:
    logger, handler = logging.getLogger("parsrecon"), _Details()
    if is_wanted and not logger.handlers:
        logger.setLevel(logging.DEBUG)
        logger.addHandler(handler)
        ctx.find_root().call_on_close(lambda: logger.removeHandler(handler))


_debug_option = click.option(
    "--debug",
    is_flag=True,
    expose_value=False,
    callback=_show_details,
    help="If your own model or program fails, show its traceback or what it printed.",
)


class _Suite(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ParsreconError as error:
            complain(error)
            ctx.exit(2 if isinstance(error, SettingError) else 1)


@click.group(
    cls=_Suite, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(VERSION, prog_name="parsrecon")
@_debug_option
def parsrecon() -> None:
    """Reconstruct MRI, with a proved limit on how much an error is amplified.

    Gain is the change of the image over the change of the measured k-space. A bound on it is
    proved from the weights. An attack finds a gain that does occur, and a larger one may exist.

    \b
    Examples:
      parsrecon demo
      parsrecon reconstruct scan.h5 -o image.nii.gz
      parsrecon attack scan.h5 -m model.h5

    The exit status is 0 if all was done, 1 if an input failed, 2 for wrong usage, and 3 if a gain
    exceeds --fail-above.
    """


for _command in (
    mask.mask,
    undersample.undersample,
    reconstruct.reconstruct,
    calibrate.calibrate,
    train.train,
    attack.attack,
    lipschitz.lipschitz,
    audit.audit,
    score.score,
    info.info,
    demo.demo,
):
    takes_method = any(option.name == "method" for option in _command.params)
    _headed = CommandWithHeadings.of(_command)
    parsrecon.add_command(_debug_option(_headed) if takes_method else _headed)


def main() -> None:
    # A scheduler's stop then clears partial files and saves a checkpoint, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # Readers complain about harmless quirks of headers. What matters becomes an error of ours.
    logging.getLogger("nibabel.global").disabled = True
    if not sys.warnoptions:
        warnings.simplefilter("ignore")
    # Python's last search for garbage takes a tenth of a small job, and frees nothing that matters.
    atexit.register(gc.freeze)
    with guarding_streams():
        parsrecon(prog_name="parsrecon")
