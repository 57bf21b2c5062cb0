import numpy as np
import pytest
import scipy.io

from parsrecon import read_scan
from parsrecon.errors import InputError
from tests.io.checks import assert_picture
from tests.io.files import write_hdf5, write_matlab73
from tests.samples import coil_images, heads, random_complex, to_kspace

pytestmark = pytest.mark.usefixtures("run")


SAVERS = {
    "a.npy": np.save,
    "fortran.npy": lambda path, a: np.save(
        path, np.asfortranarray(a.astype(a.dtype.newbyteorder(">")))
    ),
    "a.npz": lambda path, a: np.savez_compressed(path, data=a, count=3),
    "plain.h5": lambda path, a: write_hdf5(path, **{"group/data": a}),
    "five.mat": lambda path, a: scipy.io.savemat(path, {"data": a, "note": "text", "n": 3}),
    "seven.mat": lambda path, a: write_matlab73(path, data=a),
    "misnamed.npy": lambda path, a: write_hdf5(path, data=a),
}


@pytest.mark.parametrize("name", SAVERS)
def test_bare_arrays(name):
    image, coils = coil_images(1, 1)[0, 0], to_kspace(coil_images(1))[0]
    for array in (
        heads(1)[0],
        image,
        to_kspace(image),
        np.fft.fft2(image, norm="ortho"),
        np.fft.fftshift(np.fft.fft2(image, norm="ortho")),
    ):
        SAVERS[name](name, array)
        assert_picture(name, heads(1))
    SAVERS[name](name, np.moveaxis(coils, 0, -1))
    with pytest.raises(InputError, match="--axes row,column,coil or"):
        read_scan(name)
    assert_picture(name, heads(1), axes=("row", "column", "coil"))


def test_real_and_imaginary_on_an_axis():
    np.save("k.npy", to_kspace(heads())[..., None].view(np.float32))
    with pytest.raises(InputError, match="--axes slice,row,column,complex"):
        read_scan("k.npy")
    assert_picture("k.npy", heads(), axes=("slice", "row", "column", "complex"))


def test_an_unclear_domain_or_key_is_refused(rng):
    np.save("noise.npy", random_complex(rng, 32, 32))
    with pytest.raises(InputError, match="--domain"):
        read_scan("noise.npy")
    with pytest.raises(InputError, match="--key with one of first, second"):
        read_scan(write_hdf5("two.h5", first=heads(), second=heads(seed=1)))
    assert_picture("two.h5", heads(seed=1), key="second")
