"""Holding back Ctrl-C and a scheduler's stop."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Around changes that belong together. A stop that comes inside takes effect at the end."""
    held: list[int] = []
    try:
        with ExitStack() as restoring:
            # Handlers run in the main thread alone. One that Python did not set cannot be put back.
            if threading.current_thread() is threading.main_thread():
                for stop in (signal.SIGINT, signal.SIGTERM):
                    if (handler := signal.getsignal(stop)) is not None:
                        restoring.callback(signal.signal, stop, handler)
                        signal.signal(stop, lambda number, _: held.append(number))
            yield
    finally:
        if held:
            signal.raise_signal(held[0])
