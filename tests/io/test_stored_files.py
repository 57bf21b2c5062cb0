"""Files of every released format version still open, and give the images that they gave."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest

import parsrecon
from parsrecon import Ridge
from parsrecon.names import ARCHITECTURE_NAMES
from parsrecon.training.checkpoint import Checkpoint
from parsrecon.training.dataset import phantom_slices
from parsrecon.training.loop import fit
from parsrecon.training.settings import TrainSettings
from tests.samples import nudft_matrix
from tests.training.test_training import LINES, TINY

STORED = Path(__file__).parents[1] / "stored" / "v1"


@pytest.mark.parametrize("model", ARCHITECTURE_NAMES)
@pytest.mark.parametrize("scan", ["one_coil.nii.gz", "two_coils.h5"])
def test_models_and_scans(model, scan):
    opened = parsrecon.read_scan(STORED / scan)
    with np.load(STORED / "expected.npz") as expected:
        images = parsrecon.reconstruct(opened, STORED / f"{model}.h5")
        # A solver that runs until it converges may stop a step earlier when rounding changes.
        tolerance = 1e-4 if model == "learned-tikhonov" else 1e-5
        np.testing.assert_allclose(images, expected[f"{model} {scan}"], atol=tolerance)
    assert (opened.geometry.spacing, opened.reference.shape) == ((1, 2, 3), (1, 12, 10))


def test_a_scan_reads_the_same_with_and_without_checksums():
    plain, summed = (parsrecon.read_scan(STORED / f"{n}.h5") for n in ("two_coils", "checksummed"))
    for part in ("kspace", "masks", "reference"):
        assert np.array_equal(getattr(plain, part), getattr(summed, part))


def test_a_checkpoint_resumes(tmp_path):
    shutil.copy(STORED / "run.checkpoint.h5", tmp_path)
    slices, steps = phantom_slices(4), []
    settings = TrainSettings(steps=5, sampling=LINES)
    fit(
        TINY,
        slices[1:],
        slices[:1],
        tmp_path / "run.h5",
        settings,
        True,
        lambda p: steps.append(p.steps),
    )
    assert steps == [4, 5]


def test_a_ridge_checkpoint_keeps_its_optimisers_memory_and_resumes(tmp_path):
    path = Path(shutil.copy(STORED / "ridge-run.checkpoint.h5", tmp_path))
    loaded = Checkpoint.load(path)
    with h5py.File(path) as file:
        for at, name in enumerate(sorted(file["weights"])):
            now = sorted(loaded.weights).index(name)
            for slot in (2, 3):
                stored = file[f"optimizer/{slot + 2 * at}"][()]
                assert np.array_equal(loaded.optimizer[slot + 2 * now][: len(stored)], stored)
    slices, settings = phantom_slices(4), TrainSettings(steps=5, sampling=LINES)
    result = fit(
        Ridge(max_gain=1.5), slices[1:], slices[:1], tmp_path / "ridge-run.h5", settings, True
    )
    assert (result.steps, result.model.architecture.over_relaxed) == (5, False)


@pytest.mark.parametrize("maps", [None, "maps.h5", "maps.cfl"])
def test_version_two(maps):
    folder = STORED.with_name("v2")
    scan = parsrecon.read_scan(folder / "three_coils.h5", maps=maps and folder / maps)
    images = parsrecon.reconstruct(scan, f"{folder / 'ridge.h5'},max-gain=5")
    np.testing.assert_allclose(images, np.load(folder / "expected.npy"), atol=1e-4)


def test_a_radial_scan_of_version_two():
    scan = parsrecon.read_scan(STORED.with_name("v2") / "radial.h5")
    matrix = nudft_matrix(scan.trajectories[0].reshape(-1, 2), scan.grid)
    samples = matrix @ scan.reference[0].ravel()
    np.testing.assert_allclose(scan.kspace[0].ravel(), samples, atol=1e-5)
