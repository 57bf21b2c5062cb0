import numpy as np
from hypothesis import given

from parsrecon.operators.matrix import SystemMatrix
from parsrecon.optim.proximal import shrink_variation, shrink_wavelets
from parsrecon.optim.solvers import conjugate_gradients, fista
from tests.samples import random_complex, seeds, shapes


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
    gram, target = matrix.conj().T @ matrix, random_complex(rng, 1, 1, 1, 8)
    expected = np.linalg.solve(gram + 0.1 * np.eye(8), target.ravel())
    by_cg = conjugate_gradients(SystemMatrix(matrix), 0.1, target, 30)
    by_fista = fista(SystemMatrix(matrix), target, lambda x, m, _: (x / 1.1, m), None, 300)
    np.testing.assert_allclose(by_cg.ravel(), expected, atol=1e-3)
    np.testing.assert_allclose(by_fista.ravel(), expected, atol=1e-6)
