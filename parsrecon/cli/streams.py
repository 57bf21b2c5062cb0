"""The standard streams, which a shell or a scheduler may have closed or let fill up."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from parsrecon.cli.output import complain
from parsrecon.errors import SettingError

_CANNOT_WRITE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EBADF, errno.EIO)


def names_on_stdin(null: bool) -> list[str]:
    """Space around a name is dropped, unless a file has that very name."""
    if sys.stdin is None:
        raise SettingError("- stands for a list on stdin, which is closed; pipe the names in")
    try:
        listing = sys.stdin.buffer.read()
    except OSError as error:
        raise SettingError(f"cannot read the list on stdin: {error.strerror}") from error
    if b"\0" in listing and not null:
        raise SettingError("the list on stdin has NUL characters; add -0 if they end the names")
    names = map(os.fsdecode, listing.split(b"\0") if null else listing.splitlines())
    tidied = (name if os.path.lexists(name) else name.strip() for name in names)
    return list(filter(None, tidied))


@contextmanager
def guarding_streams() -> Iterator[None]:
    """Around the whole program. Results that cannot be printed end it with one line."""
    if sys.stderr is None:
        sys.stderr = open(os.devnull, "w")  # noqa: SIM115
    try:
        if sys.stdout is None:
            raise OSError(errno.EBADF, "it is closed")
        sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
        yield
    except OSError as error:
        # A fault in writing any other file has become an error of ours by now.
        if error.filename or error.errno not in _CANNOT_WRITE:
            raise
        with suppress(OSError):
            complain(f"cannot write to stdout: {error.strerror}; send it somewhere else")
        # Python would try to flush them again as it exits.
        for descriptor in (1, 2):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        sys.exit(1)
