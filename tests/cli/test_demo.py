"""The demo ends on one picture and three lines, for its own scan and for a user's."""

import os
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import parsrecon
from parsrecon import Scan, TrajectorySettings, undersample, write_scan
from parsrecon.robustness.probe import Probe
from parsrecon.simulation import sample_scan
from tests.reports.test_figures import assert_whole_and_apart
from tests.samples import coil_images, heads


@pytest.fixture
def quick(monkeypatch):
    """No gradient is compiled, so each search keeps its random start. The sample is small."""
    monkeypatch.setattr(Probe, "ascent", lambda _, point, scale: (1.0, point))
    monkeypatch.setattr("parsrecon.batches.demonstration.device_kind", lambda _: "CPU")
    monkeypatch.setattr(sample_scan, "_GRID", (48, 64))


def full_scan(coils=3):
    return Scan.of_images(coil_images(3, coils, (40, 64)))


def test_it_leaves_one_picture_which_only_the_same_demo_may_replace(run, quick):
    reference, rival, ours = run("demo").stdout.splitlines()
    assert "8 coils, simulated" in reference
    assert re.fullmatch(r"wavelet +[\d.]+ dB clean, .* gain found [\d.]+, no proved bound", rival)
    assert re.fullmatch(r"parseval .* gain found [\d.]+, proved bound 6", ours)
    assert os.listdir() == ["parsrecon-demo.png"]
    write_scan("scan.h5", full_scan())
    assert "--force" in run("demo scan.h5 -o parsrecon-demo.png", status=1).stderr
    assert "reconstruct would choose" in run("demo").stderr
    Image.new("L", (8, 8)).save("parsrecon-demo.png")
    assert "--force" in run("demo", status=1).stderr


def test_a_users_scan_takes_the_options(run, quick):
    write_scan("scan.h5", full_scan())
    command = "demo scan.h5 -m tv --max-gain 3 --slices 2 --steps 2 --noise 0.01 -o out/ --json"
    rival, ours = run(command).rows
    assert (rival["method"], rival["gain_bound"], ours["gain_bound"]) == ("tv", None, 3)
    assert (ours["slice"], ours["gradient_steps"], ours["budget"]) == (2, 2, 0.01)
    assert not ours["is_self_calibrated"]
    assert Path(ours["output"]) == Path("out/scan_demo.png") == next(Path("out").iterdir())


def test_a_scan_with_one_coil_and_no_reference_has_gains_but_no_psnr(quick):
    scan = replace(undersample(Scan.of_images(heads())), reference=None)
    rival = parsrecon.load_method(r"tv,name=_$\x$" + "W" * 70)
    comparison = parsrecon.demo(scan, rival=rival)
    assert "no PSNR" in comparison.lines[0]
    assert "dB" not in str(comparison)
    assert comparison.lines[2].endswith(f"{comparison.ours.magnitude_gain:.2f}, proved bound 4")
    figure = comparison.figure()
    assert_whole_and_apart(
        figure, [*(text for text in figure.texts if text.get_text()), *figure.axes]
    )


def test_each_row_of_the_picture_is_its_own_methods_on_one_scale(quick):
    comparison = parsrecon.demo(full_scan())
    drawn = [image for axes in comparison.figure().axes for image in axes.images]
    assert np.allclose(drawn[0].get_array(), heads(3, (40, 64))[1], atol=1e-5)
    for found, (_, clean, attacked, _) in zip(
        comparison.findings, (drawn[:4], drawn[4:]), strict=True
    ):
        assert np.array_equal(clean.get_array(), found.clean)
        assert np.array_equal(attacked.get_array(), found.attacked)
    assert [image.get_clim() for image in drawn[:4]] == [image.get_clim() for image in drawn[4:]]


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        ("missing.h5", 1, "missing.h5"),
        ("text.h5", 1, "text.h5"),
        ("scan.h5 --slices 7", 1, "slices 0 to 2"),
        ("scan.h5 --slices 0:2", 2, "one slice"),
        ("scan.h5 -o picture.jpg", 2, ".png"),
        ("scan.h5 --steps 0", 2, "a step"),
        ("scan.h5 --max-gain 0", 2, "from 1.5 to 20"),
        ("scan.h5 --device numpy", 2, "gradients"),
        ("image.png -o image.png --force", 2, "both an input and an output"),
        (".", 2, "one scan"),
        ("--coils 2", 2, "need SCAN"),
    ],
)
def test_bad_input_gets_one_line_and_no_picture(run, words, status, cause):
    write_scan("scan.h5", full_scan())
    parsrecon.write_images("image.png", heads(1))
    Path("text.h5").write_text("no scan")
    (line,) = run("demo", words, status=status).stderr.splitlines()
    assert cause in line
    assert len(os.listdir()) == 3


@pytest.mark.slow
def test_the_attacks_beat_noise_and_stay_within_the_bound(run):
    rival, ours = run("demo --json").rows
    for row in (rival, ours):
        assert row["magnitude_gain"] > 3 * row["magnitude_noise_gain"]
        assert row["psnr_attacked"] < row["psnr_clean"]
    assert ours["gain"] < ours["scan_gain_bound"]
    assert ours["psnr_clean"] > rival["psnr_clean"] > 33


@pytest.mark.slow
def test_a_radial_scan_is_attacked_along_its_spokes():
    comparison = parsrecon.demo(undersample(full_scan(), TrajectorySettings("radial", 24)), steps=5)
    assert "24 readouts" in comparison.lines[0]
    assert comparison.ours.noise_gain < comparison.ours.gain < comparison.ours.scan_gain_bound
