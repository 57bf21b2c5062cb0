"""Each step of the ridge cascade's proof, checked where it is tight. All of this is in float64."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parsrecon import Acquisition, Ridge, load_method, load_model
from parsrecon.certify.scaling import unit_norm
from parsrecon.networks.frames import POWER_FLOOR
from parsrecon.networks.ridge_penalty import RidgePenalty
from parsrecon.operators.sensitivities import Sensitivities
from tests.certify.test_certificate import random_network
from tests.samples import jacobian, random_complex, random_maps, random_problem, seeds

SHAPE = (12, 13)


def penalty(rng, scales, parts, threshold):
    return RidgePenalty(
        rng.standard_normal((1, scales, 5, 9)),
        threshold * rng.uniform(0.3, 3, (1, scales, 1, parts, 5)),
        np.full((1, scales, 5), 2.0),
    )


@pytest.mark.parametrize("scales", [1, 3])
@pytest.mark.parametrize("parts", [1, 2])
@pytest.mark.parametrize("threshold", [0.3, 1e6])
def test_the_strongest_denoiser_has_a_jacobian_of_norm_one(rng, scales, parts, threshold):
    """With every strength at 2, it is a reflection where nothing is clipped."""
    strongest, point = penalty(rng, scales, parts, threshold), random_complex(rng, 1, 1, *SHAPE)
    values = np.linalg.svd(jacobian(lambda x: x - strongest.gradient(x), point), compute_uv=False)
    assert values[0] <= 1 + 1e-6
    assert values[-1] > 0.99 or threshold < 1


def test_one_scale_is_whitened_to_a_parseval_frame(rng):
    linear, padded = penalty(rng, 1, 1, 1e6), np.zeros((5, *SHAPE))
    padded[:, :3, :3] = linear.filters.reshape(5, 3, 3)
    power = np.sum(np.abs(np.fft.fft2(padded)) ** 2, 0)
    response = linear.gradient(np.ones((1, 1, *SHAPE), complex))[0, 0]
    np.testing.assert_allclose(response, 2 * power / (power + POWER_FLOOR), atol=1e-9)


@given(st.floats(1.5, 20), st.booleans(), st.integers(1, 3), st.sampled_from([0.02, 10]), seeds)
def test_the_steps_that_run_cost_what_the_bound_allows(max_gain, is_relaxed, coils, spread, rng):
    ridge = Ridge(max_gain=max_gain, over_relaxed=is_relaxed, width=2, kernel_size=3)
    network, (_, acquisition) = (
        random_network(ridge, rng, spread),
        random_problem(rng, (6, 6), coils),
    )
    settings = ridge.settings(network.model.weights, acquisition)
    steps = settings.data_step.ravel()
    assert steps.min() > 0 and steps.max() < 2 and steps[-1] == 1
    assert settings.penalty.strengths.min() >= 0 and settings.penalty.strengths.max() <= 2
    assert np.abs(settings.carry).max() <= 1
    spent = math.hypot(math.sqrt(1 + np.sum(steps / (2 - steps))), ridge.stages().fill_limit)
    assert 0.999 * max_gain < spent <= network.gain_bound <= max_gain


@pytest.mark.parametrize("coils", [1, 3])
def test_the_cascade_is_the_recursion_that_the_proof_is_about(rng, coils):
    """Written out plainly, so that a step longer than the one that was paid for shows."""
    ridge = Ridge(max_gain=3, width=2, kernel_size=3)
    weights = random_network(ridge, rng, 0.3).model.weights
    kspace, acquisition = random_problem(rng, (5, 4), coils)
    kspace *= 0.05
    settings, plain = ridge.settings(weights, acquisition), Acquisition(acquisition.sampling)
    maps, expected = 1 if coils == 1 else acquisition.maps, plain.adjoint(kspace)
    for index in range(ridge.stages().number):
        penalty, step, carry = settings.at(index)
        image = np.sum(np.conj(maps) * expected, 1, keepdims=True)
        removed = np.fft.ifft2(penalty.gradient(np.fft.fft2(image, norm="ortho")), norm="ortho")
        expected = carry * expected + maps * (image - removed - carry * image)
        expected = expected - step * plain.adjoint(plain.forward(expected) - kspace)
    np.testing.assert_allclose(ridge.cascade(weights, kspace, acquisition), expected, atol=1e-12)


@pytest.mark.parametrize("has_phase", [False, True])
def test_two_sets_of_maps_keep_the_bound(rng, has_phase):
    ridge = Ridge(max_gain=1.5, width=3, kernel_size=3, scales=2)
    network, (kspace, acquisition) = random_network(ridge, rng, 10), random_problem(rng, (6, 7), 3)
    coils = Sensitivities(
        random_maps(rng, 2, 3, (6, 7)), noise=np.full(1, 0.1) if has_phase else None
    )
    acquisition = acquisition.with_sensitivities(coils)
    slopes = jacobian(lambda data: network.coil_images(data, acquisition), kspace)
    assert 1 <= np.linalg.norm(slopes, 2) <= network.gain_bound


@given(st.floats(1.5, 2), seeds)
def test_what_is_filled_in_stays_within_its_limit(max_gain, rng):
    ridge = Ridge(max_gain=max_gain, width=2, kernel_size=3)
    weights = ridge.initial_weights(rng)
    kspace, acquisition = random_problem(rng, (6, 7), 3)
    images = ridge.cascade(weights, 1e3 * kspace, acquisition)
    fill = np.linalg.norm(images - acquisition.zero_filled_coils(1e3 * kspace))
    assert fill == pytest.approx(ridge.stages().fill_limit * unit_norm((6, 7)))
    assert ridge.stages().fill_limit == pytest.approx(0.3 * (max_gain - 1))


def test_the_bundled_bound_needs_no_fixed_scale(rng):
    assert load_model().architecture.over_relaxed
    assert load_method().certificate.assumptions(random_problem(rng, (4, 4))[1]) == [
        "the mask is the same",
        "exact arithmetic",
    ]
