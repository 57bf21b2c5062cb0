"""Timing commands in turn, and printing the comparison."""

import functools
import statistics
import subprocess
import time
import venv
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import click

HERE = Path(__file__).resolve().parent
ROUNDS, ENOUGH_SECONDS = 5, 20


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
    """The first `peers` are the rivals. Each ratio is to the fastest of them."""
    fastest = min(list(seconds.values())[:peers])
    click.echo(case)
    for name, value in seconds.items():
        click.echo(f"  {name:36}{value:8.3g} s {fastest / value:6.1f}×  {results.get(name, '')}")
