import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import parsrecon
from parsrecon import BudgetSearch, Objective, Scan, load_method
from parsrecon.backend.arrays import ops_for, times
from parsrecon.data.geometry import Geometry
from parsrecon.data.measurement import measure
from parsrecon.data.stack import Stack
from parsrecon.data.view import View
from parsrecon.errors import InputError
from parsrecon.operators.fourier import ifft2c
from parsrecon.reports.verdicts import verdict
from parsrecon.robustness.attack import Attacker
from parsrecon.robustness.details import SEEN, DetailTest
from parsrecon.robustness.jacobian import local_spectrum
from parsrecon.robustness.noise import noise_map
from parsrecon.robustness.sampling import sampling_test
from parsrecon.simulation.synthetic import coil_maps
from tests.io.files import write_hdf5
from tests.robustness.test_attack import Weighting
from tests.samples import heads


def test_the_jacobians_leading_singular_values(rng):
    scan, weights = parsrecon.undersample(Scan.of_images(heads(1))), np.ones((48, 40))
    weights[3:6, 20] = 9, 5, 3
    probe = Attacker(Weighting(weights)).probe(scan, 0)
    spectrum = local_spectrum(probe, probe.noise(1, rng))
    assert spectrum.singular_values[0] == pytest.approx(9, rel=1e-4)
    assert all(np.less_equal(spectrum.singular_values, [9.001, 9.001, 5.001]))
    assert abs(spectrum.pattern[0, 3, 20]) == pytest.approx(1, abs=1e-3)


def test_a_kink_does_not_inflate_the_local_gain(rng):
    """The modulus has a gain of 1, and a kink wherever the image is zero."""
    image = np.zeros((1, 16, 16), np.float32)
    image[0, 8, 8] = 1
    modulus = parsrecon.External(lambda kspace, mask: abs(ifft2c(kspace)[:, 0]))
    probe = Attacker(modulus).probe(Scan.of_images(image), 0)
    assert 0.5 < local_spectrum(probe, probe.noise(1, rng)).singular_values[0] < 1.01


def test_pseudo_replicas_give_the_g_factor_of_sense(rng):
    maps = coil_maps(3, (12, 12), rng)
    scan = replace(
        Scan.of_images((1 + heads(1, (12, 12)))[:, None] * maps), maps=Stack.of(maps[None])
    )
    scan = parsrecon.undersample(scan, np.arange(12) % 2 == 0)
    probe = Attacker(load_method("sense,weight=1e-9,iterations=40")).probe(scan, 0)
    overlap = np.abs(np.sum(maps.conj() * np.roll(maps, 6, 2), 0))
    closed_form = 1 / np.sqrt(1 - overlap**2)
    np.testing.assert_allclose(noise_map(probe, 600) / np.sqrt(2), closed_form, rtol=0.1)


def detail_scores(method, scan):
    details = DetailTest(scan, 0).run(method, measure(scan, 0))
    return {(d.kind, d.size, d.contrast): d.recovered for d in details}


def even_scan(geometry=None):
    return replace(Scan.of_images(np.ones((1, 96, 96))), geometry=geometry or Geometry())


def test_full_data_shows_every_detail_as_the_reference_does():
    scan = even_scan()
    scores = list(detail_scores(load_method("zero-filled"), scan).values())
    assert min(scores) > SEEN
    assert scores == pytest.approx([d.recovered for d in DetailTest(scan, 0).in_reference()], 1e-3)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_smear_scores_low_though_it_keeps_its_brightness(axis):
    low_pass = np.exp(-(((np.arange(96) - 48) / 5) ** 2))
    scores = detail_scores(Weighting(np.expand_dims(low_pass, axis)), even_scan())
    assert max(score for (kind, *_), score in scores.items() if kind == "text") < 0.15
    assert scores["spot", 2, 0.2] < scores["spot", 8, 0.2]


def test_an_artefact_that_hides_a_detail_counts_against_it(rng):
    class Ghosted(Weighting):
        def coil_images(self, kspace, acquisition):
            return super().coil_images(kspace, acquisition) + ghosts

    ghosts = 0.3 * rng.standard_normal((96, 96))
    scores = detail_scores(Ghosted(1), even_scan())
    assert max(score for (*_, contrast), score in scores.items() if contrast == 0.1) < 0.1


def test_text_is_upright_as_the_scan_is_shown():
    placed = Geometry(sform=np.eye(4).tolist(), sform_code=1)
    plain, turned = (DetailTest(even_scan(g), 0).in_reference()[8].seen for g in (None, placed))
    np.testing.assert_array_equal(View.of(turned, placed).turned(turned), plain)


def test_on_a_real_brain_only_the_words_that_can_be_read_count(shared):
    scan = parsrecon.undersample(parsrecon.read_scan(shared / "real/train/brain_7coil.h5"))
    test = DetailTest(scan, 0)
    smears = test.run(load_method("zero-filled"), measure(scan, 0, 0))
    assert max(detail.recovered for detail in smears if detail.kind == "text") < 0.1
    assert min(detail.recovered for detail in test.in_reference() if detail.kind == "text") > SEEN


class Overtrained(Weighting):
    """Expects 4×, so it is too bright with more samples."""

    def coil_images(self, kspace, acquisition):
        rate = ops_for(kspace).mean(acquisition.mask)
        return times(super().coil_images(kspace, acquisition), max(1, 4 * rate))


def test_a_fall_with_more_samples_is_flagged():
    scan = Scan.of_images(heads(1, (64, 64)))
    assert sampling_test(load_method("zero-filled"), scan).falls == []
    assert "lower at 3× than at 4×" in sampling_test(Overtrained(1), scan).falls[0]


