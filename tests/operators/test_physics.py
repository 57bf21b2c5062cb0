import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import parsrecon
from parsrecon.backend import numpy_ops
from parsrecon.backend.arrays import from_channels, norm, to_channels
from parsrecon.operators.fourier import crop, fft2c, ifft2c
from parsrecon.optim.proximal import shrink_variation, shrink_wavelets
from parsrecon.optim.solvers import conjugate_gradients, fista
from tests.samples import dft_matrix, heads, random_complex, random_problem

shapes = st.tuples(st.integers(2, 13), st.integers(2, 13))
seeds = st.integers(0, 2**31).map(np.random.default_rng)


@given(shapes, seeds)
def test_fourier_transform_is_the_centred_dft(shape, rng):
    image = random_complex(rng, 2, *shape)
    expected = dft_matrix(shape[0]) @ image @ dft_matrix(shape[1])
    np.testing.assert_allclose(fft2c(image), expected, atol=1e-12)
    np.testing.assert_allclose(ifft2c(expected), image, atol=1e-12)


@given(shapes, st.integers(1, 4), seeds)
def test_acquisition_has_its_adjoint_and_norm_at_most_one(shape, coils, rng):
    kspace, acquisition = random_problem(rng, shape, coils)
    image = random_complex(rng, 1, *shape)
    forward = acquisition.forward(image)
    assert np.vdot(forward, kspace) == pytest.approx(np.vdot(image, acquisition.adjoint(kspace)))
    np.testing.assert_allclose(acquisition.normal(image), acquisition.adjoint(forward), atol=1e-12)
    assert np.linalg.norm(forward) <= np.linalg.norm(image) + 1e-12


def test_crop_starts_where_fastmri_does():
    assert crop(np.arange(8)[None], (1, 5)).tolist() == [[1, 2, 3, 4, 5]]


def test_channels_round_trip():
    counting = np.arange(48.0).reshape(2, 3, 4, 2)
    np.testing.assert_array_equal(to_channels(from_channels(counting, -1), -1), counting)


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_norm_survives_any_scale(scale):
    assert norm(np.complex64([[3, 4j]]) * scale).item() == pytest.approx(5 * scale, rel=1e-6, abs=0)


@given(shapes, st.integers(3, 5), seeds)
def test_a_linear_filter_bank_is_a_circular_convolution(shape, size, rng):
    images, matrix = rng.standard_normal((1, 2, *shape)), rng.standard_normal((size**2, size**2))
    taps = list(np.ndindex(size, size))
    expected = sum(
        matrix[a, b] * np.roll(images, np.subtract(taps[a], taps[b]), (2, 3))
        for a, b in np.ndindex(matrix.shape)
    )
    result = numpy_ops.filter_bank(images, matrix[None], lambda z: z, np.eye(size**2)[None])
    np.testing.assert_allclose(result, expected, atol=1e-10)


def test_conv2d_matches_scipy(rng):
    from scipy.signal import correlate

    images, kernel = rng.standard_normal((1, 9, 7, 2)), rng.standard_normal((5, 5, 2, 1))
    expected = sum(correlate(images[0, ..., c], kernel[..., c, 0], "same") for c in (0, 1))
    np.testing.assert_allclose(numpy_ops.conv2d(images, kernel)[0, ..., 0], expected, atol=1e-12)


@given(shapes, seeds)
def test_wavelet_shrinkage_is_firmly_non_expansive(shape, rng):
    first, second = random_complex(rng, 2, 1, *shape)
    change = shrink_wavelets(first, 0.3) - shrink_wavelets(second, 0.3)
    assert np.vdot(change, change).real <= np.vdot(change, first - second).real + 1e-5


