from pathlib import Path

import nibabel
import numpy as np
import pytest

from parsrecon import read_scan
from tests.io.checks import assert_picture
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