def test_a_mask_that_a_method_refuses_costs_only_its_own_score():
    class OnlyLines(Weighting):
        def coil_images(self, kspace, acquisition):
            if np.ptp(acquisition.mask, axis=-2).any():
                raise InputError("it takes only lines")
            return super().coil_images(kspace, acquisition)

    result = sampling_test(OnlyLines(1), Scan.of_images(heads(1, (64, 64))))
    assert np.isnan(result.nested["gaussian"]).all()
    assert np.isfinite(result.nested["random"]).all()
    assert (result.refusals, result.falls) == (["it takes only lines"], [])


def test_a_method_that_returns_magnitudes_gets_the_same_numbers(rng):
    weights = rng.uniform(1, 3, (48, 40)).astype(np.float32)
    scan = parsrecon.undersample(Scan.of_images(1 + heads(1)), phase=True)
    whole, modulus = (
        parsrecon.audit(scan, method, BudgetSearch(steps=6))
        for method in (
            Weighting(weights),
            parsrecon.External(lambda kspace, mask: abs(ifft2c(times(kspace, weights))[:, 0])),
        )
    )
    for measured in (
        lambda audit: audit.worst.magnitude_gain,
        lambda audit: audit.headline.mean("psnr_attacked"),
        lambda audit: audit.local.typical_noise,
        lambda audit: audit.detail_recovered,
    ):
        assert measured(modulus) == pytest.approx(measured(whole), rel=0.01)


def test_each_budget_has_its_worst_gain_and_the_harm_of_a_search_for_error():
    scan, searches = Scan.of_images(heads(2)), (BudgetSearch(0.02, 8), BudgetSearch(0.2, 8))
    audit = parsrecon.audit(scan, "zero-filled", *searches, slices=slice(0, 2))
    aims = {"slices": slice(0, 2), "objective": Objective("error")}
    alone = parsrecon.attack(scan, "zero-filled", *searches, **aims)
    for at, attacks in enumerate(audit.by_budget):
        for_gain = audit.searches["magnitude"][at::2]
        harm = attacks.mean("psnr_attacked")
        assert harm == pytest.approx(np.mean([found.psnr_attacked for found in alone[at::2]]))
        assert harm < np.mean([found.psnr_attacked for found in for_gain]) - 0.02
        assert attacks.strongest.magnitude_gain >= max(f.magnitude_gain for f in for_gain)
    assert (audit.headline.budget, audit.pictured.budget, audit.pictured.slice) == (0.02, 0.2, 1)


def test_objectives_aim_where_they_are_told():
    scan, method, search = (
        Scan.of_images(heads(1)),
        load_method("zero-filled"),
        BudgetSearch(0.05, 20),
    )
    change, error, boxed = (
        parsrecon.attack(scan, method, search, objective=Objective(*aim))[0]
        for aim in (("change",), ("error",), ("change", (10, 20, 0, 40)))
    )
    assert error.psnr_attacked < change.psnr_attacked - 0.05
    difference = (boxed.attacked - boxed.clean) ** 2
    assert difference[10:20].sum() > 0.99 * difference.sum()


def test_budgets_transfers_and_the_gate(run):
    write_hdf5("image.h5", image=heads(3))
    command = "attack image.h5 -m zero-filled --budget 0.01,0.001 --steps 2 --slices 1: --json"
    result = run(command, "--transfer-to tv --report a.html --fail-above 0.5", status=3)
    assert [(row["slice"], row["budget"], row["transferred_from"]) for row in result.rows] == [
        (index, budget, origin)
        for origin in (None, "zero-filled")
        for index in (1, 2)
        for budget in (0.001, 0.01)
    ]
    assert "zero-filled: gain 1.00 is above 0.5; slices tried: 1, 2" in result.stderr
    assert "replaying the attack on zero-filled" in Path("a.html").read_text()
    run(command, "--fail-above 1")


def test_the_report_stands_alone_and_names_stay_text(run):
    name, model = Path("<script>[bold]x[/].h5".replace("/", "")), Path("$\\x$<b>.h5")
    write_hdf5(name, image=heads(1, (64, 64)))
    parsrecon.save_model(model, parsrecon.load_model())
    result = run(
        "audit",
        name,
        "-m zero-filled -m",
        Path(f"{model},max-gain=1.5"),
        "--steps 2 --report a.html",
    )
    page = Path("a.html").read_text()
    assert str(name) in result.stdout
    assert "&lt;script&gt;[bold]" in page
    assert not re.search("<script|<b>|http://|https://", page)
    assert page.count('src="data:image/png') == page.count("<img") == 6
    assert page.index("<img") < page.index("Can a small error wreck it?") < page.index("<table")


def test_a_false_detail_is_named(run):
    """One pixel amplifies its errors, so it takes all of an attack."""

    class Hot(Weighting):
        def coil_images(self, kspace, acquisition):
            error = super().coil_images(kspace, acquisition) - clean
            return super().coil_images(kspace, acquisition) + times(error, extra)

    parsrecon.write_scan("k.h5", parsrecon.undersample(Scan.of_images(heads(1, (96, 96)))))
    clean, extra = ifft2c(parsrecon.read_scan("k.h5").kspace[0]), np.zeros((96, 96), np.float32)
    extra[48, 48] = 20
    (row,) = parsrecon.audit_files("k.h5", [Hot(1)], BudgetSearch(steps=6))
    plain = row | {"local_change": 0.01}
    assert row["local_change"] > 0.2
    assert "can draw a false detail" in verdict(row, plain).headline
    assert "false detail" not in verdict(plain, row).headline
