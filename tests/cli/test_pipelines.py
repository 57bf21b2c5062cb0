"""Many inputs, existing outputs, and what a shell sees."""

import csv
import os
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import Scan
from tests.samples import heads

COMMAND = [sys.executable, "-m", "parsrecon"]


def write_scan(path, seed=0, slices=2):
    parsrecon.write_scan(path, parsrecon.undersample(Scan.of_images(heads(slices, seed=seed))))


def tree(folder):
    return sorted(
        str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()
    )


@pytest.fixture
def folder(run):
    for seed, name in enumerate(["a.h5", "deep/b.nii.gz", "deep/er/a.h5", ".hidden/c.h5"]):
        write_scan(f"scans/{name}", seed)
    Path("scans/notes.txt").write_text("a stray")
    Path("scans/._a.h5").write_text("a resource fork")
    run("mask -o scans/mask.npy")
    parsrecon.save_model("scans/model.h5", parsrecon.load_model())


def test_a_folder_is_mirrored_and_one_bad_file_costs_only_itself(run, folder):
    Path("scans/broken.h5").write_text("junk")
    result = run("reconstruct scans -o scans/out --json --csv table.csv", status=1)
    assert tree("scans/out") == ["a.nii.gz", "deep/b.nii.gz", "deep/er/a.nii.gz"]
    assert [row["input"] for row in result.rows if "error" in row] == ["scans/broken.h5"]
    assert "3 done, 1 failed" in result.stderr
    keys = "input output method layout shape acceleration seconds gain_bound psnr ssim nmse"
    assert set(keys.split()) <= set(result.rows[0])
    with open("table.csv") as stream:
        assert len(list(csv.DictReader(stream))) == 4
    assert len(run("reconstruct scans -o scans/out --force --json", status=1).rows) == 4


def test_scoring_a_folder_gives_the_scores_of_reconstruct(run, folder):
    made = run("reconstruct scans -m zero-filled -o out --json").rows
    scored = run("score out --reference scans --json").rows
    assert [row["psnr"] for row in scored] == pytest.approx([row["psnr"] for row in made])


def test_score_can_fit_a_lost_scale(run):
    np.save("truth.npy", heads())
    np.save("scaled.npy", 30 * heads())
    assert run("score scaled.npy -r truth.npy --fit-scale --json").rows[0]["nmse"] < 1e-12


@pytest.mark.parametrize(("flag", "end"), [("", "\n"), ("", "\r\n"), ("-0", "\0")])
def test_a_list_on_stdin(run, flag, end):
    write_scan("with space.h5")
    run(f"reconstruct {flag} - -m zero-filled -o out/", stdin=f"with space.h5{end}{end}")
    assert tree("out") == ["with space.nii.gz"]


def test_clashing_outputs_are_refused_before_any_work(run, folder):
    result = run("reconstruct scans/deep/b.nii.gz scans/a.h5 scans/deep/er/a.h5 -o out", status=2)
    assert "would both be written" in result.stderr
    assert not Path("out").exists()


def test_nothing_is_replaced_unasked(run):
    write_scan("k.h5")
    os.link("k.h5", "same.h5")
    Path("x.npy").write_text("precious")
    before = Path("k.h5").read_bytes()
    assert "both an input" in run("reconstruct k.h5 -o same.h5 --force", status=2).stderr
    assert "--force" in run("reconstruct k.h5 -o x.npy", status=1).stderr
    assert (Path("k.h5").read_bytes(), Path("x.npy").read_text()) == (before, "precious")


def test_a_second_run_in_place_passes_over_the_first_ones_outputs(run):
    write_scan("k.h5")
    for _ in range(2):
        run("reconstruct . -m zero-filled --force")
    assert tree(".") == ["k.h5", "k_reconstructed.nii.gz"]


def test_names_stay_text(run):
    name = Path("=[bold]x\x1b[31m.h5")
    write_scan(name)
    assert "=[bold]x\\x1b[31m.h5" in run("info --csv t.csv", name).stdout
    assert Path("t.csv").read_text().splitlines()[1].startswith("'=")


@pytest.mark.parametrize("ending", ["h5", "nii", "npy", "cfl"])
def test_a_full_disk_leaves_nothing(run, ending):
    write_scan("k.h5", slices=20)
    result = subprocess.run(
        [*COMMAND, "reconstruct", "k.h5", "-m", "zero-filled", "-o", f"out/x.{ending}"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
        capture_output=True,
        text=True,
    )
    assert (result.returncode, result.stderr.count("\n"), tree("out")) == (1, 1, [])
    assert "cannot write" in result.stderr


def test_a_closed_pipe_ends_quietly(folder):
    reading, writing = os.pipe()
    os.close(reading)
    arguments = [*COMMAND, "reconstruct", "scans", "-o", "out", "--json"]
    result = subprocess.run(arguments, stdout=writing, stderr=subprocess.PIPE)
    assert (result.stderr, tree("out")) == (b"", ["a.nii.gz"])


@pytest.mark.parametrize(
    "command",
    [
        "--help",
        "mask",
        "undersample x.npy",
        "reconstruct k.h5 -m zero-filled",
        "reconstruct k.h5",
        "lipschitz",
        "info k.h5",
        "",
    ],
)
def test_light_commands_never_import_tensorflow(run, command):
    write_scan("k.h5")
    np.save("x.npy", heads())
    tab = {
        "_PARSRECON_COMPLETE": "bash_complete",
        "COMP_WORDS": "parsrecon attack -m w",
        "COMP_CWORD": "3",
    }
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"} | ({} if command else tab)
    result = subprocess.run(
        [*COMMAND, *command.split()], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0
    assert result.stdout if command else result.stdout == "plain,wavelet\n"
    assert "click" in result.stderr
    assert "tensorflow" not in result.stderr
    assert ("numpy" in result.stderr) is (command not in ("", "--help"))
