"""The solvers on a user's system matrix, against dense linear algebra."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.linalg import aslinearoperator

import parsrecon
from parsrecon import load_method
from parsrecon.errors import SettingError
from parsrecon.reports.tables import finding_rows
from tests.samples import heads, jacobian, random_complex, random_problem

sizes, seeds = st.integers(1, 7), st.integers(0, 999)


@given(sizes, sizes, seeds, st.booleans(), st.sampled_from([1e-4, 0.05, 30]))
def test_tikhonov_is_the_normal_equations(rows, columns, seed, is_complex, weight):
    rng = np.random.default_rng(seed)
    matrix, data = 1e3 * random_complex(rng, rows, columns), 1e-6 * random_complex(rng, rows)
    matrix, data = (matrix, data) if is_complex else (matrix.real, data.real)
    penalty = weight * np.linalg.norm(matrix, 2) ** 2 * np.eye(columns)
    expected = np.linalg.solve(matrix.conj().T @ matrix + penalty, matrix.conj().T @ data)
    found = parsrecon.solve(matrix, data, f"tikhonov,weight={weight}")
    assert found.dtype == expected.dtype
    assert np.linalg.norm(found - expected) < 2e-6 * np.linalg.norm(expected)


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.csr_array, aslinearoperator])
def test_landweber_has_its_filter_function(rng, form):
    matrix, data = rng.standard_normal((9, 6)), rng.standard_normal(9)
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    kept = 1 - (1 - (values / values[0]) ** 2) ** 8
    found = parsrecon.solve(form(matrix), data, "landweber,iterations=7")
    np.testing.assert_allclose(found, right.T @ (kept / values * (left.T @ data)), atol=1e-9)


@pytest.mark.parametrize("weight", [0.02, 0.2, 1, 50])
def test_the_analytic_prior_has_its_filter_function(weight):
    method = f"analytic-prior,penalty=quadratic,weight={weight},iterations=100"
    (found,) = parsrecon.solve(np.eye(1), np.ones(1), method)
    assert found == pytest.approx(min(1, 0.5 / np.sqrt(weight)), rel=1e-3)


@pytest.mark.parametrize("name", ["tv,iterations=300", "wavelet,iterations=300"])
def test_sparsity_recovers_an_image_from_random_projections(rng, name):
    image, matrix = heads(1, (24, 24))[0], rng.standard_normal((380, 576))
    errors = [
        np.linalg.norm(parsrecon.solve(matrix, matrix @ image.ravel(), m, image.shape) - image)
        for m in ("tikhonov", name)
    ]
    assert errors[1] < errors[0] / 2


@pytest.mark.parametrize(
    "name", ["landweber,iterations=8", "tikhonov,weight=0.3", "tikhonov,iterations=3"]
)
@given(seed=seeds)
def test_linear_methods_keep_their_bounds(name, seed):
    method, (kspace, acquisition) = (
        load_method(name),
        random_problem(np.random.default_rng(seed), (2, 3), 2),
    )
    matrix = jacobian(lambda data: method.coil_images(data, acquisition), kspace)
    assert np.linalg.norm(matrix, 2) <= method.gain_bound


@pytest.mark.slow
def test_the_deep_prior_stops_by_itself():
    scan = parsrecon.undersample(
        parsrecon.Scan.of_images(heads(1, (64, 64))), parsrecon.MaskSettings("gaussian", 0.3)
    )
    capped, free = (
        parsrecon.reconstruct(scan, f"deep-prior,width=16,iterations={n}") for n in (3000, 10_000)
    )
    np.testing.assert_array_equal(capped, free)
    plain = parsrecon.reconstruct(scan, "zero-filled")
    assert (
        parsrecon.score(free, scan.reference).psnr > parsrecon.score(plain, scan.reference).psnr + 2
    )


@pytest.mark.slow
def test_an_approximate_gradient_is_labelled():
    scan = parsrecon.Scan.of_images(heads(1, (12, 12)))
    (found,) = parsrecon.attack(
        scan, "deep-prior,width=4,iterations=30", parsrecon.BudgetSearch(steps=3)
    )
    assert found.approximate_gradient
    assert "approx" in finding_rows([found])[0]["gain\nfound"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.eye(4), np.ones(3)), "must be 4 finite"),
        ((np.zeros((4, 4)), np.ones(4)), "matrix is zero"),
        ((np.eye(4), np.ones(4), "parseval"), "needs MRI data"),
        ((np.eye(4), np.ones(4), "tv", (3, 2)), "do not make an image"),
    ],
)
def test_a_wrong_system_is_named(arguments, cause):
    with pytest.raises(SettingError, match=cause):
        parsrecon.solve(*arguments)
