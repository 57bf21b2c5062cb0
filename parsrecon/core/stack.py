"""Slices that are loaded one at a time, so that a volume need not fit in memory."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

Item = TypeVar("Item")


@dataclass(frozen=True)
class Stack:
    """A lazy array whose first axis is slices. Index it, iterate over it, or `np.asarray` it."""

    shape: tuple[int, ...]
    load: Callable[[int], np.ndarray]

    @classmethod
    def of(cls, array: Any) -> "Stack":
        """A view of anything with a shape and an index, such as an HDF5 dataset."""
        return cls(tuple(array.shape), array.__getitem__)

    @classmethod
    def repeat(cls, item: np.ndarray, count: int) -> "Stack":
        return cls((count, *item.shape), lambda _: item)

    def map(
        self, function: Callable[[np.ndarray], np.ndarray], shape: Sequence[int] | None = None
    ) -> "Stack":
        """Apply `function` to each slice as it is loaded. Give the `shape` if it changes."""
        item_shape = self.shape[1:] if shape is None else shape
        return Stack((len(self), *item_shape), lambda index: function(self.load(index)))

    def select(self, indices: Sequence[int]) -> "Stack":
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


def usable_cores() -> int:
    """The cores that this process may run on."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(load: Callable[[int], Item], count: int, jobs: int | None = None) -> Iterator[Item]:
    """`load(0)` to `load(count - 1)` in order, with threads working a little ahead.

    There are `jobs` threads, or else one for each core.
    """
    jobs = jobs or usable_cores()
    if min(jobs, count) <= 1:
        yield from map(load, range(count))
        return
    from threadpoolctl import threadpool_limits

    # The threads fill the cores already; BLAS's own would only fight them.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(jobs) as pool:
        running: deque[Future[Item]] = deque()
        for index in range(count):
            running.append(pool.submit(load, index))
            if len(running) > jobs:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
