"""Sharing the cores among threads: first over files, then slices, then parts of one slice."""

import functools
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple


class _Share(NamedTuple):
    """What a thread may use, of what the whole job may."""

    cores: int
    of: int
    given_up: tuple[threading.Event, ...] = ()


_share: ContextVar[_Share] = ContextVar("share")


def _current() -> _Share:
    if share := _share.get(None):
        return share
    cores = os.process_cpu_count() or 1
    return _Share(cores, cores)


def usable_cores() -> int:
    """This thread's share of the cores."""
    return _current().cores


def allowed_cores() -> int:
    """Those of the whole job."""
    return _current().of


@contextmanager
def using_cores(count: int | None) -> Iterator[None]:
    """The job inside keeps to this many cores. None changes nothing."""
    if not count:
        yield
        return
    with _share.set(_Share(count, count)), _libraries().limit(limits=count, user_api="blas"):
        yield


@functools.cache
def _libraries() -> Any:
    import numpy  # noqa: F401  (its BLAS must be loaded to be found)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def one_blas_thread() -> Any:
    """A context for work whose threads fill the cores already; BLAS's would only fight them."""
    return _libraries().limit(limits=1, user_api="blas")


def stop_if_given_up() -> None:
    """After Ctrl-C, a thread ends at its next call of this, and not at the end of its file."""
    if any(event.is_set() for event in _current().given_up):
        raise CancelledError


def in_parallel[Item](
    load: Callable[[int], Item], count: int, cores: int | None = None
) -> Generator[Item]:
    """`load(0)` to `load(count - 1)` in order, with threads working a little ahead.

    Each thread gets its share of the cores, for any parallel work of its own.
    """
    outer, given_up = _current(), threading.Event()
    cores = cores or outer.cores
    threads = max(1, min(cores, count))
    share = _Share(cores // threads, outer.of, (*outer.given_up, given_up))

    def run(index: int) -> Item:
        with _share.set(share):
            stop_if_given_up()
            return load(index)

    if threads == 1:
        yield from map(run, range(count))
        return
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Item]] = deque()
        try:
            for index in range(count):
                running.append(pool.submit(run, index))
                if len(running) > threads:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            given_up.set()


@functools.cache
def _lasting_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count())


def for_each(work: Callable[[int], Any], count: int) -> None:
    """`work(0)` to `work(count - 1)`, in any order, on this thread's share of the cores.

    It is for work of a few milliseconds, which would end before a new thread reached another core.
    """
    outer, indices = _current(), iter(range(count))

    def drain() -> None:
        with _share.set(outer._replace(cores=1)):
            for index in indices:
                work(index)

    if min(outer.cores, count) <= 1:
        return drain()
    with one_blas_thread():
        helpers = [_lasting_threads().submit(drain) for _ in range(min(outer.cores, count) - 1)]
        try:
            drain()
        finally:
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
