import numpy as np
import pytest
from ismrmrd import xsd

import parsrecon
from parsrecon import read_scan
from parsrecon.errors import InputError
from tests.io import twix_files
from tests.io.checks import traced_peak
from tests.io.raw_files import NOISE, encoding, readout, write_raw
from tests.samples import coil_images, dft_matrix, heads, random_complex, to_kspace

SIZE = 32
SHAPE = (SIZE, SIZE)
HEADS, IMAGES = heads(4, SHAPE), coil_images(4, 3, SHAPE)


def spokes(count=50, first=0):
    """(readout, sample, 2), in cells."""
    angles = 1.941611 * np.arange(first, first + count)
    along = np.arange(-SIZE, SIZE) / 2
    return along[:, None] * np.stack([np.cos(angles), np.sin(angles)], -1)[:, None]


def spiral(arms=4):
    radii = np.linspace(0, SIZE / 2, 400)
    points = radii * np.exp(2j * np.pi * (radii + np.arange(arms)[:, None]) / arms)
    return np.stack([points.real, points.imag], -1)


def samples_of(images, points):
    """(coil, readout, sample), by the explicit sum."""
    rows, columns = (
        np.exp(-2j * np.pi * points[..., at, None] * (np.arange(SIZE) - SIZE // 2) / SIZE)
        for at in (0, 1)
    )
    return np.einsum("cxy,rsx,rsy->crs", images, rows, columns, optimize=True) / SIZE


def readouts(values, stored, **fields):
    return [
        readout(values[:, at], at, trajectory=np.float32(stored[at]), **fields)
        for at in range(len(stored))
    ]


def with_column(points, values):
    return np.concatenate([points, np.broadcast_to(values, points.shape[:2])[..., None]], -1)


def protocol(matrix=SHAPE, recon=None, kind="radial", view=None):
    made = encoding(matrix, recon)
    made.trajectory = xsd.trajectoryType(kind)
    if view:
        made.encodedSpace.fieldOfView_mm.x, made.encodedSpace.fieldOfView_mm.y = view
    return made


@pytest.fixture
def read(tmp_path):
    def write_and_read(rows, header=None, **options):
        return read_scan(write_raw(tmp_path / "raw.h5", rows, header or protocol()), **options)

    return write_and_read


def assert_heads(scan, expected=HEADS[:1]):
    """Up to the corners of k-space, which no spoke reaches."""
    images = parsrecon.reconstruct(scan, "sense")
    assert parsrecon.score(images, expected).psnr > 23


@pytest.mark.parametrize("unit", [1, 1 / SIZE, 2 * np.pi / SIZE])
@pytest.mark.parametrize(("kind", "points"), [("radial", spokes()), ("spiral", spiral())])
def test_each_unit_gives_the_same_scan(read, kind, points, unit):
    values = samples_of(IMAGES[0], points)
    scan = read(readouts(values, unit * points), protocol(kind=kind))
    np.testing.assert_allclose(scan.trajectories[0], points, atol=1e-5)
    np.testing.assert_allclose(scan.kspace[0], values, atol=1e-5)
    assert (scan.grid, scan.geometry.spacing, scan.notes) == (SHAPE, (2, 2, 2), ())
    if unit == 1:
        assert_heads(scan)


@pytest.mark.parametrize(
    ("header", "unit", "grid"),
    [
        (protocol((64, 32), SHAPE), 1 / SIZE, (64, 32)),
        (protocol((64, 32), SHAPE), 1, SHAPE),
        (protocol((64, 64), SHAPE), 2, (64, 64)),
        (protocol((64, 50), SHAPE, view=(128, 64)), 2, (64, 64)),
        (protocol((64, 50), SHAPE, view=(128, 64)), 1 / SIZE, SHAPE),
        (protocol((32, 50), SHAPE, view=(64, 64)), 1, SHAPE),
        (protocol(kind="cartesian"), 1, SHAPE),
        (protocol(kind="other"), 1, SHAPE),
    ],
)
def test_the_grid_is_the_matrix_that_the_trajectory_fills(read, header, unit, grid):
    scan = read(readouts(samples_of(IMAGES[0], spokes()), unit * spokes()), header)
    assert (scan.grid, scan.image_shape, scan.geometry.spacing) == (grid, SHAPE, (2, 2, 2))
    np.testing.assert_allclose(scan.trajectories[0], spokes() * grid / SIZE, atol=1e-5)
    np.testing.assert_allclose(np.dot(scan.geometry.sform, [16, 16, 0, 1]), [0, 0, 0, 1])
    # The transform is orthonormal on the whole grid.
    assert_heads(scan, HEADS[:1] * np.sqrt(np.prod(grid)) / SIZE)


def test_a_shape_overrides_the_header(read):
    scan = read(readouts(samples_of(IMAGES[0], spokes()), spokes()), shape=(64, 64))
    assert (scan.image_shape, scan.geometry.spacing) == ((64, 64), (1, 1, 2))


def test_weights_discarded_samples_and_noise(read, rng):
    points, ends = spokes(), ((0, 0), (3, 2), (0, 0))
    weights = np.linalg.norm(points, axis=-1) + 0.125
    values = samples_of(IMAGES[0], points)
    rows = readouts(
        np.pad(values, (ends[0], *ends[:2]), constant_values=99),
        np.pad(with_column(points, weights), ends, constant_values=99),
        discard_pre=3,
        discard_post=2,
    )
    noise = readout(random_complex(rng, 3, 200), flags=[NOISE])
    scan = read([noise, *rows], whiten=False)
    np.testing.assert_allclose(scan.density_weights[0], weights, rtol=1e-6)
    np.testing.assert_allclose(scan.kspace[0], values, atol=1e-5)
    np.testing.assert_array_equal(scan.noise, noise.data)
    assert read([noise, *rows]).mixing is not None
    assert read(readouts(values, with_column(points, 0))).density_weights is None


def test_repetitions_have_their_own_spokes_and_slices_go_by_position(read):
    rows = []
    for at, count in enumerate([50, 50, 44, 44]):
        points = spokes(count, 50 * at)
        place = {"repetition": at // 2, "slice": 1 - at % 2, "position": (0, 0, 5 * (at % 2))}
        rows += readouts(samples_of(IMAGES[at], points), points, **place)
    scan = read(rows)
    assert (scan.geometry.frames, scan.geometry.spacing[2], scan.masks[3].sum()) == (2, 5, 44 * 64)
    assert_heads(scan, HEADS)


@pytest.mark.parametrize("has_counters", [True, False])
def test_a_stack_of_stars_becomes_slices(read, has_counters):
    slices = [samples_of(image, spokes()) for image in IMAGES]
    planes, rows = np.tensordot(dft_matrix(6)[:, 1:5], slices, 1), []
    for at in (3, 0, 5, 1, 2, 4):
        stored = spokes() if has_counters else with_column(spokes(), at - 3)
        rows += readouts(planes[at], stored, kspace_encode_step_2=at * has_counters)
    scan = read(rows, protocol((*SHAPE, 6), (*SHAPE, 4)))
    np.testing.assert_allclose(np.asarray(scan.kspace), slices, atol=1e-5)
    assert scan.geometry.sform[2] == [0, 0, 2, -4]


@pytest.mark.parametrize("kind", ["cartesian", "other"])
def test_the_coordinates_of_a_grid_stay_cartesian(read, kind):
    points = np.stack(np.meshgrid(*2 * [np.arange(SIZE) - SIZE // 2]), -1)
    kspace = to_kspace(IMAGES[0])
    scan = read(readouts(kspace.swapaxes(1, 2), points), protocol(kind=kind))
    assert scan.is_cartesian
    np.testing.assert_array_equal(scan.kspace[0], kspace)
    uncounted = readouts(kspace.swapaxes(1, 2), points, kspace_encode_step_1=0)
    assert_heads(read(uncounted, protocol(kind=kind)))


VALUES = samples_of(IMAGES[0], spokes())


TILTS = np.linspace(0, 1.5, 50)[:, None]
HALF_BALL = with_column(
    spokes() * np.cos(TILTS)[..., None], np.linalg.norm(spokes(), axis=-1) * np.sin(TILTS)
)


def stack(*planes):
    return [
        row for at, points in planes for row in readouts(VALUES, points, kspace_encode_step_2=at)
    ]


@pytest.mark.parametrize(
    ("rows", "kind", "cause"),
    [
        (readouts(VALUES, spokes()), "epi", "EPI"),
        (readouts(VALUES, spokes()[..., :0]), "radial", "'radial'.*--trajectory"),
        (readouts(VALUES, spokes()[..., :1]), "radial", "1 columns"),
        (readouts(VALUES, spokes() / 8), "radial", "ambiguous"),
        (readouts(VALUES, spokes() * 15), "radial", "does not fit its header"),
        (readouts(VALUES, spokes() * np.nan), "radial", "NaN"),
        (readouts(VALUES, np.roll(spokes(), 32, 1)), "radial", "do not fit"),
        (readouts(VALUES, with_column(spokes(), spokes()[::-1, :, 0])), "radial", "3-D"),
        (
            readouts(VALUES, spokes()) + readouts(VALUES, spokes(), position=(0, 0, 9)),
            "radial",
            "slices",
        ),
        (readouts(VALUES, HALF_BALL), "radial", "3-D"),
        (stack((0, spokes()), (2, spokes())), "radial", "undersampled"),
        (stack((1, spokes()), (2, spokes(first=50))), "radial", "different trajectories"),
    ],
)
def test_what_is_not_handled_is_refused_by_name(read, rows, kind, cause):
    with pytest.raises(InputError, match=cause):
        read(rows, protocol((*SHAPE, 4), kind=kind))


@pytest.mark.parametrize(
    ("settings", "frames"),
    [({"sKSpace.ucTrajectory": "0x2"}, 2), ({"tSequenceFileName": '"pulseq"'}, 1)],
)
def test_a_siemens_file_takes_a_given_trajectory(run, settings, frames):
    rows = [
        twix_files.readout(values, Lin=at, Rep=frame)
        for frame in range(frames)
        for at, values in enumerate(samples_of(IMAGES[frame], spokes()).swapaxes(0, 1))
    ]
    twix_files.write_twix("meas.dat", (twix_files.protocol(*SHAPE, settings), rows))
    assert "--trajectory" in run("info meas.dat", status=1).stderr
    np.save("short.npy", spokes(49))
    assert "does not fit" in run("info meas.dat --trajectory short.npy", status=1).stderr
    for points in (spokes(), with_column(spokes(), 0).T):
        np.save("spokes.npy", points)
        assert_heads(read_scan("meas.dat", trajectory="spokes.npy"), HEADS[:frames])


def test_memory_does_not_grow_with_the_samples_of_more_slices(tmp_path, rng):
    points, peaks = np.repeat(spokes(8), 32, 1), []
    values = random_complex(rng, 16, *points.shape[:2])
    for slices in (12, 48):
        rows = [row for at in range(slices) for row in readouts(values, points, slice=at)]
        path = write_raw(tmp_path / f"{slices}.h5", rows, protocol())
        with traced_peak() as peak:
            assert sum(1 for _ in read_scan(path).kspace) == slices
        peaks.append(peak.bytes)
    assert peaks[1] < 1.2 * peaks[0]
