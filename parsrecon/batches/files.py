"""Checking the files that a run will write, before it starts."""

import os
import stat
from collections.abc import Iterable, Sequence
from pathlib import Path

from parsrecon.errors import OutputError, SettingError
from parsrecon.io.atomic import cannot_write
from parsrecon.io.companions import with_companions

Paths = Iterable[Path | None]
"""None stands for an option that was not given."""

ADD_FORCE = "add --force to replace it"
REMOVE_OR_FORCE = "remove it, or give --force in place of --skip-existing"
_NEAR = 1 << 16


def identity(path: Path) -> object:
    """The same for every name and link of one file."""
    if not os.path.exists(path):
        return os.path.realpath(path)
    status = path.stat()
    return status.st_dev, status.st_ino


def check_apart(read: Paths, written: Paths) -> None:
    """Refuse to write a file that is also read, written twice, or needed as a folder."""
    inputs = {identity(file) for path in read if path for file in with_companions(path)}
    outputs: dict[object, Path] = {}
    for path in filter(None, written):
        if (key := identity(path)) in inputs:
            raise SettingError(f"{path} is both an input and an output; choose another name")
        if key in outputs:
            raise SettingError(f"two outputs would both be written to {path}; rename one")
        outputs[key] = path
    for folder in {folder for path in outputs.values() for folder in path.parents}:
        if not os.path.isdir(folder) and identity(folder) in outputs:
            raise SettingError(f"{folder} is both an output and the folder of another; rename one")


def check_free(path: Path, may_replace: bool, remedy: str = ADD_FORCE) -> None:
    """Refuse a place where no file can be written, and a file that may not be replaced."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        mode = stat.S_IFREG
    except OSError as error:
        raise cannot_write(path, error) from error
    if not stat.S_ISREG(mode):
        kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
        raise OutputError(f"cannot write {path}: it is {kind}; name a file")
    folder = next(filter(os.path.exists, path.parents))
    if not os.access(folder, os.W_OK):
        raise OutputError(f"cannot write {path}: {folder} is read-only; choose another place")
    if os.path.lexists(path) and not may_replace:
        raise OutputError(f"{path} exists; {remedy}")


def check_outputs(read: Paths, written: Sequence[Path | None], force: bool) -> None:
    """Both checks, for a run that is not resumed."""
    check_apart(read, written)
    for path in filter(None, written):
        check_free(path, force)


def has_mark(path: Path, mark: str) -> bool:
    """Whether `mark` stands near the start of a file or, as in a PDF, near its end."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with path.open("rb") as stream:
        start = stream.read(_NEAR)
        stream.seek(max(0, path.stat().st_size - _NEAR))
        return mark.encode() in start or mark.encode() in stream.read(_NEAR)
