"""Small scans, and references that share no code with the package."""

import numpy as np
from hypothesis import strategies as st

from parsrecon.operators.acquisition import Acquisition
from parsrecon.simulation.synthetic import coil_maps, phantom, smooth_phase

shapes = st.tuples(st.integers(2, 13), st.integers(2, 13))
seeds = st.integers(0, 2**31).map(np.random.default_rng)


def dft_matrix(size):
    at = np.arange(size) - size // 2
    return np.exp(-2j * np.pi * np.outer(at, at) / size) / np.sqrt(size)


def nudft_matrix(points, grid):
    """From a flat image to its samples at (point, 2), in cycles for each field of view."""
    places = (np.indices(grid).reshape(2, -1).T - np.array(grid) // 2) / grid
    return np.exp(-2j * np.pi * np.asarray(points, float) @ places.T) / np.sqrt(np.prod(grid))


def to_kspace(images):
    rows, columns = images.shape[-2:]
    return (dft_matrix(rows) @ images @ dft_matrix(columns)).astype(np.complex64)


def random_complex(rng, *shape):
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)


def heads(slices=2, shape=(48, 40), seed=0):
    rng = np.random.default_rng(seed)
    return np.stack([phantom(shape, rng) for _ in range(slices)])


def coil_images(slices=2, coils=3, shape=(48, 40), seed=0):
    """(slice, coil, row, column), whose root-sum-of-squares is `heads`."""
    rng = np.random.default_rng(seed + 1)
    maps = coil_maps(coils, shape, rng) * smooth_phase(shape, rng)
    return heads(slices, shape, seed)[:, None] * maps


def random_maps(rng, sets, coils, shape):
    """For a batch of one. Their sets are not orthogonal, and their norm is 1 at most pixels."""
    maps = random_complex(rng, sets, coils, *shape)
    return (maps * rng.choice([0, 0.6, 1, 1], shape) / np.linalg.norm(maps, 2, (0, 1)))[None]


def random_problem(rng, shape, coils=1, rate=0.4):
    """K-space and its acquisition, in float64, for a batch of one."""
    mask = (rng.random((1, 1, *shape)) < rate).astype(float)
    mask[..., shape[0] // 2, shape[1] // 2] = 1
    maps = random_maps(rng, 1, coils, shape) if coils > 1 else None
    return random_complex(rng, 1, coils, *shape) * mask, Acquisition(mask, maps)


def single_precision(kspace, acquisition):
    maps = None if acquisition.maps is None else acquisition.maps.astype(np.complex64)
    return kspace.astype(np.complex64), Acquisition(acquisition.mask.astype(np.float32), maps)


def jacobian(function, point, step=1e-6):
    """Of a complex function, as a real matrix, by central differences."""
    columns = []
    for index in np.ndindex(point.shape):
        for unit in (1, 1j):
            change = np.zeros_like(point)
            change[index] = unit * step
            slope = (function(point + change) - function(point - change)).ravel() / (2 * step)
            columns.append(np.concatenate([slope.real, slope.imag]))
    return np.transpose(columns)
