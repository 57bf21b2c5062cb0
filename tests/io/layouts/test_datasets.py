from pathlib import Path

import numpy as np
import pytest
import scipy.io

from parsrecon import read_scan
from parsrecon.operators.fourier import crop, ifft2c
from tests.io.checks import assert_picture
from tests.io.files import write_hdf5, write_matlab73
from tests.samples import coil_images, heads, to_kspace

pytestmark = pytest.mark.usefixtures("run")


@pytest.mark.parametrize("shape", [(24, 20), (23, 19)])
def test_calgary(shape):
    kspace = np.fft.fftshift(np.fft.fft2(coil_images(3, 2, shape)), (2, 3))
    interleaved = np.ascontiguousarray(np.moveaxis(kspace, 1, -1), np.complex64).view(np.float32)
    assert_picture(write_hdf5("k.h5", kspace=interleaved), heads(3, shape))


def test_skm_tea_keeps_slices_and_echoes_apart():
    images = np.zeros((2, 4, 3, 48, 40), complex)
    images[1, 2] = coil_images(1)[0]
    write_hdf5(
        "k.h5",
        kspace=to_kspace(images).transpose(1, 3, 4, 0, 2),
        maps=np.ones((4, 48, 40, 3, 1), np.complex64),
    )
    expected = np.zeros((8, 48, 40))
    expected[6] = heads(1)[0]
    assert_picture("k.h5", expected)
    assert read_scan("k.h5").geometry.frames == 2


def test_cmrxrecon():
    kspace = to_kspace(coil_images(10, 3, (8, 6))).reshape(5, 2, 3, 8, 6).transpose(3, 4, 2, 1, 0)
    scan = read_scan(write_matlab73("cine.mat", kspace_full=kspace))
    assert (scan.geometry.frames, len(scan), scan.coils) == (5, 10, 3)
    assert_picture("cine.mat", heads(10, (8, 6)))


def test_cmrxrecon_blackblood_has_no_time_axis():
    kspace = to_kspace(coil_images(2, 3, (8, 6))).transpose(2, 3, 1, 0)
    assert "row,column,coil,slice;" in read_scan(write_matlab73("b.mat", kus=kspace)).notes[0]
    assert_picture("b.mat", heads(2, (8, 6)))
    assert read_scan("b.mat", axes=("row", "column", "slice", "time")).coils == 1


def test_cmrxrecon_masks_with_a_time_axis(run, rng):
    kspace = to_kspace(coil_images(6, 2, (8, 6))).reshape(3, 2, 2, 8, 6)
    masks = np.broadcast_to(np.arange(6) % 3 == np.arange(3)[:, None, None], (3, 8, 6))
    full, mask = kspace.transpose(3, 4, 2, 1, 0), np.moveaxis(masks, 0, -1).astype(float)
    write_matlab73("cine.mat", kspace_full=full)
    write_matlab73("mask.mat", mask=mask)
    write_matlab73("both.mat", kspace_full=full, mask=mask)
    run("undersample cine.mat --mask mask.mat -o k.h5")
    for scan in (read_scan("k.h5"), read_scan("both.mat")):
        kept = np.reshape([scan.read(at)[0] for at in range(6)], kspace.shape)
        np.testing.assert_array_equal(kept, kspace * masks[:, None, None])


def test_nyu_knee(run):
    raw = np.moveaxis(to_kspace(coil_images(1))[0], 0, -1)
    Path("knee").mkdir()
    for number in (10, 2):
        scipy.io.savemat(f"knee/rawdata{number}.mat", {"rawdata": raw})
        scipy.io.savemat(
            f"knee/espirit{number}.mat", {"sensitivities": raw, "reference": raw[..., 0]}
        )
    rows = run("info knee --json").rows
    assert [(Path(row["input"]).stem, row["has_maps"]) for row in rows] == [
        ("rawdata2", True),
        ("rawdata10", True),
    ]
    assert_picture("knee/rawdata2.mat", heads(1)[:, 13:37])


@pytest.mark.parametrize(("shape", "rows"), [((46, 40), slice(12, 35)), ((40, 40), slice(40))])
def test_nyu_knee_is_cropped_as_its_authors_do_with_its_maps_in_step(shape, rows):
    images, truth = coil_images(1, 3, shape)[0], heads(1, shape)
    maps = np.moveaxis(images / np.maximum(truth, 1e-9), 0, -1)
    scipy.io.savemat("rawdata1.mat", {"rawdata": np.moveaxis(to_kspace(images), 0, -1)})
    scipy.io.savemat("espirit1.mat", {"sensitivities": maps, "reference": truth[0]})
    assert_picture("rawdata1.mat", truth[:, rows])
    scan = read_scan("rawdata1.mat")
    combined = np.sum(scan.maps[0][0].conj() * ifft2c(scan.kspace[0]), 0)
    np.testing.assert_allclose(crop(combined, scan.image_shape), truth[0, rows], atol=1e-5)
