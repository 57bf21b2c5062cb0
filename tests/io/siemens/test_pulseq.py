import numpy as np
import pytest

from parsrecon import read_scan
from parsrecon.errors import InputError
from tests.io.checks import assert_picture
from tests.io.twix_files import lines, protocol, readout, write_twix
from tests.samples import coil_images, heads, random_complex, to_kspace

SHAPE = (64, 64)
HEADS, KSPACE = heads(2, SHAPE), to_kspace(coil_images(2, 2, SHAPE))
# As on a scanner, this matrix has nothing to do with the sequence's.
PROTOCOL = protocol(256, 32, {"tSequenceFileName": r'"%CustomerSeq%\pulseq"'})


def running(path, values, **fields):
    """From (coil, sample, readout)."""
    readouts = [
        readout(each, Lin=at, **fields) for at, each in enumerate(np.moveaxis(values, -1, 0))
    ]
    return write_twix(path / "meas.dat", (PROTOCOL, readouts))


def test_one_image_has_no_orientation(tmp_path):
    assert_picture(path := running(tmp_path, KSPACE[0]), HEADS[:1])
    assert read_scan(path).geometry.sform is None


def test_images_that_follow_each_other_are_frames(tmp_path):
    assert_picture(running(tmp_path, np.concatenate(KSPACE, -1)), HEADS)


def test_labels_are_followed(tmp_path):
    order = np.random.default_rng(0).permutation(64)
    readouts = [
        each for at in (0, 1) for each in lines(KSPACE[at], chosen=order, Sli=at, CenterLin=0)
    ]
    assert_picture(write_twix(tmp_path / "meas.dat", (PROTOCOL, readouts)), HEADS)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (np.stack([KSPACE[0], 0.7 * KSPACE[0]], -1)[:, :, 16:48], "one image after another"),
        (np.stack(KSPACE, -1), "one image after another"),
        (KSPACE[0].reshape(2, 64, 8, 8).swapaxes(2, 3), "one image after another"),
        (np.roll(KSPACE[0], 32, -1), "one image after another"),
        (np.repeat(KSPACE[0, ..., 32:33], 40, -1), "radial"),
        (random_complex(np.random.default_rng(0), 2, 64, 64), "noise"),
    ],
    ids=["echoes", "slices", "echo trains", "centre first", "spokes", "noise"],
)
def test_other_orders_are_refused(tmp_path, values, cause):
    with pytest.raises(InputError, match=cause):
        read_scan(running(tmp_path, values.reshape(2, 64, -1)))


def test_epi_is_known_by_its_pace(tmp_path):
    with pytest.raises(InputError, match="EPI"):
        read_scan(running(tmp_path, KSPACE[0], TimeStamp=9))
