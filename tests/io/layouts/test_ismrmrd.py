import numpy as np
import pytest

import parsrecon
from parsrecon.errors import InputError
from tests.io.files import header, write_ismrmrd
from tests.samples import coil_images, dft_matrix, heads, random_complex, to_kspace

SQUARE = header((16, 16), (16, 16))


@pytest.fixture
def read(tmp_path):
    return lambda xml, readouts: parsrecon.read_scan(
        write_ismrmrd(tmp_path / "raw.h5", xml, readouts)
    )


def lines_of(kspace, **fields):
    return [(kspace[..., at], {"line": at, **fields}) for at in range(kspace.shape[-1])]


def test_slices_are_sorted_by_position_and_repetitions_kept_apart(read):
    kspace = to_kspace(coil_images(4, 2, (16, 16)))
    directions = {"read_dir": (1, 0, 0), "phase_dir": (0, 1, 0), "slice_dir": (0, 0, 1)}
    readouts = [(np.ones((2, 16)), {"flag": 23})]
    for at in range(4):
        place = {"slice": 1 - at % 2, "position": (0, 0, 5 * (at % 2)), "repetition": at // 2}
        readouts += lines_of(kspace[at], **place, **directions)
    scan = read(SQUARE, readouts)
    np.testing.assert_allclose(np.asarray(scan.truth), heads(4, (16, 16)), atol=1e-5)
    np.testing.assert_allclose(np.dot(scan.geometry.sform, [9, 8, 1, 1]), [-1, 0, 5, 1])
    assert scan.geometry.frames == 2


def test_partial_fourier_lines_land_by_their_centre(read):
    scan = read(header((16, 16), (16, 16), (4, 11)), lines_of(np.ones((1, 16, 12))))
    assert np.flatnonzero(scan.typical_mask.any(0)).tolist() == list(range(4, 16))
    assert not scan.is_undersampled


def test_an_asymmetric_echo_and_its_reversed_copy(read):
    values = np.arange(1.0, 13)[None]
    forward, backward = {"line": 8, "center_sample": 4}, {"line": 9, "center_sample": 7, "flag": 22}
    kspace = read(SQUARE, [(values, forward), (values[:, ::-1], backward)]).kspace[0][0]
    assert kspace[:, 8].tolist() == kspace[:, 9].tolist() == [0] * 4 + list(range(1, 13))


def test_discarded_samples_are_dropped(read):
    fields = {"line": 8, "center_sample": 10, "discard_pre": 2, "discard_post": 1}
    assert read(SQUARE, [(np.arange(19.0)[None], fields)]).kspace[0][0, :, 8].tolist() == list(
        range(2, 18)
    )


def test_averages_are_a_complex_mean(read):
    ones = np.ones((1, 16, 16))
    assert (read(SQUARE, lines_of(3 * ones) + lines_of(-ones, average=1)).kspace[0] == 1).all()


def test_a_larger_recon_matrix_is_zero_padded(read):
    scan = read(
        header((20, 20), (32, 32), fov=((200, 200), (200, 200))), lines_of(np.ones((1, 20, 20)))
    )
    assert (scan.image_shape, scan.acceleration, scan.typical_mask.sum()) == ((32, 32), 1, 400)


def test_calibration_and_noise_stay_out_of_the_image(read, rng):
    kspace = to_kspace(coil_images(1, 4, (32, 32)))[0]
    calibration = lines_of(kspace, flag=20)[9:23:2]
    noise = [(1e-3 * random_complex(rng, 4, 999), {"flag": 19})]
    scan = read(header((32, 32), (32, 32)), noise + lines_of(kspace)[::2] + calibration)
    assert scan.acceleration == 2
    assert parsrecon.score(parsrecon.reconstruct(scan, "sense"), heads(1, (32, 32))).psnr > 26


def test_a_3d_scan_is_sliced_along_its_readout(read):
    volume = heads(6, (16, 12))
    kspace = np.tensordot(dft_matrix(6), to_kspace(volume), 1)[None]
    readouts = [r for z in range(12) for r in lines_of(kspace[..., z], kspace_encode_step_2=z)]
    scan = read(header((6, 16, 12), (6, 16, 12)), readouts)
    np.testing.assert_allclose(np.asarray(scan.truth), volume, atol=1e-5)


def test_a_trajectory_that_is_not_stored_is_refused_by_name(read):
    with pytest.raises(InputError, match="'spiral'"):
        read(header((16, 16), (16, 16), trajectory="spiral"), lines_of(np.ones((1, 16, 16))))
