import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import parsrecon
from parsrecon import MaskSettings, Scan, read_mask, read_scan, undersample
from parsrecon.data.measurement import measure
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.methods.grappa import Grappa
from parsrecon.operators.acquisition import Acquisition
from parsrecon.robustness.probe import Differentiator, Distance
from tests.io.twix_files import lines, protocol, write_twix
from tests.samples import coil_images, dft_matrix, heads, random_complex, to_kspace

GRAPPA = Grappa()


def regular(size, gap, offset=0, centre=8):
    mask = np.arange(size) % gap == offset
    mask[(size - centre + 1) // 2 :][:centre] = True
    return mask


def to_images(kspace):
    return dft_matrix(kspace.shape[-2]).conj() @ kspace @ dft_matrix(kspace.shape[-1]).conj()


def noisy_scan(rng, mask, coils=2, unacquired=None):
    clean = to_kspace(coil_images(1, coils, mask.shape))
    kspace = Stack.of(clean + 0.01 * random_complex(rng, *clean.shape))
    return Scan(kspace, Stack.of(mask[None]), unacquired=unacquired)


def problem(*arguments):
    return measure(noisy_scan(*arguments), 0, 0)


def plain_grappa(kspace, mask, first, stop):
    """One fit for each missing column, and one sum for each missing sample."""
    rows, taken, filled = kspace.shape[1], np.flatnonzero(mask), kspace.copy()

    def near(row, columns):
        return kspace[:, np.arange(row - 2, row + 3) % rows][..., columns].ravel()

    for column in np.flatnonzero(~mask):
        offsets = np.r_[taken[taken < column][-1:], taken[taken > column][:1]] - column
        places = [
            (row, at)
            for row in range(2, rows - 2)
            for at in range(first, stop)
            if first <= at + offsets.min() and at + offsets.max() < stop
        ]
        known = np.array([near(row, at + offsets) for row, at in places])
        sizes = np.linalg.norm(known, axis=1, keepdims=True)
        known, wanted = known / sizes, np.array([kspace[:, row, at] for row, at in places]) / sizes
        left, values, right = np.linalg.svd(known, full_matrices=False)
        penalty = 3 * np.mean(values[-(len(values) // 4) :] ** 2)
        kernel = (right.conj().T * values / (values**2 + penalty)) @ left.conj().T @ wanted
        for row in range(rows):
            filled[:, row, column] = near(row, column + offsets) @ kernel
    return filled


@pytest.mark.parametrize("turned", [False, True])
@pytest.mark.parametrize(
    "columns",
    ["#.#.#.#.########.#.#.#.#.", ".#..#..##########..#..#.", "#..#...#########.#...#..#"],
)
def test_it_matches_a_plain_loop(rng, columns, turned):
    mask = np.array([mark == "#" for mark in columns])
    kspace, acquisition = problem(rng, np.tile(mask, (14, 1)), 3)
    expected = to_images(
        plain_grappa(kspace[0], mask, columns.index("###"), columns.rindex("###") + 3)
    )
    if turned:
        kspace, expected = kspace.swapaxes(2, 3), expected.swapaxes(1, 2)
        acquisition = Acquisition(acquisition.mask.swapaxes(2, 3))
    np.testing.assert_allclose(GRAPPA.coil_images(kspace, acquisition)[0], expected, atol=1e-6)


def fixed_matrix(measured):
    """(coil, row, column, input): the coil images of each sample, with the weights held."""
    kspace, acquisition = measured
    acquisition.calibration = kspace
    places = np.argwhere(np.broadcast_to(measured.sampled, kspace.shape))
    inputs = np.zeros((len(places), *kspace.shape), complex)
    inputs[np.arange(len(places)), *places.T] = 1
    return np.stack([GRAPPA.coil_images(each, acquisition)[0] for each in inputs], -1)


def with_box(rows, columns):
    return regular(columns, 2, centre=0) | np.outer(
        regular(rows, 99, 98, rows * 2 // 3), regular(columns, 99, 98, columns // 2)
    )


def partial_lines():
    mask, padding = np.tile(regular(21, 2), (15, 1)), np.zeros((15, 21), bool)
    padding[:, [0, -1]] = padding[-2:, -3:] = padding[:2, :3] = True
    mask[:2] = mask[:, :4] = False
    return mask & ~padding, padding


@pytest.mark.parametrize(
    ("mask", "padding"),
    [
        (np.tile(regular(20, 3, 1), (11, 1)), None),
        (np.tile(regular(23, 4, 2), (12, 1)).T, None),
        partial_lines(),
        (with_box(20, 18), None),
    ],
)
def test_gain_and_g_factor_match_a_dense_matrix(rng, mask, padding):
    scan = noisy_scan(rng, mask, 2, padding)
    measured = measure(scan, 0, 0)
    gain, g_factor = GRAPPA.fixed_gain(scan, 0), GRAPPA.g_factor(scan, 0)
    images, matrix = GRAPPA.coil_images(*measured)[0], fixed_matrix(measured)
    largest = np.linalg.norm(matrix.reshape(-1, matrix.shape[-1]), 2)
    assert gain.is_exact == any(np.unique(mask, axis=at).shape[at] == 1 for at in (0, 1))
    assert 1.2 < largest <= gain.bound < largest * (1 + 1e-6 if gain.is_exact else 1.1)

    directions = images / np.linalg.norm(images, axis=0)
    noise = np.linalg.norm(np.einsum("crl,crli->rli", directions.conj(), matrix), axis=-1)
    acquired = (np.abs(to_kspace(images)).sum(0) > 1e-6).sum()
    full_noise, acceleration = np.sqrt(acquired / mask.size), acquired / mask.sum()
    np.testing.assert_allclose(g_factor, noise / full_noise / np.sqrt(acceleration), rtol=1e-6)


def test_the_bound_names_all_that_the_weights_read(rng):
    scan = noisy_scan(rng, np.tile(regular(24, 2), (100, 1)))
    assert "rows 16 to 83 of columns 8 to 16" in GRAPPA.fixed_gain(scan, 0).assumes[1]
    error = 1e3 * random_complex(rng, *scan.kspace.shape)
    error[..., 16:84, 8:17] = 0
    moved = replace(scan, kspace=Stack.of(scan.kspace[0] + error))
    assert GRAPPA.fixed_gain(moved, 0) == GRAPPA.fixed_gain(scan, 0)


def test_padding_and_a_partial_fourier_gap_stay_zero(rng):
    mask, padding = partial_lines()
    measured = problem(rng, mask, 2, padding)
    kspace = to_kspace(GRAPPA.coil_images(*measured))[0]
    expected = ~padding
    expected[:2] = expected[:, :4] = False
    np.testing.assert_array_equal(np.abs(kspace).sum(0) > 1e-6, expected)
    np.testing.assert_allclose(kspace * mask, measured.kspace[0], atol=1e-6)


def test_any_intensity_scale(rng):
    kspace, acquisition = problem(rng, np.tile(regular(20, 2), (13, 1)))
    kspace = kspace.astype(np.complex64)
    image = GRAPPA(kspace, acquisition)
    assert (image.shape, image.dtype) == ((1, 13, 20), np.complex64)
    for scale in (1e-20, 1e15):
        np.testing.assert_allclose(GRAPPA(kspace * scale, acquisition) / scale, image, atol=1e-5)
    assert not GRAPPA(0 * kspace, acquisition).any()
    assert np.array_equal(GRAPPA(kspace + (1 - acquisition.mask), acquisition), image)


def test_its_gradient_goes_through_the_calibration(rng):
    measured = problem(rng, np.tile(regular(20, 3), (13, 1)), 3)
    anchor, direction = rng.random((1, 13, 20)), random_complex(rng, *measured.kspace.shape)

    def distance(step):
        image = GRAPPA(*measured.with_kspace(measured.kspace + step * direction))
        return np.linalg.norm(image - anchor)

    found, gradient = Differentiator(GRAPPA)(measured, Distance(anchor, np.ones(anchor.shape)), 1.0)
    assert found == pytest.approx(distance(0), rel=1e-5)
    slope = (distance(1e-7) ** 2 - distance(-1e-7) ** 2) / 4e-7
    assert np.vdot(gradient, direction).real == pytest.approx(slope, rel=2e-3)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize(
    ("kind", "factor", "lead"),
    [
        ("equispaced", 2, 30),
        ("equispaced", 4, 10),
        ("equispaced-fraction", 3, 10),
        ("equispaced", 8, 1),
    ],
)
def test_it_beats_zero_filling(kind, factor, lead, axis):
    mask = MaskSettings(kind, 1 / factor, min(0.16, 1 / factor), phase_axis=axis)
    scan = undersample(Scan.of_images(coil_images(1, 12, (128, 128))), mask)
    plain, better = (
        parsrecon.score(parsrecon.reconstruct(scan, name), scan.reference).psnr
        for name in ("zero-filled", "grappa")
    )
    assert better > plain + lead


@pytest.mark.parametrize("axes", [(0, 1), (1, 0)])
def test_the_calibration_region_may_be_a_box(axes):
    scan = undersample(
        Scan.of_images(coil_images(1, 8, (48, 48))), with_box(48, 48).transpose(axes)
    )
    assert parsrecon.score(parsrecon.reconstruct(scan, "grappa"), scan.reference).psnr > 38


@pytest.mark.parametrize("coils", [1, 3])
def test_a_full_scan_passes_through(coils):
    scan = Scan.of_images(coil_images(2, coils))
    np.testing.assert_allclose(parsrecon.reconstruct(scan, "grappa"), heads(2), atol=1e-5)
    assert GRAPPA.fixed_gain(scan, 0)[:2] == (1, True)
    np.testing.assert_allclose(GRAPPA.g_factor(scan, 0)[heads(2)[0] > 0], 1, rtol=1e-5)


@pytest.mark.parametrize("device", ["numpy", "cpu"])
def test_a_separate_reference_scan_serves_frames_with_their_own_offsets(tmp_path, device):
    kspace = to_kspace(coil_images(1, 8, (48, 48)))[0]
    readouts = lines(0.3j * kspace[:, 8:40], "PATREFSCAN", chosen=slice(12, 36))
    for frame in (0, 1):
        readouts += lines(kspace, chosen=slice(frame, None, 2), Rep=frame)
    header = protocol(48, 48, {"sPat.ucRefScanMode": "0x4"})
    scan = read_scan(write_twix(tmp_path / "meas.dat", (header, readouts)))
    images = parsrecon.reconstruct(scan, "grappa", device=device)
    assert parsrecon.score(images, heads(1, (48, 48))[[0, 0]]).psnr > 38
    assert "the reference scan is the same" in GRAPPA.fixed_gain(scan, 1).assumes


@pytest.mark.parametrize(
    ("coils", "mask", "cause"),
    [
        (4, MaskSettings("random"), "evenly spaced lines.*--kind equispaced"),
        (4, MaskSettings("poisson"), "whole lines.*--kind equispaced"),
        (4, MaskSettings("radial"), "whole lines"),
        (4, MaskSettings("gaussian", 0.9), "whole lines"),
        (4, np.outer(regular(48, 2), regular(64, 2)), "whole lines"),
        (1, MaskSettings("equispaced", 0.5), "several coils"),
        (4, regular(64, 4, 1, 3), "6 calibration lines .* it has 3"),
        (4, regular(64, 2, 1, 0), "it has 0"),
    ],
)
def test_other_scans_are_refused(coils, mask, cause):
    scan = undersample(Scan.of_images(coil_images(1, coils, (48, 64))), mask)
    with pytest.raises(InputError, match=cause):
        parsrecon.reconstruct(scan, "grappa")


def test_a_trajectory_is_refused(run):
    parsrecon.write_scan("full.h5", Scan.of_images(coil_images(1, 2, (24, 24))))
    run("undersample full.h5 --trajectory radial --spokes 8 -o radial.h5")
    assert "grappa" in run("reconstruct radial.h5 -m grappa", status=1).stderr
    for call in (GRAPPA.fixed_gain, GRAPPA.g_factor):
        with pytest.raises(InputError, match="grappa"):
            call(read_scan("radial.h5"), 0)


def test_a_blank_slice_stays_blank():
    scan = undersample(Scan.of_images(coil_images(2, 4)), regular(40, 2))
    kspace = Stack.of(np.asarray(scan.kspace) * np.array([0, 1], np.float32)[:, None, None, None])
    for masks in (scan.masks, None):
        images = parsrecon.reconstruct(replace(scan, kspace=kspace, masks=masks), "grappa")
        assert not images[0].any() and images[1].any()


def test_lipschitz_gives_the_exact_gain(run):
    scan = undersample(Scan.of_images(coil_images(1, 4, (24, 32))), regular(32, 2), noise=0.02)
    parsrecon.write_scan("scan.h5", scan)
    gain = GRAPPA.fixed_gain(scan, 0)
    (row,) = run("lipschitz -m grappa --scan scan.h5 --steps 3 --json").rows
    assert row["exact_gain"] == row["gain_bound"] == row["scan_gain_bound"] == gain.bound
    assert row["bound_assumes"] == gain.assumes
    assert row["gain"] > row["noise_gain"]
    assert "add --scan" in run("lipschitz -m grappa").stdout

    command = [sys.executable, "-X", "importtime", "-m", "parsrecon", "reconstruct", "scan.h5"]
    done = subprocess.run([*command, "-m", "grappa"], capture_output=True, text=True, check=True)
    assert " tensorflow\n" not in done.stderr


def test_quality_on_a_real_scan(shared):
    scan = read_scan(shared / "val/brain_7coil.h5")
    scan = undersample(scan, read_mask(shared / "masks/equispaced_216.npy"))
    assert parsrecon.score(parsrecon.reconstruct(scan, "grappa"), scan.reference).psnr > 30


@pytest.mark.slow
def test_an_audit_gives_its_exact_g_factor(rng):
    scan = noisy_scan(rng, np.broadcast_to(regular(40, 2, centre=12), (48, 40)), 4)
    audit = parsrecon.audit(scan, "grappa", parsrecon.BudgetSearch(steps=1))
    exact = GRAPPA.g_factor(scan, 0) * np.sqrt(scan.acceleration)
    np.testing.assert_array_equal(audit.local.noise_map, exact)
