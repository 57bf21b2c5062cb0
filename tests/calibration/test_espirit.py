"""The soft calibration: its maps, its continuity, and the bound of the command that uses it."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import parsrecon
from parsrecon import Scan
from parsrecon.backend.runtime import tensorflow
from parsrecon.calibration import espirit
from parsrecon.calibration.block import calibration_block
from parsrecon.calibration.espirit import estimate_sensitivities
from parsrecon.data.measurement import measure
from parsrecon.operators.fourier import fft2c
from parsrecon.robustness.probe import Differentiator, Probe
from parsrecon.simulation.synthetic import loop_coils
from tests.calibration.test_coils import bart, needs_bart
from tests.io.files import write_hdf5
from tests.samples import coil_images, heads, random_complex, to_kspace

SHAPE = (56, 48)
LINES = (np.arange(48) % 3 == 0) | (np.abs(np.arange(48) - 24) < 8)


def agreement(maps, others):
    """1 where two unit vectors differ only in phase."""
    return np.abs(np.sum(maps.conj() * others, 0))


def noisy_kspace(seed, coils=6):
    images = coil_images(1, coils, SHAPE, seed)
    noise = 0.003 * random_complex(np.random.default_rng(seed), *images.shape)
    return to_kspace(images + noise) * LINES


def folded_scan():
    """A head that is wider than the view, and its root-sum-of-squares."""
    images = heads(1, (96, 128))[0] * loop_coils(8, (96, 128), np.random.default_rng(1))
    folded = images[..., 28:100].copy()
    folded[..., :28] += images[..., 100:]
    folded[..., -28:] += images[..., :28]
    lines = (np.arange(72) % 3 == 0) | (np.abs(np.arange(72) - 36) < 11)
    return Scan.of_kspace(fft2c(folded)[None], lines), np.linalg.norm(folded, axis=0)[None]


@pytest.mark.parametrize("shape", [(64, 64), (75, 53), (40, 30)])
def test_the_first_set_is_the_true_maps_and_the_others_are_empty(shape):
    images, head = coil_images(1, 5, shape), heads(1, shape)[0]
    first, *others = parsrecon.calibrate(Scan.of_images(images)).maps[0]
    assert (agreement(first, images[0])[head > 0.1] / head[head > 0.1]).min() > 0.995
    assert np.linalg.norm(others, axis=(0, 1))[head > 0.1].mean() < 0.02


@given(st.integers(2, 9), st.tuples(st.integers(6, 70), st.integers(6, 70)), st.integers(0, 999))
def test_any_data_gives_maps_of_norm_one_at_most(coils, shape, seed):
    rng = np.random.default_rng(seed)
    kspace = random_complex(rng, 1, coils, *shape) * (rng.random((coils, 1, 1)) < 0.8)
    kspace *= 10.0 ** rng.integers(-20, 15) * (rng.random(shape) < rng.choice([0.02, 1]))
    block = calibration_block(np.ones(shape, bool))
    maps = (
        estimate_sensitivities(block.of(kspace).astype(np.complex64), block, kspace.shape[2:])
        .maps[0]
        .astype(complex)
    )
    assert np.linalg.norm(maps, 2, (0, 1)).max() <= 1


@needs_bart
def test_it_agrees_with_bart_on_real_coils(run, shared):
    scan = parsrecon.read_scan(shared / "val/brain_7coil.h5")
    parsrecon.write_scan("k.cfl", scan)
    bart("ecalib -m1 k maps")
    theirs, ours = (
        parsrecon.with_maps(scan, "maps.cfl").maps[0][0],
        parsrecon.calibrate(scan).maps[0][0],
    )
    assert agreement(ours, theirs)[scan.reference[0] > 0.1 * scan.reference[0].max()].min() > 0.99


@pytest.mark.parametrize("method", ["parseval", "wavelet", "tv", "sense"])
def test_the_later_sets_unfold_a_folded_head(method):
    scan, truth = folded_scan()
    one_set = parsrecon.with_maps(scan, parsrecon.calibrate(scan).maps[0][0])
    one, two = (
        parsrecon.score(parsrecon.reconstruct(s, method), truth).psnr for s in (one_set, scan)
    )
    assert two > one + 3


@needs_bart
def test_bart_and_parsrecon_use_each_others_sets(run):
    scan, truth = folded_scan()
    parsrecon.write_scan("k.cfl", scan)
    psnr = {}
    for sets in (1, 2):
        bart(f"ecalib -m{sets} k theirs")
        run(f"reconstruct k.cfl --maps theirs.cfl -o {sets}.npy")
        psnr[sets] = parsrecon.score(np.load(f"{sets}.npy"), truth).psnr
    assert psnr[2] > psnr[1] + 3
    run("calibrate k.cfl -o ours.cfl")
    for line in ("pics -S -i60 -R W:3:0:0.001 k ours x", "fmac -s 16 x ours z", "rss 8 z image"):
        bart(line)
    assert parsrecon.score(parsrecon.read_scan("image.cfl").truth, truth).psnr > psnr[1] + 3


@pytest.mark.parametrize("name", ["maps.h5", "maps.cfl"])
def test_saved_maps_give_the_same_image_and_a_bound_for_every_error(run, name):
    write_hdf5("k.h5", kspace=np.concatenate([noisy_kspace(0), noisy_kspace(1)]), mask=LINES)
    run(f"calibrate k.h5 -o {name}")
    (own,) = run("reconstruct k.h5 --complex -o own.npy --json").rows
    (given,) = run(f"reconstruct k.h5 --complex --maps {name} -o given.npy --json").rows
    np.testing.assert_allclose(np.load("given.npy"), np.load("own.npy"), atol=1e-5)
    assert (
        "the error spares the calibration block, the central 32×15 samples" in own["bound_assumes"]
    )
    assert "block" not in " ".join(given["bound_assumes"])
    assert "not a scan" in run(f"reconstruct {name}", status=1).stderr


def test_the_smooth_phase_goes_into_the_maps_and_comes_back_with_given_ones():
    scan, tissue = Scan.of_kspace(noisy_kspace(0), LINES), heads(1, SHAPE) > 0.1
    image = parsrecon.reconstruct(scan, keep_complex=True)
    np.testing.assert_allclose(image[tissue], parsrecon.reconstruct(scan)[tissue], atol=0.06)
    turned = parsrecon.with_maps(Scan.of_kspace(np.exp(0.3j) * noisy_kspace(0), LINES), scan)
    phase = np.angle(np.vdot(image, parsrecon.reconstruct(turned, keep_complex=True)))
    assert phase == pytest.approx(0.3, abs=0.01)


def test_maps_depend_on_the_block_alone(rng):
    measured = measure(Scan.of_kspace(noisy_kspace(0), LINES), 0)
    coils, change = measured.acquisition.sensitivities, random_complex(rng, *measured.kspace.shape)
    coils.block.of(change)[:] = 0
    again = measured.with_kspace((measured.kspace + change).astype(np.complex64))
    assert np.array_equal(again.acquisition.sensitivities.maps, coils.maps)


def test_a_product_summed_by_lag_needs_no_product(rng):
    left, right = random_complex(rng, 2, 3 * 4 * 5, 7)
    expected = np.zeros((5, 7, 5, 5), complex)
    for (a, b), (c, d) in itertools.product(np.ndindex(3, 4), repeat=2):
        pair = left.reshape(3, 4, 5, 7)[a, b] @ right.reshape(3, 4, 5, 7)[c, d].conj().T
        expected[a - c + 2, b - d + 3] += pair / 12
    np.testing.assert_allclose(espirit._product_by_lag(left, right, [3, 4]), expected, atol=1e-12)
    np.testing.assert_allclose(espirit._by_lag(left @ right.conj().T, [3, 4]), expected, atol=1e-12)


def test_both_back_ends_give_the_same_maps():
    kspace, block = noisy_kspace(0), calibration_block(np.broadcast_to(LINES, SHAPE))
    on_numpy, on_tensorflow = (
        estimate_sensitivities(block.of(data), block, kspace.shape[2:]).maps
        for data in (kspace, tensorflow().constant(kspace))
    )
    np.testing.assert_allclose(on_tensorflow, on_numpy, atol=1e-3)


@pytest.mark.parametrize("name", ["parseval,max-gain=1.5", "sense,iterations=3"])
def test_an_attacks_gradient_goes_through_the_calibration(rng, name):
    method = parsrecon.load_method(name)
    probe = Probe(Differentiator(method), measure(Scan.of_kspace(noisy_kspace(0, 3), LINES), 0))
    start = probe.noise(0.02, rng)
    _, gradient = probe.ascent(start, 1.0)
    _, with_fixed_maps = probe.with_fixed_maps().ascent(start, 1.0)
    # Along this direction, a gradient that held the maps fixed would be most wrong.
    direction = (gradient - with_fixed_maps).astype(complex)
    ahead, behind = (
        np.linalg.norm(probe.change(start + h * direction)) ** 2 for h in (1e-5, -1e-5)
    )
    slope = (ahead - behind) / 4e-5
    assert np.vdot(gradient, direction).real == pytest.approx(slope, rel=0.02)
    assert np.vdot(with_fixed_maps, direction).real != pytest.approx(slope, rel=0.2)


def steepest_step(run, first, second, mask, options=""):
    """Bisect between two files for the largest gain of the whole command, and give its bound."""

    def command(share):
        kspace = (first + share * (second - first)).astype(np.complex64)
        write_hdf5("k.h5", kspace=kspace, mask=mask)
        (row,) = run(f"reconstruct k.h5 -o x.npy --force --json {options}").rows
        return share, kspace, np.load("x.npy"), row["gain_bound"]

    def gain(low, high):
        return np.linalg.norm(high[2] - low[2]) / np.linalg.norm(high[1] - low[1])

    low, high, gains = command(0), command(1), []
    while np.linalg.norm(high[1] - low[1]) > 1e-5 * np.linalg.norm(first):
        middle = command((low[0] + high[0]) / 2)
        low, high = max((low, middle), (middle, high), key=lambda pair: gain(*pair))
        gains.append(gain(low, high))
    return max(gains), low[3]


def with_block_changed(kspace, mask, other):
    changed, block = kspace.copy(), calibration_block(np.broadcast_to(mask, kspace.shape[-2:]))
    block.of(changed)[:] = block.of(other)
    return changed


@pytest.mark.parametrize("options", ["", "--max-gain 4 --complex"])
def test_the_steepest_step_between_two_files_is_below_the_bound(run, options):
    first = noisy_kspace(0)
    gain, bound = steepest_step(
        run, first, with_block_changed(first, LINES, noisy_kspace(1)), LINES, options
    )
    assert 0.5 < gain < bound


@pytest.mark.parametrize("name", ["train/brain_16coil", "test/folded_brain_8coil"])
def test_the_steepest_step_on_a_real_scan_is_below_the_bound(run, shared, rng, name):
    mask = np.load(shared / f"real/masks/{name.split('/')[1]}_4x.npy") != 0
    first = parsrecon.read_scan(shared / f"real/{name}.h5").kspace[0][None] * mask
    noise = random_complex(rng, *first.shape) * 0.1 * np.abs(first).mean()
    gain, bound = steepest_step(
        run, first, with_block_changed(first, mask, first + 30 * noise), mask
    )
    assert 0.3 < gain < bound
