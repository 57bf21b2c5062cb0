"""Readouts become the right images, in the right places, or are refused by name."""

import time

import nibabel
import numpy as np
import pytest
from ismrmrd import xsd
from scipy.spatial.transform import Rotation

import parsrecon
from parsrecon import read_scan
from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.readouts.sorting import sort_readouts
from parsrecon.io.readouts.table import READOUT, Encoding
from tests.io.raw_files import (
    AXIAL,
    BOTH,
    NOISE,
    REFERENCE,
    REVERSED,
    encoding,
    lines,
    readout,
    to_kspace_3d,
    write_raw,
)
from tests.samples import coil_images, heads, random_complex, to_kspace

pytestmark = pytest.mark.usefixtures("run")
SHAPE = (24, 20)
KSPACE = to_kspace(coil_images(3, 2, SHAPE))
TO_RAS = np.array([-1, -1, 1])


def read(readouts, *encodings, key=None, **sections):
    path = write_raw("raw.h5", readouts, *(encodings or [encoding(SHAPE)]), **sections)
    return read_scan(path, key=key)


def slices_at(positions, directions=(AXIAL,) * 3, **fields):
    return [
        each
        for at, place in enumerate(positions)
        for each in lines(KSPACE[at], slice=at, position=place, directions=directions[at], **fields)
    ]


def written_volume(scan):
    parsrecon.write_images("out.nii", parsrecon.reconstruct(scan, "zero-filled"), scan.geometry)
    return nibabel.load("out.nii")


def random_readouts(rng, kspace, line, flags, **fields):
    """One line: in averages that cancel, perhaps reversed, with samples to discard."""
    made, error = [], random_complex(rng, *kspace.shape[:2])
    for average, change in enumerate([0] if rng.random() < 0.8 else [error, -error]):
        before, after = rng.integers(3, size=2) * (rng.random() < 0.3)
        values, centre = kspace[..., line] + change, kspace.shape[1] // 2
        is_reversed = fields["contrast"] == 1
        if is_reversed:
            values, centre = values[:, ::-1], kspace.shape[1] - 1 - centre
        padded = np.pad(values, ((0, 0), (before, after)), constant_values=99)
        harmless = rng.choice([1, 2, 7, 8, 13, 25, 57, 64], 2).tolist()
        made.append(
            readout(
                padded,
                line,
                flags=[*flags, *harmless, *[REVERSED] * is_reversed],
                average=average,
                center_sample=centre + before,
                discard_pre=before,
                discard_post=after,
                **fields,
            )
        )
    return made


