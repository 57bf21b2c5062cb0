"""Outputs appear whole or not at all, even when two runs write the same one.

No lock is taken, since many network file systems give none. Each run writes in a hidden folder of
its own. The first to finish moves the others' folders into its own, which leaves them nothing to
publish, and also clears what a killed run left.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from itertools import takewhile
from pathlib import Path

from parsrecon.backend.signals import uninterrupted
from parsrecon.errors import OutputError


class OvertakenError(OutputError):
    """Another run finished the same output first."""


class _Draft:
    """Unpublished files of one folder. The first is the one whose presence shows that all exist."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = paths
        self._shared = _partials_folder(paths[0])
        self._own = self._shared / secrets.token_hex(8)
        self._was_started = False

    def partial(self, path: Path) -> Path:
        if not self._was_started:
            missing = takewhile(lambda folder: not folder.exists(), self._own.parents)
            # In a loop, since `parents=True` recurses once for each level.
            for folder in [*reversed(list(missing)), self._own]:
                folder.mkdir(parents=True, exist_ok=True)
            self._was_started = True
        return self._own / path.name

    def publish(self, check: Callable[[], object]) -> None:
        self._displace_others()
        check()
        main, *sides = self.paths
        if sides and main.is_file():
            # After a kill, the old file must not stand beside the new side files.
            main.replace(self._own / ".replaced")
        for path in (*sides, main):
            (self._own / path.name).replace(path)

    def _displace_others(self) -> None:
        for other in set(self._shared.iterdir()) - {self._own}:
            with suppress(FileNotFoundError):
                other.rename(self._own / f".{other.name}")

    def discard(self) -> None:
        shutil.rmtree(self._own, ignore_errors=True)
        with suppress(OSError):
            self._shared.rmdir()

    @contextmanager
    def explaining(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if isinstance(error, FileNotFoundError) and self._was_started:
                raise OvertakenError(
                    f"another run wrote {self.paths[0]} at the same time; give each its own -o"
                ) from error
            raise cannot_write(self.paths[0], error) from error


_draft: ContextVar[_Draft | None] = ContextVar("draft", default=None)


def _partials_folder(path: Path) -> Path:
    """Its name is short, however long the output's is."""
    return path.parent / f".partial-{hashlib.sha256(os.fsencode(path.name)).hexdigest()[:16]}"


def clear_partials(path: Path) -> None:
    """Remove what a run left that was killed just after `path` appeared."""
    shutil.rmtree(_partials_folder(path), ignore_errors=True)


def cannot_write(path: Path, error: OSError) -> OutputError:
    cause = os.strerror(error.errno) if error.errno else str(error)
    return OutputError(f"cannot write {path}: {cause}; choose another place")


@contextmanager
def together(paths: Sequence[Path], check: Callable[[], object] = lambda: None) -> Iterator[None]:
    """Files that `replacing` writes inside appear at the end: all of them, and the first one last.

    They share a folder. `check` may refuse, at a time when no other run can publish them.
    """
    if (outer := _draft.get()) and set(paths) <= set(outer.paths):
        yield
        return
    draft = _Draft(paths)
    before = _draft.set(draft)
    try:
        yield
        with uninterrupted(), draft.explaining():
            draft.publish(check)
    finally:
        with uninterrupted():
            _draft.reset(before)
            draft.discard()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file of the same name to write to, which becomes `path` if nothing goes wrong."""
    with together([path]):
        draft = _draft.get()
        assert draft
        with draft.explaining():
            yield draft.partial(path)
