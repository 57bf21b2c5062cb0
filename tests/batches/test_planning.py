"""Every file that a run writes is checked against every file that it reads or writes."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import Scan
from tests.cli.test_pipelines import tree, write_scan
from tests.io.files import write_dicom
from tests.io.test_stored_files import STORED
from tests.samples import heads


@pytest.fixture
def files(run):
    """No test may change them."""
    write_scan("k.h5")
    write_scan("pair.cfl")
    parsrecon.write_scan("full/a.h5", Scan.of_images(heads()))
    parsrecon.write_images("image.png", heads(1))
    run("mask --shape 48x40 -o mask.png")
    shutil.copy(STORED / "lista.h5", "model.h5")
    for name in ("anat.hdr", "rawdata1.mat", "espirit1.mat"):
        Path(name).write_text("precious")
    os.symlink("full", "link")
    before = {name: Path(name).read_bytes() for name in tree(".")}
    yield
    assert {name: Path(name).read_bytes() for name in tree(".")} == before


@pytest.mark.parametrize(
    "command",
    [
        "reconstruct k.h5 -o x.h5 --csv x.h5",
        "reconstruct k.h5 -o x.cfl --csv ./x.hdr",
        "reconstruct k.h5 -o full/x.h5 --csv link/x.h5",
        "reconstruct k.h5 -o out/ --csv out",
        "reconstruct pair.cfl --csv pair.hdr",
        "reconstruct k.h5 --maps pair.hdr -o pair.cfl",
        "reconstruct k.h5 -m model.h5 --csv model.h5",
        "reconstruct k.h5 -m model.h5,max-gain=1e99 -o model.h5",
        "reconstruct full -o full/a.h5",
        "undersample full --mask mask.png -o out/ --csv mask.png",
        "calibrate k.h5 --csv k.h5",
        "score image.png -r k.h5 --csv k.h5",
        "score image.png -r full --csv link/a.h5",
        "info rawdata1.mat --csv espirit1.mat",
        "attack full --mask mask.png -o mask.h5",
        "attack image.png -o image.h5",
        "attack k.h5 --transfer-to model.h5 -o model.h5",
        "attack k.h5 -o x.h5 --csv x.png",
        "attack k.h5 --csv x.html --report x.html",
        "audit k.h5 -m wavelet -m model.h5 --csv model.h5",
        "audit k.h5 --csv x.csv --summary x.csv",
        "audit image.png -o .",
        "audit k.h5 -m wavelet -m rawdata1.mat --csv rawdata1.mat",
        "audit k.h5 -o out/ --csv out/k-noise.pdf",
        "audit k.h5 full -o out/ --csv out/budget.pdf",
        "lipschitz --scan image.png -o image.png",
        "train full -o full/a.h5",
        "train full --maps k.h5 -o k.h5",
    ],
)
def test_force_replaces_nothing_that_the_run_needs(run, files, command):
    errors = run(command, "--force", status=2).stderr
    assert ("both" in errors, errors.count("\n")) == (True, 1)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("reconstruct k.h5 -o anat.cfl", "anat.hdr exists"),
        ("undersample full -o anat.cfl", "anat.hdr exists"),
        ("mask -o anat.cfl", "anat.hdr exists"),
        ("attack k.h5 -o image.h5", "image.png exists"),
        ("reconstruct k.h5 --csv . --force", "it is a folder"),
        ("reconstruct k.h5 --csv k.h5/t.csv", "Not a directory"),
        (f"reconstruct k.h5 --csv {'t' * 300}.csv", "too long"),
        ("reconstruct k.h5 --csv pipe --force", "a pipe"),
    ],
)
def test_a_place_that_is_not_free_is_refused_before_any_work(run, files, command, cause):
    os.mkfifo("pipe")
    errors = run(command, status=1).stderr
    assert (cause in errors, errors.count("\n")) == (True, 1)


@pytest.mark.parametrize(
    "command",
    [
        "reconstruct k.h5 -m wavelet -m tv",
        "attack k.h5 -m wavelet -m tv",
        "lipschitz model.h5 -m tv",
        "attack k.h5 --budget 0.1 --budget 0.2",
        "score image.png -r k.h5 -r full",
        "attack k.h5 --fail-above nan",
        "audit k.h5 --fail-above inf",
        "undersample full --noise 1e39",
    ],
)
def test_what_would_be_ignored_or_overflow_is_wrong_usage(run, files, command):
    assert "Error" in run(command, status=2).stderr


@pytest.mark.filterwarnings("ignore:overflow")
def test_kspace_that_overflowed_is_not_written(run):
    np.save("bright.npy", 1e36 * heads())
    assert "overflow" in run("undersample bright.npy --noise 1000 -o k.h5", status=1).stderr
    assert tree(".") == ["bright.npy"]


@pytest.mark.parametrize(
    ("command", "ending"), [("reconstruct -m zero-filled", "nii.gz"), ("undersample", "h5")]
)
def test_shards_can_write_beside_their_inputs(run, command, ending):
    for name in "abc":
        parsrecon.write_images(f"d/{name}.npy", heads())
    done = [run(command, f"d -o d/ --shard {shard}/2 --json").rows for shard in range(2)]
    assert [[Path(row["input"]).stem for row in rows] for rows in done] == [["a", "c"], ["b"]]
    assert run(command, "d -o d/ --skip-existing").stderr.count("skipped") == 3
    parsrecon.write_images(f"d/b.{ending}", heads())
    assert "both be written" in run(command, "d -o d/ --force", status=2).stderr


def scored_against(run, images, reference="ref", status=0):
    rows = run(f"score {images} -r {reference} --json", status=status).rows
    return [row.get("reference") for row in rows]


def test_an_image_is_scored_against_its_own_subject_only(run):
    for name in ("img/s1/T1.nii", "img/s2/T1.nii", "ref/s1/T1.h5"):
        parsrecon.write_images(name, heads())
    assert scored_against(run, "img", status=1) == ["ref/s1/T1.h5", None]
    assert scored_against(run, "img/s2 img/s1", status=1) == [None, "ref/s1/T1.h5"]
    assert scored_against(run, "img/s2/T1.nii", status=1) == [None]
    for name in ("ref/T1.h5", "img/s1/T1.h5"):
        parsrecon.write_images(name, heads())
    assert scored_against(run, "img/s1/T1.nii") == ["ref/s1/T1.h5"]
    assert scored_against(run, "img/s1/T1.nii", "img") == ["img/s1/T1.h5"]


def test_one_subjects_series_is_not_the_reference_of_all(run):
    Path("ref/s1").mkdir(parents=True)
    for at, image in enumerate((heads() * 1000).astype(np.uint16)):
        write_dicom(f"ref/s1/{at}.dcm", image, at)
    for name in ("img/s1.nii", "img/s2.nii"):
        parsrecon.write_images(name, heads())
    assert scored_against(run, "img", status=1) == ["ref/s1/0.dcm", None]
    assert scored_against(run, "img/s2.nii", "ref/s1") == ["ref/s1/0.dcm"]
