import numpy as np
import pytest
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import parsrecon
from tests.samples import heads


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
