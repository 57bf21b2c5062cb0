"""Solving fewer lines on fewer coils changes neither the image nor the bound."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

import parsrecon
from parsrecon import Scan
from parsrecon.data.measurement import measure
from parsrecon.operators import reduction
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.reduction import fill_by
from parsrecon.operators.subspace import dominant_subspace
from parsrecon.robustness import recalibration
from parsrecon.robustness.probe import Differentiator, Distance
from tests.samples import coil_images, random_complex, random_maps, seeds, to_kspace

LINES = (np.arange(40) % 3 == 0) | (abs(np.arange(40) - 19.5) < 6)


def oversampled(coils, is_turned=False):
    kspace, mask = to_kspace(coil_images(1, coils, (112, 40))), np.tile(LINES, (112, 1))
    if is_turned:
        return replace(Scan.of_kspace(kspace.swapaxes(2, 3), mask.T), crop=(40, 40))
    return replace(Scan.of_kspace(kspace, mask), crop=(40, 40))


@given(seeds)
def test_the_subspace_is_the_leading_one_where_there_is_a_gap(rng):
    left = np.linalg.qr(random_complex(rng, 12, 12)).Q
    vectors = left * np.r_[rng.uniform(0.5, 1, 4), [1e-2] * 8] @ random_complex(rng, 12, 200)
    basis, leading = dominant_subspace(vectors, 4), np.linalg.svd(vectors).U[:, :4]
    np.testing.assert_allclose(basis.conj().T @ basis, np.eye(4), atol=1e-12)
    np.testing.assert_allclose(basis @ basis.conj().T, leading @ leading.conj().T, atol=1e-3)


def test_the_subspace_does_not_jump_where_two_eigenvalues_cross():
    bases = [dominant_subspace(np.diag([3, 1 + e, 1 - e, 0.1]), 2) for e in (1e-4, -1e-4)]
    before, after = (basis @ basis.conj().T for basis in bases)
    assert np.abs(before - after).max() < 2e-3


@pytest.mark.parametrize("is_turned", [False, True])
def test_what_is_solved_is_an_orthogonal_part_that_commutes_with_the_mask(rng, is_turned):
    """That is all that the proof needs of it."""
    sampling = measure(oversampled(1, is_turned), 0).acquisition.sampling
    acquisition = Acquisition(sampling, random_maps(rng, 2, 10, sampling.grid))
    acquisition.image_shape, shapes = (40, 40), []

    def copying(images, part):
        shapes.append(images.shape)
        assert np.linalg.norm(part.sensitivities.maps[0], 2, (0, 1)).max() < 1 + 1e-9
        return images

    def kept(images):
        return fill_by(copying, images, acquisition)

    first, second = random_complex(rng, 2, 1, 10, *sampling.grid)
    np.testing.assert_allclose(kept(kept(first)), kept(first), atol=1e-9)
    assert np.vdot(kept(first), second) == pytest.approx(np.vdot(first, kept(second)))
    np.testing.assert_allclose(kept(sampling.alias(first)), sampling.alias(kept(first)), atol=1e-9)
    assert set(shapes) == {(1, 6, 40, 80) if is_turned else (1, 6, 80, 40)}


@pytest.mark.parametrize("method", ["parseval", "wavelet"])
@pytest.mark.parametrize(("coils", "is_turned"), [(1, False), (12, False), (12, True)])
def test_the_image_is_that_of_the_whole_problem(monkeypatch, method, coils, is_turned):
    scan = oversampled(coils, is_turned)
    quick = parsrecon.reconstruct(scan, method)
    monkeypatch.setattr(reduction, "_MOST_COILS_AS_THEY_ARE", 99)
    whole = parsrecon.reconstruct(replace(scan, crop=None), method)
    whole = whole[..., 36:76] if is_turned else whole[:, 36:76]
    assert 0 < np.linalg.norm(quick - whole) < 3e-3 * np.linalg.norm(whole)


def test_a_complex_image_is_solved_outside_the_crop_too():
    scan = oversampled(3)
    cropped, whole = (
        parsrecon.reconstruct(each, keep_complex=True) for each in (scan, replace(scan, crop=None))
    )
    assert np.array_equal(cropped, whole)


@pytest.mark.parametrize("name", ["brain_16coil", "small_brain_16coil"])
def test_real_coils_lose_under_a_twentieth_of_a_decibel(shared, monkeypatch, name):
    full = parsrecon.read_scan(shared / f"real/train/{name}.h5")
    scan = parsrecon.undersample(full, np.load(shared / f"real/masks/{name}_6x.npy") != 0)
    quick = parsrecon.score(parsrecon.reconstruct(scan), scan.reference).psnr
    monkeypatch.setattr(reduction, "_MOST_COILS_AS_THEY_ARE", 99)
    assert 0 < abs(parsrecon.score(parsrecon.reconstruct(scan), scan.reference).psnr - quick) < 0.05


def test_an_attacks_gradient_goes_through_the_virtual_coils_and_their_maps(rng, monkeypatch):
    monkeypatch.setattr(recalibration, "_STRIP_SIZE", 50_000)
    scan = oversampled(9)
    noisy = np.asarray(scan.kspace) + 0.01 * random_complex(rng, 1, 9, 112, 40)
    scan = replace(Scan.of_kspace(noisy, LINES), crop=scan.crop)
    method, measured = parsrecon.load_method("wavelet,iterations=2"), measure(scan, 0)
    anchor, weights = random_complex(rng, 1, 112, 40), np.zeros((1, 112, 40))
    weights[:, 36:76] = 1

    def half_square(change):
        image = method(*measured.with_kspace(measured.kspace.astype(complex) + change))
        return np.sum(np.abs(weights * (image - anchor)) ** 2) / 2

    _, gradient = Differentiator(method)(measured, Distance(anchor, weights), 1.0)
    direction = gradient * measured.sampled / np.linalg.norm(gradient)
    slope = (half_square(1e-6 * direction) - half_square(-1e-6 * direction)) / 2e-6
    assert np.vdot(gradient, direction).real == pytest.approx(slope, rel=0.01)
