"""Where each input's output goes, and whether it may be written."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from parsrecon.cli.options import Decorator, force_option, option_group, output_option
from parsrecon.errors import OutputError, SettingError
from parsrecon.io.formats import extension, output_extension

if TYPE_CHECKING:
    from parsrecon.io.discovery import Source


def check_free(path: Path, force: bool, inputs: Sequence[Path | None] = ()) -> None:
    """Refuse to write over an input, and over anything else without `force`."""
    if not os.path.lexists(path):
        return
    if _identity(path) in {_identity(item) for item in inputs if item}:
        raise SettingError(f"{path} is both an input and the output; choose another -o")
    if not force:
        raise OutputError(f"{path} exists; add --force to replace it")


def _identity(path: Path) -> object:
    """The same for every name and link of one file."""
    if not os.path.exists(path):
        return os.path.realpath(path)
    status = path.stat()
    return status.st_dev, status.st_ino


@dataclass(frozen=True)
class Targets:
    output: str | None = None
    format: str | None = None
    force: bool = False
    skip_existing: bool = False

    def __post_init__(self) -> None:
        if self.force and self.skip_existing:
            raise SettingError("give --force or --skip-existing, not both")

    @property
    def is_folder(self) -> bool:
        output = self.output or "."
        return output.endswith(("/", os.sep)) or os.path.isdir(output) or not Path(output).suffix

    def plan(
        self,
        sources: list["Source"],
        allowed: tuple[str, ...],
        tag: str,
        protected: Sequence[Path | None],
    ) -> dict["Source", Path]:
        """Each source's output. With no -o it is named with `tag`, in the current folder."""
        if self.is_folder:
            ending = ("" if self.output else f"_{tag}") + (
                f".{self.format}" if self.format else allowed[0]
            )
            plan = {
                source: Path(self.output or ".", f"{source.name}{ending}") for source in sources
            }
        else:
            found = output_extension(Path(str(self.output)), allowed)
            if self.format and found != f".{self.format}":
                raise SettingError("--format is for folders; a file's extension picks its format")
            plan = dict.fromkeys(sources, Path(str(self.output)))

        if not self.output:
            # What an earlier run left among the inputs is not an input.
            outputs = set(map(_identity, plan.values()))
            plan = {
                s: path
                for s, path in plan.items()
                if not (s.was_found and _identity(s.path) in outputs)
            }
        inputs = {
            _identity(path) for path in (*protected, *(f for s in plan for f in s.files)) if path
        }
        taken: dict[Path, Source] = {}
        for source, path in plan.items():
            if _identity(path) in inputs:
                raise SettingError(f"{path} is both an input and an output; choose another -o")
            if (other := taken.setdefault(path, source)) != source:
                remedy = "rename one, or run them apart" if self.is_folder else "give -o a folder"
                raise SettingError(
                    f"{other.path} and {source.path} would both be written to {path}; {remedy}"
                )
        return plan

    def is_done(self, path: Path, settings: dict[str, Any]) -> bool:
        """Whether --skip-existing passes over `path`. Refuses one that may not be replaced."""
        if not (self.skip_existing and path.exists()):
            check_free(path, self.force)
            return False
        from parsrecon.io.reader import read_record

        # A .npy has no room for its settings.
        if extension(path) != ".npy" and read_record(path).get("settings") != json.loads(
            json.dumps(settings)
        ):
            raise OutputError(f"{path} was made with other settings; use --force or another -o")
        return True


def target_options(allowed: tuple[str, ...], default: str) -> Decorator:
    return option_group(
        "targets",
        Targets,
        output_option(f"A file, or a folder that mirrors the inputs' tree. Without it, {default}."),
        click.option(
            "--format",
            type=click.Choice([ending[1:] for ending in allowed]),
            show_default=allowed[0][1:],
            help="Of the files in an output folder.",
        ),
        force_option,
        click.option(
            "--skip-existing",
            is_flag=True,
            help="Resume: pass over outputs made with the same settings.",
        ),
    )
