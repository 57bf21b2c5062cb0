"""Training on undersampled scans, by holding out measured samples."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import MaskSettings, Sampling, Scan, TrajectorySettings
from parsrecon.data.measurement import measure
from parsrecon.data.stack import Stack
from parsrecon.io.discovery import find_sources
from parsrecon.training.dataset import training_sets
from parsrecon.training.examples import Examples
from parsrecon.training.loop import fit
from parsrecon.training.settings import TrainSettings
from parsrecon.training.step import Trainer
from parsrecon.training.undersampled import prepared, reserved_samples, with_overlap
from parsrecon.training.validation import Validation
from tests.samples import coil_images, to_kspace
from tests.training.test_training import LINES, TINY

SHAPE = (48, 48)
COLUMNS = (np.arange(48) % 3 == 0) | (abs(np.arange(48) - 23.5) < 6)
PATTERNS = {
    "columns": COLUMNS,
    "rows": np.broadcast_to(COLUMNS[:, None], SHAPE),
    "points": MaskSettings("gaussian", 0.4, center_fraction=0.3),
    "spokes": TrajectorySettings(spokes=24),
}


def undersampled(pattern=COLUMNS, coils=3, seed=0):
    scan = parsrecon.undersample(Scan.of_images(coil_images(1, coils, SHAPE, seed)), pattern)
    return replace(scan, reference=None)


def slices_of(scan):
    parsrecon.write_scan("scan.h5", scan)
    return training_sets(find_sources(["scan.h5"]))[0]


def write_mixed_scans(folder):
    for seed, name in enumerate(("full", "other")):
        parsrecon.write_scan(f"{folder}/{name}.h5", Scan.of_images(coil_images(2, 3, SHAPE, seed)))
    for seed, name in enumerate(("columns", "rows")):
        parsrecon.write_scan(f"{folder}/{name}.h5", undersampled(PATTERNS[name], 4 + 6 * seed))


@pytest.mark.parametrize("coils", [1, 3])
@pytest.mark.parametrize("pattern", PATTERNS)
def test_held_out_samples_are_measured_and_hidden_from_the_network(run, pattern, coils):
    (item,) = slices_of(undersampled(PATTERNS[pattern], coils))
    scan = item.load_undersampled()
    usable = scan.read(0)[1].mean() - reserved_samples(scan).mean()
    masks = set()
    for step in range(4):
        batch = Examples([item], Sampling()).draw(step, range(2))
        given, held = batch.acquisition.sampling.measured, batch.held_out.measured
        assert held.any((1, 2, 3)).all() and not (held * given).any()
        assert (given + held).mean() == pytest.approx(usable)
        assert not (batch.kspace * held).any()
        assert (batch.acquisition.sensitivities is None) == (coils == 1)
        masks |= {each.tobytes() for each in held}
    assert len(masks) > 4


@pytest.mark.parametrize("pattern", ["columns", "rows", "points"])
def test_only_the_true_image_agrees_with_the_held_out_samples(run, pattern):
    """One coil's example, flipped or not, is a strip of the true image, times a number."""
    truth = coil_images(1, 1, SHAPE)[0, 0]
    truth = truth.T if pattern == "rows" else truth
    examples = Examples(slices_of(undersampled(PATTERNS[pattern], 1)), Sampling())
    for step in range(6):
        batch = examples.draw(step, range(1))
        flips = [truth[None, None, ::a, ::b] for a in (1, -1) for b in (1, -1)]
        measured = [batch.acquisition.forward(each) for each in flips]
        scales = [np.vdot(each, batch.kspace) / np.vdot(each, each) for each in measured]
        best = np.argmin(
            [abs(s * m - batch.kspace).max() for s, m in zip(scales, measured, strict=True)]
        )
        image = scales[best] * flips[best]
        assert np.abs(batch.target_for(image) - image).max() < 1e-4
        zero_filled = batch.acquisition.adjoint(batch.kspace)
        assert np.abs(batch.target_for(zero_filled) - zero_filled).max() > 0.1


def test_training_sees_neither_the_reference_nor_the_reserved_samples(run):
    scan = undersampled()
    reserved = reserved_samples(slices_of(scan)[0].load_undersampled())
    spoiled = np.asarray(scan.kspace) * np.where(reserved, 3, 1).astype(np.complex64)
    other = replace(scan, kspace=Stack.of(spoiled), reference=Stack.of(np.ones((1, *SHAPE))))
    batches, scores = [], []
    for each in (scan, other):
        slices = slices_of(each)
        batches.append(Examples(slices, Sampling()).draw(0, range(3)))
        scores.append(Validation(slices, Sampling()).psnr(parsrecon.load_method("wavelet")))
    np.testing.assert_allclose(batches[0].kspace, batches[1].kspace, atol=1e-4)
    np.testing.assert_allclose(batches[0].target, batches[1].target, atol=1e-4)
    assert scores[0] > scores[1] + 3


