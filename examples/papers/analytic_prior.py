"""The talk's lemma: the analytic deep prior is a filter, F(σ) = min(1, σ / 2√α)."""

import numpy as np
from experiment import experiment, table
from integration import integration_problem
from matplotlib.figure import Figure

import parsrecon

ALPHA = 1.5e-3


def fitted_filter(value: float) -> float:
    """If B keeps A's singular vectors, as the lemma assumes, each one is a problem of its own."""
    method = f"analytic-prior,penalty=quadratic,weight={ALPHA / value**2},iterations=100"
    return value * parsrecon.solve(np.array([[value]]), np.ones(1), method).item()


def with_dense_b(matrix: np.ndarray, data: np.ndarray, steps: int) -> np.ndarray:
    """Exact gradient descent on every entry of B, from A, as the talk's network does."""
    b = matrix.copy()
    for _ in range(steps):
        inverse = np.linalg.inv(b.T @ b + ALPHA * np.eye(len(b)))
        x = inverse @ b.T @ data
        z = inverse @ matrix.T @ (matrix @ x - data)
        b -= 0.1 * (np.outer(data - b @ x, z) - np.outer(b @ z, x))
    return x


@experiment
def main(quick: bool) -> Figure:
    matrix, truth, data = integration_problem(20 if quick else 200)
    left, values, right = np.linalg.svd(matrix)
    lemma, fitted = (
        np.minimum(1, values / (2 * np.sqrt(ALPHA))),
        np.vectorize(fitted_filter)(values),
    )
    table(
        ("Largest departure from the filter", "Talk", "Ours"),
        (f"over {len(values)} singular values", 0, float(np.abs(fitted / lemma - 1).max())),
    )
    solutions = {
        "lemma": right.T @ (lemma / values * (left.T @ data)),
        "analytic prior": right.T @ (fitted / values * (left.T @ data)),
        "Tikhonov": parsrecon.solve(matrix, data, f"tikhonov,weight={ALPHA / values[0] ** 2}"),
        "dense B, 30 steps": with_dense_b(matrix, data, 30),
        "dense B, 3000 steps": with_dense_b(matrix, data, 3000),
    }
    errors = [
        (
            name,
            *(
                float(np.linalg.norm(x - to) / np.linalg.norm(to))
                for to in (truth, solutions["lemma"])
            ),
        )
        for name, x in solutions.items()
    ]
    table(("Solution", "Error", "Distance from the lemma's"), *errors)

    figure = Figure((10, 3.6), layout="constrained")
    of_filter, of_solution = figure.subplots(1, 2)
    of_filter.semilogx(values, lemma, "k", label="lemma")
    of_filter.semilogx(values, fitted, "o", ms=4, label="analytic prior")
    of_filter.semilogx(values, values**2 / (values**2 + ALPHA), label="Tikhonov")
    of_filter.set(xlabel="singular value", ylabel="filter")
    of_solution.plot(truth, "k", label="truth")
    for name in ("analytic prior", "Tikhonov", "dense B, 3000 steps"):
        of_solution.plot(solutions[name], label=name)
    of_filter.legend()
    of_solution.legend(fontsize=8)
    return figure


if __name__ == "__main__":
    main()
