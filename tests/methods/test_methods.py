"""The contract that every reconstructor keeps."""

import numpy as np
import pytest

import parsrecon
from parsrecon import (
    Dagan,
    DeepMRINet,
    LearnedTikhonov,
    Lista,
    MaskSettings,
    Scan,
    UNet,
    load_method,
    undersample,
)
from parsrecon.backend import numpy_ops
from parsrecon.data.measurement import Measurement, measure
from parsrecon.errors import SettingError
from parsrecon.methods.network import Network
from parsrecon.names import ARCHITECTURE_NAMES, METHOD_NAMES
from parsrecon.networks.architecture import Model
from parsrecon.networks.catalogue import architecture_class
from parsrecon.operators.acquisition import Acquisition
from parsrecon.robustness.probe import Differentiator, Distance
from tests.samples import coil_images, heads, random_complex, random_problem, single_precision

SOLVERS = [
    "zero-filled",
    "wavelet,iterations=5",
    "wavelet,epsilon=0.05,iterations=2",
    "tv,iterations=5",
    "sense,iterations=4",
    "landweber,iterations=4",
    "tikhonov,weight=0.1",
    "analytic-prior,iterations=2,penalty=quadratic",
    "analytic-prior,iterations=1",
    # So few iterations that the gradient goes through all of them.
    "deep-prior,iterations=2,width=3,optimizer=sgd",
    "parseval,max-gain=2.1",
]
NETWORKS = [
    DeepMRINet(stages=2, width=4, kernel_sizes=(3, 3)),
    UNet(depth=2, width=3),
    Dagan(depth=1, width=2),
    Lista(stages=3, width=4, kernel_size=3),
    LearnedTikhonov(width=8, kernel_size=3),
]


# One for the module, so that what a method has compiled is kept.
@pytest.fixture(params=SOLVERS + NETWORKS, ids=lambda p: getattr(p, "name", p), scope="module")
def method(request):
    if isinstance(request.param, str):
        return load_method(request.param)
    return Network(Model(request.param, request.param.initial_weights(np.random.default_rng(0))))


def test_every_method_and_architecture_is_listed_here():
    # GRAPPA takes only regular lines, and is held to this contract in test_grappa.py.
    assert {name.split(",")[0] for name in SOLVERS} | {"grappa"} == set(METHOD_NAMES)
    assert {network.name for network in NETWORKS} | {"ridge"} == set(ARCHITECTURE_NAMES)
    assert [architecture_class(name).name for name in ARCHITECTURE_NAMES] == [*ARCHITECTURE_NAMES]


@pytest.mark.parametrize("coils", [1, 3])
def test_any_size_and_intensity_scale(method, rng, coils):
    kspace, acquisition = single_precision(*random_problem(rng, (9, 14), coils))
    image = method(kspace, acquisition)
    assert (image.shape, image.dtype) == ((1, 9, 14), np.complex64)
    for scale in (1e-20, 1e-4, 1e15):
        np.testing.assert_allclose(method(kspace * scale, acquisition) / scale, image, atol=2e-4)
    assert not method(0 * kspace, acquisition).any()
    assert np.array_equal(method(kspace + (1 - acquisition.mask), acquisition), image)


@pytest.mark.parametrize("coils", [pytest.param(1, marks=pytest.mark.slow), 3])
def test_compiled_image_and_gradient_match_numpy(method, rng, coils):
    kspace, acquisition = random_problem(rng, (9, 14), coils)
    anchor, direction = random_complex(rng, 1, 9, 14), random_complex(rng, *kspace.shape)

    def distance(data):
        return np.linalg.norm(method(data, acquisition) - anchor)

    found, gradient = Differentiator(method)(
        Measurement(kspace, acquisition), Distance(anchor, np.ones(anchor.shape)), 1.0
    )
    step, tolerance = (3e-3, 3e-2) if method.is_single_precision else (1e-7, 2e-3)
    ahead, behind = (distance(kspace + sign * step * direction) ** 2 for sign in (1, -1))
    assert found == pytest.approx(distance(kspace), rel=1e-5)
    assert np.vdot(gradient, direction).real == pytest.approx(
        (ahead - behind) / (4 * step), rel=tolerance, abs=tolerance
    )


