"""Turning whatever goes wrong in reading a file into one line that says what it was."""

import errno
import os
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from parsrecon.errors import InputError, ParsreconError

OUT_OF_MEMORY = "there is not enough memory to read it; free some, or use fewer --jobs"
# Seeking to an address that a damaged file gives fails in these ways.
_BAD_ADDRESS = (errno.EINVAL, errno.EOVERFLOW)


def damaged(detail: str) -> InputError:
    return InputError(f"it is damaged or cut short ({detail}); copy it again")


@contextmanager
def parsing() -> Iterator[None]:
    """Around any reading. An error that nothing inside explains is not blamed on the file."""
    try:
        with _system_errors():
            yield
    except ParsreconError:
        raise
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        raise InputError(
            f"parsrecon did not expect {type(error).__name__} ({_summary(error)}) at "
            f"{Path(place.filename).name}:{place.lineno}; if the file is sound, report this bug"
        ) from error


@contextmanager
def decoding() -> Iterator[None]:
    """Around a library's parser. Parsers raise every kind of exception at damaged bytes."""
    try:
        with _system_errors():
            yield
    except ParsreconError, ImportError:
        raise
    except Exception as error:
        raise damaged(_summary(error)) from error


@contextmanager
def _system_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise InputError(OUT_OF_MEMORY) from error
    except OSError as error:
        if not error.errno or error.errno in _BAD_ADDRESS:
            raise
        raise InputError(f"cannot read it: {os.strerror(error.errno)}") from error


def _summary(error: Exception) -> str:
    return " ".join(str(error).split())[:160] or type(error).__name__
