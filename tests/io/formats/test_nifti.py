from pathlib import Path

import nibabel
import numpy as np
import pytest

import parsrecon
from parsrecon import read_scan
from parsrecon.errors import InputError
from parsrecon.io.formats import nifti
from tests.io.checks import assert_picture, traced_peak
from tests.samples import heads

pytestmark = pytest.mark.usefixtures("run")


OBLIQUE = np.array(
    [[0, -1.2, 0.9, 10], [1.5, 0, 0, -20], [0, 1.6, 0.675, 5], [0, 0, 0, 1]]
) @ np.diag([1, 1, 2, 1])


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


def test_slices_are_taken_from_every_frame(run, rng):
    source = nibabel.Nifti1Image(rng.random((8, 9, 6, 3)), OBLIQUE)
    source.to_filename("in.nii")
    run("reconstruct in.nii -m zero-filled --slices 2:4 -o out.nii")
    expected, written = source.slicer[:, :, 2:4], nibabel.load("out.nii")
    np.testing.assert_allclose(written.get_fdata(), expected.get_fdata(), atol=1e-5)
    np.testing.assert_allclose(written.affine, expected.affine, atol=1e-5)
    assert "0 to 5 only" in run("reconstruct in.nii --slices 6:18 -o x.nii", status=1).stderr
    with pytest.raises(InputError, match="from one frame of 6 into another"):
        read_scan("in.nii").select(slice(4, 8))


def test_the_frames_of_one_slice_are_chosen_in_place(run, rng):
    source = nibabel.Nifti1Image(rng.random((8, 9, 1, 5)), OBLIQUE)
    source.to_filename("in.nii")
    run("reconstruct in.nii -m zero-filled --slices 1:3 -o out.nii")
    written = nibabel.load("out.nii")
    np.testing.assert_allclose(written.get_fdata(), source.get_fdata()[..., 1:3], atol=1e-5)
    np.testing.assert_allclose(written.affine, OBLIQUE, atol=1e-5)


@pytest.mark.parametrize("name", ["in.nii", "in.nii.gz"])
@pytest.mark.parametrize("slice_axis", [0, 2])
def test_a_scaled_series_streams(run, monkeypatch, name, slice_axis):
    monkeypatch.setattr(nifti, "_UNPACKED_IN_MEMORY", 0)
    stored = np.arange(128 * 128 * 4 * 60).astype(np.int16).reshape(128, 128, 4, 60) // 8 + 4096
    source = nibabel.Nifti1Image(np.moveaxis(stored, 2, slice_axis), OBLIQUE)
    source.header.set_slope_inter(0.5, 7)
    source.to_filename(name)
    with traced_peak() as peak:
        scan = read_scan(name, slice_axis=slice_axis)
        parsrecon.write_images("out.nii", scan.reference, scan.geometry)
    assert peak.bytes < stored.nbytes / 1.5
    np.testing.assert_array_equal(nibabel.load("out.nii").dataobj, nibabel.load(name).dataobj)
