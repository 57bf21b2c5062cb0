"""Calling a function in a process of its own, so that a crash or a hang costs only that call.

The worker is a new interpreter and not a fork, so the caller's threads and libraries do not matter.
One worker serves every call until it dies.
"""

import atexit
import contextlib
import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from parsrecon.errors import InputError, ParsreconError
from parsrecon.io.faults import OUT_OF_MEMORY, damaged, parsing

PATIENCE_SECONDS = 2.0
"""The processor time for a step that handles next to no data."""
_SLOWEST_BYTES_PER_SECOND = 2e6
_SPARE_BYTES, _COPIES = 1 << 30, 8
_UNLIMITED = 1e15
_IMPORT_PATH = os.pathsep.join(map(os.path.abspath, [*sys.path, str(Path(__file__).parents[3])]))

# Set in the worker alone.
_patience: float | None = None


def isolated[Result](function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, run in the worker. It should call `allow` before each step."""
    return _own_worker().call(function, arguments)


def start_worker() -> None:
    """Let the worker load its libraries while the caller loads its own."""
    _own_worker().start()


def allow(size: float = 0) -> None:
    """In the worker, allow the next step the time and memory that `size` bytes can need.

    Only computing counts as time, so neither a slow disk nor a busy machine uses any up.
    """
    if _patience is not None and sys.platform == "linux":
        import resource

        signal.setitimer(signal.ITIMER_VIRTUAL, _patience + size / _SLOWEST_BYTES_PER_SECOND)
        most = resource.getrlimit(resource.RLIMIT_DATA)[1]
        wanted = min(int(_SPARE_BYTES + _COPIES * size), sys.maxsize if most < 0 else most)
        resource.setrlimit(resource.RLIMIT_DATA, (wanted, most))


class _Worker:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._process: Any = None

    def start(self) -> None:
        with self._lock:
            self._process = self._process or subprocess.Popen(
                [sys.executable, "-P", "-S", "-c", f"from {__name__} import _serve; _serve()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": _IMPORT_PATH, "OPENBLAS_NUM_THREADS": "1"},
                # Ctrl-C is for the caller to handle.
                start_new_session=True,
            )

    def stop(self) -> None:
        process, self._process = self._process, None
        if process:
            with contextlib.suppress(BrokenPipeError), process:
                process.kill()

    def call[Result](self, function: Callable[..., Result], arguments: tuple[Any, ...]) -> Result:
        request = pickle.dumps((function, arguments, PATIENCE_SECONDS))
        with self._lock:
            is_fresh = self._process is None
            result, error, status = self._exchange(request)
            # An earlier file may have corrupted the worker's memory, so only a fresh one counts.
            if status and not is_fresh and not _timed_out(status):
                result, error, status = self._exchange(request)
        if status or error:
            raise error or _cause_of_death(status)
        return result

    def _exchange(self, request: bytes) -> tuple[Any, ParsreconError | None, int]:
        """The result, the error, and the exit status if the worker died."""
        self.start()
        try:
            self._process.stdin.write(request)
            self._process.stdin.flush()
            result, error = pickle.load(self._process.stdout)
            return result, error, 0
        except BrokenPipeError, EOFError, pickle.UnpicklingError:
            self._process.kill()
            status = self._process.wait() or 1
            self.stop()
            return None, None, status
        except BaseException:
            # Its answer would be taken for that of the next call.
            self.stop()
            raise


_workers: dict[int, _Worker] = {}


def _own_worker() -> _Worker:
    """A forked process, such as a data loader's, must not share its parent's pipes."""
    return _workers.setdefault(os.getpid(), _Worker())


atexit.register(lambda: _own_worker().stop())


def _timed_out(status: int) -> bool:
    return status < 0 and -status == signal.SIGVTALRM


def _cause_of_death(status: int) -> InputError:
    if status > 0:
        return InputError(f"the process that reads it ended with status {status}")
    if -status == signal.SIGKILL:
        return InputError(f"the process that reads it was killed, most likely as {OUT_OF_MEMORY}")
    return damaged(f"the library that reads it {'hung' if _timed_out(status) else 'crashed'}")


def _serve() -> None:
    global _patience
    # Whatever a library prints must stay out of the answers.
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    import h5py  # noqa: F401  (most calls need it, and the caller is still busy)

    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, arguments, _patience = pickle.load(sys.stdin.buffer)
        pickle.dump(_answer(function, arguments), answers, pickle.HIGHEST_PROTOCOL)
        answers.flush()


def _answer(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Any, Any]:
    try:
        with parsing():
            return function(*arguments), None
    except ParsreconError as error:
        return None, error
    finally:
        allow(_UNLIMITED)