def test_devices_agree():
    scan = undersample(Scan.of_images(heads(2, (45, 38))), phase=True)
    on_numpy, compiled = (parsrecon.reconstruct(scan, device=name) for name in ("numpy", "cpu"))
    np.testing.assert_allclose(compiled, on_numpy, atol=1e-4)


@pytest.mark.parametrize("name", ["parseval", "wavelet", "tv", "analytic-prior"])
@pytest.mark.parametrize("coils", [1, 4])
def test_beats_zero_filling(name, coils):
    scan = undersample(
        Scan.of_images(coil_images(1, coils, (96, 96))), MaskSettings("gaussian", 0.3)
    )
    plain, better = (
        parsrecon.score(parsrecon.reconstruct(scan, m), scan.reference).psnr
        for m in ("zero-filled", name)
    )
    assert better > plain + 4


@pytest.mark.parametrize("name", ["zero-filled", "parseval"])
@pytest.mark.parametrize("coils", [1, 3])
def test_full_sampling_returns_the_data(name, coils):
    images = parsrecon.reconstruct(Scan.of_images(coil_images(2, coils)), name)
    np.testing.assert_allclose(images, heads(2), atol=1e-5)


def test_rows_are_treated_as_columns_are():
    measured = measure(undersample(Scan.of_images(heads(1)), phase=True), 0)
    method, mask = load_method(), measured.acquisition.mask
    turned = method(measured.kspace.swapaxes(2, 3), Acquisition(mask.swapaxes(2, 3)))
    np.testing.assert_allclose(
        turned[0].T, method(measured.kspace, measured.acquisition)[0], atol=1e-4
    )


def test_the_epsilon_form_uses_up_its_tolerance():
    measured = measure(undersample(Scan.of_images(heads(1)), noise=0.05), 0)
    image = load_method("wavelet,epsilon=0.05")(measured.kspace, measured.acquisition)
    residual = np.linalg.norm(measured.acquisition.forward(image[:, None]) - measured.kspace)
    assert 0.045 < residual / np.linalg.norm(measured.kspace) < 0.05001


@pytest.mark.parametrize(
    ("spec", "max_gain", "cause"),
    [
        ("wavlet", None, "no model file"),
        ("wavelet,wieght=1", None, "no setting 'wieght'"),
        ("wavelet,weight=much", None, "needs a number"),
        ("tv,weight=nan", None, "positive weight"),
        ("wavelet", 4, "no proved bound"),
        ("landweber", 4, "a bound of 7"),
        ("tv,iterations=2.5", None, "whole number"),
        ("tv,iterations=inf", None, "whole number"),
        ("analytic-prior,penalty=l0", None, "wavelet or quadratic"),
        ("parseval,max-gain=8", 4, "cannot keep"),
        ("parseval", 21, "from 1.5 to 20"),
    ],
)
def test_wrong_settings_are_named(spec, max_gain, cause):
    with pytest.raises(SettingError, match=cause):
        load_method(spec, max_gain)


def test_a_large_scan_with_coils_gives_the_same_in_strips(monkeypatch):
    images = np.pad(coil_images(1, 4, (40, 96)), ((0, 0), (0, 0), (100, 100), (0, 0)))
    scan = undersample(Scan.of_images(images), MaskSettings(rate=0.4))
    assert not parsrecon.calibrate(scan).maps[0][..., :8, :].any()
    whole = parsrecon.reconstruct(scan, "parseval,max-gain=2")
    monkeypatch.setattr(numpy_ops, "_TILE_BYTES", 1 << 15)
    np.testing.assert_allclose(parsrecon.reconstruct(scan, "parseval,max-gain=2"), whole, atol=1e-5)
