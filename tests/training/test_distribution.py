"""Several workers or devices train as one does; shards and threads give what one run gives."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from threadpoolctl import threadpool_info

import parsrecon
from parsrecon.backend.threads import in_parallel, usable_cores, using_cores
from parsrecon.errors import SettingError
from parsrecon.methods.runner import Runner
from parsrecon.training import checkpoint
from parsrecon.training.cluster import slurm_addresses, worker_place
from tests.samples import heads
from tests.training.test_self_supervised import write_mixed_scans

TRAIN = (
    "train images.npy --arch deepmrinet --parseval --stages 1 --width 4 --depth 2 --kernel-size 3 "
    "--kind random --batch-size 2 --json"
)
TWO_DEVICES = """
from parsrecon.backend.runtime import tensorflow
config = tensorflow().config
two = [config.LogicalDeviceConfiguration()] * 2
config.set_logical_device_configuration(config.list_physical_devices("CPU")[0], two)
"""
# A stand-in: any step on more than one patch fails inside TensorFlow, as an allocation would.
LITTLE_MEMORY = """
import sys
from parsrecon.backend.runtime import tensorflow
from parsrecon.training import step
tf, build = tensorflow(), step.Trainer.__init__
def exhaust():
    print("out of memory", file=sys.stderr)
    raise MemoryError
def build_with_little_memory(self, *arguments):
    build(self, *arguments)
    gradient = self._gradient(True)
    def limited(shared, batch):
        if batch.kspace.shape[0] > 1:
            tf.py_function(exhaust, [], [])
        return gradient(shared, batch)
    limited = tf.function(limited, autograph=False)
    self._gradient, self._is_threaded = lambda _: limited, False
