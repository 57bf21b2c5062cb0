"""A resumed run keeps only what it would have made, and reports as an unbroken one does."""

import csv
import json
import os
import re
import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import parsrecon
from parsrecon import Scan
from parsrecon.batches import origin
from parsrecon.io.fingerprint import fingerprint
from parsrecon.io.reader import read_record
from parsrecon.reports import figures
from parsrecon.robustness.attack import Attacker
from tests.cli.test_pipelines import tree, write_scan
from tests.io.files import write_dicom
from tests.io.test_stored_files import STORED
from tests.samples import coil_images, heads

RECONSTRUCT = "reconstruct scans -m zero-filled -o out/"
ATTACK = "attack scans -m zero-filled --steps 1 -o out/ --skip-existing"


@pytest.fixture
def scans(run):
    write_scan("scans/Doe/T1.h5", 0)
    write_scan("scans/Roe/T1.h5", 1)


def table(path):
    with open(path, newline="") as stream:
        return [row | {"seconds": ""} for row in csv.DictReader(stream)]


def refusal(run, *arguments):
    before = {name: Path("out", name).read_bytes() for name in tree("out")}
    errors = run(*arguments, "--skip-existing", status=1).stderr
    assert {name: Path("out", name).read_bytes() for name in tree("out")} == before
    assert "--force in place of --skip-existing" in errors
    return errors


@pytest.mark.parametrize("ending", ["nii.gz", "h5", "png", "cfl", "npy"])
def test_an_output_never_stands_in_for_another_input(run, scans, ending):
    command = f"-m zero-filled -o out/ --format {ending}"
    run("reconstruct scans/Doe", command)
    assert "another input" in refusal(run, "reconstruct scans/Roe", command)
    assert "other settings" in refusal(run, "reconstruct scans/Doe --complex", command)
    shutil.copytree("scans/Doe", "moved")
    assert "skipped" in run("reconstruct moved --skip-existing", command).stderr
    write_scan("moved/T1.h5", 2)
    assert "has changed" in refusal(run, "reconstruct moved", command)


def test_side_files_and_every_file_of_a_series_count_as_input(run):
    parsrecon.write_scan("scans/k.cfl", Scan.of_images(heads(2, (40, 40))))
    Path("scans/series").mkdir()
    for at, image in enumerate((heads(3) * 1000).astype(np.uint16)):
        write_dicom(f"scans/series/{at}.dcm", image, at)
    run(RECONSTRUCT)
    header = Path("scans/k.hdr")
    header.write_text(header.read_text().replace("40 40", "80 20"))
    Path("scans/series/2.dcm").unlink()
    assert refusal(run, RECONSTRUCT).count("has changed") == 2


@pytest.mark.parametrize(("name", "value"), [("VERSION", "9.9"), ("code_fingerprint", lambda: "1")])
def test_another_release_is_refused(run, scans, monkeypatch, name, value):
    run(RECONSTRUCT)
    monkeypatch.setattr(origin, name, value)
    assert "another release" in refusal(run, RECONSTRUCT)


def test_other_weights_and_other_factories_are_other_methods(run, scans):
    model = parsrecon.load_model(STORED / "lista.h5")
    parsrecon.save_model("model.h5", model)
    run("reconstruct scans/Doe -m model.h5 -o out/")
    next(iter(model.weights.values()))[...] *= 0.5
    parsrecon.save_model("model.h5", model)
    assert "other settings" in refusal(run, "reconstruct scans/Doe -m model.h5 -o out/")
    first, second = (parsrecon.External(print, Path("own.py"), name) for name in "ab")
    assert first.settings != second.settings


def test_outputs_that_record_no_input_say_how_to_go_on(run, scans):
    Path("out/Doe").mkdir(parents=True)
    shutil.copy(STORED / "one_coil.nii.gz", "out/Doe/T1.nii.gz")
    Path("out/Roe").mkdir()
    Path("out/Roe/T1.nii.gz").write_text("junk")
    errors = refusal(run, RECONSTRUCT)
    assert re.search(r"Doe/T1.nii.gz records no input \(parsrecon 0\.\d", errors)
    assert "Roe/T1.nii.gz cannot be read" in errors
    run(RECONSTRUCT, "--force")


@pytest.mark.parametrize(
    "command", ["reconstruct --kind gaussian -m zero-filled", "undersample", "calibrate"]
)
def test_the_table_the_summary_and_the_status_are_an_unbroken_runs(run, command):
    for seed, name in enumerate(["Doe", "Poe", "Roe"]):
        parsrecon.write_scan(f"scans/{name}.h5", Scan.of_images(coil_images(1, 2, (32, 32), seed)))
    Path("scans/Zoe.h5").write_text("junk")
    command += " scans -o out --format cfl --csv t.csv --skip-existing"
    unbroken, rows = run(command, status=1), table("t.csv")
    kept = os.stat("out/Doe.cfl").st_ino
    Path("out/Poe.cfl").unlink()
    resumed = run(command, status=1)
    assert (table("t.csv"), resumed.stdout) == (rows, unbroken.stdout)
    assert resumed.stderr.splitlines()[-1] == unbroken.stderr.splitlines()[-1]
    assert (resumed.stderr.count("skipped"), os.stat("out/Doe.cfl").st_ino) == (2, kept)
    assert "Doe" not in json.dumps(read_record(Path("out/Doe.cfl")))


