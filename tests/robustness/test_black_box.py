"""The attack on a method that has no gradient, against the attack that has it."""

from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import BudgetSearch, Scan, load_method
from parsrecon.errors import InputError
from parsrecon.robustness import black_box as black_box_module
from parsrecon.robustness.attack import Attacker, Objective
from tests.io.files import write_hdf5
from tests.methods.test_programs import PICS, needs_bart, python
from tests.robustness.test_attack import Weighting
from tests.samples import coil_images, heads

MAGNITUDE = Objective("magnitude")
REAL_MASKS = ["brain_4coil_3x", "brain_8coil_4x", "folded_brain_8coil_4x"]


@pytest.fixture
def surrogates(monkeypatch):
    """Call it to choose them, since each takes seconds to compile."""
    return lambda *names: monkeypatch.setattr(black_box_module, "SURROGATES", names)


def black_box(method):
    method.is_differentiable = False
    return method


def real_scan(shared, mask):
    full = parsrecon.read_scan(shared / f"real/test/{mask.rpartition('_')[0]}.h5")
    return parsrecon.undersample(full, np.load(shared / f"real/masks/{mask}.npy"))


def phantom_scan():
    """Its maps are held fixed, as their gradient takes long to trace."""
    lines = (np.arange(40) % 3 == 0) | (abs(np.arange(40) - 20) < 5)
    return parsrecon.calibrate(parsrecon.undersample(Scan.of_images(coil_images(1, 4)), lines))


def check_bart(scan, steps):
    (found,) = parsrecon.attack(scan, PICS, BudgetSearch(steps=steps), objective=MAGNITUDE)
    print(f"BART: {found.magnitude_gain:.2f}, noise {found.magnitude_noise_gain:.2f}")
    print(f"  complex: {found.gain:.2f}, noise {found.noise_gain:.2f}")
    assert found.magnitude_gain > 3 * found.magnitude_noise_gain
    assert found.gain > 3 * found.noise_gain
    assert (found.is_black_box, found.gradient_steps) == (True, 0)
    assert steps < found.queries <= steps + 13


def check_wavelet(scan, steps):
    methods = load_method("wavelet"), black_box(load_method("wavelet"))
    attackers = [Attacker(method, [BudgetSearch(steps=steps)], MAGNITUDE) for method in methods]
    known, blind = (attacker.run(scan)[0].magnitude_gain for attacker in attackers)
    surrogate = attackers[1].probe(scan, 0).surrogate.method.name
    print(f"wavelet: {blind:.2f} through {surrogate}, {known:.2f} with its gradient")
    assert surrogate != "wavelet"
    assert blind > 0.7 * known


@pytest.mark.slow
@needs_bart
@pytest.mark.parametrize("mask", REAL_MASKS)
def test_bart_on_real_scans(shared, mask):
    check_bart(real_scan(shared, mask), 20)


@pytest.mark.slow
@pytest.mark.parametrize("mask", REAL_MASKS)
def test_wavelet_on_real_scans(shared, mask):
    check_wavelet(real_scan(shared, mask), 20)


@needs_bart
def test_bart_on_a_phantom(surrogates):
    surrogates("sense")
    check_bart(phantom_scan(), 12)


def test_wavelet_on_a_phantom(surrogates):
    surrogates("zero-filled", "sense", "wavelet")
    check_wavelet(phantom_scan(), 12)


@pytest.mark.parametrize("turn", [1, 1j, -1])
def test_queries_find_what_no_surrogate_has_whatever_the_phase(turn, rng, surrogates):
    surrogates("zero-filled")

    class Turned(Weighting):
        def coil_images(self, kspace, acquisition):
            return turn * super().coil_images(kspace, acquisition)

    scan, weights = parsrecon.undersample(Scan.of_images(heads(1))), rng.uniform(0.5, 1, (48, 40))
    weights[5, 20] = 9
    (found,) = parsrecon.attack(scan, black_box(Turned(weights)), BudgetSearch(steps=20))
    assert found.gain == pytest.approx(9, rel=0.01)


def test_a_program_that_is_random_has_no_gain(surrogates):
    surrogates("zero-filled")
    scan = parsrecon.undersample(Scan.of_images(heads(1)))
    random = python("save(image * (1 + 1e-3 * np.random.randn(*image.shape)))")
    with pytest.raises(InputError, match=r"new image each time \(0\.1\d% apart"):
        parsrecon.attack(scan, random, BudgetSearch(steps=1))
    (found,) = parsrecon.attack(scan, random, BudgetSearch(budget=0.5, steps=1))
    assert found.gain == pytest.approx(1, abs=0.01)


def test_the_commands_label_a_black_box(run, surrogates):
    surrogates("zero-filled")
    write_hdf5("image.h5", image=heads(1))
    method = Path(python("save(3 * image)") + ",name=Theirs")
    (row,) = run("attack image.h5 --steps 2 --json -m", method).rows
    assert (row["method"], row["is_black_box"], row["queries"]) == ("Theirs", True, 6)
    assert row["gain"] == pytest.approx(3, rel=1e-3)
