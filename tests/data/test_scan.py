"""Scans made from arrays, and what a scan knows of its samples."""

import numpy as np
import pytest

import parsrecon
from parsrecon import BudgetSearch, Scan
from parsrecon.data.measurement import measure
from parsrecon.errors import InputError, SettingError
from parsrecon.operators.fourier import fft2c
from tests.io.files import write_hdf5
from tests.samples import coil_images, heads, to_kspace

LINES = (np.arange(40) % 2 == 0) | (np.abs(np.arange(40) - 20) < 7)


@pytest.mark.parametrize("coils", [1, 4])
def test_arrays_give_what_their_file_gives(run, coils):
    kspace = to_kspace(coil_images(2, coils))[:, 0 if coils == 1 else slice(None)]
    write_hdf5("k.h5", kspace=kspace * LINES, mask=LINES)
    run("reconstruct k.h5 -o x.npy")
    for scan in (Scan.of_kspace(kspace, LINES), Scan.of_kspace(kspace * LINES)):
        np.testing.assert_allclose(parsrecon.reconstruct(scan), np.load("x.npy"), atol=1e-6)


def test_every_call_takes_a_scan_of_arrays(run):
    images = coil_images(2, 4)
    full = Scan.of_kspace(to_kspace(images), maps=images[0])
    scan = parsrecon.compress(parsrecon.undersample(full, LINES), 3)
    parsrecon.write_scan("k.h5", scan)
    images = parsrecon.reconstruct(scan, "sense")
    np.testing.assert_allclose(
        parsrecon.reconstruct(parsrecon.read_scan("k.h5"), "sense"), images, atol=1e-6
    )
    assert parsrecon.score(images[:1], heads(1)).psnr > 30
    audit = parsrecon.audit(scan, "zero-filled", BudgetSearch(steps=1))
    assert parsrecon.replay(scan, audit.worst, "sense").gain > 0


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.ones((8, 8)),), "has the axes"),
        ((np.full((1, 8, 8), np.nan),), "NaN"),
        ((np.ones((1, 8, 8)), np.ones(7)), "does not fit"),
        ((np.ones((1, 2, 8, 8)), None, np.ones((3, 8, 8))), "do not fit"),
        ((np.ones((3, 2, 8, 8)), None, np.ones((2, 2, 8, 8))), "do not fit"),
    ],
)
def test_wrong_arrays_are_named(arguments, cause):
    with pytest.raises(InputError, match=cause):
        Scan.of_kspace(*arguments)


def test_a_step_between_slices_is_refused():
    with pytest.raises(SettingError, match="no step"):
        Scan.of_images(heads(4)).select(slice(0, 4, 2))


def test_every_slice_counts_in_whether_a_scan_is_full(run):
    kspace = to_kspace(heads(3)) + 1e-3
    kspace[[0, 2]] *= LINES
    write_hdf5("k.h5", kspace=kspace)
    (row,) = run("reconstruct k.h5 -m zero-filled --json").rows
    assert row["acceleration"] == pytest.approx(3 / (1 + 2 * LINES.mean()))
    assert row["psnr"] is None


@pytest.mark.parametrize("coils", [1, 4])
@pytest.mark.parametrize("kept", [np.arange(64) < 40, (np.arange(64) >= 20)[:, None]])
def test_a_partial_fourier_gap_is_filled_and_not_scored(run, coils, kept):
    write_hdf5("k.h5", kspace=to_kspace(coil_images(1, coils, (64, 64))) * kept)
    psnr = {}
    for method in ("zero-filled", "parseval"):
        assert run(f"reconstruct k.h5 -m {method} -o {method}.npy --json").rows[0]["psnr"] is None
        psnr[method] = parsrecon.score(np.load(f"{method}.npy"), heads(1, (64, 64))).psnr
    assert psnr["parseval"] > psnr["zero-filled"] + 2


def test_padding_and_a_shutter_stay_zero_beside_a_filled_gap():
    down, across = np.ogrid[-32:32, -32:32]
    inside, gap = np.hypot(down, across) < 26, np.broadcast_to(across > 10, (64, 64))
    scan = Scan.of_kspace(to_kspace(coil_images(1, 1, (64, 64))) * (inside & ~gap))
    sampling = measure(scan, 0).acquisition.sampling
    assert np.array_equal(sampling.measured[0, 0], inside & ~gap)
    assert np.array_equal(sampling.known[0, 0], ~(inside & gap))
    result = np.abs(fft2c(parsrecon.reconstruct(scan, keep_complex=True)[0]))
    assert result[~inside].max() < 1e-5 < 1e-3 < result[inside & gap].mean()


def test_even_padding_is_no_gap():
    scan = Scan.of_kspace(np.pad(to_kspace(heads(1)) + 1e-3, ((0, 0), (8, 8), (7, 6))))
    assert scan.truth is not None
    assert not scan.partial_fourier_gap.any()
