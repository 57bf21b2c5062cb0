"""What `lipschitz` says of a bound's parts, and of equal layers."""

import math
from dataclasses import replace

import numpy as np
import pytest

from parsrecon import Acquisition, DeepMRINet, Ridge, UNet, load_method, make_mask
from parsrecon.certify.spectra import layer_spectrum
from parsrecon.methods.network import Network
from parsrecon.networks.architecture import Model
from parsrecon.reports.spending import bound_spending
from parsrecon.reports.tables import spectra_rows, spending_rows

LINES = Acquisition(make_mask("random", (64, 64))[None, None].astype("float32"))


def untrained(architecture, rng):
    return Network(Model(architecture, architecture.initial_weights(rng)))


@pytest.mark.parametrize("limit", [1.5, 4, 20])
def test_the_bundled_models_parts_cost_what_the_proof_says(limit):
    start, *stages, scale = bound_spending(load_method(max_gain=limit), LINES)
    assert (start.cost, scale.bound_so_far) == (1, limit)
    assert scale.cost == pytest.approx((0.3 * (limit - 1)) ** 2, rel=1e-3)
    steps = np.array([stage.data_step for stage in stages])
    assert [stage.cost for stage in stages] == pytest.approx(steps / (2 - steps), abs=1e-3)


def test_a_denoisers_own_gain_counts_even_below_one():
    network = DeepMRINet(parseval=True, stages=2, width=2, kernel_sizes=(1,), lambdas=(1, 0.25))
    weights = {name: np.zeros(shape, "float32") for name, shape in network.weight_shapes().items()}
    weights["stage1.conv1.kernel"][0, 0] = 5 * np.eye(2)
    _, first, second = bound_spending(Network(Model(network, weights)), LINES)
    # Each skip passes half of its input.
    assert (first.denoiser_bound, second.denoiser_bound) == pytest.approx((3, 0.5))
    assert first.bound_so_far == pytest.approx(math.sqrt(9 + 1 / 3))
    assert second.bound_so_far == pytest.approx(math.sqrt((9 + 1 / 3) / 4 + 1 / 9))


def test_a_bound_that_is_no_sum_has_no_parts(rng):
    for method in (untrained(Ridge(), rng), untrained(UNet(width=2), rng), load_method("tv")):
        assert bound_spending(method, LINES) == []


def test_equal_stages_share_a_row(rng):
    plain = untrained(Ridge(max_gain=4, over_relaxed=False), rng)
    _, row = spending_rows(bound_spending(plain, LINES))
    assert list(row.values()) == ["stage1-15", "1", "1.00", "1.00 each", "94%", "4"]


def test_equal_layers_share_a_row(rng):
    one, other = (layer_spectrum("", rng.standard_normal((3, 3, 2, 2))) for _ in range(2))
    layers = [one, one, one, other, one]
    rows = spectra_rows([replace(layer, name=f"conv{at}") for at, layer in enumerate(layers, 1)])
    assert [row["layer"] for row in rows] == ["conv1-3, conv5", "conv4"]


def test_lipschitz_leads_with_the_bound_then_its_parts_then_the_layers(run):
    text = run("lipschitz --report page.html").stdout
    assert text.startswith("parseval: proved gain bound 4, for any error")
    assert text.index("calibration") < text.index("intensity scale") < text.index("Singular")
    with open("page.html", encoding="utf-8") as page:
        assert "intensity scale" in page.read()
    (row,) = run("lipschitz --json").rows
    assert sum(part["cost"] for part in row["spending"]) == pytest.approx(row["gain_bound"] ** 2)
