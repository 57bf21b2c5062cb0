"""Timing commands in turn, and printing the comparison."""

import functools
import shlex
import statistics
import subprocess
import sys
import time
import venv
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click

HERE = Path(__file__).resolve().parent
ROUNDS, ENOUGH_SECONDS = 5, 20
_MEASURING = """
import resource, subprocess, sys
subprocess.run(sys.argv[1], shell=True, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@functools.cache
def installed_peers() -> Path:
    python, requirements = HERE / ".peers/bin/python", HERE / "peers/requirements.txt"
    venv.create(HERE / ".peers", with_pip=True)
    subprocess.run([python, "-m", "pip", "install", "-qr", requirements], check=True)
    return python


class Bench(NamedTuple):
    data: Path
    peers: str | None
    """The Python that has SigPy and PyTorch. None: one is set up when it is first needed."""
    folder: Path
    """Empty, for the commands to work in."""

    def peer(self, name: str) -> str:
        return f"'{self.peers or installed_peers()}' '{HERE / 'peers' / name}.py'"

    def run(self, command: str) -> tuple[float, str]:
        """The seconds that a shell command takes, and its output."""
        started = time.perf_counter()
        done = subprocess.run(command, shell=True, cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise click.ClickException(f"{command} failed:\n{done.stderr[-2000:]}")
        return time.perf_counter() - started, done.stdout

    def with_memory(self, command: str) -> tuple[float, float]:
        """The seconds that a command takes, and the peak memory of its largest process in GB."""
        # A child starts with its parent's peak, so a small process stands between.
        seconds, output = self.run(shlex.join([sys.executable, "-c", _MEASURING, command]))
        return seconds, int(output.split()[-1]) * 1024 / 1e9

    def race(self, commands: dict[str, str]) -> dict[str, float]:
        return medians({name: lambda line=line: self.run(line) for name, line in commands.items()})


def medians(jobs: dict[str, Callable[[], object]]) -> dict[str, float]:
    """Seconds for each job, taken in turn: five times, or until that job has had 20 seconds."""
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            if sum(seconds[name]) < ENOUGH_SECONDS:
                started = time.perf_counter()
                job()
                seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(values) for name, values in seconds.items()}


def show(case: str, seconds: dict[str, float], results: dict[str, str], peers: int = 1) -> None:
    """The first `peers` are the rivals. Each row has a ratio to each of them."""
    rivals = list(seconds.values())[:peers]
    click.echo(case)
    for name, value in seconds.items():
        ratios = "".join(f"{rival / value:6.1f}×" for rival in rivals)
        click.echo(f"  {name:42}{value:8.3g} s {ratios}  {results.get(name, '')}")