@pytest.mark.parametrize("pattern", PATTERNS)
def test_held_out_samples_rank_methods_as_the_true_image_does(run, pattern):
    validation = Validation(slices_of(undersampled(PATTERNS[pattern])), Sampling())
    plain, good = (validation.psnr(parsrecon.load_method(m)) for m in ("zero-filled", "parseval"))
    assert good > plain + 3


def test_a_slice_on_a_shared_grid_keeps_its_maps_and_loses_its_oversampling():
    kspace, lines = to_kspace(coil_images(1, 12, (96, 54))), np.r_[[0] * 3, COLUMNS, [0] * 3] > 0
    scan = replace(Scan.of_kspace(kspace, lines), crop=(48, 48))
    small = prepared(scan, 0, {96: 96, 54: 48})
    assert small.kspace.shape == (1, 8, 48, 48)
    assert np.array_equal(small.typical_mask[0], COLUMNS)
    truth = np.linalg.norm(np.fft.fftshift(np.fft.ifft2(kspace[0, ..., 3:-3]), (1, 2)), axis=0)[
        24:72
    ]
    found = parsrecon.reconstruct(small)[0] / np.sqrt(96 * 48)
    assert np.linalg.norm(found - truth) < 0.12 * np.linalg.norm(truth)


def test_an_overlap_fills_the_later_sets_of_maps(rng):
    scan = prepared(undersampled(coils=6), 0, {48: 48})
    plain, folded = (
        np.linalg.norm(measure(each, 0).acquisition.adjoint(each.kspace[0][None])[0], axis=(1, 2))
        for each in (scan, with_overlap(scan, rng))
    )
    assert folded[1:].sum() / folded[0] > 3 * plain[1:].sum() / plain[0]


def test_one_undersampled_scan_trains_with_no_flag_and_is_certified(run):
    parsrecon.write_scan("scan.h5", undersampled())
    result = run("train scan.h5 --max-gain 3 --width 6 --scales 1 --steps 60 --json")
    (row,) = result.rows
    assert "self-supervised" in result.stderr and row["is_self_supervised"]
    assert row["gain_bound"] == 3 and row["has_helped"]
    model, truth = (
        parsrecon.load_model("model.h5"),
        np.linalg.norm(coil_images(1, 3, SHAPE), axis=1),
    )
    start = replace(model, weights=model.architecture.initial_weights(np.random.default_rng(0)))
    parsrecon.save_model(Path("start.h5"), start)
    before, after = (
        parsrecon.score(parsrecon.reconstruct(undersampled(), name), truth).psnr
        for name in ("start.h5", "model.h5")
    )
    assert after > before + 0.5


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["points", "spokes"])
def test_whole_slices_fine_tune_the_bundled_model(run, pattern):
    parsrecon.write_scan("scan.h5", undersampled(PATTERNS[pattern]))
    (row,) = run("train scan.h5 --init parseval --steps 40 --json").rows
    assert row["start_psnr"] == pytest.approx(row["bundled_psnr"]) and row["has_helped"]


@pytest.mark.parametrize(
    ("pattern", "options", "status", "cause"),
    [
        (COLUMNS, "--acceleration 4", 2, "their own sampling"),
        (COLUMNS, "--arch dagan", 2, "needs true images"),
        (PATTERNS["spokes"], "--arch unet", 2, "needs Cartesian"),
        (np.arange(48) % 2 == 0, "", 1, "no calibration region"),
        (abs(np.arange(48) - 23.5) < 8, "", 1, "too few samples"),
    ],
)
def test_what_cannot_be_self_supervised_is_named(run, pattern, options, status, cause):
    parsrecon.write_scan("scan.h5", undersampled(pattern))
    assert cause in run(f"train scan.h5 {options}", status=status).stderr


def test_full_scans_to_validate_on_keep_their_coils(run, monkeypatch):
    write_mixed_scans(".")
    monkeypatch.setattr(Trainer, "step", lambda *_: 0.0)
    result = parsrecon.train("columns.h5", "model.h5", TINY, val="full.h5", steps=1)
    assert result.model.training["sampling"]["coil_share"] == 1
    assert not (result.is_self_supervised or result.has_helped)


def test_neither_a_stop_nor_the_cores_change_a_mixed_run(run):
    write_mixed_scans("scans")
    training, validation, _ = training_sets(find_sources(["scans"]))
    settings = TrainSettings(steps=12, sampling=LINES, batch_size=2)
    unbroken = fit(TINY, training, validation, Path("a.h5"), replace(settings, jobs=1))

    def interrupt(progress):
        if progress.steps == 7:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit(TINY, training, validation, Path("b.h5"), settings, on_step=interrupt)
    resumed = fit(TINY, training, validation, Path("b.h5"), settings, resume=True)
    assert resumed.start_psnr == pytest.approx(unbroken.start_psnr)
    for name, value in unbroken.model.weights.items():
        np.testing.assert_allclose(resumed.model.weights[name], value, atol=1e-6)
