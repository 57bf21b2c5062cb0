"""Whitening, compression and maps agree, in whatever order they are asked for."""

from dataclasses import replace

import numpy as np
import pytest

import parsrecon
from parsrecon import Scan
from parsrecon.data.measurement import measure
from parsrecon.data.preparation import whitened
from tests.data.test_scan import LINES
from tests.samples import coil_images, heads, random_complex, to_kspace

EXACT = "sense,weight=1e-7,iterations=80"


@pytest.fixture
def scan(rng):
    """With strongly correlated noise in its noise scan."""
    noise = random_complex(rng, 6, 6) @ random_complex(rng, 6, 4000)
    return replace(Scan.of_kspace(to_kspace(coil_images(1, 6)), LINES), noise=noise)


@pytest.mark.parametrize("coils", [6, 4])
@pytest.mark.parametrize("maps_come_first", [True, False])
def test_given_maps_are_whitened_and_compressed_with_the_data(scan, coils, maps_come_first):
    images = coil_images(1, 6)
    scan = parsrecon.with_maps(scan, images) if maps_come_first else scan
    scan = parsrecon.compress(whitened(scan), coils)
    scan = scan if maps_come_first else parsrecon.with_maps(scan, images)
    expected = np.linalg.norm(np.tensordot(scan.mixing[0], images[0], 1), axis=0)
    assert parsrecon.score(parsrecon.reconstruct(scan, EXACT), expected[None]).psnr > 50


@pytest.mark.parametrize("name", ["maps.h5", "maps.cfl"])
@pytest.mark.parametrize("is_apart", [False, True])
def test_saved_maps_give_the_same_image_after_whitening(run, scan, name, is_apart):
    scan = replace(scan, calibration=scan.kspace) if is_apart else scan
    scan = parsrecon.compress(whitened(scan), 4)
    parsrecon.write_maps(name, scan)
    images = [parsrecon.reconstruct(each) for each in (scan, parsrecon.with_maps(scan, name))]
    np.testing.assert_allclose(*images, atol=1e-4 * images[0].max())


def test_maps_of_any_size_are_normalised(scan):
    for factor in (1e-3, 1.5):
        given = parsrecon.with_maps(scan, factor * coil_images(1, 6)[0])
        np.testing.assert_allclose(parsrecon.reconstruct(given, EXACT), heads(1), atol=2e-3)


def test_compression_reads_the_calibration_block_alone(rng):
    kspace = to_kspace(coil_images(1, 6))
    changed = kspace + random_complex(rng, *kspace.shape) * (np.abs(np.arange(40) - 20) > 8)
    first, second = (parsrecon.compress(Scan.of_kspace(k, LINES), 3) for k in (kspace, changed))
    assert np.array_equal(first.mixing[0], second.mixing[0])
    assert "calibration block" in measure(first, 0, sets=0).acquisition.assumptions()[-1]


def test_compression_with_no_block_reads_only_the_measured_samples(rng):
    kspace, mask = rng.normal(size=(1, 4, 16, 16)) + 1j, np.arange(16) % 2
    whole, zeroed = (
        parsrecon.compress(Scan.of_kspace(each, mask), 2) for each in (kspace, kspace * mask)
    )
    np.testing.assert_array_equal(whole.mixing[0], zeroed.mixing[0])
