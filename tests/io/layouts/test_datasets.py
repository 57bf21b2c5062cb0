from pathlib import Path

import numpy as np
import pytest
import scipy.io

from parsrecon import read_scan
from parsrecon.errors import InputError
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
    with pytest.raises(InputError, match="--axes row,column,coil,slice"):
        read_scan(write_matlab73("four.mat", kspace_full=kspace[..., 0]))
    assert_picture("four.mat", heads(2, (8, 6)), axes=("row", "column", "coil", "slice"))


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
    assert_picture("knee/rawdata2.mat", heads(1)[:, 12:36])
