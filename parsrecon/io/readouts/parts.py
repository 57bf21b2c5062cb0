"""Picking, with `--key`, one of several scans whose readouts share a table."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from parsrecon.errors import InputError
from parsrecon.io.readouts.table import is_image

_KEY = re.compile(r"(.*?)(?:/encoding(\d+))?(?:/slice(\d+))?")


class SeveralScansError(InputError):
    """The readouts cannot be one scan. The caller may pass those with one value of `field`."""

    def __init__(self, cause: str, field: str) -> None:
        super().__init__(cause)
        self.field = field


def split_key(key: str) -> tuple[str, dict[str, int]]:
    """The name of the table, and the value that the key gives to any of its fields."""
    match = _KEY.fullmatch(key.strip("/"))
    name, *numbers = match.groups() if match else (key, None, None)
    fields = zip(("encoding", "slice"), numbers, strict=True)
    return str(name), {field: int(number) for field, number in fields if number}


@contextmanager
def picked(table: np.ndarray, key: str) -> Iterator[np.ndarray]:
    """The readouts that `key` asks for. If they prove to be several scans, their keys are named."""
    for field, number in split_key(key)[1].items():
        if number not in table[field][is_image(table)]:
            raise InputError(f"it has no image of {field} {number}; change --key")
        table = table[(table[field] == number) | ~is_image(table)]
    try:
        yield table
    except SeveralScansError as error:
        numbers = np.unique(table[error.field][is_image(table)])
        keys = ", ".join(f"{key}/{error.field}{number}" for number in numbers[:12])
        raise InputError(f"{error}; add --key with one of {keys}") from error
