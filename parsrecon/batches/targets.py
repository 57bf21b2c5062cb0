"""Where each input's outputs go. This loads no library, so that help and completion stay quick."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from parsrecon.data.display import Display
from parsrecon.errors import SettingError
from parsrecon.io.companions import with_companions
from parsrecon.io.formats import output_extension, stem


@dataclass(frozen=True)
class Product:
    """What a command makes of each input."""

    command: str
    kind: str
    """As an output's record names it."""
    extensions: tuple[str, ...]
    """The first is the default."""
    tag: str
    """It ends the name of an output that was given none."""
    settings: dict[str, Any]
    """All that changes an output, apart from the input. They are recorded: no paths."""
    side_endings: tuple[str, ...] = ()
    """Each gives the name of one more file, in place of the output's extension."""
    display: Display = field(default_factory=Display)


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

    @property
    def folder(self) -> Path | None:
        """The one to leave out of a search for inputs."""
        return Path(self.output) if self.output and os.path.isdir(self.output) else None

    def files(self, name: Path, product: Product) -> tuple[Path, ...]:
        """The output of the input called `name`, then its side files."""
        if self.is_folder:
            tag = "" if self.output else f"_{product.tag}"
            ending = f".{self.format}" if self.format else product.extensions[0]
            path = Path(self.output or ".", f"{name}{tag}{ending}")
        else:
            path = Path(str(self.output))
        found = output_extension(path, product.extensions)
        if self.format and found != f".{self.format}":
            raise SettingError("--format is for folders; a file's extension picks its format")
        sides = tuple(path.with_name(stem(path) + ending) for ending in product.side_endings)
        if product.display.settings and not any(p.suffix.lower() == ".png" for p in (path, *sides)):
            raise SettingError("--window and --rotate are for pictures; write a .png")
        return with_companions(path) + sides