@pytest.mark.parametrize("seed", range(24))
def test_random_protocols_give_the_known_image_in_its_place(seed):
    rng = np.random.default_rng(seed)
    size, count = rng.integers(20, 26, 2).tolist()
    oversampling, slices, contrasts, repetitions = rng.integers(1, [3, 4, 3, 3]).tolist()
    mode = [None, "embedded", "separate", "interleaved"][seed % 4]
    directions = Rotation.random(random_state=seed).as_matrix() * [[1], [1], [rng.choice([-1, 1])]]
    middle, gap, counters = rng.uniform(-50, 50, 3), rng.uniform(2, 6), rng.permutation(slices)

    margin = (oversampling - 1) * size // 2
    images = coil_images(repetitions * contrasts * slices, 3, (size, count), seed)
    after = (oversampling - 1) * size - margin
    kspace = to_kspace(np.pad(images, ((0, 0), (0, 0), (margin, after), (0, 0))))
    centre = set(range(count // 2 - 4, count // 2 + 4))
    sampled = set(range(0, count, 2 if mode else 1))
    readouts = []
    for at, (repetition, contrast, place) in enumerate(np.ndindex(repetitions, contrasts, slices)):
        fields = {"repetition": repetition, "contrast": contrast, "slice": counters[place]}
        fields |= {"position": middle + place * gap * directions[2], "directions": directions}
        for line in sampled:
            flags = [BOTH] * (line in centre and mode in ("embedded", "interleaved"))
            readouts += random_readouts(rng, kspace[at], line, flags, **fields)
        for line in centre if mode == "separate" else centre - sampled:
            contrast_of_its_own = 2j if mode == "separate" else 1
            readouts += random_readouts(
                rng, contrast_of_its_own * kspace[at], line, [REFERENCE], **fields
            )
    for flag in rng.choice([23, 24, 26, 27, 28, 29, 30, 31], 6).tolist():
        readouts.append(readout(np.ones((rng.integers(1, 4), 7)), count // 2, flags=[flag]))
    rng.shuffle(readouts)
    scan = read(readouts, encoding((oversampling * size, count), (size, count), mode=mode))

    def only(chosen):
        return kspace * np.isin(np.arange(count), list(chosen))

    expected = only(sampled | centre if mode == "embedded" else sampled)
    np.testing.assert_allclose(np.asarray(scan.kspace), expected, atol=1e-5)
    if mode in ("separate", "interleaved"):
        expected = only(centre) * (2j if mode == "separate" else 1)
        np.testing.assert_allclose(np.asarray(scan.calibration), expected, atol=1e-5)
    else:
        assert scan.calibration is None
    assert (scan.notes, scan.geometry.frames) == ((), repetitions * contrasts)
    volume = written_volume(scan)
    if not mode:
        truth = np.linalg.norm(images, axis=1).reshape(-1, slices, size, count)
        np.testing.assert_allclose(
            volume.get_fdata().T.reshape(-1, slices, count, size).swapaxes(2, 3), truth, atol=1e-4
        )
    voxel = [oversampling * size // 2 - margin + 1, count // 2 - 2, slices - 1, 1]
    place = middle + np.array([2.0, -4.0, (slices - 1) * gap]) @ directions
    np.testing.assert_allclose((volume.affine @ voxel)[:3], TO_RAS * place, atol=1e-3)


def test_a_table_from_any_format_sorts():
    table = np.zeros(20, READOUT)
    table["address"] = table["steps"][:, 0] = np.arange(20)
    table["coils"], table["samples"], table["centre"] = 2, 24, 12
    protocol = Encoding((24, 20, 1), (0, 0, 0), (12, 20, 1), (0, 0, 0))
    scan = sort_readouts(
        table, lambda rows: KSPACE[0].T[rows["address"]].swapaxes(1, 2), lambda _: protocol
    )
    np.testing.assert_allclose(scan.truth[0], heads(1, SHAPE)[0, 6:18], atol=1e-5)


@pytest.mark.parametrize(("kept", "stated"), [(24, 12), (24, 11), (18, 6), (18, 11)])
def test_a_reversed_echo_with_its_centre_counted_either_way(kept, stated):
    echo = KSPACE[0, :, -kept:]
    forward = lines(echo, center_sample=kept - 12)
    scan = read(forward + lines(echo[:, ::-1], center_sample=stated, contrast=1, flags=[REVERSED]))
    assert (scan.geometry.frames, scan.notes) == (2, ())
    for image in scan.kspace:
        np.testing.assert_array_equal(image[:, -kept:], echo)


def slab(coils=2, depth=8, seed=0):
    """(coil, 16, 12, depth), and its k-space with the readout oversampled."""
    volume = np.moveaxis(coil_images(depth, coils, (16, 12), seed), 0, -1)
    return volume, to_kspace_3d(np.pad(volume, ((0, 0), (8, 8), (0, 0), (0, 0))))


def test_a_3d_scan_is_cropped_on_every_axis_and_oriented():
    volume, kspace = slab()
    directions = Rotation.from_euler("xz", [0.3, 1.0]).as_matrix()
    readouts = lines(kspace, position=(10, 20, 30), directions=directions)
    written = written_volume(read(readouts, encoding((32, 12, 8), (16, 12, 6))))
    np.testing.assert_allclose(
        written.get_fdata(), np.linalg.norm(volume, axis=0)[..., 1:7], atol=1e-5
    )
    place = [10, 20, 30] + np.array([2, -4, 2]) @ directions
    np.testing.assert_allclose((written.affine @ [9, 4, 4, 1])[:3], TO_RAS * place, atol=1e-4)


def test_slabs_join_into_one_volume():
    (lower, first), (upper, second) = slab(), slab(seed=1)
    readouts = lines(second, position=(0, 0, 12)) + lines(first, slice=1)
    written = written_volume(read(readouts, encoding((32, 12, 8), (16, 12, 6))))
    expected = np.linalg.norm(np.concatenate([lower[..., 1:7], upper[..., 1:7]], -1), axis=0)
    np.testing.assert_allclose(written.get_fdata(), expected, atol=1e-5)
    np.testing.assert_allclose(written.affine @ [8, 6, 9, 1], [0, 0, 12, 1], atol=1e-5)


def test_slabs_with_undersampled_partitions_are_read_one_at_a_time():
    kspace = slab()[1]
    readouts = lines(kspace) + lines(2 * kspace, slice=1, position=(0, 0, 16))
    readouts = [each for each in readouts if each.idx.kspace_encode_step_2 % 2 == 0]
    protocol = encoding((32, 12, 8), (16, 12, 8))
    with pytest.raises(
        InputError, match=r"slabs.*--key with one of dataset/slice0, dataset/slice1"
    ):
        read(readouts, protocol)
    first, second = (read_scan("raw.h5", key=f"dataset/slice{at}") for at in (0, 1))
    np.testing.assert_allclose(np.asarray(second.kspace), 2 * np.asarray(first.kspace), atol=1e-6)
    assert (second.acceleration, second.geometry.sform[2][3]) == (2, 8)


@pytest.mark.parametrize(
    ("readouts", "cause"),
    [
        (slices_at([(0, 0, 0)] * 3, [np.roll(AXIAL, at, 0) for at in range(3)]), "not parallel"),
        (slices_at([(0, 0, 0), (0, 0, 5), (0, 0, 60)]), "not evenly spaced"),
        (slices_at([(0, 0, 0), (9, 0, 5), (0, 0, 10)]), "not evenly spaced"),
        (slices_at([(0, 0, 0)] * 3), "not evenly spaced"),
        (
            slices_at([(0, 0, 0)])
            + slices_at([(0, 0, 0)], set=1, patient_table_position=(0, 0, 90)),
            "table moves",
        ),
    ],
)
def test_slices_that_make_no_volume_get_no_orientation(readouts, cause):
    scan = read(readouts)
    assert cause in scan.notes[0]
    assert written_volume(scan).header["sform_code"] == 0


def test_two_encodings_are_a_choice():
    readouts = lines(KSPACE[0]) + lines(KSPACE[1, :, 4:20], encoding_space_ref=1)
    with pytest.raises(InputError, match="--key with one of dataset/encoding0, dataset/encoding1"):
        read(readouts, encoding(SHAPE), encoding((16, 20)))
    chosen = read_scan("raw.h5", key="dataset/encoding1")
    np.testing.assert_array_equal(chosen.kspace[0], KSPACE[1, :, 4:20])
    with pytest.raises(InputError, match="no image of encoding 2"):
        read_scan("raw.h5", key="dataset/encoding2")


MULTIBAND = xsd.multibandType(
    spacing=[xsd.multibandSpacingType(dZ=[40])],
    deltaKz=0.5,
    multiband_factor=2,
    calibration=xsd.multibandCalibrationType.OTHER,
    calibration_encoding=0,
)
EVENLY = np.linspace(-0.5, 0.5, 24, dtype=np.float32)


def with_coordinates(coordinates):
    return [
        readout(KSPACE[0, ..., at], at, trajectory=np.stack(coordinates(at), 1, dtype=np.float32))
        for at in range(20)
    ]


@pytest.mark.parametrize(
    ("readouts", "protocol", "cause"),
    [
        (lines(KSPACE[0]), encoding(SHAPE, multiband=MULTIBAND), "multiband"),
        (lines(KSPACE[0], flags=[53]), encoding(SHAPE), "compressed"),
        (lines(KSPACE[0]), encoding((12, 20)), "span 24 samples.*header"),
        (lines(KSPACE[0]), encoding((24, 10)), "span 20 lines.*header"),
        (lines(KSPACE[0], encoding_space_ref=1), encoding(SHAPE), "no encoding 1"),
        (lines(KSPACE[0]) + lines(KSPACE[0, :1], slice=1), encoding(SHAPE), "number of coils"),
        (lines(KSPACE[0]) + lines(KSPACE[1], position=(0, 0, 5)), encoding(SHAPE), "same counters"),
        (lines(KSPACE[0]), encoding((60000, 60000)), "allowed"),
        (with_coordinates(lambda at: [np.sin(3 * EVENLY), 0 * EVENLY]), encoding(SHAPE), "ramp"),
    ],
)
def test_what_is_not_handled_is_refused_by_name(readouts, protocol, cause):
    with pytest.raises(InputError, match=cause):
        read(readouts, protocol)


def test_cartesian_coordinates_are_cartesian():
    scan = read(with_coordinates(lambda at: [EVENLY, 0 * EVENLY + at / 20 - 0.5]))
    np.testing.assert_array_equal(scan.kspace[0], KSPACE[0])


def test_a_noise_scan_alone_is_no_scan():
    with pytest.raises(NotAScanError, match="noise"):
        read(lines(KSPACE[0], flags=[NOISE]))


def test_counters_that_the_header_names_separate_images():
    user = lines(KSPACE[0], user=[0, 0]) + lines(KSPACE[1], user=[0, 1])
    averages = lines(KSPACE[0]) + lines(KSPACE[1], average=1)
    diffusion = xsd.sequenceParametersType(diffusionDimension=xsd.diffusionDimensionType.AVERAGE)
    scan = read(user, encoding(SHAPE, limits={"user_1": (0, 0, 1)}))
    np.testing.assert_array_equal(np.asarray(scan.kspace), KSPACE[:2])
    scan = read(averages, sequenceParameters=diffusion)
    np.testing.assert_array_equal(np.asarray(scan.kspace), KSPACE[:2])
    assert read(averages).notes == ()
    assert "20 readouts repeat" in read(user).notes[0]


def test_a_scan_that_stops_partway_says_what_is_missing(run):
    places = [(0, 0, 0), (0, 0, 2), (0, 0, 4)]
    readouts = slices_at(places) + slices_at(places, repetition=1)
    planned = encoding(SHAPE, limits={"slice": (0, 0, 2), "repetition": (0, 0, 1)})
    for kept, images, note in (
        (80, 3, "2 of the images of its 2 frames and 3 slices are missing"),
        (60, 3, "lists 2 repetitions, and it has readouts of 1"),
        (113, 6, "image 5 has only 0 to 12 of the header's 0 to 19"),
        (5, 1, "image 0 has only 0 to 4"),
    ):
        write_raw("raw.h5", readouts[:kept], planned)
        result = run("reconstruct raw.h5 -m zero-filled --json --force")
        assert note in result.stderr
        assert result.rows[0]["shape"][0] == images
        assert (result.rows[0]["psnr"] is None) or kept % 20 == 0


def test_readouts_of_zeros_are_not_samples():
    assert read(lines(KSPACE[0] * (np.arange(20) % 2))).acceleration == 2


def test_the_exact_zeros_of_a_box_are_samples():
    box = np.pad(np.ones((1, 12, 10)), ((0, 0), (6, 6), (5, 5)))
    kspace = to_kspace(box).round(5)
    assert not kspace.any((0, 1)).all()
    assert read(lines(kspace)).acceleration == 1


def test_sorting_takes_linear_time():
    def seconds(frames):
        table = np.zeros(64 * frames, READOUT)
        table["repetition"], table["steps"][:, 0] = np.divmod(np.arange(len(table)), 64)
        table["coils"], table["samples"], table["centre"] = 2, 8, 4
        protocol = Encoding((8, 64, 1), (0, 0, 0), (8, 64, 1), (0, 0, 0))
        started = time.thread_time()
        loaded = []

        def load(rows):
            loaded.append(len(rows))
            return np.ones((len(rows), 2, 8))

        scan = sort_readouts(table, load, lambda _: protocol)
        assert (len(scan), scan.acceleration) == (frames, 1)
        assert sum(loaded) < 200
        return time.thread_time() - started

    assert seconds(1000) < 25 * seconds(100)


@pytest.mark.parametrize(
    ("name", "shape", "is_oriented"),
    [
        ("oversampled_3d", (16, 16, 8), True),
        ("two_slabs", (16, 16, 16), True),
        ("bipolar", (64, 64, 1, 2), True),
        ("localiser", (64, 64, 3), False),
        ("uneven_gaps", (64, 64, 3), False),
    ],
)
def test_the_shared_cases(shared, name, shape, is_oriented):
    volume = written_volume(read_scan(shared / f"cases/ismrmrd/{name}.h5"))
    assert (volume.shape, volume.header["sform_code"] > 0) == (shape, is_oriented)
