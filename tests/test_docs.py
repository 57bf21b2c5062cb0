"""What the manual shows is what the program does."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest

import parsrecon
from tests.samples import heads, write_hdf5

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def test_man_pages_and_completions_are_current():
    for name, text in runpy.run_path(ROOT / "scripts/generate.py")["generated_files"]().items():
        # Completion scripts come from Click, and change with its version.
        expected = text if name.startswith("man") else "_PARSRECON_COMPLETE"
        assert expected in (ROOT / name).read_text(), "run `make generated`"


def test_the_public_names_are_the_documented_ones():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in parsrecon.__all__ if f"`{name}`" not in page] == []
    assert all(getattr(parsrecon, name) for name in parsrecon.__all__)


def test_the_python_example(run, capsys):
    write_hdf5("image.h5", image=heads())
    exec(blocks("docs/python.md", "python")[0], {})
    gain, bound = map(float, capsys.readouterr().out.splitlines()[-1].split())
    assert 1 < gain < bound


@pytest.mark.slow
def test_the_shell_examples(run):
    write_hdf5("image.h5", image=heads(1, (64, 64)))
    nibabel.Nifti1Image(np.moveaxis(heads(2, (256, 256)), 0, -1), np.eye(4)).to_filename(
        "scan.nii.gz"
    )
    for seed in range(3):
        parsrecon.write_images(f"scans/sub-0{seed}.nii", heads(2, (96, 96), seed))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "".join(blocks("docs/commands.md", "sh"))
    subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script], env=os.environ | {"PATH": path}, check=True
    )
    assert Path("audit.html").exists()


def test_the_demo_leaves_its_pictures(run):
    output = run("demo").stdout
    assert "$ parsrecon attack" in output
    plain, _, certified = map(float, re.findall(r"PSNR ([\d.]+) dB", output))
    assert certified > plain + 5
    assert {"parseval.png", "attacked.png", "layers.png"} <= set(os.listdir("parsrecon-demo"))
