import subprocess
import sys

import numpy as np
import pytest

import parsrecon
from parsrecon.io.formats import EXTENSIONS, IMAGE_OUTPUTS, MASK_OUTPUTS, sniff
from tests.samples import heads

LIBRARIES = {"numpy", "h5py", "nibabel", "pydicom", "PIL", "scipy.io"}


def libraries_loaded_by(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "parsrecon", *arguments]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    return LIBRARIES & {line.split()[-1] for line in report.splitlines()}


def test_a_library_loads_only_when_its_format_is_met(run):
    np.save("image.npy", heads(1)[0])
    assert libraries_loaded_by("info", "--help") == set()
    assert libraries_loaded_by("info", "image.npy") == {"numpy"}


@pytest.mark.parametrize("ending", IMAGE_OUTPUTS)
def test_what_is_written_is_recognised(tmp_path, ending):
    parsrecon.write_images(path := tmp_path / f"x{ending}", heads())
    assert sniff(path) == EXTENSIONS[ending]


@pytest.mark.parametrize("ending", MASK_OUTPUTS)
def test_masks_round_trip(tmp_path, ending):
    mask = parsrecon.make_mask("gaussian", (16, 12))
    parsrecon.write_mask(path := tmp_path / f"x{ending}", mask)
    np.testing.assert_array_equal(parsrecon.read_mask(path), mask)
