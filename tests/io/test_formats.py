"""Each layout, written here as its owners write it, gives the right picture."""

from pathlib import Path

import h5py
import nibabel
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import parsrecon
from parsrecon import Scan, read_scan, undersample
from parsrecon.errors import InputError
from tests.io.files import header, write_dicom, write_hdf5, write_matlab73
from tests.samples import coil_images, heads, random_complex, to_kspace

pytestmark = pytest.mark.usefixtures("run")
OBLIQUE = np.array(
    [[0, -1.2, 0.9, 10], [1.5, 0, 0, -20], [0, 1.6, 0.675, 5], [0, 0, 0, 1]]
) @ np.diag([1, 1, 2, 1])


def picture(path, **options):
    return parsrecon.reconstruct(read_scan(path, **options), "zero-filled")


def assert_picture(path, expected, **options):
    np.testing.assert_allclose(picture(path, **options), expected, atol=1e-5 * np.max(expected))


@pytest.mark.parametrize("coils", [1, 3])
def test_fastmri_with_no_attributes(coils):
    kspace = to_kspace(coil_images(3, coils))
    assert_picture(write_hdf5("k.h5", kspace=kspace if coils > 1 else kspace[:, 0]), heads(3))


@pytest.mark.parametrize("prefix", ["", "ns0:"])
def test_fastmri_test_file_is_cropped_last(prefix):
    mask = (np.arange(40) % 3 == 0).astype(np.float32)
    kspace = to_kspace(coil_images(2, 1, (64, 40)))[:, 0] * mask
    xml = header((64, 40), (32, 32), prefix=prefix)
    scan = read_scan(write_hdf5("k.h5", kspace=kspace, mask=mask, ismrmrd_header=xml))
    assert (scan.truth, scan.acceleration) == (None, pytest.approx(40 / 14))
    whole = parsrecon.reconstruct(scan, keep_complex=True)
    np.testing.assert_allclose(
        parsrecon.reconstruct(scan), np.abs(whole)[:, 16:48, 4:36], atol=1e-6
    )


def test_fastmri_narrower_than_its_recon_size():
    write_hdf5(
        "k.h5", kspace=to_kspace(heads(1, (48, 24))), ismrmrd_header=header((48, 24), (32, 32))
    )
    assert picture("k.h5").shape == (1, 24, 24)


def test_zero_padded_columns_are_not_undersampling(run):
    kspace = np.zeros((2, 20, 16), np.complex64)
    kspace[..., 2:14] = 1
    write_hdf5("k.h5", kspace=kspace, ismrmrd_header=header((20, 16), (20, 16), (6, 11)))
    (row,) = run("info k.h5 --json").rows
    assert (row["acceleration"], row["grid_acceleration"], row["mask"]) == (1, 16 / 12, "full")
    np.save("all.npy", np.ones(16))
    run("undersample k.h5 --mask all.npy --noise 0.1 -o noisy.h5")
    noisy = np.asarray(read_scan("noisy.h5").kspace)
    assert np.flatnonzero(noisy.any((0, 1, 2))).tolist() == list(range(2, 14))


def test_a_few_exact_zeros_are_not_undersampling():
    kspace = to_kspace(heads(1))
    kspace[0, 5:9, 7] = 0
    scan = read_scan(write_hdf5("k.h5", kspace=kspace))
    assert scan.acceleration == 1
    np.testing.assert_allclose(parsrecon.reconstruct(scan), np.asarray(scan.truth), atol=1e-6)


def test_single_coil_is_scored_against_its_own_image():
    write_hdf5(
        "k.h5",
        kspace=to_kspace(heads()),
        reconstruction_rss=2 * heads(),
        reconstruction_esc=heads(),
    )
    np.testing.assert_array_equal(np.asarray(read_scan("k.h5").reference), heads())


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


@pytest.mark.parametrize(
    ("name", "dtype"), [("a.png", np.uint8), ("a.png", np.uint16), ("a.tif", np.uint16)]
)
def test_pictures_keep_their_depth(name, dtype):
    pixels = (heads(1) * np.iinfo(dtype).max).astype(dtype)
    Image.fromarray(pixels[0]).save(name)
    assert_picture(name, pixels)


def test_grey_saved_as_colour_is_the_same():
    pixels = (heads(1) * 255).astype(np.uint8)
    for mode in ("RGBA", "P", "LA"):
        Image.fromarray(pixels[0]).convert(mode).save("a.png")
        assert_picture("a.png", pixels)


