import h5py
import numpy as np
import pytest

import parsrecon
from parsrecon import read_scan
from tests.io.checks import assert_picture, picture
from tests.io.files import header, write_hdf5
from tests.samples import coil_images, heads, to_kspace

pytestmark = pytest.mark.usefixtures("run")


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


def test_the_evaluator_finds_our_files_by_acceleration_and_acquisition(run):
    write_hdf5("full.h5", {"acquisition": "AXT2"}, kspace=to_kspace(heads(1, (32, 368))))
    (row,) = run("undersample full.h5 --kind equispaced --acceleration 4 -o k.h5 --json").rows
    assert row["acceleration"] < 3.5
    parsrecon.write_scan("again.h5", read_scan("k.h5"))
    write_hdf5("named.h5", {"acquisition": "Jane"}, kspace=to_kspace(heads(1)))
    run("undersample named.h5 -o other.h5")
    for name, acquisition in (("k.h5", "AXT2"), ("again.h5", "AXT2"), ("other.h5", "unknown")):
        with h5py.File(name) as file:
            assert (file.attrs["acquisition"], file.attrs["acceleration"]) == (acquisition, 4)


@pytest.mark.parametrize("is_last", [False, True])
@pytest.mark.parametrize("coils", [2, 8])
def test_evident_coils_are_not_taken_for_slices(coils, is_last):
    kspace = to_kspace(coil_images(1, coils)[0])
    scan = read_scan(write_hdf5("k.h5", kspace=np.moveaxis(kspace, 0, -1) if is_last else kspace))
    assert (scan.coils, "--axes overrides" in scan.notes[0]) == (coils, True)
    assert_picture("k.h5", heads(1))
    if not is_last:
        assert len(read_scan("k.h5", axes=("slice", "row", "column"))) == coils


def test_slices_are_not_taken_for_coils():
    rows, columns = np.mgrid[:48, :40]
    blobs = [np.exp(-((rows - 20 - 3 * at) ** 2 + (columns - 20) ** 2) / 60) for at in range(4)]
    for images in (heads(2), heads(8), heads(1) * [[[1]], [[2]], [[3j]]], np.array(blobs)):
        scan = read_scan(write_hdf5("k.h5", kspace=to_kspace(images)))
        assert (scan.coils, "slice,row,column; --axes" in scan.notes[0]) == (1, True)
    coils = to_kspace(coil_images(1)[0])
    xml = header((48, 40), (48, 40))
    assert read_scan(write_hdf5("k.h5", kspace=coils, ismrmrd_header=xml)).coils == 1


def test_real_coils_and_slices_are_told_apart(shared):
    for path in [*shared.glob("real/*/*.h5"), *shared.glob("real/one_coil/*/lowfield*_0.h5")]:
        with h5py.File(path) as file:
            kspace = file["kspace"][0] if file["kspace"].ndim == 4 else file["kspace"][()]
        scan = read_scan(write_hdf5("k.h5", kspace=kspace))
        assert (scan.coils == 1) == ("one_coil" in path.parts), path
