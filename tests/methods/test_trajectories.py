"""Methods, their bounds and attacks on scans that are off the grid."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

import parsrecon
from parsrecon import Ridge, Scan, TrajectorySettings, load_method, undersample
from parsrecon.calibration.regridding import block_for, block_samples
from parsrecon.data.measurement import measure, read_slice
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError, SettingError
from parsrecon.io.discovery import find_sources
from parsrecon.methods.network import Network
from parsrecon.networks.architecture import Model
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.trajectory import TrajectorySampling
from parsrecon.training.dataset import training_sets
from tests.samples import coil_images, jacobian, random_complex, random_maps, to_kspace

SPOKES, SPIRAL = TrajectorySettings("radial", 20), TrajectorySettings("spiral", 4, 2.5)


def scan_along(settings, coils=4, shape=(56, 48), slices=1, **options):
    return undersample(Scan.of_images(coil_images(slices, coils, shape)), settings, **options)


def psnr(scan, method):
    return parsrecon.score(parsrecon.reconstruct(scan, method), np.asarray(scan.truth)).psnr


@pytest.mark.parametrize("settings", [SPOKES, SPIRAL], ids=["spokes", "spiral"])
@pytest.mark.parametrize("coils", [1, 4])
def test_methods_beat_gridding(settings, coils):
    scan = scan_along(settings, coils)
    gridding = psnr(scan, "zero-filled")
    for method in ("parseval", "wavelet", "tv", "sense")[: 4 if coils > 1 else 3]:
        assert psnr(scan, method) > gridding + 1, method


@pytest.mark.parametrize(
    "method", ["grappa", "deep-prior", "analytic-prior", "run:cp {kspace} {output}"]
)
def test_a_method_that_needs_a_grid_is_refused_by_name(method):
    for call in (parsrecon.reconstruct, parsrecon.attack):
        with pytest.raises(InputError, match=f"{method[:6]}.* needs Cartesian k-space"):
            call(scan_along(SPOKES), method)


def test_gridding_is_refused_under_a_guarantee_that_it_cannot_keep():
    with pytest.raises(InputError, match="above the maximum gain"):
        parsrecon.reconstruct(scan_along(SPOKES), "zero-filled,max-gain=1")


def test_the_lowest_bound_keeps_the_images_scale_and_a_lower_one_is_refused():
    scan = scan_along(SPIRAL)
    image, truth = parsrecon.reconstruct(scan, "parseval,max-gain=3"), np.asarray(scan.truth)
    assert np.vdot(truth, image) / np.vdot(truth, truth) == pytest.approx(1, abs=0.05)
    with pytest.raises(SettingError, match="3 or more"):
        parsrecon.reconstruct(scan, "parseval,max-gain=2")


def test_the_calibration_block_is_the_centre_of_cartesian_kspace():
    kspace, acquisition = read_slice(scan_along(TrajectorySettings("radial", 40)), 0)
    block = block_for(acquisition.sampling)
    found = block_samples(kspace, acquisition.sampling, block)
    truth = block.of(to_kspace(coil_images(1, 4, (56, 48))))
    found = found * np.vdot(found, truth).real / np.vdot(found, found).real
    assert min(block.shape) >= 14 and np.linalg.norm(found - truth) < 0.05 * np.linalg.norm(truth)


def test_a_lopsided_trajectory_calibrates_and_one_with_no_centre_says_so():
    full = Scan.of_images(coil_images(1, 3, (72, 72)))
    points = np.moveaxis(np.indices((40, 72)), 0, -1) - 36.0 + 0.2
    lopsided = undersample(full, parsrecon.Trajectory(points))
    assert psnr(lopsided, "sense") > psnr(lopsided, "zero-filled") - 1
    with pytest.raises(InputError, match="give --maps"):
        parsrecon.reconstruct(undersample(full, parsrecon.Trajectory(points[:12])), "sense")


@pytest.mark.parametrize("method", ["parseval", "zero-filled", "landweber", "tikhonov"])
def test_two_runs_keep_the_bound_if_the_error_spares_the_centre(rng, method):
    scan = scan_along(SPOKES, shape=(64, 64))
    is_outer = np.abs(scan.trajectories[0]).max(-1) > 20
    error = (1e-2 * random_complex(rng, *scan.kspace.shape) * is_outer).astype(np.complex64)
    moved = replace(scan, kspace=Stack.of(np.asarray(scan.kspace) + error))
    first, second = measure(scan, 0), measure(moved, 0)
    np.testing.assert_array_equal(first.acquisition.maps, second.acquisition.maps)
    assert "central 40×40" in first.acquisition.assumptions()[-1]
    before, after = (parsrecon.reconstruct(each, method) for each in (scan, moved))
    bound = load_method(method).for_scan(scan).gain_bound
    assert 0 < np.linalg.norm(after - before) <= bound * np.linalg.norm(error * first.weights)


def small_problem(rng, coils):
    grid = (5, 4)
    sampling = TrajectorySampling(rng.uniform(-0.5, 0.5, (2, 4, 2)) * grid, grid)
    maps = random_maps(rng, 2, coils, grid) if coils > 1 else None
    return random_complex(rng, 1, coils, 2, 4), Acquisition(sampling, maps)


@pytest.mark.parametrize("coils, max_gain", [(1, 1.5), (2, 1.5), (2, 3)])
def test_the_whole_jacobian_stays_below_the_bound(rng, coils, max_gain):
    architecture = Ridge(max_gain=max_gain, width=4, kernel_size=3, hidden=4, banks=2)
    weights = architecture.initial_weights(rng)
    weights["threshold.bias"] += 6
    method = Network(Model(architecture, weights))
    kspace, acquisition = small_problem(rng, coils)
    matrix = jacobian(lambda data: method.coil_images(data, acquisition), kspace)
    assert 0.7 < np.linalg.norm(matrix, 2) <= method.gain_bound


def test_the_fill_is_held_in_the_norm_that_the_proof_uses(rng):
    """The output is By + √(I - T) b, and the proof needs ‖b‖ ≤ r ‖y‖."""
    architecture = Ridge(max_gain=1.5, width=4, kernel_size=3, hidden=4, banks=2)
    method = Network(Model(architecture, architecture.initial_weights(rng)))
    kspace, acquisition = small_problem(rng, 1)
    units = np.eye(20).reshape(1, 20, 5, 4) + 0j
    rest = np.eye(20) - acquisition.sampling.alias(units).reshape(20, 20).T
    fill = (method.coil_images(kspace, acquisition) - acquisition.back_project(kspace)).ravel()
    size = np.sqrt(np.vdot(fill, np.linalg.solve(rest, fill)).real) / np.linalg.norm(kspace)
    assert size == pytest.approx(architecture.stages().fill_limit, rel=1e-3)


def test_noise_is_white_and_has_its_size_in_the_weighted_norm():
    clean, noisy = (measure(scan_along(SPOKES, noise=level), 0, 0) for level in (0, 0.1))
    noise = noisy.kspace - clean.kspace
    assert np.linalg.norm(noise) == pytest.approx(0.1 * np.linalg.norm(clean.kspace), rel=1e-3)
    raw = np.abs(noise / clean.weights)
    assert raw[..., 50:62].mean() == pytest.approx(raw[..., :12].mean(), rel=0.15)


def test_dropped_spokes_and_blank_slices_are_not_taken_for_signal():
    scan = scan_along(SPOKES, slices=2)
    kspace, points = np.asarray(scan.kspace), scan.trajectories[0]
    fewer = parsrecon.NonCartesianScan.of_readouts(kspace[:1, :, :15], points[:15], scan.grid)
    kspace[0, :, 15:] = kspace[1] = 0
    zeroed = parsrecon.NonCartesianScan.of_readouts(kspace, points, scan.grid)
    expected = parsrecon.reconstruct(fewer, "wavelet")
    images = parsrecon.reconstruct(zeroed, "wavelet")
    np.testing.assert_allclose(images[:1], expected, atol=1e-3)
    assert not images[1].any()


def test_an_attack_is_a_second_run_on_the_file_that_it_writes(run):
    parsrecon.write_scan("full.h5", Scan.of_images(coil_images(1, 2, (32, 32))))
    run("undersample full.h5 --trajectory radial --spokes 20 -o scan.h5")
    (row,) = run("attack scan.h5 --max-gain 3 --steps 4 -o attacked.h5 --json").rows
    assert 1.2 * row["noise_gain"] < row["gain"] <= row["gain_bound"] == 3
    scans = [parsrecon.read_scan(name) for name in ("scan.h5", "attacked.h5")]
    before, after = (measure(scan, 0, 0).kspace for scan in scans)
    assert np.linalg.norm(after - before) == pytest.approx(0.01 * np.linalg.norm(before), rel=1e-3)
    first, second = (parsrecon.reconstruct(scan, "parseval,max-gain=3") for scan in scans)
    gain = np.linalg.norm(second - first) / np.linalg.norm(after - before)
    assert gain == pytest.approx(row["magnitude_gain"], rel=0.02)


def test_training_along_a_trajectory_changes_the_model(run):
    parsrecon.write_scan("scans/sub-1.h5", scan_along(SPOKES, 1))
    parsrecon.write_scan("scans/sub-2.h5", scan_along(SPIRAL, 1))
    run("train scans --max-gain 3 --width 4 --scales 1 --steps 2 -o model.h5")
    model = parsrecon.load_model("model.h5")
    assert model.training["sampling"]["trajectory"] == "mixed"
    first = model.architecture.initial_weights(np.random.default_rng(0))
    assert np.abs(model.weights["threshold.bias"] - first["threshold.bias"]).max() > 1e-5
    refused = run("train --trajectory spiral --arch unet --steps 1 -o unet.h5", status=2)
    assert "needs Cartesian" in refused.stderr


def test_a_reference_or_enough_spokes_give_a_true_image_to_train_on(tmp_path):
    images, warnings = coil_images(1, 4, (56, 48))[0], []
    dense = scan_along(TrajectorySettings(spokes=90))
    scans = [scan_along(SPOKES), *(replace(s, reference=None) for s in (dense, scan_along(SPOKES)))]
    for at, scan in enumerate(scans):
        parsrecon.write_scan(tmp_path / f"{at}.h5", scan)
    training, validation, _ = training_sets(find_sources([tmp_path]), warn=warnings.append)
    *full, sparse = sorted([*training, *validation], key=lambda item: item.file)
    assert sparse.load_undersampled and not warnings
    for item in full:
        assert np.linalg.norm(item.load_coils() - images) < 0.25 * np.linalg.norm(images)


@pytest.mark.slow
def test_tensorflow_audit_and_lipschitz_run_along_a_trajectory(run):
    scan = scan_along(SPIRAL, 3, (32, 32), slices=2)
    images = [parsrecon.Runner(load_method(), on).images(scan) for on in ("numpy", "cpu")]
    np.testing.assert_allclose(*images, atol=1e-3)
    parsrecon.write_scan("scan.h5", scan)
    (row,) = run("lipschitz --scan scan.h5 --json").rows
    assert row["gain"] <= row["scan_gain_bound"]
    rows = run("audit scan.h5 -m parseval -m sense --steps 2 --report page.html --json").rows
    assert all(row["magnitude_gain"] > 0 for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize("settings, is_given", list(itertools.product([SPOKES, SPIRAL], [0, 1])))
def test_no_attack_on_a_real_scan_beats_the_bound(shared, settings, is_given):
    scan = undersample(parsrecon.read_scan(shared / "real/train/small_brain_16coil.h5"), settings)
    (found,) = parsrecon.attack(parsrecon.calibrate(scan) if is_given else scan)
    print(settings.kind, is_given, found.gain, found.gain_bound)
    assert 2 * found.noise_gain < found.gain <= found.gain_bound