step.Trainer.__init__ = build_with_little_memory
"""


@pytest.fixture
def start(run):
    """Start `train` in a process of its own, which ends with the test."""
    np.save("images.npy", heads(4, (64, 64)))
    started = []

    def begin(options, prelude="", **environment):
        code = f"{prelude}\nfrom parsrecon.cli.main import main; main()"
        command = [sys.executable, "-c", code, *TRAIN.split(), "--device", "cpu", *options.split()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        started.append(subprocess.Popen(command, env=os.environ | environment, **pipes))
        return started[-1]

    yield begin
    for process in started:
        process.kill()
        process.communicate()


def two_workers(start, options, preludes=("", "")):
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{port.getsockname()[1]}" for port in (a, b)]}
    configs = [{"cluster": cluster, "task": {"type": "worker", "index": at}} for at in (0, 1)]
    return [
        start(options, prelude, TF_CONFIG=json.dumps(config))
        for prelude, config in zip(preludes, configs, strict=True)
    ]


def finish(process, status=0):
    output, errors = process.communicate(timeout=400)
    assert process.returncode == status, errors
    return output, errors


def assert_same_training(name, run, steps, options=""):
    (alone,) = run(f"{TRAIN} --steps {steps} -o alone.h5 {options}").rows
    ours, theirs = (
        np.genfromtxt(f"{n}.history.csv", delimiter=",", names=True) for n in (name, "alone")
    )
    np.testing.assert_allclose(ours["loss"], theirs["loss"], rtol=1e-3)
    bound = parsrecon.load_method(f"{name}.h5").gain_bound
    assert bound == pytest.approx(alone["gain_bound"], rel=1e-3)
    assert bound < 2**0.5


def test_two_workers_train_as_one_though_one_is_short_of_memory(start, run):
    options = "--steps 20 --batch-size 4 -o replicas.h5"
    (chief, _), (other, errors) = map(finish, two_workers(start, options, ("", LITTLE_MEMORY)))
    assert (json.loads(chief)["steps"], other) == (20, "")
    assert errors.splitlines() == ["running on the CPU", "out of memory"]
    assert_same_training("replicas", run, 20, "--batch-size 4")


def wait_for_progress(path):
    for _ in range(4000):
        if Path(path).exists():
            # The run may replace it while it is read.
            Path("copy.h5").write_bytes(Path(path).read_bytes())
            if checkpoint.Checkpoint.load(Path("copy.h5")).progress.steps:
                return
        time.sleep(0.05)
    pytest.fail("no checkpoint came")


@pytest.mark.slow
def test_a_team_resumes_after_a_worker_is_killed(start, run):
    chief, other = two_workers(start, "--steps 400 -o replicas.h5")
    wait_for_progress("replicas.checkpoint.h5")
    other.kill()
    _, errors = chief.communicate(timeout=400)
    assert chief.returncode == 1
    assert "a worker was lost" in errors
    assert "Traceback" not in errors
    for worker in two_workers(start, "--steps 400 -o replicas.h5 --resume"):
        finish(worker)
    assert_same_training("replicas", run, 400)


@pytest.mark.slow
def test_a_team_resumes_with_coils_and_self_supervised(start, run):
    write_mixed_scans("mixed")
    options = "mixed --coil-share 0.7 --val mixed/full.h5 --val mixed/rows.h5"
    chief, other = two_workers(start, f"{options} --steps 300 -o replicas.h5")
    wait_for_progress("replicas.checkpoint.h5")
    other.kill()
    assert "self-supervised" in finish(chief, 1)[1]
    for worker in two_workers(start, f"{options} --steps 300 -o replicas.h5 --resume"):
        finish(worker)
    assert_same_training("replicas", run, 300, options)


@pytest.mark.slow
def test_two_devices_train_as_one_and_resume(start, run):
    process = start("--steps 400 -o replicas.h5", TWO_DEVICES)
    wait_for_progress("replicas.checkpoint.h5")
    process.kill()
    assert "among 2 devices" in finish(start("--batch-size 3 -o odd.h5", TWO_DEVICES), 2)[1]
    finish(start("--steps 400 -o replicas.h5 --resume", TWO_DEVICES))
    assert_same_training("replicas", run, 400)


@pytest.mark.slow
def test_slurms_variables_make_a_team(start, run):
    slurm = {
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_NODELIST": "localhost",
        "SLURM_STEP_TASKS_PER_NODE": "2",
    }
    for worker in [start("--steps 20 -o replicas.h5", SLURM_PROCID=at, **slurm) for at in "01"]:
        finish(worker)
    assert_same_training("replicas", run, 20)


@pytest.mark.parametrize(
    ("nodes", "tasks", "expected"),
    [
        ("node[9-10]", "1(x2)", "node9:0 node10:0"),
        ("cn[1-2]-ib", "2,1", "cn1-ib:0 cn1-ib:1 cn2-ib:0"),
        (
            "z,r[1-2]n[09-10],a[7,3]",
            "1(x6),2",
            "z:0 r1n09:0 r1n10:0 r2n09:0 r2n10:0 a7:0 a3:0 a3:1",
        ),
    ],
)
def test_slurms_hosts_keep_slurms_order(monkeypatch, nodes, tasks, expected):
    addresses = expected.replace(":", ":2000").split()
    slurm = {"STEP_NODELIST": nodes, "STEP_TASKS_PER_NODE": tasks, "PROCID": 1, "JOB_ID": 0}
    for name, value in (slurm | {"STEP_NUM_TASKS": len(addresses)}).items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert (slurm_addresses(), worker_place()) == (addresses, (1, len(addresses)))
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "99")
    with pytest.raises(SettingError, match="do not agree"):
        worker_place()


def test_a_wrong_cluster_is_named(run, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", '{"cluster": {}}')
    assert "TF_CONFIG needs" in run("train", status=2).stderr


def test_shards_and_threads_give_exactly_the_images_of_one_run(run):
    for at in range(9):
        parsrecon.write_images(f"scans/{at}.nii", heads(1 + at % 2, seed=at))
    Path("scans/4.nii").write_bytes(b"broken")
    command = "reconstruct scans --kind gaussian --noise 0.01 --max-gain 2 --format npy --json"
    alone, threaded = (run(f"{command} -j {jobs} -o jobs{jobs}", status=1) for jobs in (1, 2))
    assert [row["input"] for row in threaded.rows] == [row["input"] for row in alone.rows]
    assert threaded.stderr == alone.stderr
    for shard in range(3):
        run(f"{command} --shard {shard}/3 -o shards", status=int(shard == 1))
    files = [
        {path.name: path.read_bytes() for path in Path(name).iterdir()}
        for name in ("jobs1", "jobs2", "shards")
    ]
    assert len(files[0]) == 8
    assert files[0] == files[1] == files[2]


def test_slices_in_a_batch_as_on_a_gpu_equal_those_alone(monkeypatch):
    scan = parsrecon.undersample(
        parsrecon.Scan.of_images(heads(3, (20, 18)) * [[[1]], [[1e3]], [[0]]])
    )
    method = parsrecon.load_method(max_gain=2)
    monkeypatch.setattr(Runner, "_group_size", lambda *_: 3)
    for batched, alone in zip(
        *(Runner(method, name).images(scan) for name in ("cpu", "numpy")), strict=True
    ):
        np.testing.assert_allclose(batched, alone, atol=1e-4 * alone.max())


def test_threads_share_the_cores_and_stop_when_their_results_are_not_wanted():
    with using_cores(6):
        assert list(in_parallel(lambda _: usable_cores(), 3)) == [2, 2, 2]
    with using_cores(1):
        assert {
            each["num_threads"] for each in threadpool_info() if "numpy" in each["filepath"]
        } == {1}
    done = []

    def long_job(at):
        return at and list(in_parallel(lambda _: done.append(time.sleep(0.01)), 9000))

    results = in_parallel(long_job, 2, 2)
    next(results)
    results.close()
    assert len(done) < 1000
