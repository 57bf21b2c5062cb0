"""The contract that every operator keeps, on both back ends."""

import inspect

import numpy as np
import pytest

from parsrecon.backend.runtime import compiled, tensorflow
from parsrecon.errors import InputError
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.base import Operator
from parsrecon.operators.fourier import Fourier
from parsrecon.operators.matrix import SystemMatrix
from parsrecon.operators.sampling import CartesianSampling
from parsrecon.operators.sensitivities import Block, Sensitivities
from parsrecon.operators.trajectory import Nufft, TrajectorySampling
from tests.samples import dft_matrix, random_complex, random_maps

GRID = (5, 4)


def mask(rng, shape):
    drawn = rng.permutation(np.arange(np.prod(shape)) % 2).reshape(shape)
    return np.broadcast_to(drawn, (1, 1, *GRID))


def padded(rng):
    padding = np.arange(GRID[1]) == 0
    return CartesianSampling(mask(rng, GRID) * ~padding, np.broadcast_to(padding, GRID))


def scattered(rng):
    return rng.uniform(-0.5, 0.5, (3, 4, 2)) * GRID


def along(rng):
    return TrajectorySampling(scattered(rng), GRID, rng.random((3, 4)) < 0.8)


# Each builds an operator, and gives the size of its input's second axis.
OPERATORS = {
    "fourier": lambda rng: (Fourier(), 2),
    "points": lambda rng: (CartesianSampling(mask(rng, GRID)), 2),
    "padded": lambda rng: (padded(rng), 1),
    "one set": lambda rng: (Sensitivities(random_maps(rng, 1, 3, GRID)), 1),
    "two sets": lambda rng: (Sensitivities(random_maps(rng, 2, 3, GRID)), 2),
    "one coil": lambda rng: (Acquisition(padded(rng)), 1),
    "coils, points": lambda rng: (Acquisition(mask(rng, GRID), random_maps(rng, 2, 3, GRID)), 2),
    "coils, columns": lambda rng: (Acquisition(mask(rng, (1, 4)), random_maps(rng, 2, 3, GRID)), 2),
    "coils, rows": lambda rng: (Acquisition(mask(rng, (5, 1)), random_maps(rng, 1, 3, GRID)), 1),
    "nufft": lambda rng: (Nufft(scattered(rng), rng.random((3, 4)), GRID), 2),
    "trajectory": lambda rng: (along(rng), 1),
    "coils, trajectory": lambda rng: (Acquisition(along(rng), random_maps(rng, 2, 3, GRID)), 2),
    "matrix": lambda rng: (SystemMatrix(random_complex(rng, 7, 20), GRID), 1),
}


@pytest.fixture(params=OPERATORS)
def case(request, rng):
    operator, depth = OPERATORS[request.param](rng)
    return operator, random_complex(rng, 1, depth, *GRID)


def dense(function, like):
    return np.transpose(
        [function(unit.reshape(like.shape)).ravel() for unit in np.eye(like.size) + 0j]
    )


def test_every_operator_is_listed_here(rng):
    def concrete(kind):
        own = set() if inspect.isabstract(kind) else {kind}
        return own.union(*map(concrete, kind.__subclasses__()))

    assert {type(build(rng)[0]) for build in OPERATORS.values()} == concrete(Operator)


def is_off_grid(operator):
    return isinstance(getattr(operator, "sampling", operator), Nufft)


def tolerance(operator):
    """A Toeplitz matrix's spectrum is kept in float32."""
    return 2e-6 if is_off_grid(operator) else 1e-12


def test_adjoint_normal_and_norm_are_those_of_the_dense_matrix(case):
    operator, point = case
    matrix = dense(operator.forward, point)
    adjoint = dense(operator.adjoint, operator.forward(point))
    np.testing.assert_allclose(adjoint, matrix.conj().T, atol=tolerance(operator))
    np.testing.assert_allclose(
        dense(operator.normal, point), adjoint @ matrix, atol=tolerance(operator)
    )
    assert np.linalg.norm(matrix, 2) <= (operator.norm or 1) + 1e-9


