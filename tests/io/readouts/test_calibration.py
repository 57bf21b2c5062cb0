"""Coil maps come from the right lines, wherever a protocol puts them."""

import numpy as np
import pytest
from ismrmrd import xsd

import parsrecon
from parsrecon import read_scan
from parsrecon.data.summary import summarise
from tests.io.raw_files import BOTH, NOISE, REFERENCE, encoding, lines, write_raw
from tests.samples import coil_images, heads, random_complex, to_kspace

pytestmark = pytest.mark.usefixtures("run")
SHAPE = (48, 48)
IMAGES, TRUTH = coil_images(1, 6, SHAPE)[0], heads(1, SHAPE)
KSPACE = to_kspace(IMAGES)
OTHER_CONTRAST = to_kspace(3j * IMAGES / (0.2 + TRUTH))
EVEN, ODD, CENTRE = slice(0, None, 2), slice(1, None, 2), slice(14, 34)


def psnr(scan):
    images = parsrecon.reconstruct(scan, "sense")
    return [parsrecon.score(image[None], TRUTH).psnr for image in images]


def read(readouts, *encodings, **options):
    return read_scan(write_raw("raw.h5", readouts, *encodings), **options)


@pytest.mark.parametrize("mode", ["separate", "external", None])
def test_a_reference_scan_of_another_contrast_calibrates_alone(mode):
    reference = lines(OTHER_CONTRAST, CENTRE, flags=[REFERENCE])
    scan = read(reference + lines(KSPACE, EVEN), encoding(SHAPE, mode=mode))
    np.testing.assert_array_equal(scan.calibration[0][..., CENTRE], OTHER_CONTRAST[..., CENTRE])
    assert scan.calibration[0].any((0, 1)).sum() == 20
    assert scan.acceleration == 2
    assert psnr(scan)[0] > 35


@pytest.mark.parametrize("space", [0, 1])
def test_reference_lines_numbered_from_zero_or_in_their_own_encoding(space):
    block = OTHER_CONTRAST[:, 8:40]
    reference = lines(block, CENTRE, first=14, flags=[REFERENCE], encoding_space_ref=space)
    own = encoding((32, 20))
    own.encodedSpace.fieldOfView_mm = xsd.fieldOfViewMm(x=96, y=96, z=2)
    scan = read(reference + lines(KSPACE, EVEN), encoding(SHAPE, mode="separate"), own)
    np.testing.assert_array_equal(scan.calibration[0][:, 8:40, CENTRE], block[..., CENTRE])


def test_reference_lines_that_do_not_fit_are_left_out_with_the_reason():
    for fields, values, reason in (
        ({"encoding_space_ref": 1}, KSPACE, "another field of view"),
        ({}, KSPACE[:2], "other coils"),
    ):
        reference = lines(values, CENTRE, flags=[REFERENCE], **fields)
        scan = read(reference + lines(KSPACE, EVEN), encoding(SHAPE), encoding(SHAPE, mm=3))
        assert scan.calibration is None
        assert reason in scan.notes[0]


def embedded(**counters):
    shared = lines(KSPACE, slice(14, 34, 2), flags=[BOTH], **counters)
    outer = lines(KSPACE, np.r_[0:14:2, 34:48:2], **counters)
    return outer + shared + lines(KSPACE, slice(15, 34, 2), flags=[REFERENCE], **counters)


def test_embedded_lines_join_the_image():
    scan = read(embedded(), encoding(SHAPE, mode="embedded"))
    assert (scan.calibration, scan.acceleration) == (None, 48 / 34)
    np.testing.assert_array_equal(scan.kspace[0][..., CENTRE], KSPACE[..., CENTRE])


@pytest.mark.parametrize("mode", ["embedded", "separate", None])
def test_a_frame_with_no_calibration_lines_borrows_them(mode):
    later = lines(KSPACE, EVEN, repetition=1)
    scan = read(embedded() + later, encoding(SHAPE, mode=mode))
    np.testing.assert_array_equal(scan.calibration[1], scan.calibration[0])
    assert min(psnr(scan)) > 35


