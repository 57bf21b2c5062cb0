"""Another program as a reconstructor: a command line that reads and writes files."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np

from parsrecon.backend.threads import stop_if_given_up
from parsrecon.calibration.espirit import SETS
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, SettingError
from parsrecon.io.faults import parsing
from parsrecon.io.formats.cfl import Cfl, write_cfl
from parsrecon.io.formats.numpy import Npy
from parsrecon.io.layouts.bart import SET
from parsrecon.methods.interface import Interface
from parsrecon.methods.own_model import OwnModel, digest, failure, one_line
from parsrecon.operators.acquisition import Acquisition

PREFIX = "run:"
_PLACEHOLDER = re.compile(r"\{((kspace|maps|mask|output)(?:\.npy)?)\}")
_SHOWN_BYTES = 1 << 14


class Program(OwnModel):
    """Runs `command` for each slice, with no shell. `timeout` is in seconds, for one run.

    `{kspace}`, `{maps}`, `{mask}` and `{output}` in it become names of BART files, or of NumPy
    files if written as `{kspace.npy}`. It returns an image for each of its `sets` of maps: by
    default all for BART, and one for any other program.
    """

    name = "run"
    is_differentiable = False

    def __init__(self, command: str, timeout: float = 600, sets: int | None = None) -> None:
        try:
            self._words = shlex.split(command)
        except ValueError:
            raise SettingError("the command after run: has a quote that is not closed") from None
        self._roles = dict(_PLACEHOLDER.findall(" ".join(self._words)))
        """For each file's name, what it holds."""
        roles = list(self._roles.values())
        if "kspace" not in roles or roles.count("output") != 1:
            raise SettingError("the command after run: needs {kspace}, and one {output}")
        if sets is None:
            # BART unfolds a head that is wider than the view only if it has every set.
            sets = SETS if Path(self._words[0]).name == "bart" else 1
        if not (0 < timeout < np.inf and 1 <= sets <= SETS):
            raise SettingError(f"run: takes a positive timeout, and from 1 to {SETS} sets")
        self.label = PREFIX + " ".join(map(_without_folders, self._words))
        has_maps, self._timeout = "maps" in roles, timeout
        super().__init__(
            Interface(takes_maps=has_maps, needs_maps=has_maps),
            _named_files([shutil.which(self._words[0]) or "", *self._words[1:]]),
            {"command": digest(shlex.join(self._words)), "sets": sets * has_maps},
        )
        self.sets = sets * has_maps

    @classmethod
    def setting_types(cls) -> dict[str, type]:
        return {"timeout": float, "sets": int}

    def _image(self, kspace: np.ndarray, acquisition: Acquisition) -> np.ndarray:
        if not shutil.which(self._words[0]):
            raise InputError(f"{self} cannot start: its program is not on PATH, or may not be run")
        inputs = self._inputs(kspace, acquisition)
        inputs["mask"] = inputs["mask"][0]
        if (coils := acquisition.sensitivities) and coils.maps.shape[1] > 1:
            inputs["maps"] = coils.maps
        try:
            with tempfile.TemporaryDirectory(prefix="parsrecon-") as name:
                folder = Path(name).absolute()
                for file, role in self._roles.items():
                    if role != "output":
                        _write(folder / file, inputs[role])
                said = self._run(folder)
                output = next(file for file, role in self._roles.items() if role == "output")
                return self._read(folder / output, said)
        except OSError as error:
            raise InputError(f"{self} could not be run: {error.strerror}") from error

    def _run(self, folder: Path) -> str:
        """The end of what it printed."""
        words = [_PLACEHOLDER.sub(lambda at: str(folder / at[1]), word) for word in self._words]
        # A file, since a pipe would wait for whatever the program leaves running.
        with tempfile.TemporaryFile(dir=folder) as log:
            status = _status_of(words, log, self._timeout)
            log.seek(max(0, log.seek(0, os.SEEK_END) - _SHOWN_BYTES))
            said = log.read().decode(errors="replace").replace(f"{folder}/", "")
        if status is None:
            fault = f"was stopped after {self._timeout:g} s; allow it more with ,timeout=SECONDS"
            raise self._failure(fault, said)
        if status:
            fault = f"exited with status {status}"
            if status < 0:
                fault = f"was ended by a signal ({signal.strsignal(-status)})"
            raise self._failure(f"{fault}{self._last_words(said)}", said)
        return said

    def _read(self, path: Path, said: str) -> np.ndarray:
        is_bart = not path.suffix
        if not (path := path.with_suffix(".cfl") if is_bart else path).exists():
            kind = "a .cfl and a .hdr; for NumPy's, say {output.npy}" if is_bart else "a .npy"
            raise self._failure(f"wrote nothing to its output, which must be {kind}", said)
        try:
            with parsing():
                image = (Cfl() if is_bart else Npy()).read_arrays(path)["array"].load()
        except InputError as error:
            cause = str(error).partition(";")[0]
            raise self._failure(f"wrote an output that cannot be read: {cause}", said) from error
        image = np.moveaxis(image, SET, 0).squeeze() if is_bart else image
        return image.astype(np.complex64)

    def _failure(self, fault: str, said: str) -> InputError:
        return failure(f"{self} {fault}", f"{shlex.join(self._words)}\n{said}")

    def _last_words(self, said: str) -> str:
        """Errors go into reports, so these lose their folders too."""
        lines = re.sub(r"\x1b\[[\d;]*m", "", said).strip().splitlines()
        if not lines:
            return ""
        line = next((line for line in lines[::-1] if "error" in line.lower()), lines[-1])
        for folder in sorted(map(_folders, self._words), key=len, reverse=True):
            line = line.replace(folder, "")
        return ": " + one_line(re.sub(r"(?<!\w)[~.]*/[^\s'\"]*/", "", line))


def _folders(word: str) -> str:
    """All of a path but its last name. It may be the value of an option."""
    found = re.match(r"(?:-[\w-]+=)?(.*/)", word, re.DOTALL)
    return found[1] if found else ""


def _without_folders(word: str) -> str:
    return word.replace(_folders(word), "", 1)


def _named_files(words: Sequence[str]) -> list[Path]:
    """The program, scripts, weights and the like. BART's files are named without their ending."""
    names = [name for word in words for name in (word, word.partition("=")[2]) if name]
    files = [file for name in names for file in (name, f"{name}.cfl") if os.path.isfile(file)]
    return list(map(Path, files))


def _write(path: Path, values: np.ndarray) -> None:
    """`values` has a first axis of one slice."""
    if path.suffix:
        np.save(path, values[0].astype(np.complex64 if np.iscomplexobj(values) else np.float32))
    else:
        write_cfl(path.with_suffix(".cfl"), Stack.of(values), lambda: "{}")


def _status_of(words: Sequence[str], log: IO[bytes], timeout: float) -> int | None:
    """None if it ran out of time. However this ends, nothing that it started runs on."""
    # Slices run side by side already, and the order of threads' sums would pass for gain.
    environment = {"OMP_NUM_THREADS": "1"} | dict(os.environ)
    deadline = time.monotonic() + timeout
    with subprocess.Popen(
        words,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        env=environment,
        start_new_session=True,
    ) as child:
        try:
            while child.poll() is None and time.monotonic() < deadline:
                stop_if_given_up()
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.05)
            return child.returncode
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
