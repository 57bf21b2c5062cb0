import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest

import parsrecon
from parsrecon import MaskSettings, Scan, undersample
from parsrecon.calibration.whitening import whitening_matrix
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from tests.io.files import write_hdf5
from tests.samples import coil_images, heads, random_complex, to_kspace

needs_bart = pytest.mark.skipif(not shutil.which("bart"), reason="needs BART's `bart` on PATH")


def bart(command):
    subprocess.run(["bart", *command.split()], check=True, capture_output=True)


@needs_bart
@pytest.mark.parametrize("shape", [(16, 12), (17, 13)])
def test_bart_and_parsrecon_read_each_other(run, shape):
    parsrecon.write_scan("k.cfl", Scan.of_images(coil_images(2, 3, shape)))
    sizes = open("k.hdr").read().splitlines()[1].split()  # noqa: SIM115
    assert list(map(int, sizes)) == [*shape, 1, 3, *[1] * 9, 2, 1, 1]
    bart("fft -u -i 3 k coils")
    bart("rss 8 coils image")
    bart("fft -u 3 coils again")
    for name, domain in (("image.cfl", "image"), ("again.cfl", "kspace")):
        images = parsrecon.read_scan(name, domain=domain).truth
        np.testing.assert_allclose(np.asarray(images), heads(2, shape), atol=1e-5)


def test_sense_unfolds_exactly_with_given_maps(run):
    images = coil_images(1, 6)
    maps = images[0] / np.maximum(heads(1)[0], 1e-9)
    write_hdf5("k.h5", kspace=to_kspace(images) * (np.arange(40) % 2 == 0))
    np.save("maps.npy", 7 * np.moveaxis(maps, 0, -1))
    refusal = run("reconstruct k.h5 -m sense -o x.npy", status=1).stderr
    assert "no calibration region" in refusal
    run("reconstruct k.h5 -m sense,weight=1e-7,iterations=60 --maps maps.npy -o x.npy")
    np.testing.assert_allclose(np.load("x.npy"), heads(1), atol=2e-3)


@pytest.mark.parametrize("method", ["zero-filled", "parseval", "sense"])
def test_a_full_scan_is_scored_under_the_same_coil_combination(run, rng, method):
    images = coil_images(1, 4)
    write_hdf5("k.h5", kspace=to_kspace(images + 0.05 * random_complex(rng, *images.shape)))
    assert run(f"reconstruct k.h5 -m {method} --json").rows[0]["nmse"] < 1e-10


def test_zero_filled_is_the_root_sum_of_squares():
    impulse = np.zeros((1, 2, 8, 6), complex)
    impulse[0, :, 4, 3] = 3, 4j
    image = parsrecon.reconstruct(Scan(Stack.of(to_kspace(impulse))), "zero-filled")[0]
    assert image[4, 3] == pytest.approx(5)
    assert image.sum() == pytest.approx(5, abs=1e-4)


def test_whitening_decorrelates_and_never_amplifies(rng):
    noise = random_complex(rng, 4, 4) @ random_complex(rng, 4, 200_000)
    matrix = whitening_matrix(noise)
    covariance = np.cov(matrix @ noise)
    assert np.linalg.norm(matrix, 2) == pytest.approx(1)
    np.testing.assert_allclose(covariance / covariance[0, 0], np.eye(4), atol=0.01)


def test_a_short_white_noise_scan_changes_little(rng):
    np.testing.assert_allclose(whitening_matrix(random_complex(rng, 4, 128)), np.eye(4), atol=0.05)


def test_compression_keeps_the_picture(rng):
    mixed = np.einsum("ij,sjrc->sirc", np.linalg.qr(random_complex(rng, 8, 3))[0], coil_images())
    scan = parsrecon.compress(replace(Scan.of_images(mixed), reference=None), 3)
    assert scan.coils == 3
    np.testing.assert_allclose(parsrecon.reconstruct(scan, "zero-filled"), heads(), atol=1e-5)


def test_no_calibration_region_is_said():
    scan = undersample(Scan.of_images(coil_images()), MaskSettings("uniform"))
    with pytest.raises(InputError, match="give --maps"):
        parsrecon.reconstruct(scan)