@pytest.mark.parametrize("middle", ["k.h5", "k.nii.gz"])
@pytest.mark.parametrize("slice_axis", [0, 1, 2])
@pytest.mark.parametrize("frames", [(), (2,)])
def test_nifti_comes_back_with_its_affine_and_scale(run, rng, middle, slice_axis, frames):
    source = nibabel.Nifti1Image(
        rng.uniform(0, 1000, (9, 10, 11, *frames)), OBLIQUE, dtype=np.int16
    )
    source.header.set_dim_info(slice=slice_axis)
    source.header["descrip"] = "Jane Doe"
    source.set_qform(OBLIQUE, 1)
    source.to_filename("in.nii.gz")
    run(f"undersample in.nii.gz --rate 1 -o {middle}")
    run(f"reconstruct {middle} -m zero-filled -o out.nii")
    before, after = nibabel.load("in.nii.gz"), nibabel.load("out.nii")
    assert after.get_data_dtype() == np.float32
    np.testing.assert_allclose(after.get_fdata(), before.get_fdata(), atol=1e-3)
    for form in ("get_sform", "get_qform"):
        (matrix, code), (expected, expected_code) = (
            getattr(x, form)(True) for x in (after, before)
        )
        np.testing.assert_allclose(matrix, expected, atol=1e-5)
        assert code == expected_code
    assert b"Jane" not in Path("out.nii").read_bytes()


def test_chosen_slices_stay_in_place(run):
    nibabel.Nifti2Image(np.moveaxis(heads(5), 0, -1), OBLIQUE).to_filename("in.nii")
    run("reconstruct in.nii -m zero-filled --slices 2:4 -o out.nii.gz")
    expected = nibabel.load("in.nii").slicer[:, :, 2:4].affine
    np.testing.assert_allclose(nibabel.load("out.nii.gz").affine, expected, atol=1e-5)


def test_complex_nifti_keeps_both_parts():
    nibabel.Nifti1Image(np.full((8, 8, 1), 3 + 4j, np.complex64), np.eye(4)).to_filename("c.nii")
    assert_picture("c.nii", np.full((1, 8, 8), 5))
    assert not read_scan("c.nii").simulated


@pytest.mark.parametrize("name", ["k.h5", "k.nii.gz", "k.cfl"])
@given(
    st.integers(1, 3),
    st.integers(1, 3),
    st.integers(8, 13),
    st.sampled_from(["random", "gaussian"]),
)
def test_kspace_files_round_trip(name, slices, coils, side, kind):
    scan = undersample(
        Scan.of_images(coil_images(slices, coils, (side, 9))), parsrecon.MaskSettings(kind, 0.5)
    )
    parsrecon.write_scan(name, scan)
    again = read_scan(name)
    np.testing.assert_array_equal(np.asarray(again.kspace), np.asarray(scan.kspace))
    np.testing.assert_array_equal(again.typical_mask, scan.typical_mask)
    if name != "k.cfl":
        np.testing.assert_array_equal(np.asarray(again.reference), np.asarray(scan.reference))


@pytest.mark.parametrize("name", ["x.h5", "x.nii.gz", "x.npy", "x.cfl"])
@given(st.integers(1, 3), st.integers(8, 13), st.booleans())
def test_image_files_round_trip(name, slices, side, is_complex):
    images = coil_images(slices, 1, (side, 9))[:, 0] if is_complex else heads(slices, (side, 9))
    parsrecon.write_images(name, images)
    assert_picture(name, np.abs(images), domain="image" if name == "x.npy" else None)


def test_outputs_follow_fastmri_and_name_nobody(run):
    write_hdf5(
        "Jane_Doe.h5",
        {"patient_id": "Jane"},
        kspace=to_kspace(heads()),
        ismrmrd_header=header((48, 40), (48, 40)).replace(
            "<encoding>", "<patientName>Jane</patientName><encoding>"
        ),
    )
    run("undersample Jane_Doe.h5 -o k.h5")
    run("reconstruct k.h5 -o x.h5")
    with h5py.File("k.h5") as scan, h5py.File("x.h5") as images:
        assert (scan["kspace"].shape, scan["mask"].shape) == ((2, 48, 40), (40,))
        assert scan.attrs["max"] == scan["reconstruction_esc"][()].max()
        assert (images["reconstruction"].shape, images["reconstruction"].dtype) == (
            (2, 48, 40),
            np.float32,
        )
    assert b"Jane" not in Path("k.h5").read_bytes() + Path("x.h5").read_bytes()


def test_dicom_series_are_sorted_by_position(run):
    pixels = (heads(3) * 1000).astype(np.uint16)
    Path("study").mkdir()
    for name, index in zip("abc", (1, 2, 0), strict=True):
        write_dicom(f"study/{name}", pixels[index], 10 + 3 * index)
    write_dicom("study/scout.dcm", pixels[0], 0, "1.2.4")
    run("reconstruct study -m zero-filled -o out --format nii")
    volume = nibabel.load("out/study-series1.nii")
    np.testing.assert_allclose(np.moveaxis(volume.get_fdata(), -1, 0), 2 * pixels, atol=0.01)
    np.testing.assert_allclose(volume.affine @ [2, 1, 2, 1], [-5.8, -7, 16, 1], atol=1e-5)
    assert b"Jane" not in Path("out/study-series1.nii").read_bytes()