def test_wavelet_frame_is_tight(rng):
    """With every detail removed, what is left is the coarsest low-pass band's projection."""
    image = random_complex(rng, 1, 16, 16)
    taps = [np.array([1 + 3**0.5, 3 + 3**0.5, 3 - 3**0.5, 1 - 3**0.5]) / 8]
    taps += [[0.5, 0, 0.5], [0.5, 0, 0, 0, 0.5]]
    passed = np.prod([np.abs(np.fft.fft(t, 16)) ** 2 for t in taps], 0)
    expected = np.fft.ifft2(np.fft.fft2(image) * np.outer(passed, passed))
    np.testing.assert_allclose(shrink_wavelets(image, 1e6), expected, atol=1e-6)


@given(shapes, seeds)
def test_wavelet_shrinkage_matches_the_textbook_filters(shape, rng):
    image = random_complex(rng, 1, *shape)
    daubechies = np.array([1 + 3**0.5, 3 + 3**0.5, 3 - 3**0.5, 1 - 3**0.5]) / 8
    expected, smooth = image, 1
    for level, low in enumerate([daubechies, np.full(2, 0.5), np.full(2, 0.5)]):
        places = np.arange(len(low))
        pair = np.array([low, low[::-1] * (-1) ** places])
        down, across = (
            pair @ np.exp(-2j * np.pi * 2**level * np.outer(places, np.fft.fftfreq(size)))
            for size in shape
        )
        smooth, *bands = (smooth * np.outer(first, second) for first in down for second in across)
        for band in bands:
            detail = np.fft.ifft2(np.fft.fft2(image) * band)
            removed = np.minimum(abs(detail), 0.3 * 0.6**level) * np.exp(1j * np.angle(detail))
            expected = expected - np.fft.ifft2(np.fft.fft2(removed) * band.conj())
    np.testing.assert_allclose(shrink_wavelets(image, 0.3), expected, atol=1e-12)


def test_total_variation_prox_of_a_periodic_step():
    """Each side of 4 pixels has two edges, so it moves by 2 × threshold / 4."""
    step = np.broadcast_to(np.repeat([0j, 1], 4), (1, 6, 8))
    dual = np.zeros((2, *step.shape), complex)
    for _ in range(200):
        result, dual = shrink_variation(step, dual, 0.2)
    np.testing.assert_allclose(result[0, 0], np.repeat([0.1, 0.9], 4), atol=1e-6)


def test_solvers_reach_the_dense_solution(rng):
    matrix = random_complex(rng, 12, 8)
    matrix /= np.linalg.norm(matrix, 2)
    gram, target = matrix.conj().T @ matrix, random_complex(rng, 1, 8)
    expected = np.linalg.solve(gram + 0.1 * np.eye(8), target[0])
    by_cg = conjugate_gradients(lambda x: x @ gram.T + 0.1 * x, target, 30)
    by_fista = fista(lambda x: x @ gram.T, target, lambda x, m, _: (x / 1.1, m), None, 300)
    np.testing.assert_allclose(by_cg[0], expected, atol=1e-3)
    np.testing.assert_allclose(by_fista[0], expected, atol=1e-6)


@pytest.mark.parametrize("scale", [1, 1e-4])
def test_scores_match_scikit_image(rng, scale):
    truth = heads(3).astype(float) * scale
    noisy = truth + 0.1 * scale * rng.standard_normal(truth.shape)
    scores, peak = parsrecon.score(noisy, truth), truth.max()
    ssim = [structural_similarity(a, b, data_range=peak) for a, b in zip(truth, noisy, strict=True)]
    assert scores.ssim == pytest.approx(np.mean(ssim), abs=1e-9)
    assert scores.psnr == pytest.approx(peak_signal_noise_ratio(truth, noisy, data_range=peak))


def test_scores_are_per_volume():
    truth = np.ones((2, 8, 8)) * np.reshape([1, 0.01], (2, 1, 1))
    scores = parsrecon.score(truth + 0.01, truth)
    assert (scores.psnr, scores.nmse) == pytest.approx((40, 2e-4), rel=1e-3)


def test_scores_keep_the_imaginary_part():
    truth = np.full((1, 8, 8), 1 + 1j)
    assert parsrecon.score(truth.conj(), truth).nmse == pytest.approx(4 / 2)