def test_each_slice_borrows_from_its_own():
    readouts = []
    for number in (0, 1):
        kspace = np.roll(KSPACE, number, 0)
        readouts += lines(kspace, CENTRE, flags=[REFERENCE], slice=number, set=1)
        readouts += lines(kspace, EVEN, slice=number, position=(0, 0, -number))
    scan = read(readouts, encoding(SHAPE, mode="separate"))
    for at in (0, 1):
        shared = np.s_[..., 14:34:2]
        np.testing.assert_array_equal(scan.calibration[at][shared], scan.kspace[at][shared])


def test_interleaved_frames_calibrate_from_their_mean():
    readouts = lines(KSPACE, EVEN) + lines(KSPACE, ODD, repetition=1)
    scan = read(readouts, encoding(SHAPE, mode="interleaved"))
    assert (scan.acceleration, "frames' mean" in scan.notes[0]) == (2, True)
    assert min(psnr(scan)) > 35


def test_contrasts_are_summed_only_if_the_header_says_so():
    readouts = lines(KSPACE, EVEN) + lines(KSPACE, ODD, contrast=1)
    assert read(readouts, encoding(SHAPE)).calibration is None
    stated = encoding(SHAPE, interleavingDimension=xsd.interleavingDimensionType.CONTRAST)
    np.testing.assert_array_equal(read(readouts, stated).calibration[1], KSPACE)


@pytest.mark.parametrize("stated", [0, 11, 17, 35, 47])
def test_a_header_whose_centre_is_far_from_the_echo(run, stated):
    chosen = np.union1d(np.r_[0:48:2], np.r_[19:30])
    scan = read(lines(KSPACE, chosen), encoding(SHAPE, centres=(stated, 0)))
    assert f"header puts the centre of k-space at line {stated}" in scan.notes[0]
    np.testing.assert_array_equal(scan.kspace[0][..., chosen], KSPACE[..., chosen])
    assert summarise(scan)["calibration"][1] >= 11
    result = run("info raw.h5 --no-recentre --json")
    assert (result.rows[0]["calibration"][1] < 6, result.stderr) == (True, "")


def test_readouts_whose_stated_centre_is_far_from_the_echo():
    scan = read(lines(KSPACE, center_sample=8), encoding(SHAPE))
    assert "at sample 8, but the echo is at sample 24" in scan.notes[0]
    np.testing.assert_array_equal(scan.kspace[0], KSPACE)


def test_a_peak_a_little_off_centre_or_a_spike_moves_nothing():
    drifted, spiked = np.roll(KSPACE, (5, -7), (1, 2)), KSPACE.copy()
    spiked[:, :, 5] += 9
    for kspace in (drifted, spiked):
        scan = read(lines(kspace), encoding(SHAPE))
        assert scan.notes == ()
        np.testing.assert_array_equal(scan.kspace[0], kspace)


@pytest.mark.parametrize("fault", ["dead", "faint", "doubled"])
def test_a_channel_with_no_noise_of_its_own_keeps_the_scale(rng, fault):
    noise = random_complex(rng, 6, 48, 40)
    noise[2] = {"dead": 0, "faint": 0.01 * noise[2], "doubled": noise[3]}[fault]
    scan = read(lines(noise, flags=[NOISE]) + lines(KSPACE), encoding(SHAPE))
    assert "whitened" in scan.notes[0]
    assert 0.85 < np.linalg.norm(scan.kspace[0]) / np.linalg.norm(KSPACE) <= 1


@pytest.mark.parametrize(
    "name", ["separate", "separate_from_zero", "separate_encoding", "embedded", "interleaved"]
)
def test_the_shared_cases(shared, name):
    truth = np.asarray(read_scan(shared / "cases/ismrmrd/plain.h5").truth)
    for image in parsrecon.reconstruct(read_scan(shared / f"cases/ismrmrd/{name}.h5"), "sense"):
        assert parsrecon.score(image[None], truth).psnr > 42
