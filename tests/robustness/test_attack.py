import subprocess
import sys
from pathlib import Path

import nibabel
import numpy as np
import pytest

import parsrecon
from parsrecon import BudgetSearch, DeepMRINet, Reconstructor, Ridge, Scan, ThesisSearch
from parsrecon.backend.arrays import times
from parsrecon.errors import InputError
from parsrecon.operators.fourier import ifft2c
from parsrecon.robustness.attack import Attacker, Objective
from tests.calibration.test_espirit import LINES, noisy_kspace
from tests.certify.test_certificate import random_network
from tests.io.files import write_hdf5
from tests.samples import coil_images, heads, to_kspace


class Weighting(Reconstructor):
    """A linear method whose singular values are its weights."""

    name = "weighting"

    def __init__(self, weights):
        self.weights = weights

    def coil_images(self, kspace, acquisition):
        return ifft2c(times(times(kspace, acquisition.mask), self.weights))


def test_the_search_finds_a_linear_methods_norm(rng):
    scan, weights = parsrecon.undersample(Scan.of_images(heads(1))), rng.uniform(0, 7, (48, 40))
    (found,) = parsrecon.attack(scan, Weighting(weights))
    assert found.gain == pytest.approx(weights[scan.typical_mask].max(), rel=0.01)
    assert found.noise_gain == pytest.approx(7 / 3**0.5, rel=0.1)
    assert (found.gain_bound, found.scan_gain_bound) == (None, None)
    assert not found.perturbation[:, ~scan.typical_mask].any()


@pytest.mark.parametrize("is_differentiable", [True, False])
def test_each_objective_wins_at_its_own_measure(is_differentiable, monkeypatch):
    monkeypatch.setattr("parsrecon.robustness.black_box.SURROGATES", ["zero-filled"])
    scan = parsrecon.undersample(Scan.of_images(heads(1)), phase=True)
    method = parsrecon.load_method("tv,iterations=5,name=Mine")
    method.is_differentiable = is_differentiable
    attacker = Attacker(method, [BudgetSearch(steps=12)])
    change, magnitude, error = (
        attacker.run(scan, objective=Objective(kind))[0]
        for kind in ("change", "magnitude", "error")
    )
    assert magnitude.magnitude_gain > max(change.magnitude_gain, error.magnitude_gain)
    assert magnitude.magnitude_gain > magnitude.noise_gain > magnitude.magnitude_noise_gain
    assert error.psnr_attacked < min(change.psnr_attacked, magnitude.psnr_attacked)
    assert error.ssim_attacked < error.ssim_clean
    assert (error.method, error.is_black_box) == ("Mine", not is_differentiable)
    assert (error.queries > 0, error.gradient_steps > 0) == (
        not is_differentiable,
        is_differentiable,
    )


def test_a_name_changes_no_setting():
    named, plain = (parsrecon.load_method(f"tv{name},weight=0.1") for name in (",name=A b", ""))
    assert (str(named), named.settings) == ("A b", plain.settings)


