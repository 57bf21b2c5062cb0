"""Results go to stdout; progress and messages go to stderr."""

import json
import math
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import click

from parsrecon.reports.rows import Row
from parsrecon.reports.text import printable

Held = list[Callable[[], None]]
_held: ContextVar[Held | None] = ContextVar("held", default=None)


@contextmanager
def holding_output() -> Iterator[Held]:
    """Keep what this thread would print, for `release`."""
    held: Held = []
    before = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(before)


def release(held: Held) -> None:
    for show in held:
        show()


def _echo(text: str, err: bool = False) -> None:
    if (held := _held.get()) is None:
        click.echo(text, err=err)
    else:
        held.append(lambda: click.echo(text, err=err))


def complain(error: object) -> None:
    _echo(f"Error: {printable(error)}", err=True)


def _strict(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@dataclass(frozen=True)
class Printer:
    as_json: bool = False
    quiet: bool = False
    _noted_devices: set[str] = field(default_factory=set)

    def note(self, message: str) -> None:
        if not self.quiet:
            _echo(printable(message), err=True)

    def note_device(self, device: str) -> None:
        """Once in a run. It starts TensorFlow, so call it only when work is about to."""
        from parsrecon.backend.runtime import describe_device

        if device not in self._noted_devices:
            self._noted_devices.add(device)
            self.note(describe_device(device))

    def note_skipped(self, output: object) -> None:
        self.note(f"{output}: skipped, since an earlier run made it")

    def result(self, row: Row, *lines: str) -> None:
        """The row as JSON, or the lines for a person."""
        if self.as_json:
            _echo(json.dumps(_strict(row)))
        else:
            for line in lines:
                _echo(printable(line))

    def table(self, title: str, rows: list[dict[str, str]], *footnotes: str) -> None:
        """For a person only."""
        if not self.as_json:
            from parsrecon.reports.tables import print_table

            _echo(printable(title))
            print_table(rows)
            self.result({}, *footnotes)

    def section(self, title: str, rows: list[dict[str, str]], *footnotes: str) -> None:
        """A table, set apart from what came before."""
        if not self.as_json:
            _echo("")
        self.table(title, rows, *footnotes)

    @contextmanager
    def progress(self, title: str, total: float) -> Iterator[Callable[..., None]]:
        """A bar, on a terminal only. Call it to advance, or with `completed` and `detail`."""
        if self.quiet or _held.get() is not None or not sys.stderr.isatty():
            yield lambda **_: None
            return
        from rich import progress
        from rich.console import Console

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
            progress.TextColumn("{task.fields[detail]}", markup=False),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        ) as bar:
            task = bar.add_task(printable(title), total=total, detail="")
            yield lambda **state: bar.update(task, **(state or {"advance": 1}))
