"""The NUFFT and its weights, against an explicit non-uniform DFT."""

import numpy as np
import pytest
from hypothesis import given

from parsrecon.operators.density import coverage, density_weights
from parsrecon.operators.nufft import nufft, nufft_adjoint
from parsrecon.operators.trajectory import TrajectorySampling
from parsrecon.simulation.trajectories import TrajectorySettings
from tests.samples import heads, nudft_matrix, random_complex, seeds, shapes, to_kspace


def dense_normal(sampling):
    units = np.eye(np.prod(sampling.grid)).reshape(1, -1, *sampling.grid) + 0j
    return sampling.normal(units).reshape(units.shape[1], -1).T


@given(seeds, shapes)
def test_the_nufft_is_the_explicit_transform(rng, grid):
    points = rng.uniform(-0.5, 0.5, (30, 2)) * grid
    matrix = nudft_matrix(points, grid)
    images, samples = random_complex(rng, 3, *grid), random_complex(rng, 3, 30)
    found = nufft(images, points, grid), nufft_adjoint(samples, points, grid).reshape(3, -1)
    np.testing.assert_allclose(found[0], images.reshape(3, -1) @ matrix.T, atol=1e-8)
    np.testing.assert_allclose(found[1], samples @ matrix.conj(), atol=1e-8)


@pytest.mark.parametrize("grid", [(6, 7), (5, 8)])
def test_on_the_grid_it_is_the_fft_and_needs_no_weights(rng, grid):
    points = np.moveaxis(np.indices(grid), 0, -1) - np.array(grid) // 2
    image, sampling = random_complex(rng, 1, 1, *grid), TrajectorySampling(points, grid)
    np.testing.assert_allclose(sampling.forward(image), to_kspace(image), atol=2e-2)
    np.testing.assert_allclose(sampling.coverage, 1, atol=1e-2)


@given(seeds, shapes)
def test_no_trajectory_has_a_norm_above_two(rng, grid):
    """Clusters, repeats, samples left out, and given weights of any size."""
    points = rng.uniform(-0.5, 0.5, (4, 25, 2)) ** rng.choice([1, 3, 5]) * grid
    points[rng.random((4, 25)) < rng.choice([0, 0.5])] = points[0, 0]
    given_weights = 10 ** rng.uniform(-3, 3, (4, 25)) if rng.random() < 0.5 else None
    sampling = TrajectorySampling(points, grid, rng.random((4, 25)) < 0.9, given_weights)
    at = sampling.points.reshape(-1, 2)
    matrix = sampling.roots.reshape(-1, 1) * nudft_matrix(at, grid)
    toeplitz = dense_normal(sampling)
    np.testing.assert_allclose(toeplitz, matrix.conj().T @ matrix, atol=4e-6)
    assert 0.1 < np.linalg.eigvalsh(toeplitz)[-1] <= 4
    # So a bound in the weighted norm holds in the plain one too.
    assert sampling.roots.max() <= 1
    units = np.eye(100).reshape(1, 100, 4, 25) + 0j
    gridding = sampling.zero_filled(units).reshape(100, -1)
    assert np.linalg.norm(gridding, 2) <= sampling.gridding_gain


def test_weights_are_the_areas_of_full_spokes():
    spokes, grid = 120, (48, 48)
    points = TrajectorySettings("radial-even", spokes).draw(grid).reshape(-1, 2)
    radii = np.hypot(*points.T)
    inner = (radii > 3) & (radii < 20)
    # Samples lie half a cell apart, on rings that 2 × 120 of them share.
    areas = 2 * np.pi * radii * 0.5 / (2 * spokes)
    weights = density_weights(points, grid)
    np.testing.assert_allclose(weights[inner], areas[inner], rtol=0.05)
    covered = coverage(points, weights, grid)
    assert covered[12:36, 12:36].min() > 0.9 and covered[:3, :3].max() < 0.05


@pytest.mark.parametrize("kind", ["radial", "radial-even", "spiral"])
@pytest.mark.parametrize("is_given", [False, True])
def test_gridding_a_full_trajectory_gives_the_image_in_its_own_scale(kind, is_given):
    image = heads(1, (48, 48))[None] + 0j
    full = TrajectorySettings(kind, acceleration=1) if kind == "spiral" else None
    points = (full or TrajectorySettings(kind, 100)).draw((48, 48))
    weights = 1e5 * density_weights(points.reshape(-1, 2), (48, 48)).reshape(points.shape[:2])
    sampling = TrajectorySampling(points, (48, 48), density=weights if is_given else None)
    gridded = sampling.zero_filled(sampling.forward(image))
    assert np.vdot(image, gridded).real / np.vdot(image, image).real == pytest.approx(1, abs=0.06)
    assert np.linalg.norm(gridded - image) < 0.25 * np.linalg.norm(image)


@pytest.mark.parametrize("kind", ["radial", "spiral"])
@pytest.mark.parametrize("acceleration", [3, 8])
def test_a_drawn_trajectory_has_about_its_acceleration(kind, acceleration):
    grid = (128, 96)
    points = TrajectorySettings(kind, acceleration=acceleration).draw(grid)
    assert (np.abs(points).max((0, 1)) <= np.divide(grid, 2)).all()
    length = np.linalg.norm(np.diff(points / grid, axis=1), axis=-1).sum()
    assert np.pi / 4 * 128 / length == pytest.approx(acceleration, rel=0.2)