def test_resuming_replaces_no_file_but_its_own(run, scans):
    run(RECONSTRUCT, "--skip-existing --shard 0/2 --csv first.csv")
    run("info scans --csv info.csv")
    for name in ("notes.csv", "notes.html", "out/Doe/T1.hdr"):
        Path(name).write_text("input, and other precious notes")
    for option in ("first.csv --shard 1/2", "info.csv", "notes.csv"):
        errors = run(RECONSTRUCT, "--skip-existing --csv", option, status=1).stderr
        assert "not this run's table" in errors
    assert "notes.html exists" in run(ATTACK, "--report notes.html", status=1).stderr
    assert "T1.hdr exists" in refusal(run, "reconstruct scans/Doe --format cfl -o out/Doe")


def test_a_resumed_attack_trips_the_same_gate_and_writes_the_same_report(run, monkeypatch):
    write_scan("scans/Doe.h5")
    shutil.copy(STORED / "lista.h5", "Secret.h5")
    options = "--fail-above 0.5 --transfer-to Secret.h5 --csv t.csv --report r.html"

    def outcome():
        result = run(ATTACK, options, status=3)
        page = re.sub('src="data:[^"]+"', "PICTURE", Path("r.html").read_text())
        return result.stdout, result.stderr.splitlines()[-2:], table("t.csv"), page

    unbroken = outcome()
    monkeypatch.delattr(Attacker, "run")
    assert outcome() == unbroken
    with h5py.File("out/Doe.h5") as file:
        assert b"Secret" not in file.attrs["parsrecon"]
    assert "other settings" in refusal(run, ATTACK)


def test_an_attacks_files_appear_together_and_a_lone_one_is_redone(run, monkeypatch, ctrl_c):
    write_scan("scans/a.h5")
    with monkeypatch.context() as patch:
        patch.setattr(figures, "attack_figure", lambda *_: ctrl_c())
        run(ATTACK, status=1)
    assert os.listdir("out") == []
    monkeypatch.setattr(figures, "attack_figure", lambda *_: figures.Figure((1, 1)))
    rows = run(ATTACK, "--json").rows
    for lost in ("out/a.png", "out/a.h5"):
        Path(lost).unlink()
        assert (run(ATTACK, "--json").rows, tree("out")) == (rows, ["a.h5", "a.png"])


def test_the_library_and_the_shell_resume_each_other(run, scans):
    Path("scans/broken.h5").write_text("junk")
    run("mask -o scans/mask.npy")
    made = run(RECONSTRUCT, "--json", status=1).rows
    Path("out/Roe/T1.nii.gz").unlink()
    rows = parsrecon.reconstruct_files("scans", "out", "zero-filled", skip_existing=True)
    assert [row.get("seconds") is None for row in rows] == [True, True, False]
    assert [row | {"seconds": 0} for row in rows] == [row | {"seconds": 0} for row in made]
    assert run(RECONSTRUCT, "--skip-existing", status=1).stderr.count("skipped") == 2
    assert "exists" in parsrecon.reconstruct_files("scans/Doe", "out/Doe")[0]["error"]


def test_an_output_that_another_run_makes_meanwhile_is_kept(run, scans, monkeypatch):
    write = parsrecon.Runner.write

    def write_as_another_run_finishes(*arguments):
        write(*arguments)
        shutil.copy("theirs/T1.nii.gz", "out")

    run("reconstruct scans/Roe -m zero-filled -o theirs")
    monkeypatch.setattr(parsrecon.Runner, "write", write_as_another_run_finishes)
    for option, cause in (("", "exists"), ("--skip-existing", "another input")):
        assert cause in run("reconstruct scans/Doe -m zero-filled -o out", option, status=1).stderr
        assert Path("out/T1.nii.gz").read_bytes() == Path("theirs/T1.nii.gz").read_bytes()
        Path("out/T1.nii.gz").unlink()


def test_every_byte_counts_unless_a_limit_is_given(tmp_path):
    path, content = tmp_path / "large", bytearray(3 << 20)
    whole, sampled = set(), set()
    for at in (0, 1 << 20, -1):
        content[at] = 1
        path.write_bytes(content)
        whole.add(fingerprint(path))
        sampled.add(fingerprint(path, most_bytes=2 << 20))
    assert (len(whole), len(sampled)) == (3, 2)
