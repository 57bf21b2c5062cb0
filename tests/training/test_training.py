import time
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import DeepMRINet, MaskSettings, Ridge, Sampling, Scan
from parsrecon.backend.threads import in_parallel
from parsrecon.data.stack import Stack
from parsrecon.errors import SettingError
from parsrecon.io.discovery import find_sources
from parsrecon.networks.architecture import Model
from parsrecon.networks.catalogue import choose_architecture
from parsrecon.training import coil_examples, loading
from parsrecon.training.cache import BoundedCache
from parsrecon.training.dataset import phantom_slices, split, training_sets
from parsrecon.training.examples import Examples
from parsrecon.training.loading import subject_of
from parsrecon.training.loop import DivergedError, fit
from parsrecon.training.settings import TrainSettings
from parsrecon.training.slices import TrainingSlice
from parsrecon.training.start import starting_point
from parsrecon.training.step import Trainer
from tests.samples import coil_images, heads, to_kspace

TINY = DeepMRINet(parseval=True, stages=1, width=4, kernel_sizes=(3, 3))
LINES = Sampling(MaskSettings("random"))


@pytest.mark.parametrize(
    ("first", "same", "other"),
    [
        ("brain_p01_T1W", "brain_p01_FLAIR", "brain_p03_T1W"),
        ("T1/sub-01_run-1", "T2/sub-01_run-2", "T1/sub-02_run-1"),
        ("2022061003_T101", "2022061003_T202", "2022061004_T101"),
        ("SC-HF-I-01-IM-0001-0068", "SC-HF-I-01-IM-0001-0168", "SC-HF-I-02-IM-0001-0068"),
        ("north/t1", "north/t2", "south/t1"),
    ],
)
def test_subjects_are_read_from_names(first, same, other):
    assert subject_of(Path(first)) == subject_of(Path(same)) != subject_of(Path(other))


def test_no_subject_is_on_both_sides():
    training, validation, _ = split([TrainingSlice(None, str(at), str(at % 9)) for at in range(90)])
    assert len(training) + len(validation) == 90
    assert 9 <= len(validation) <= 22
    assert not {s.subject for s in training} & {s.subject for s in validation}


def test_one_file_gives_a_block_apart():
    training, validation, notice = split([TrainingSlice(at, "file", "one") for at in range(30)])
    assert min(abs(a.load - b.load) for a in training for b in validation) == 2
    assert "one file" in notice


def test_real_phase_is_kept_and_nothing_need_stay_in_memory(run, monkeypatch):
    monkeypatch.setattr(loading, "_CACHED_BYTES", 0)
    images = coil_images(2, 1)[:, 0]
    parsrecon.write_scan("k.h5", Scan.of_images(images))
    (training,), _, _ = training_sets(find_sources(["k.h5"]))
    np.testing.assert_allclose(training.load(), images[0], atol=1e-5)
    assert training.load() is not training.load()


def test_finding_the_slices_of_raw_data_reads_one_of_them():
    kspace, reads = to_kspace(coil_images(20, 2)), []
    kspace[3, :, :, ::2] = 0

    def read(index):
        reads.append(index)
        return kspace[index]

    warnings, scan = [], Scan(Stack(kspace.shape, read))
    training, _, _ = training_sets(find_sources([__file__]), None, lambda _: scan, warnings.append)
    assert reads == [10]
    assert training[2].load_coils().any() and not training[3].load_coils().any()
    assert "slice 3: it is undersampled" in warnings[0]


def test_examples_are_fresh_repeatable_and_consistent():
    slices, sampling = phantom_slices(3), Sampling(coil_share=0.5)
    first, second = (Examples(slices, sampling) for _ in range(2))
    batches = [first.draw(0, range(2)), *(second.draw(step, range(2)) for step in range(40))]
    assert np.array_equal(batches[0].kspace, batches[1].kspace)
    assert len({batch.acquisition.mask.tobytes() for batch in batches}) == 40
    for kspace, acquisition, target, *_ in batches:
        assert (kspace.dtype, target.dtype) == (np.complex64, np.complex64)
        assert not (kspace * (1 - acquisition.mask)).any()


@pytest.mark.parametrize("coil_share", [0, 1])
def test_a_batch_is_the_same_however_it_is_shared_out(coil_share):
    examples = Examples(phantom_slices(3), Sampling(LINES.mask, coil_share=coil_share))
    whole, part = (examples.draw(5, range(at, 2)) for at in (0, 1))
    assert np.array_equal(whole.kspace[1:], part.kspace)
    assert not np.array_equal(*whole.acquisition.mask)


def test_shorthands_shape_the_architecture():
    chosen = choose_architecture("deepmrinet", preset="original", depth=3, lambdas=(1.0,))
    assert (chosen.stages, chosen.kernel_sizes, chosen.data_steps) == (5, (3, 3, 3), [0.5] * 5)
    assert "of 8 stages" in choose_architecture(stages=8).describe()
    with pytest.raises(SettingError, match="takes no max-gain"):
        choose_architecture("deepmrinet", max_gain=3)


def test_one_rule_says_what_is_certified(run):
    for keywords, is_certified in (
        ({}, False),
        ({"parseval": True}, True),
        ({"max_gain": 3}, True),
    ):
        assert starting_point(**keywords) == Ridge(**keywords)
        assert Ridge(**keywords).parseval is is_certified
    assert starting_point("parseval", max_gain=3).architecture.max_gain == 3
    loose = Model(Ridge(), Ridge().initial_weights(np.random.default_rng(0)))
    with pytest.raises(SettingError, match="unconstrained"):
        parsrecon.train(None, "model.h5", loose, parseval=True)
    with pytest.raises(SettingError, match="to resume from"):
        parsrecon.train(None, "model.h5", resume=True)


