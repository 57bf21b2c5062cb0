"""Readouts and trajectories, as other programs keep them."""

import shutil
import subprocess

import h5py
import numpy as np
import pytest
import scipy.io

import parsrecon
from parsrecon.errors import InputError
from parsrecon.simulation.trajectories import TrajectorySettings
from tests.samples import coil_images, dft_matrix, nudft_matrix

GRID = (24, 24)
POINTS = TrajectorySettings("radial", 9).draw(GRID)
IMAGES = coil_images(4, 3, GRID)


def samples_of(images, points=POINTS):
    flat = images.reshape(*images.shape[:-2], -1) @ nudft_matrix(points.reshape(-1, 2), GRID).T
    return flat.reshape(*images.shape[:-2], *points.shape[:2]).astype(np.complex64)


SAMPLES = samples_of(IMAGES)
"""(slice, coil, readout, sample)."""
AS_BART = np.concatenate([POINTS, 0 * POINTS[..., :1]], -1).T
AS_COMPLEX = (POINTS @ [1, 1j]).T


def save_cfl(name, array):
    with open(f"{name}.hdr", "w") as header:
        header.write(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    np.asarray(array, np.complex64).T.tofile(f"{name}.cfl")
    return f"{name}.cfl"


def save_npy(name, array):
    np.save(name, array)
    return f"{name}.npy"


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_holds(scan, samples, points=POINTS):
    assert scan.grid == GRID
    np.testing.assert_allclose(np.asarray(scan.kspace), samples, atol=1e-4)
    points = np.broadcast_to(points, scan.trajectories.shape)
    np.testing.assert_allclose(np.asarray(scan.trajectories), points, atol=1e-4)


@pytest.mark.parametrize(
    "save, kspace, trajectory, shape",
    [
        (save_cfl, SAMPLES[0].T[None], AS_BART, None),
        (save_npy, SAMPLES[0], POINTS, None),
        (save_npy, SAMPLES[0], POINTS / 24, GRID),
        (save_npy, SAMPLES[0], POINTS * 2 * np.pi / 24, GRID),
        (save_npy, SAMPLES[0], AS_BART, None),
        (save_npy, SAMPLES[0].T, AS_COMPLEX / 24, GRID),
    ],
    ids=["BART", "SigPy", "half", "radians", "reversed", "complex"],
)
def test_each_convention_gives_the_same_scan(save, kspace, trajectory, shape):
    scan = parsrecon.read_scan(save("k", kspace), trajectory=save("t", trajectory), shape=shape)
    assert_holds(scan, SAMPLES[:1])


def test_a_flat_list_of_samples_is_one_readout():
    flat, points = SAMPLES[0].reshape(3, -1), POINTS.reshape(1, -1, 2)
    scan = parsrecon.read_scan(save_npy("k", flat), trajectory=points[0].T)
    assert_holds(scan, flat[None, :, None], points)


def test_a_matlab_file_brings_its_own_trajectory_and_weights():
    ramp = np.abs(AS_COMPLEX) + 0.1
    scipy.io.savemat("k.mat", {"kdata": SAMPLES[0].T, "ktraj": AS_COMPLEX / 24, "dcf": ramp})
    scan = parsrecon.read_scan("k.mat", shape=GRID)
    assert_holds(scan, SAMPLES[:1])
    np.testing.assert_allclose(scan.density_weights[0], ramp.T, rtol=1e-6)


def test_slices_need_their_axes_named():
    with pytest.raises(InputError, match="--axes slice,coil,row,column"):
        parsrecon.read_scan(save_npy("k", SAMPLES), trajectory=POINTS)
    axes = ("slice", "coil", "row", "column")
    assert_holds(parsrecon.read_scan("k.npy", trajectory=POINTS, axes=axes), SAMPLES)


def test_each_of_barts_frames_has_its_own_spokes():
    turned = np.stack([TrajectorySettings("radial", 9).draw(GRID, at) for at in range(4)])
    samples = np.stack(list(map(samples_of, IMAGES, turned, strict=True)))
    in_time = (slice(None),) * 4 + (None,) * 6
    trajectory = np.concatenate([turned, 0 * turned[..., :1]], -1).T[:, :, :, None][in_time]
    scan = parsrecon.read_scan(
        save_cfl("k", samples.T[None][in_time]), trajectory=save_cfl("t", trajectory)
    )
    assert scan.geometry.frames == 4
    assert_holds(scan, samples, turned)


def stack_of_stars():
    """(coil, plane, readout, sample), and its points with the height last."""
    heights = np.broadcast_to(np.arange(-2, 2)[:, None, None, None], (4, *POINTS.shape[:2], 1))
    points = np.concatenate([np.broadcast_to(POINTS, (4, *POINTS.shape)), heights], -1)
    return np.einsum("ps,scrm->cprm", dft_matrix(4), SAMPLES), points


def test_a_stack_of_stars_becomes_slices():
    samples, points = stack_of_stars()
    sigpy = parsrecon.read_scan(save_npy("k", samples), trajectory=np.roll(points, 1, -1))
    # Scanners often take one spoke of every plane before the next spoke.
    samples, points = samples.swapaxes(1, 2).reshape(3, 36, -1), points.swapaxes(0, 1)
    bart = parsrecon.read_scan(
        save_cfl("k", samples.T[None]), trajectory=save_cfl("t", points.reshape(36, -1, 3).T)
    )
    for scan in (sigpy, bart):
        assert_holds(scan, SAMPLES)
        assert scan.geometry.frames == 1


@pytest.mark.parametrize(
    "kspace, trajectory, message",
    [
        (SAMPLES[0], POINTS / 24, "give --shape"),
        (SAMPLES[0], POINTS / 12, "units are ambiguous"),
        (SAMPLES[0], POINTS * 5, "units are ambiguous"),
        (SAMPLES[0], POINTS[:8], "does not fit"),
        (SAMPLES[0], np.roll(POINTS, 24, 1), "do not fit"),
        (SAMPLES[0], POINTS * np.nan, "NaN"),
        (SAMPLES[0], np.ones((9, 48, 5)), "2 or 3 coordinates"),
        (SAMPLES[0], np.dstack([POINTS, POINTS[..., 0] + POINTS[..., 1]]), "is 3-D"),
        (stack_of_stars()[0][:, 1:], stack_of_stars()[1][1:] + np.array([0, 0, 1]), "even stack"),
        (np.abs(SAMPLES[0]), POINTS, "not complex"),
    ],
)
def test_what_does_not_fit_gets_one_line(kspace, trajectory, message):
    with pytest.raises(InputError, match=message):
        parsrecon.read_scan(save_npy("k", kspace), trajectory=trajectory)


def test_readouts_are_not_taken_for_an_image_or_a_grid():
    for path in (save_npy("k", SAMPLES[0]), save_cfl("k", SAMPLES[0].T[None])):
        with pytest.raises(InputError, match="give their --trajectory"):
            parsrecon.read_scan(path)


def test_a_grid_that_is_too_small_is_refused():
    scan = parsrecon.read_scan(save_npy("k", SAMPLES[0]), trajectory=POINTS, shape=(16, 16))
    with pytest.raises(InputError, match="--shape 24x24"):
        parsrecon.reconstruct(scan, "zero-filled")


def test_a_cartesian_file_takes_no_trajectory():
    parsrecon.write_scan("k.h5", parsrecon.Scan.of_images(IMAGES))
    with pytest.raises(InputError, match="it is Cartesian"):
        parsrecon.read_scan("k.h5", trajectory=POINTS)


@pytest.mark.parametrize("coils", [1, 3])
def test_a_stored_scan_holds_its_trajectory(run, coils):
    parsrecon.write_scan("full.h5", parsrecon.Scan.of_images(IMAGES[:, :coils]))
    run("undersample full.h5 --trajectory radial --spokes 9 -o drawn.h5")
    run("undersample full.h5 -o given.h5 --trajectory", save_cfl("t", AS_BART))
    for name in ("drawn.h5", "given.h5"):
        assert_holds(scan := parsrecon.read_scan(name), SAMPLES[:, :coils])
        np.testing.assert_allclose(scan.truth, np.linalg.norm(IMAGES[:, :coils], axis=1), atol=1e-5)
    with h5py.File("drawn.h5") as file:
        assert file["trajectory"].shape == POINTS.shape
    assert run("info drawn.h5 --json").rows[0]["readouts"] == [9, 48]
    refused = run("undersample full.h5 --trajectory spiral -o k.nii.gz", status=2)
    assert "only HDF5" in refused.stderr
    run("reconstruct given.h5 --trajectory t.cfl -o t.cfl --force", status=2)


@pytest.mark.skipif(not shutil.which("bart"), reason="needs BART")
def test_barts_own_radial_phantom_comes_out_as_its_image():
    for line in (
        "traj -r -x 64 -y 51 wide",
        "scale 0.5 wide t",
        "phantom -k -s 4 -t t k",
        "phantom -x 32 image",
    ):
        subprocess.run(["bart", *line.split()], check=True, capture_output=True)
    found = parsrecon.reconstruct(parsrecon.read_scan("k.cfl", trajectory="t.cfl"), "zero-filled")
    image = np.asarray(parsrecon.read_scan("image.cfl", domain="image").reference)
    turned = [image, image[:, ::-1], image[:, :, ::-1], image.swapaxes(1, 2)]
    likeness = [np.corrcoef(found.ravel(), each.ravel())[0, 1] for each in turned]
    assert np.argmax(likeness) == 0 and likeness[0] > 0.7
