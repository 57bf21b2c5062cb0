"""The default method on real raw data, by the measure of `benchmarks/real_scans.py`."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import BudgetSearch, MaskSettings, Scan
from parsrecon.networks.stages import gain_for_coils
from parsrecon.robustness.attack import Attacker
from tests.calibration.test_espirit import LINES, noisy_kspace
from tests.io.files import write_hdf5
from tests.samples import random_complex

BENCHMARK = runpy.run_path(Path(__file__).parents[2] / "benchmarks/real_scans.py")
cases, psnr, reference_of = (BENCHMARK[name] for name in ("cases", "psnr", "reference_of"))

# As that script measured BART 0.8, in the order of its cases.
BART_WITH_COILS = [
    33.33,
    30.55,
    34.9,
    31.65,
    38.09,
    35.51,
    44.68,
    40.12,
    34.13,
    31.38,
    35.33,
    31.72,
]
BART_WITH_ONE = [27.26, 23.65, 21.65, 24.27, 22.77]


def score(kspace, mask, method="parseval"):
    image = parsrecon.reconstruct(Scan.of_kspace((kspace * mask)[None]), method)[0]
    return psnr(image, reference_of(kspace))


def full_slice(shared, name):
    return parsrecon.read_scan(shared / f"real/{name}.h5").kspace[0]


def test_it_is_ahead_of_tuned_bart(shared):
    scores = [score(case.kspace, case.mask) for case in cases(shared)]
    with_coils, with_one = np.split(np.subtract(scores, BART_WITH_COILS + BART_WITH_ONE), [12])
    assert with_coils.mean() > 0.5 and with_coils.min() > 0
    assert with_one.mean() > 0.5 and with_one.min() > -0.7


def test_wavelet_is_level_with_tuned_bart(shared):
    scores = [score(case.kspace, case.mask, "wavelet") for case in list(cases(shared))[:12]]
    assert np.mean(scores) > np.mean(BART_WITH_COILS)


def test_it_fills_a_real_partial_fourier_gap(shared):
    kspace, kept = full_slice(shared, "test/brain_8coil"), np.arange(180) < 113
    assert score(kspace, kept) > score(kspace, kept, "zero-filled") + 2


MASKS = [
    MaskSettings("equispaced", 1 / 2),
    MaskSettings("random", 1 / 3),
    MaskSettings("radial", 1 / 4),
    MaskSettings("gaussian-lines", 1 / 5, phase_axis=0),
    MaskSettings("equispaced-fraction", 1 / 6),
    MaskSettings("poisson", 1 / 8),
    MaskSettings("gaussian", 1 / 10),
    MaskSettings("random", 1 / 10),
]


@pytest.mark.parametrize(
    ("name", "signal", "floor"),
    [
        ("test/brain_8coil", 1, 1),
        ("one_coil/test/heart", 1, 0),
        # The model card lists these as limits. The floors keep them from growing.
        pytest.param("one_coil/test/knee", 1, -1.5, marks=pytest.mark.slow),
        *(
            pytest.param(name, signal, -0.6, marks=pytest.mark.slow)
            for name in ("test/brain_8coil", "one_coil/test/knee")
            for signal in (0.1, 0)
        ),
    ],
)
def test_its_lead_over_zero_filling_under_eight_masks(shared, rng, name, signal, floor):
    kspace = full_slice(shared, name)
    # The corners of k-space hold little but the scan's own noise.
    noise = kspace[:, :12, :12].std() / 2**0.5 * random_complex(rng, *kspace.shape)
    kspace = signal * kspace + (1 - signal**2) ** 0.5 * noise
    leads = [
        score(kspace, mask) - score(kspace, mask, "zero-filled")
        for mask in (settings.draw(kspace.shape[1:]) for settings in MASKS)
    ]
    print(np.round(leads, 2))
    assert min(leads) >= floor


@pytest.mark.slow
@pytest.mark.parametrize("name", ["brain_16coil_4x", "brain_4coil_2x", "folded_brain_8coil_4x"])
def test_no_attack_through_the_calibration_beats_the_bound(shared, name):
    scan = next(case.scan for case in cases(shared) if case.name == name)
    searches = [BudgetSearch(1e-4, 30), BudgetSearch(1e-2, 30)]
    for found in Attacker(parsrecon.load_method(), searches).run(scan):
        print(name, found.budget, found.gain, found.magnitude_gain, found.gain_bound)
        assert found.noise_gain < found.gain < found.gain_bound


def test_wider_gaps_and_more_coils_get_more_gain():
    def gain(spacing, coils):
        return gain_for_coils(MaskSettings("equispaced", 1 / spacing).draw((64, 240)), coils)

    assert 4 < gain(1, 8) < gain(2, 8) < gain(4, 8) < gain(6, 8) <= 20
    assert gain(6, 2) < gain(6, 4) < gain(6, 16)


def test_the_command_says_what_it_chose_and_what_the_bound_covers(run):
    write_hdf5("coils.h5", kspace=noisy_kspace(0), mask=LINES)
    write_hdf5("one.h5", kspace=noisy_kspace(0, 1), mask=LINES)
    (row,) = run("reconstruct coils.h5 -o a.npy --json").rows
    text = run("reconstruct coils.h5 -o b.npy").stdout
    assert row["gain_bound"] > 4
    assert f"gain bound {row['gain_bound']:g} (chosen for this mask and 6 coils" in text
    assert "the error spares the calibration block" in text
    run(f"reconstruct coils.h5 -o c.npy --max-gain {row['gain_bound']}")
    assert np.array_equal(np.load("a.npy"), np.load("c.npy"))
    text = run("reconstruct one.h5 -o d.npy").stdout
    assert "gain bound 4\n" in text
    assert "for any error in the measured samples, if the mask is the same." in text
