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


def in_a_corner(shape=(48, 40)):
    image = np.zeros(shape)
    image[:10, :8] = heads(1, (10, 8))[0]
    return image


def test_an_object_in_one_corner_is_left_there():
    np.save("k.npy", to_kspace(in_a_corner()))
    assert_picture("k.npy", in_a_corner()[None], domain="kspace")


def test_a_shift_is_said_and_can_be_overruled(run):
    split = np.fft.fftshift(heads(1)[0])
    np.save("k.npy", to_kspace(split))
    assert "--no-recentre overrides" in run("info k.npy").stderr
    run("reconstruct k.npy -m zero-filled --no-recentre -o x.npy")
    np.testing.assert_allclose(np.load("x.npy")[0], split, atol=1e-5)


@pytest.mark.parametrize("places", [[(7, 30)], [(40, 9), (41, 9)], [(5, 12), (33, 31)]])
@pytest.mark.parametrize("step", [1, 2])
def test_kspace_with_a_spike_is_still_kspace_and_warns(places, step):
    kspace = to_kspace(coil_images(1, 1))[0, 0]
    kspace[1::2] *= step == 1
    np.save("k.npy", kspace)
    assert not any("spike" in note for note in read_scan("k.npy").notes)
    kspace[*np.transpose(places)] = 3 * np.abs(kspace).max()
    np.save("k.npy", kspace)
    scan = read_scan("k.npy")
    np.testing.assert_array_equal(scan.kspace[0][0], kspace)
    assert "spike at row {}, column {}".format(*places[0]) in scan.notes[1]


CONTAINERS = {
    "k.h5": write_hdf5,
    "k.npz": np.savez,
    "five.mat": lambda path, **arrays: scipy.io.savemat(path, arrays),
    "seven.mat": write_matlab73,
    "struct.mat": lambda path, **arrays: scipy.io.savemat(
        path, {"scan": {"name": "text", "raw": arrays, "te": 3.0}}, do_compression=True
    ),
    "struct73.mat": lambda path, **arrays: write_matlab73(
        path, **{f"scan/{name}": array for name, array in arrays.items()}
    ),
}


@pytest.mark.parametrize("name", CONTAINERS)
@pytest.mark.parametrize(("maps_name", "axis"), [("csm", 0), ("sens", -1), ("maps", 0)])
def test_maps_beside_kspace_show_its_coils_and_are_used(rng, name, maps_name, axis):
    kspace, maps = np.complex64(random_complex(rng, 2, 4, 24, 20))
    arrays = {"kspace": np.moveaxis(kspace, 0, axis), maps_name: np.moveaxis(maps, 0, axis)}
    CONTAINERS[name](name, **arrays, mask=np.tile(np.arange(20) % 2, (24, 1)))
    scan = read_scan(name)
    np.testing.assert_array_equal(scan.kspace[0], kspace)
    np.testing.assert_array_equal(scan.maps[0][0], maps)
    assert scan.acceleration == 2


def test_maps_of_one_slice_serve_them_all(rng):
    kspace, maps = to_kspace(coil_images(2, 3)), random_complex(rng, 3, 48, 40)
    np.savez("k.npz", kspace=kspace, maps=maps)
    scipy.io.savemat(
        "k.mat", {"kspace": kspace.transpose(2, 3, 1, 0), "csm": maps.transpose(1, 2, 0)}
    )
    for name in ("k.npz", "k.mat"):
        assert_picture(name, heads(2))
        np.testing.assert_allclose(read_scan(name).maps[1][0], maps, atol=1e-6)


def test_a_field_of_a_matlab_struct_is_chosen_with_a_dot():
    scipy.io.savemat(
        "s.mat", {"scan": {"first": heads(1)[0], "second": to_kspace(heads(1, seed=1))[0]}}
    )
    with pytest.raises(InputError, match="scan/first, scan/second"):
        read_scan("s.mat")
    assert_picture("s.mat", heads(1, seed=1), key="scan.second")


def test_the_sign_of_an_image_counts(run):
    phase = heads(2) - 0.4 * (heads(2) > 0)
    for name, image in (("phase", phase), ("negated", -phase), ("magnitude", heads(2))):
        np.save(name, image)
    (row,) = run("score negated.npy -r phase.npy --json").rows
    assert row["ssim"] < 0
    assert row["nmse"] == pytest.approx(4)
    assert (
        "negative values" in run("reconstruct phase.npy -m zero-filled --complex -o x.npy").stderr
    )
    np.testing.assert_allclose(np.load("x.npy"), phase, atol=1e-5)
    assert "negative" not in run("info magnitude.npy").stderr


def test_nan_in_the_middle_slice_costs_only_that_slice(tmp_path):
    images = heads(5)
    images[2, 3, 3] = np.nan
    np.save(tmp_path / "images.npy", images)
    scan = read_scan(tmp_path / "images.npy")
    np.testing.assert_allclose(scan.reference[1], images[1], atol=1e-6)
    with pytest.raises(InputError, match="slice 2 holds NaN"):
        scan.reference[2]