def test_scans_with_coils_train_with_their_own(run):
    parsrecon.write_scan("k.h5", Scan.of_images(coil_images(2, 3, (64, 64))))
    training, _, _ = training_sets(find_sources(["k.h5"]))
    batch = Examples(training, Sampling(LINES.mask, noise=0, coil_share=1)).draw(0, range(1))
    assert batch.target[0].any((1, 2)).sum() == 3
    explained = batch.acquisition.expand(batch.acquisition.sensitivities.adjoint(batch.target))
    assert np.linalg.norm(explained - batch.target) < 0.15 * np.linalg.norm(batch.target)


def test_many_sizes_and_coils_make_few_shapes_and_few_calibrations(run, monkeypatch):
    for at, (coils, side) in enumerate([(2, 40), (3, 44), (5, 48), (12, 42), (4, 64), (9, 70)]):
        parsrecon.write_scan(f"{at}.h5", Scan.of_images(coil_images(1, coils, (side + 6, side))))
    training, validation, _ = training_sets(find_sources(["."]))
    estimate, calls = coil_examples.estimate_sensitivities, []
    monkeypatch.setattr(
        coil_examples, "estimate_sensitivities", lambda *given: calls.append(1) or estimate(*given)
    )
    examples = Examples(training + validation, Sampling(LINES.mask, coil_share=1))
    shapes = {examples.draw(step, range(1)).kspace.shape for step in range(60)}
    assert shapes == {(1, 8, 48, 40), (1, 8, 48, 64)}
    assert len(calls) < 24


def test_the_cache_keeps_to_its_size_and_makes_each_item_once():
    cache, made = BoundedCache(2), []

    def get(key):
        return cache.get(key, lambda: made.append(time.sleep(0.01) or key) or key, lambda _: 1)

    assert list(in_parallel(lambda _: get("a"), 4, 4)) == ["a"] * 4
    assert [get(key) for key in "bacab"] == list("bacab")
    assert made == list("abcb")


def test_training_on_phantoms_learns_and_keeps_its_guarantee(run):
    shape = "--max-gain 2 --kernel-size 3 --width 6 --scales 1"
    result = run(f"train {shape} --kind gaussian --steps 80 --json")
    (row,) = result.rows
    assert (row["output"], row["steps"], row["gain_bound"]) == ("model.h5", 80, 2)
    assert "phantoms" in result.stderr
    assert row["has_helped"] and row["start_psnr"] < row["val_psnr"]
    assert min(row["bundled_psnr"], row["wavelet_psnr"]) > row["start_psnr"]
    assert {path.name for path in Path().iterdir()} == {row["output"], row["history"], row["curve"]}
    assert "not a scan" in run("info", row["curve"], status=1).stderr
    scan = parsrecon.undersample(Scan.of_images(heads(1, (128, 128))), MaskSettings("gaussian"))
    plain, trained = (
        parsrecon.score(parsrecon.reconstruct(scan, m), scan.reference).psnr
        for m in ("zero-filled", "model.h5")
    )
    assert trained > plain + 3


def test_fine_tuning_never_ends_below_its_start(run):
    np.save("images.npy", heads(4))
    said = run("train images.npy --init parseval --max-gain 1.5 --kind random --steps 5 --lr 9")
    assert "Training did not help" in said.stdout and "bound 1.5" in said.stdout
    first = np.genfromtxt("model.history.csv", delimiter=",", names=True)[0]
    assert first["step"] == 0
    assert parsrecon.load_model("model.h5").training["val_psnr"] >= first["val_psnr"]


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    slices, settings = phantom_slices(4), TrainSettings(steps=12, sampling=LINES)
    unbroken = fit(TINY, slices[1:], slices[:1], tmp_path / "a.h5", settings).model

    def interrupt(progress):
        if progress.steps == 7:
            raise KeyboardInterrupt

    arguments = (TINY, slices[1:], slices[:1], tmp_path / "b.h5")
    with pytest.raises(KeyboardInterrupt):
        fit(*arguments, settings, on_step=interrupt)
    with pytest.raises(SettingError, match="another seed"):
        fit(*arguments, TrainSettings(steps=12, sampling=LINES, seed=1), resume=True)
    steps = []
    resumed = fit(*arguments, settings, resume=True, on_step=lambda p: steps.append(p.steps)).model
    assert steps == [8, 9, 10, 11, 12]
    for name, value in unbroken.weights.items():
        np.testing.assert_allclose(resumed.weights[name], value, atol=1e-7)
        if name.endswith("kernel"):
            np.testing.assert_allclose(
                np.linalg.svd(value.reshape(-1, value.shape[-1]))[1], 1, atol=1e-3
            )


def test_nan_stops_training_and_keeps_the_last_good_model(tmp_path, monkeypatch):
    step, slices, count = Trainer.step, phantom_slices(2), iter(range(999))

    def poisoned(self, batch, rate, stages):
        return step(self, batch, np.nan if next(count) == 110 else rate, stages)

    monkeypatch.setattr(Trainer, "step", poisoned)
    settings = TrainSettings(steps=200, sampling=LINES, optimizer="sgd")
    with pytest.raises(DivergedError, match="last good model"):
        fit(TINY, slices[1:], slices[:1], tmp_path / "m.h5", settings)
    assert parsrecon.load_model(tmp_path / "m.h5").training["steps"] == 100
