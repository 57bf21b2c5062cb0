"""The U-Net, LISTA and the learned penalty: their layers, their bounds and their optimality."""

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

from parsrecon import LearnedTikhonov, Lista, MaskSettings, Scan, UNet, undersample
from parsrecon.backend.arrays import ops_for
from parsrecon.backend.runtime import tensorflow
from parsrecon.certify.spectra import layer_spectrum
from parsrecon.data.measurement import measure
from parsrecon.errors import SettingError
from parsrecon.networks.catalogue import choose_architecture
from parsrecon.networks.layers import double, halve, on_blocks
from parsrecon.operators.fourier import ifft2c
from tests.samples import heads, jacobian, random_problem


def test_strided_layers_are_tensorflows(rng):
    tf, kernel = tensorflow(), rng.standard_normal((4, 4, 3, 5))
    fine, coarse = rng.standard_normal((2, 6, 8, 3)), rng.standard_normal((2, 3, 4, 5))
    np.testing.assert_allclose(
        halve(fine, kernel), tf.nn.conv2d(fine, kernel, 2, "SAME"), atol=1e-9
    )
    np.testing.assert_allclose(
        double(coarse, kernel), tf.nn.conv2d_transpose(coarse, kernel, fine.shape, 2), atol=1e-9
    )


@pytest.mark.parametrize("channels", [(3, 4), (1, 9), (9, 1)])
@pytest.mark.parametrize(("size", "padded"), [(1, True), (2, False), (3, True), (5, True)])
def test_a_convolutions_gradients_are_tensorflows(rng, channels, size, padded):
    tf = tensorflow()
    inputs = [
        tf.constant(rng.standard_normal(s))
        for s in ((2, 6, 7, channels[0]), (size, size, *channels))
    ]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        ours = tf.sin(ops_for(inputs[0]).conv2d(*inputs, padded))
        theirs = tf.sin(tf.nn.conv2d(*inputs, 1, "SAME" if padded else "VALID"))
    for found, expected in zip(
        *(tape.gradient(side, inputs) for side in (ours, theirs)), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-9)


def test_a_strided_convolutions_bound_is_close_above_its_norm(rng):
    kernel = rng.standard_normal((4, 4, 2, 3))
    matrix = halve(np.eye(16 * 16 * 2).reshape(-1, 16, 16, 2), kernel).reshape(512, -1)
    assert 1 <= layer_spectrum("", on_blocks(kernel)).norm / np.linalg.norm(matrix, 2) < 1.1


@pytest.mark.parametrize(
    "architecture", [UNet(depth=2, width=1), Lista(stages=2, width=2, kernel_size=3)]
)
@given(seed=st.integers(0, 999), coils=st.integers(1, 2), spread=st.sampled_from([0.05, 0.3, 1]))
def test_no_weights_break_the_bound(architecture, seed, coils, spread):
    rng = np.random.default_rng(seed)
    weights = {
        name: spread * rng.standard_normal(shape)
        for name, shape in architecture.weight_shapes().items()
    }
    weights |= {name: value**2 for name, value in weights.items() if name.endswith("variance")}
    kspace, acquisition = random_problem(rng, (3, 4), coils)
    matrix = jacobian(lambda data: architecture.cascade(weights, data, acquisition), kspace)
    assert np.linalg.norm(matrix, 2) <= architecture.certificate(weights).gain_bound + 1e-6


def test_the_unets_bound_is_reached_by_weights_that_only_average():
    architecture = UNet(depth=2, width=2)
    weights = {name: np.ones(shape) for name, shape in architecture.weight_shapes().items()}
    weights |= {
        name: 0 * value for name, value in weights.items() if name.endswith(("bias", "mean"))
    }
    weights |= {name: value / 10 for name, value in weights.items() if name.endswith("kernel")}
    kspace, acquisition = random_problem(np.random.default_rng(0), (64, 64), rate=1)
    kspace[:], kspace[..., 32, 32] = 0, 1e-3 + 1e-3j
    gain = np.linalg.norm(architecture.cascade(weights, kspace, acquisition)) / np.linalg.norm(
        kspace
    )
    assert 0.7 < gain / architecture.certificate(weights).gain_bound <= 1


def test_the_learned_penalty_is_minimised(rng):
    architecture = LearnedTikhonov()
    weights = {name: w.astype(float) for name, w in architecture.initial_weights(rng).items()}
    measured = measure(undersample(Scan.of_images(heads(1)), MaskSettings("gaussian")), 0)
    kspace, acquisition = measured.kspace.astype(complex), measured.acquisition
    filters, thresholds, strengths = (part.squeeze() for part in architecture.penalty(weights))
    responses = np.fft.fft2(filters.reshape(-1, 4, 4), kspace.shape[2:]).conj()
    responses /= np.sqrt(np.sum(np.abs(responses) ** 2, 0) + 1e-3)

    def cost(image):
        size, limit = (
            np.abs(np.fft.ifft2(np.fft.fft2(image) * responses)),
            thresholds[:, None, None],
        )
        huber = np.where(size < limit, size**2 / 2, limit * (size - limit / 2))
        misfit = np.linalg.norm(acquisition.forward(image) - kspace)
        return misfit**2 / 2 + np.sum(strengths[:, None, None] * huber)

    def slope(image):
        flat = scipy.optimize.approx_fprime(
            np.zeros(len(turns)), lambda at: cost(image + np.tensordot(at, turns, 1))
        )
        return np.linalg.norm(flat)

    turns = rng.standard_normal((8, *kspace.shape[1:]))
    assert slope(architecture.cascade(weights, kspace, acquisition)[:, 0]) < 0.005 * slope(
        ifft2c(kspace)[:, 0]
    )


def test_the_original_dagan_has_the_papers_channels():
    shapes = choose_architecture("dagan", "original").weight_shapes()
    assert [shapes[f"down{at}.kernel"][-1] for at in range(1, 9)] == [64, 128, 256] + [512] * 5
    with pytest.raises(SettingError, match="no Parseval form"):
        choose_architecture("unet", parseval=True)
