"""An array in a file. Nothing is loaded until it is indexed."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from parsrecon.data.limits import check_bytes
from parsrecon.errors import InputError


@dataclass(frozen=True)
class StoredArray:
    """A numeric array in a file, with its axes as the program that wrote it saw them."""

    shape: tuple[int, ...]
    read: Callable[[tuple[Any, ...]], np.ndarray]
    """Takes one index or slice for each axis."""
    dtype: np.dtype

    @classmethod
    def of(cls, array: np.ndarray) -> StoredArray:
        return cls(array.shape, array.__getitem__, array.dtype)

    @classmethod
    def whole(
        cls, shape: tuple[int, ...], load: Callable[[], np.ndarray], dtype: np.dtype
    ) -> StoredArray:
        """For a format that can only be loaded all at once."""

        @functools.cache
        def loaded() -> np.ndarray:
            check_bytes(shape)
            return load()

        return cls(shape, lambda index: loaded()[index], dtype)

    def load(self) -> np.ndarray:
        check_bytes(self.shape)
        return self.read((slice(None),) * len(self.shape))

    def at(self, axis: int, number: int) -> StoredArray:
        """The part at this place on one axis, without that axis."""
        return StoredArray(
            (*self.shape[:axis], *self.shape[axis + 1 :]),
            lambda index: self.read((*index[:axis], number, *index[axis:])),
            self.dtype,
        )

    def squeezed(self) -> StoredArray:
        array = self
        for axis in reversed(range(len(self.shape))):
            array = array.at(axis, 0) if self.shape[axis] == 1 else array
        return array


Arrays = dict[str, StoredArray]


def leaf(name: str) -> str:
    """A name without its group or struct, in lower case."""
    return name.rpartition("/")[2].lower()


def beside(arrays: Arrays, name: str, leaves: tuple[str, ...]) -> str | None:
    """The first array with one of these names that shares a group or struct with `name`."""
    group = name.rpartition("/")[0]
    siblings = {leaf(other): other for other in arrays if other.rpartition("/")[0] == group}
    return next((siblings[wanted] for wanted in leaves if wanted in siblings), None)


def only_array(arrays: Arrays, usual_names: tuple[str, ...]) -> StoredArray:
    names = [name for name in arrays if leaf(name) in usual_names] or list(arrays)
    if len(names) != 1:
        raise InputError(f"it needs one array, or one named {usual_names[0]!r}")
    return arrays[names[0]]
