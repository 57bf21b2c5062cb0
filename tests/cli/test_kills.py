"""Runs that are killed at random moments equal unbroken ones when they are resumed."""

import itertools
import os
import signal
import subprocess
import sys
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
# It starts each run as a fork, which spares twenty imports of TensorFlow. Validations and
# checkpoints come every few steps, so that kills land in them too.
TRAINING_SERVER = """
import os, sys
from parsrecon.backend.runtime import tensorflow
from parsrecon.cli.main import main
from parsrecon.training import loop
tensorflow().keras.optimizers
loop._FEWEST_STEPS_APART = loop._MOST_STEPS_APART = 3
loop._CHECKPOINT_SECONDS = 0.1
for line in sys.stdin:
    if not os.fork():
        print(os.getpid(), flush=True)
        sys.argv[1:] = line.split()
        main()
    print("status", os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
"""


def start(command):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, text=True, **pipes)


def stop_at_random(pid, progress, rng, stop):
    """After two signs of progress, at some point of the time that passed between them."""
    first, second = (time.monotonic() for _ in itertools.islice(progress, 2))
    time.sleep(rng.uniform(0, second - first))
    os.kill(pid, stop)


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
        made = (line for line in process.stdout if "→" in line and line.split()[2] not in done)
        stop_at_random(process.pid, made, rng, STOPS[kill % 2])
        assert "Traceback" not in process.communicate(timeout=400)[0]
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
    with start([sys.executable, "-c", TRAINING_SERVER]) as server:

        def train(options, stop=None):
            print(f"{TRAIN} --steps {15 * KILLS} {options}", file=server.stdin, flush=True)
            pid = int(server.stdout.readline())
            if stop:
                stop_at_random(pid, (s for s in server.stdout if s.startswith("step")), rng, stop)
            return int(next(s for s in server.stdout if s.startswith("status")).split()[1])

        assert train("-o unbroken/") == 0
        for kill in range(KILLS):
            status = train("-o out/" + " --resume" * (kill > 0), STOPS[kill % 2])
            assert status == (-signal.SIGKILL, 130)[kill % 2]
            saved = Checkpoint.load(Path("out/model.checkpoint.h5"))
            assert saved.progress.steps == saved.optimizer[0]
            assert parsrecon.load_model("out/model.h5").training["steps"] > 0
        assert train("-o out/ --resume") == 0
    assert sorted(os.listdir("out")) == ["model.h5", "model.history.csv"]
    assert Path("out/model.h5").read_bytes() == Path("unbroken/model.h5").read_bytes()
    assert table("out/model.history.csv") == table("unbroken/model.history.csv")
