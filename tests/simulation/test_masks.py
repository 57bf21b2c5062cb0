import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parsrecon import MaskSettings, Scan, make_mask, read_mask, undersample
from parsrecon.errors import InputError, SettingError
from parsrecon.names import KINDS
from tests.samples import heads

EXACT = sorted(set(KINDS) - {"radial", "equispaced"})


@pytest.mark.parametrize("kind", EXACT)
@given(st.tuples(st.integers(9, 70), st.integers(9, 70)), st.floats(0.12, 1), st.integers(0, 99))
def test_rate_is_met_and_the_centre_sampled(kind, shape, rate, seed):
    mask = make_mask(kind, shape, rate, seed)
    units = shape[1] if MaskSettings(kind).is_lines else mask.size
    assert mask.shape == shape
    assert mask.mean() == pytest.approx(round(rate * units) / units)
    assert mask[shape[0] // 2, shape[1] // 2]


@pytest.mark.parametrize("shape", [(128, 128), (181, 217), (200, 64)])
def test_radial_comes_near_its_rate(shape):
    assert make_mask("radial", shape, 0.2).mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"equispaced"}))
def test_the_seed_decides(kind):
    first, again, other = (make_mask(kind, (64, 96), 0.25, seed) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("kind", ["uniform", "gaussian", "level", "gaussian-lines", "random"])
def test_higher_rates_only_add_samples(kind):
    masks = np.array([make_mask(kind, (96, 256), 1 / r, 3) for r in (8, 6, 4, 3, 2)])
    assert (masks[1:] >= masks[:-1]).all()


def test_the_two_equispaced_kinds():
    def outer_gaps(kind):
        return set(np.diff(np.flatnonzero(make_mask(kind, (1, 372))[0, :165])))

    assert outer_gaps("equispaced") == {4}
    assert outer_gaps("equispaced-fraction") == {5, 6}
    nominal = [make_mask("equispaced", (1, 368), seed=seed)[0] for seed in range(20)]
    assert {mask.sum() for mask in nominal if mask[0]} == {114}


@pytest.mark.parametrize(("columns", "centre"), [(320, 26), (372, 30), (368, 29)])
def test_the_centre_follows_the_width(columns, centre):
    mask = make_mask("random", (1, columns), centre / columns, center_fraction=0.08)[0]
    start = (columns - centre + 1) // 2
    assert np.flatnonzero(mask).tolist() == list(range(start, start + centre))


def test_a_centre_past_the_rate_is_refused():
    with pytest.raises(SettingError, match="centre alone"):
        make_mask("random", (8, 100), 0.25, center_fraction=0.37)


def test_poisson_samples_keep_their_distance():
    assert make_mask("poisson", (512, 80), 1).all()
    mask = make_mask("poisson", (416, 80), 1 / 8)[:60]
    assert mask.any()
    assert not (mask[1:] & mask[:-1]).any()
    assert not (mask[:, 1:] & mask[:, :-1]).any()


def test_a_flat_mask_drops_columns_and_noise_stays_on_samples():
    columns, scan = np.arange(16) % 2, Scan.of_images(heads(2, (16, 16)))
    clean, noisy = (np.asarray(undersample(scan, columns, noise=n).kspace) for n in (0, 0.1))
    assert not noisy[..., ::2].any()
    assert np.linalg.norm((noisy - clean)[1]) / np.linalg.norm(clean[1]) == pytest.approx(0.1)


def test_the_phase_axis_picks_rows():
    rows, columns = (make_mask("random", (16, 16), phase_axis=axis) for axis in (0, 1))
    assert np.array_equal(rows, columns.T)


def test_a_mask_of_another_shape_is_refused():
    with pytest.raises(InputError, match="does not fit k-space of 48x40"):
        undersample(Scan.of_images(heads()), np.ones((40, 48)))


@pytest.mark.parametrize("ending", ["npy", "h5", "nii.gz", "png", "cfl"])
def test_mask_files_round_trip(run, ending):
    (row,) = run(f"mask --kind gaussian --shape 33x20 --acceleration 4 -o m.{ending} --json").rows
    assert row["rate"] == 0.25
    assert np.array_equal(read_mask(f"m.{ending}"), make_mask("gaussian", (33, 20)))
