from pathlib import Path

import nibabel
import numpy as np
import pytest

from tests.io.files import write_dicom
from tests.samples import heads

pytestmark = pytest.mark.usefixtures("run")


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
