"""Options that several commands share. Each group reaches its command as one object."""

import functools
import math
import re
from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import click
from click.shell_completion import CompletionItem

from parsrecon.cli.output import Printer
from parsrecon.errors import SettingError
from parsrecon.names import DEFAULT_METHOD, DEVICES, METHOD_NAMES

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

ANY_PATH = click.Path(path_type=Path, readable=False)


def option_group(name: str, record: Any, *options: Decorator) -> Decorator:
    """Add `options`, and pass their values on as one dataclass `record` called `name`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def gathered(**values: Any) -> Any:
            own = {
                field.name: values.pop(field.name)
                for field in fields(record)
                if field.name in values
            }
            return command(**values, **{name: record(**own)})

        result: Command = gathered
        for option in reversed(options):
            result = option(result)
        return result

    return decorate


class Pattern(click.ParamType):
    """Text that must match a regular expression, whose groups make the value."""

    def __init__(self, name: str, pattern: str, build: Callable[..., Any], example: str) -> None:
        self.name, self._pattern, self._build, self._example = name, pattern, build, example

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):
            return value
        if not (found := re.fullmatch(self._pattern, value.strip(), re.ASCII)):
            self.fail(f"{value!r} is not like {self._example}", param, ctx)
        return self._build(*found.groups())


class FiniteRange(click.FloatRange):
    """Click's own lets NaN through, which then passes every comparison with a limit."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number", param, ctx)
        return number


def _only_value(_: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    if len(set(values)) > 1:
        raise SettingError(
            f"{option.opts[0]} is given {len(values)} times, and takes one value here"
        )
    return values[0] if values else None


def single_option(*names: str, **settings: Any) -> Decorator:
    """For what a user might give several of. Click would keep the last one, and say nothing."""
    if "default" in settings:
        settings["default"] = (settings["default"],)
    return click.option(*names, multiple=True, callback=_only_value, **settings)


def _slices(start: str, colon: str, stop: str) -> slice:
    first = int(start or 0)
    return slice(first, (int(stop) if stop else None) if colon else first + 1)


def numbers(kind: type, example: str) -> Pattern:
    """A list with commas."""
    one = r"\d+" if kind is int else r"(?:inf|(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
    return Pattern(
        "list", rf"({one}(?:,{one})*)", lambda text: tuple(map(kind, text.split(","))), example
    )


def name_or_file(*names: str) -> Callable[..., list[CompletionItem]]:
    """Completes one of `names` or, if none fits, a path."""

    def complete(ctx: click.Context, param: click.Parameter, start: str) -> list[CompletionItem]:
        fitting = [CompletionItem(name) for name in names if name.startswith(start)]
        return fitting or [CompletionItem(start, "file")]

    return complete


complete_method = name_or_file(*METHOD_NAMES)


def slices_option(
    default: str, help: str = "Slice N, or slices A to B - 1. The first is 0."
) -> Decorator:
    kind = Pattern("N|A:B", r"(?=.)(\d*)(:?)(\d*)", _slices, "3 or 10:20")
    return click.option("--slices", type=kind, show_default=default, help=help)


def output_option(help: str) -> Decorator:
    # Kept as text, since a trailing slash marks a folder.
    return click.option("-o", "--output", type=click.Path(readable=False), help=help)


def method_option(*several: str) -> Decorator:
    """With `several` as its defaults, it may be repeated."""
    option = functools.partial(click.option, multiple=True) if several else single_option
    return option(
        "-m",
        "--method",
        metavar="METHOD",
        shell_complete=complete_method,
        help=f"One of {', '.join(METHOD_NAMES)}; a model file; or DeepMRINet's published .npz. "
        "You can also give your own model, whose code will be run: a SavedModel folder, an .onnx "
        "file, file.py:factory, torch:file.py:factory, or 'run:COMMAND'. In COMMAND, {kspace}, "
        "{maps}, {mask} and {output} become file names. Settings follow a comma, as in "
        "wavelet,weight=0.002,name=Baseline.",
        default=several or DEFAULT_METHOD,
    )


max_gain_option = click.option(
    "--max-gain",
    type=float,
    show_default="the model's own; for the bundled model, 4 with one coil and more with several",
    help="The most that an error in the data may be amplified, from 1.5 to 20. A method that "
    "cannot guarantee this is refused.",
)
seed_option = click.option(
    "--seed", type=click.IntRange(0), default=0, help="The seed of all random numbers."
)
force_option = click.option("--force", is_flag=True, help="Replace existing outputs.")
device_option = click.option(
    "--device",
    type=click.Choice(DEVICES),
    default="auto",
    help="Where to compute: in NumPy, or in TensorFlow on the CPU or a GPU.",
)
printer_options = option_group(
    "printer",
    Printer,
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object for each result."),
    click.option("-q", "--quiet", is_flag=True, help="Print only results and errors."),
)


def given(**values: Any) -> dict[str, Any]:
    """The options that the user set, so that the library's defaults hold for the rest."""
    return {name: value for name, value in values.items() if value is not None}
