from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import parsrecon
from parsrecon import Scan, read_scan, undersample
from parsrecon.data.geometry import Geometry
from tests.io.checks import assert_picture
from tests.io.files import header, write_hdf5
from tests.samples import coil_images, heads, to_kspace

pytestmark = pytest.mark.usefixtures("run")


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
    assert_picture(name, np.abs(images))
    assert read_scan(name).notes == ()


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


@pytest.mark.parametrize("name", ["x.nii", "x.cfl"])
def test_images_that_do_not_fill_their_frames_are_plain_slices(name):
    parsrecon.write_images(name, heads(3), Geometry(frames=2))
    assert_picture(name, heads(3))
