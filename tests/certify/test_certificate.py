"""No perturbation may beat a bound, whatever the weights. All of this runs in float64."""

import math
import shutil

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parsrecon import DeepMRINet, Ridge, load_method, load_model, save_model
from parsrecon.certify.certificate import cascade_bound
from parsrecon.certify.spectra import layer_spectrum
from parsrecon.errors import InputError, SettingError
from parsrecon.methods.model_file import BUNDLED_MODEL
from parsrecon.methods.network import Network
from parsrecon.networks.architecture import Model
from parsrecon.networks.parseval import orthogonal, retract
from parsrecon.reports.text import bound
from tests.samples import jacobian, random_complex, random_problem, seeds

architectures = st.one_of(
    st.builds(
        Ridge,
        parseval=st.booleans(),
        max_gain=st.floats(1.5, 2.2),
        width=st.integers(1, 6),
        kernel_size=st.integers(3, 4),
        scales=st.integers(1, 2),
        over_relaxed=st.booleans(),
    ),
    st.builds(
        DeepMRINet,
        parseval=st.booleans(),
        stages=st.integers(1, 2),
        width=st.just(3),
        kernel_sizes=st.sampled_from([(3,), (3, 3)]),
        lambdas=st.sampled_from([(), (0.2,), (5.0,)]),
    ),
)


def random_network(architecture, rng, spread):
    """A spread of 10 saturates every limit."""
    weights = {
        name: value + spread * rng.standard_normal(value.shape)
        for name, value in architecture.initial_weights(rng).items()
    }
    weights = architecture.constrain(weights) if isinstance(architecture, Ridge) else weights
    return Network(Model(architecture, weights))


@given(
    architectures,
    st.sampled_from([(4, 5), (5, 5), (3, 6)]),
    st.integers(1, 2),
    st.sampled_from([0.02, 0.5, 10]),
    st.sampled_from([1e-3, 0.05, 0.9]),
    seeds,
)
def test_the_worst_direction_stays_under_the_scan_bound(
    architecture, shape, coils, spread, budget, rng
):
    network = random_network(architecture, rng, spread)
    kspace, acquisition = random_problem(rng, shape, coils)

    def reconstruct(data):
        return network.coil_images(data, acquisition)

    clean = reconstruct(kspace)
    limit = network.certificate.scan_gain_bound(kspace, clean, acquisition, budget)
    _, values, directions = np.linalg.svd(jacobian(reconstruct, kspace))
    assert values[0] <= limit * (1 + 1e-6)
    worst = np.ascontiguousarray(directions[0]).view(complex).reshape(kspace.shape)
    for direction in (worst, -worst, -kspace, random_complex(rng, *kspace.shape)):
        change = direction * budget * np.linalg.norm(kspace) / np.linalg.norm(direction)
        gain = np.linalg.norm(reconstruct(kspace + change) - clean) / np.linalg.norm(change)
        assert gain <= limit * (1 + 1e-9)


@given(architectures, st.integers(1, 3), st.sampled_from([0.02, 10]), st.floats(-6, 1), seeds)
def test_any_two_inputs_obey_the_bound_at_a_fixed_scale(architecture, coils, spread, exponent, rng):
    network = random_network(architecture, rng, spread)
    kspace, acquisition = random_problem(rng, (7, 9), coils)
    first, second = (10**exponent * kspace * random_complex(rng, *kspace.shape) for _ in range(2))
    images = [architecture.cascade(network.model.weights, k, acquisition) for k in (first, second)]
    assert np.linalg.norm(images[0] - images[1]) <= network.gain_bound * np.linalg.norm(
        first - second
    ) * (1 + 1e-9)


@given(st.lists(st.floats(0.05, 1), min_size=1, max_size=6))
def test_the_recursion_is_tight_for_rotations(steps):
    """With one hard step after each best rotation, the gain is exactly √(K + 1)."""
    unmeasured = 0.0
    for _ in steps:
        unmeasured = math.hypot(unmeasured, 1)
    assert cascade_bound((1, 1) for _ in steps) == pytest.approx(math.hypot(unmeasured, 1))
    assert cascade_bound((1, step) for step in steps) <= math.sqrt(len(steps) + 1)


@given(st.floats(1.5, 20) | st.integers(3, 400).map(math.sqrt))
def test_the_dial_spends_its_limit_and_no_more(max_gain):
    assert 0.999 * max_gain < load_method("parseval", max_gain).gain_bound <= max_gain


@given(st.sampled_from([1, 3, 5]), seeds)
def test_a_layer_norm_covers_the_dense_matrix(size, rng):
    from parsrecon.backend.numpy_ops import conv2d

    kernel = rng.standard_normal((size, size, 2, 3))
    dense = conv2d(np.eye(9 * 8 * 2).reshape(-1, 9, 8, 2), kernel).reshape(9 * 8 * 2, -1)
    true_norm = np.linalg.norm(dense, 2)
    assert true_norm * (1 - 1e-12) <= layer_spectrum("", kernel).norm <= 1.3 * true_norm


def test_a_kernel_of_ones_has_norm_nine():
    layer = layer_spectrum("", np.ones((3, 3, 1, 1)))
    assert (layer.norm, layer.unfolded_singular_values[0]) == pytest.approx((9, 3))


def test_retraction_restores_orthogonality(rng):
    kernel = orthogonal((3, 3, 4, 8), rng) + 0.03 * rng.standard_normal((3, 3, 4, 8))
    for _ in range(6):
        kernel = retract(kernel, 0.5)
    np.testing.assert_allclose(np.linalg.svd(kernel.reshape(-1, 8))[1], 1, atol=1e-6)


def test_the_thesis_network_is_within_its_known_bound(rng):
    architecture = DeepMRINet(parseval=True, **DeepMRINet.presets["thesis"])
    assert cascade_bound((1, step) for step in architecture.data_steps) == pytest.approx(
        1.168, abs=1e-3
    )
    assert architecture.certificate(architecture.initial_weights(rng)).gain_bound <= 1.168


def scale_in_file(path, name, factor):
    with h5py.File(path, "r+") as file:
        file[name][...] *= factor


def test_a_scaled_ridge_kernel_is_refused(tmp_path):
    path = shutil.copy(BUNDLED_MODEL, tmp_path)
    scale_in_file(path, "filters.kernel", 1.01)
    with pytest.raises(InputError, match="past the limit"):
        load_model(path)


def test_a_scaled_deepmrinet_kernel_raises_the_bound(tmp_path, rng):
    architecture, path = DeepMRINet(parseval=True, stages=2, width=4), tmp_path / "model.h5"
    save_model(path, Model(architecture, architecture.initial_weights(rng)))
    before = load_method(path, max_gain=2).gain_bound
    scale_in_file(path, "stage2.conv3.kernel", 1000)
    assert load_method(path).gain_bound > 2 * before
    with pytest.raises(SettingError, match="cannot keep"):
        load_method(path, max_gain=2)


def test_a_shown_bound_is_rounded_up():
    assert [bound(x) for x in (4.0, 1.16701, 6.00001e13, None)] == [
        "4",
        "1.168",
        "6.001e+13",
        "none",
    ]
