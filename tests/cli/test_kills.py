"""Runs that are killed at random moments equal unbroken ones when they are resumed."""

import os
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon.training.checkpoint import Checkpoint
from tests.batches.test_resuming import table
from tests.cli.test_pipelines import COMMAND, tree, write_scan
from tests.samples import heads
from tests.training.test_distribution import TRAIN

pytestmark = pytest.mark.slow

KILLS = 20
STOPS = (signal.SIGKILL, signal.SIGTERM)
# Validations and checkpoints every few steps, so that kills land in them too.
BUSY_TRAINING = """
from parsrecon.training import loop
loop._FEWEST_STEPS_APART = loop._MOST_STEPS_APART = 5
loop._CHECKPOINT_SECONDS = 0.1
from parsrecon.cli.main import main; main()
"""


def start(command):
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def stop_at_random(process, is_progress, rng, stop):
    """At some point of the time that passed between its first two signs of progress."""
    times = (time.monotonic() for line in process.stdout if is_progress(line))
    first, second = next(times), next(times)
    time.sleep(rng.uniform(0, second - first))
    process.send_signal(stop)
    output = process.communicate(timeout=400)[0]
    assert process.returncode != 0
    assert "Traceback" not in output


def contents(folder):
    return {name: Path(folder, name).read_bytes() for name in tree(folder)}


@pytest.mark.parametrize("ending", ["nii.gz", "cfl"])
def test_batches(run, rng, ending):
    for at in range(15 * KILLS):
        write_scan(f"scans/{at % 3}/{at}.h5", at)
    Path("scans/1/broken.h5").write_text("junk")
    command = f"reconstruct scans -m wavelet -o out --format {ending} --csv t.csv --skip-existing"
    unbroken, rows = run(command, status=1), table("t.csv")
    os.rename("out", "unbroken")
    os.remove("t.csv")
    expected = contents("unbroken")

    for kill in range(KILLS):
        done = {f"out/{name}:" for name in tree("out")}
        process = start([*COMMAND, *command.split()])
        stop_at_random(
            process,
            lambda line, done=done: "→" in line and line.split()[2] not in done,
            rng,
            STOPS[kill % 2],
        )
        visible = {name: data for name, data in contents("out").items() if "/." not in f"/{name}"}
        assert visible.items() < expected.items()
    resumed = run(command, status=1)
    assert (contents("out"), table("t.csv"), resumed.stdout) == (expected, rows, unbroken.stdout)
    assert resumed.stderr.splitlines()[-1] == unbroken.stderr.splitlines()[-1]
    assert not list(Path("out").rglob(".*"))


def test_two_runs_at_once_leave_whole_pairs(run):
    for at in range(100):
        write_scan(f"scans/{at}.h5", at)
    commands = [f"reconstruct scans -m zero-filled --format cfl --slices {n}" for n in ("0", "0:2")]
    for at, command in enumerate(commands):
        run(command, f"-o alone{at}")
    processes = [
        start([*COMMAND, *command.split(), "-o", "out", "--force"]) for command in commands
    ]
    assert not any("Traceback" in process.communicate()[0] for process in processes)
    for at in range(100):
        ours, *theirs = (
            [Path(folder, f"{at}.{ending}").read_bytes() for ending in ("cfl", "hdr")]
            for folder in ("out", "alone0", "alone1")
        )
        assert ours in theirs


def test_training(run, rng):
    np.save("images.npy", heads(4, (64, 64)))
    command = [COMMAND[0], "-c", BUSY_TRAINING, *TRAIN.split(), "--steps", str(25 * KILLS), "-o"]
    subprocess.run([*command, "unbroken/"], check=True)

    for kill in range(KILLS):
        process = start([*command, "out/", *["--resume"] * (kill > 0)])
        stop_at_random(process, lambda line: line.startswith("step"), rng, STOPS[kill % 2])
        saved = Checkpoint.load(Path("out/model.checkpoint.h5"))
        assert saved.progress.steps == saved.optimizer[0]
        assert parsrecon.load_model("out/model.h5").training["steps"] > 0
    subprocess.run([*command, "out/", "--resume"], check=True)
    assert sorted(os.listdir("out")) == ["model.h5", "model.history.csv"]
    assert Path("out/model.h5").read_bytes() == Path("unbroken/model.h5").read_bytes()
    assert table("out/model.history.csv") == table("unbroken/model.history.csv")
