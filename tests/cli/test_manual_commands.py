"""Every command and program in the manual runs, on small scans and for a few steps."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import parsrecon
from tests.cli.test_docs import PAGES, ROOT
from tests.io.files import write_hdf5
from tests.samples import heads
from tests.training.test_self_supervised import undersampled

SHORTER = {
    "train": "--steps 2",
    "attack": "--steps 2",
    "audit": "--steps 1 --budget 0.01",
    "examples/papers/": "--quick",
    "benchmarks/speed.py": "small",
    # Tuning BART takes minutes. tests/methods/test_default.py runs the rest of it.
    "benchmarks/real_scans.py": "--help",
    "benchmarks/trajectories.py": "--help",
    "benchmarks/lab_training.py": "--help",
    "benchmarks/gpu.py": "--help",
    "benchmarks/methods.py": "zero-filled",
    # It needs models that take half an hour, and then attacks each of them.
    "benchmarks/tradeoff.py": "--help",
}
# The scheduler's part: one task of an array, and a step on this machine.
SLURM = 'SLURM_ARRAY_TASK_ID=1 SLURM_ARRAY_TASK_COUNT=2; srun() { "$@" --steps 2; }'


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def pages_with(language):
    return [page for page in PAGES if blocks(page, language)]


@pytest.fixture
def workshop(run, monkeypatch):
    """A folder with the files that the manual speaks of."""
    write_hdf5("image.h5", image=heads())
    parsrecon.write_images("scan.nii.gz", heads(2, (64, 64)))
    for seed in range(3):
        parsrecon.write_images(f"scans/sub-0{seed}.nii", heads(2, (64, 64), seed))
    shutil.copy(ROOT / "examples/tensorflow_model.py", "my_model.py")
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")


def run_line(line, run, monkeypatch):
    """In this process, which spares each command TensorFlow's start."""
    program, name, *words = shlex.split(line)
    words += next((more.split() for key, more in SHORTER.items() if name.startswith(key)), [])
    if program == "parsrecon":
        run(name, *map(Path, words))
        return
    monkeypatch.syspath_prepend((ROOT / name).parent)
    assert runpy.run_path(ROOT / name)["main"](words, standalone_mode=False) in (None, 0)


def marked(page):
    """These pages spend a minute each on compiling. The tutorial has most of their commands."""
    slow = ("README", "audit", "benchmarks", "model-card", "papers", "pipelines")
    is_slow = Path(page).stem in slow
    return pytest.param(page, marks=[pytest.mark.slow] * is_slow)


@pytest.mark.parametrize("page", [marked(page) for page in pages_with("sh")])
def test_shell_blocks(page, workshop, run, request, monkeypatch, capsys):
    if page in ("README.md", "docs/tutorial.md"):
        run("undersample scan.nii.gz -o scan.h5")
    if page == "docs/tutorial.md":
        shutil.rmtree("scans")
        for seed in range(3):
            parsrecon.write_scan(f"scans/sub-0{seed}.h5", undersampled(seed=seed))
    if "DATA" in "".join(blocks(page, "sh")):
        Path("DATA").symlink_to(request.getfixturevalue("shared").resolve())
    if "| parallel" in "".join(blocks(page, "sh")) and not shutil.which("parallel"):
        pytest.skip("needs GNU parallel")
    if "run:bart" in "".join(blocks(page, "sh")) and not shutil.which("bart"):
        pytest.skip("needs BART")
    before = set(Path().iterdir())
    for block in blocks(page, "sh"):
        if re.search(r"[|$]|srun", block):
            subprocess.run(["bash", "-euo", "pipefail", "-c", f"{SLURM}\n{block}"], check=True)
        else:
            for line in block.replace("\\\n", "").splitlines():
                run_line(line, run, monkeypatch)
    if page == "docs/methods.md":
        # Its short form trains nothing, and so only prints.
        assert "| zero-filled |" in capsys.readouterr().out
    else:
        assert set(Path().iterdir()) > before


@pytest.mark.parametrize("page", pages_with("python"))
def test_python_blocks(page, workshop):
    for block in blocks(page, "python"):
        assert "assert " in block
        exec(block, {})


def test_ci_runs_the_commands_that_set_things_up():
    script = (ROOT / ".ci/run").read_text()
    lines = [
        line for page in PAGES for block in blocks(page, "console") for line in block.splitlines()
    ]
    assert lines
    assert all(line.partition("#")[0].strip() in script for line in lines)