@pytest.mark.parametrize("seed", range(4))
def test_no_search_beats_the_bound_of_bad_weights(seed):
    rng = np.random.default_rng(seed)
    architecture = (
        Ridge(parseval=True, max_gain=1.9, kernel_size=3, scales=1 + 2 * (seed % 2)),
        DeepMRINet(parseval=True, stages=2, width=4, kernel_sizes=(3, 3)),
    )[seed // 3]
    scan = Scan.of_images(coil_images(1, 1 + seed % 2, (25, 19)))
    scan = parsrecon.undersample(
        scan, parsrecon.MaskSettings("gaussian", 0.5, center_fraction=0.55)
    )
    network = random_network(architecture, rng, (0.02, 10, 10, 0.3)[seed])
    (found,) = parsrecon.attack(scan, network, BudgetSearch((0.001, 0.3)[seed % 2], 40))
    assert found.noise_gain < found.gain <= found.scan_gain_bound


@pytest.mark.parametrize("optimizer", ["adam", "momentum"])
def test_the_thesis_algorithm_climbs_at_any_scale(optimizer):
    weights = np.where(np.arange(40) == 20, 5.0, 1)
    search = ThesisSearch(optimizer=optimizer, step_size=0.002)
    small, large = (
        parsrecon.attack(Scan.of_images(heads(1) * scale), Weighting(weights), search)[0]
        for scale in (1e-4, 1)
    )
    assert small.gain > 4.5
    assert small.budget == pytest.approx(large.budget, rel=0.05)


def test_the_attacked_file_replays_the_gain(run):
    nibabel.Nifti1Image(np.moveaxis(heads(3), 0, -1), np.eye(4)).to_filename("image.nii")
    (row,) = run("attack image.nii --max-gain 2 --steps 10 -o attacked.h5 --json").rows
    run("undersample image.nii --slices 1 -o clean.h5")
    kspaces, images = [], []
    for name in ("clean.h5", "attacked.h5"):
        scan = parsrecon.read_scan(name)
        kspaces.append(np.asarray(scan.kspace))
        images.append(parsrecon.reconstruct(scan, "parseval,max-gain=2", keep_complex=True))
    size = np.linalg.norm(kspaces[1] - kspaces[0])
    assert size / np.linalg.norm(kspaces[0]) == pytest.approx(0.01, rel=1e-3)
    assert np.linalg.norm(images[1] - images[0]) / size == pytest.approx(row["gain"], rel=1e-3)
    assert (row["slice"], row["gradient_steps"], row["gain_bound"]) == (1, 10, 2)
    assert row["gain"] < row["scan_gain_bound"] == 2
    assert row["psnr_attacked"] < row["psnr_clean"] + 0.1
    assert Path("attacked.png").exists()


def test_an_attack_on_coils_is_what_a_second_run_gives(run):
    write_hdf5("k.h5", kspace=noisy_kspace(0, 3), mask=LINES)
    result = run("attack k.h5 -m landweber,iterations=3 --steps 5 -o attacked.h5 --json")
    (row,) = result.rows
    scans = [parsrecon.read_scan(name) for name in ("k.h5", "attacked.h5")]
    size = np.linalg.norm(scans[1].kspace[0] - scans[0].kspace[0])
    assert scans[1].maps is None
    for key, keep_complex in (("gain", True), ("magnitude_gain", False)):
        clean, attacked = (
            parsrecon.reconstruct(scan, row["method"], keep_complex=keep_complex) for scan in scans
        )
        assert np.linalg.norm(attacked - clean) / size == pytest.approx(row[key], rel=2e-3)


def test_a_replay_uses_the_mask_that_the_attack_had():
    full = Scan.of_images(heads(1))
    (found,) = parsrecon.attack(full, "zero-filled", BudgetSearch(steps=1), seed=3)
    assert parsrecon.replay(full, found, "zero-filled").gain == pytest.approx(1)
    with pytest.raises(InputError, match="another mask"):
        parsrecon.replay(parsrecon.undersample(full), found, "zero-filled")


def test_coils_with_no_calibration_lines_are_audited_by_methods_that_need_no_maps():
    scan = Scan.of_kspace(to_kspace(coil_images(1)), np.arange(40) % 2)
    own = parsrecon.External(lambda kspace, mask: ifft2c(kspace)[:, 0])
    for method in ("zero-filled", own):
        assert 0 < parsrecon.audit(scan, method, BudgetSearch(steps=2)).worst.gain <= 1.001


def test_lipschitz_shows_layers_and_measures_a_scan(run):
    write_hdf5("image.h5", image=heads())
    (row,) = run("lipschitz --max-gain 2 --scan image.h5 --steps 5 -o layers.png --json").rows
    assert len(row["layers"]) == 4
    assert all(
        max(layer["singular_values"]) <= layer["norm"] <= 2**0.5 + 1e-6 for layer in row["layers"]
    )
    assert row["noise_gain"] < row["gain"] < row["scan_gain_bound"]
    assert Path("layers.png").exists()
    assert "proved gain bound 4," in run("lipschitz").stdout


def test_tensorflow_stays_quiet(run):
    write_hdf5("image.h5", image=heads())
    command = [sys.executable, "-m", "parsrecon", "attack", "image.h5", "-m", "zero-filled", "-q"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert result.stderr == ""
    assert "1.00" in result.stdout


def test_many_large_ffts_side_by_side_do_not_deadlock(run):
    write_hdf5("image.h5", image=heads(1, (256, 256)))
    arguments = ["attack", "image.h5", "-m", "wavelet,iterations=10", "--steps", "6"]
    command = [sys.executable, "-m", "parsrecon", *arguments]
    assert subprocess.run(command, capture_output=True, timeout=240).returncode == 0
