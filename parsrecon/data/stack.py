"""Slices that are loaded one at a time, so that a volume need not fit in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Stack:
    """A lazy array whose first axis is slices. Index it, iterate over it, or `np.asarray` it."""

    shape: tuple[int, ...]
    load: Callable[[int], np.ndarray]

    @classmethod
    def of(cls, array: Any) -> Stack:
        """A view of anything with a shape and an index, such as an HDF5 dataset."""
        return cls(tuple(array.shape), array.__getitem__)

    @classmethod
    def repeat(cls, item: np.ndarray, count: int) -> Stack:
        return cls((count, *item.shape), lambda _: item)

    def map(
        self, function: Callable[[np.ndarray], np.ndarray], shape: Sequence[int] | None = None
    ) -> Stack:
        """Apply `function` to each slice as it is loaded. Give the `shape` if it changes."""
        item_shape = self.shape[1:] if shape is None else shape
        return Stack((len(self), *item_shape), lambda index: function(self.load(index)))

    def select(self, indices: Sequence[int]) -> Stack:
        return Stack((len(indices), *self.shape[1:]), lambda index: self.load(indices[index]))

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: int) -> np.ndarray:
        return self.load(range(len(self))[index])

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.load, range(len(self)))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(list(self), dtype)


def from_the_middle(count: int) -> list[int]:
    """Every index, nearest the middle first: the outer slices of a volume are often blank."""
    return sorted(range(count), key=lambda at: abs(at - count // 2))