def test_the_data_step_is_one_that_the_bounds_cover(case):
    operator, point = case
    # On the grid, a sampling's data step starts from coil images, and so includes the FFT.
    operator = Acquisition(operator) if isinstance(operator, CartesianSampling) else operator
    back = dense(operator.back_project, operator.forward(point))
    alias, limit = dense(operator.alias, point), 10 * tolerance(operator) + 1e-9
    np.testing.assert_allclose(alias, back @ dense(operator.forward, point), atol=limit)
    np.testing.assert_allclose(alias, alias.conj().T, atol=limit)
    assert np.linalg.eigvalsh(alias - back @ back.conj().T)[0] >= -limit
    assert np.linalg.eigvalsh(alias)[-1] <= 1 + limit


def test_tensorflow_gives_the_same_values_and_the_true_gradient(case):
    tf, (operator, point) = tensorflow(), case

    def run(operator, point):
        with tf.GradientTape() as tape:
            tape.watch(point)
            data = operator.forward(point)
            energy = tf.reduce_sum(tf.math.real(data * tf.math.conj(data))) / 2
        return data, operator.adjoint(data), operator.normal(point), tape.gradient(energy, point)

    # A system matrix and the NUFFT are NumPy code, which XLA cannot compile.
    function = compiled(run, bool(operator.norm) and not is_off_grid(operator))
    data, *normals = function(operator, tf.constant(point))
    np.testing.assert_allclose(data, operator.forward(point), atol=1e-12)
    for normal in normals:
        np.testing.assert_allclose(normal, operator.normal(point), atol=tolerance(operator))


def test_an_acquisition_is_maps_then_the_dft_then_the_mask(rng):
    maps, pattern = random_maps(rng, 2, 3, GRID), mask(rng, GRID)
    images = random_complex(rng, 1, 2, *GRID)
    seen = np.einsum("bscij,bsij->bcij", maps, images)
    expected = pattern * (dft_matrix(GRID[0]) @ seen @ dft_matrix(GRID[1]))
    np.testing.assert_allclose(Acquisition(pattern, maps).forward(images), expected, atol=1e-12)


@pytest.mark.parametrize("lines", [(1, 230), (200, 1)])
def test_large_images_give_the_same_in_strips(rng, lines):
    pattern = np.broadcast_to(rng.random(lines) < 0.4, (1, 1, 200, 230))
    acquisition = Acquisition(pattern, random_maps(rng, 2, 4, (200, 230)))
    images = random_complex(rng, 1, 2, 200, 230)
    expected = acquisition.adjoint(acquisition.forward(images))
    np.testing.assert_allclose(acquisition.alias(images), expected, atol=1e-12)


def test_maps_past_a_norm_of_one_are_refused(rng):
    one, maps = np.full((1, 4, *GRID), 0.5 + 0j), random_maps(rng, 2, 3, GRID)
    Sensitivities(one)
    spiked = maps.copy()
    spiked[..., 2, 1] *= 1.001 / np.linalg.norm(maps[0, ..., 2, 1], 2)
    # Each of two equal sets has norm 1, but together they have √2.
    for wrong in (1.5 * one, np.stack([one, one], 1), spiked, np.nan * one):
        with pytest.raises(InputError, match="at most 1"):
            Acquisition(mask(rng, GRID), wrong)


def test_a_mask_of_other_weights_is_refused(rng):
    with pytest.raises(InputError, match="zeros and ones"):
        Acquisition(2.0 * mask(rng, GRID))


def test_assumptions_say_what_was_given_and_what_was_estimated(rng):
    pattern, maps = mask(rng, GRID), random_maps(rng, 1, 3, GRID)
    assert Acquisition(pattern, maps).assumptions() == [
        "the mask is the same",
        "the coil maps are the same",
    ]
    estimated = Acquisition(
        CartesianSampling(pattern, is_estimated=True), Sensitivities(maps, Block(1, 4, 1, 3))
    )
    assert estimated.assumptions() == [
        "the same samples are not zero",
        "the error spares the calibration block, the central 3×2 samples",
    ]
