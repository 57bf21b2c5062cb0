"""Training loses nothing to a stop, to other data, or to a bad file."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon.errors import InputError
from parsrecon.io.discovery import find_sources
from parsrecon.training import loading, loop
from parsrecon.training.checkpoint import Checkpoint
from parsrecon.training.dataset import phantom_slices, training_sets
from parsrecon.training.examples import Examples
from parsrecon.training.settings import TrainSettings
from parsrecon.training.slices import data_fingerprint
from parsrecon.training.step import Trainer
from tests.io.files import write_hdf5
from tests.samples import coil_images, heads, to_kspace
from tests.training.test_distribution import TRAIN
from tests.training.test_training import LINES, TINY


def test_a_stop_inside_a_step_ends_as_an_unbroken_run(tmp_path, monkeypatch, ctrl_c):
    """It comes after the fourth update, and so just before a validation."""
    monkeypatch.setattr(loop, "_FEWEST_STEPS_APART", 4)
    slices, settings, step = phantom_slices(2), TrainSettings(steps=6, sampling=LINES), Trainer.step

    def fit(name, resume=False):
        return loop.fit(TINY, slices[1:], slices[:1], tmp_path / name, settings, resume)

    def step_then_stop(trainer, *arguments):
        loss = step(trainer, *arguments)
        if trainer.state[0] == 4:
            ctrl_c()
        return loss

    unbroken = fit("a.h5")
    monkeypatch.setattr(Trainer, "step", step_then_stop)
    with pytest.raises(KeyboardInterrupt):
        fit("b.h5")
    saved = Checkpoint.load(tmp_path / "b.checkpoint.h5")
    assert saved.progress.steps == saved.optimizer[0] == 4
    assert [row["step"] for row in fit("b.h5", True).history] == [4, 6]
    assert [row["step"] for row in unbroken.history] == [4, 6]
    assert (tmp_path / "a.h5").read_bytes() == (tmp_path / "b.h5").read_bytes()


def test_a_run_whose_best_model_was_removed_still_ends_with_one(tmp_path, monkeypatch):
    def stop(progress):
        if progress.history:
            raise KeyboardInterrupt

    # With no update, no later model beats the first.
    monkeypatch.setattr(Trainer, "step", lambda *_: 1.0)
    monkeypatch.setattr(loop, "_FEWEST_STEPS_APART", 1)
    slices, output = phantom_slices(2), tmp_path / "model.h5"
    arguments = TINY, slices[1:], slices[:1], output, TrainSettings(steps=2, sampling=LINES)
    with pytest.raises(KeyboardInterrupt):
        loop.fit(*arguments, on_step=stop)
    output.unlink()
    assert loop.fit(*arguments, resume=True).steps == 2
    assert parsrecon.load_model(output).architecture == TINY


def test_resuming_needs_the_same_data_wherever_it_lies(run, monkeypatch):
    def stop(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Trainer, "step", stop)
    np.save("images.npy", heads(4))
    assert "running on the" in run(TRAIN, status=130).stderr
    shutil.move("images.npy", "moved.npy")
    run(TRAIN.replace("images", "moved"), "--resume", status=130)
    np.save("images.npy", heads(4, seed=1))
    assert "another data set" in run(TRAIN, "--resume", status=2).stderr
    result = run(TRAIN.replace("images", "moved"), "--resume --domain image", status=2)
    assert "another data set" in result.stderr


def sets_of(*paths):
    warnings = []
    training, validation, _ = training_sets(find_sources(paths), warn=warnings.append)
    return training, validation, warnings


def test_bad_slices_and_files_are_named_and_passed_over(run):
    images, kspace = heads(5), to_kspace(coil_images(5, 2))
    images[1, 3, 3] = kspace[2, 0, 3, 3] = np.nan
    parsrecon.write_images("data/images.nii", images)
    write_hdf5("data/k.h5", kspace=kspace)
    Path("data/junk.h5").write_text("junk")
    training, validation, warnings = sets_of("data")
    assert [warning.split(": ")[:2] for warning in warnings] == [
        ["data/images.nii", "passed over slice 1"],
        ["data/k.h5", "passed over slice 2"],
        ["data/junk.h5", "passed over"],
    ]
    assert [item.load().any() for item in training + validation] == [True] * 8
    Path("data/junk.h5").unlink()
    assert data_fingerprint(*sets_of("data")[:2]) == data_fingerprint(training, validation)
    with pytest.raises(InputError, match="No such file"):
        sets_of("data", "mistyped.h5")


def test_a_bad_slice_that_is_met_late_is_drawn_past_but_a_lost_file_stops(run, monkeypatch):
    monkeypatch.setattr(loading, "_CACHED_BYTES", 0)
    kspace = to_kspace(heads(4))
    kspace[0, 3, 3] = np.nan
    write_hdf5("k.h5", kspace=kspace, mask=np.ones(40))
    training, _, warnings = sets_of("k.h5")
    assert not warnings
    assert np.isfinite(Examples(training, LINES).draw(0, range(12)).target).all()
    assert warnings == ["k.h5: passed over slice 0: slice 0 holds NaN or infinity"]
    Path("k.h5").unlink()
    with pytest.raises(InputError, match="No such file"):
        training[1].load()
