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

    @classmethod
    def of(cls, array: np.ndarray) -> "StoredArray":
        return cls(array.shape, array.__getitem__)

    @classmethod
    def whole(cls, shape: tuple[int, ...], load: Callable[[], np.ndarray]) -> "StoredArray":
        """For a format that can only be loaded all at once."""

        @functools.cache
        def loaded() -> np.ndarray:
            check_bytes(shape)
            return load()

        return cls(shape, lambda index: loaded()[index])

    def load(self) -> np.ndarray:
        check_bytes(self.shape)
        return self.read((slice(None),) * len(self.shape))

    @property
    def is_complex(self) -> bool:
        return np.iscomplexobj(self.read((slice(1),) * len(self.shape)))


Arrays = dict[str, StoredArray]


def only_array(arrays: Arrays, usual_names: tuple[str, ...]) -> StoredArray:
    names = [name for name in arrays if name.rpartition("/")[2] in usual_names] or list(arrays)
    if len(names) != 1:
        raise InputError(f"it needs one array, or one named {usual_names[0]!r}")
    return arrays[names[0]]
