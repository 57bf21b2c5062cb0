"""The talk's 2×2 system: a network learns the direct problem, and fails at the inverse."""

import keras
import numpy as np
from experiment import experiment, table
from matplotlib.figure import Figure

import parsrecon

NOISE, SAMPLES = 0.01, 10_000
# For each ε, the talk's errors on the direct and on the inverse problem.
TALK = {1.0: (0.002, 0.012), 0.1: (0.013, 0.05), 0.01: (0.003, 0.48), 0.0001: (0.003, 0.5)}


def learned_error(inputs: np.ndarray, outputs: np.ndarray, epochs: int) -> float:
    """On unseen pairs, of the talk's network: ReLU(W x) - ReLU(-W x), with four weights."""
    point = keras.Input((2,))
    mixed = keras.layers.Dense(2, use_bias=False)(point)
    model = keras.Model(point, keras.ops.relu(mixed) - keras.ops.relu(-mixed))
    rate = keras.optimizers.schedules.CosineDecay(0.3, 20 * epochs)
    model.compile(keras.optimizers.Adam(rate), "mse", steps_per_execution=20)
    model.fit(inputs[:SAMPLES], outputs[:SAMPLES], SAMPLES // 20, epochs, 0)
    return float(np.mean((model(inputs[SAMPLES:]).numpy() - outputs[SAMPLES:]) ** 2))


@experiment
def main(quick: bool) -> Figure:
    keras.utils.set_random_seed(0)
    rng, rows = np.random.default_rng(0), []
    for epsilon in (1.0, 0.0001) if quick else TALK:
        matrix = np.array([[1, 1], [1, 1 + epsilon]])
        x = rng.standard_normal((2 * SAMPLES, 2))
        y = x @ matrix.T + NOISE * rng.standard_normal(x.shape)
        direct, inverse = (learned_error(*pair, 10 if quick else 100) for pair in ((x, y), (y, x)))
        # For Gaussian x and noise, no estimate at all is better than Tikhonov's with α = σ².
        method = f"tikhonov,weight={(NOISE / np.linalg.norm(matrix, 2)) ** 2}"
        best = np.array([parsrecon.solve(matrix, unit, method) for unit in np.eye(2)])
        least = float(np.mean((y @ best - x)[SAMPLES:] ** 2))
        rows.append((epsilon, TALK[epsilon][0], direct, TALK[epsilon][1], inverse, least))
    headings = ("ε", "Talk: direct", "Ours: direct", "Talk: inverse", "Ours: inverse", "Tikhonov")
    table(headings, *rows)

    figure, (epsilons, *columns) = Figure((6.5, 3.6), layout="constrained"), np.transpose(rows)
    axis = figure.subplots()
    styles = ("C0o--", "C0o-", "C1o--", "C1o-", "kx:")
    for label, errors, style in zip(headings[1:], columns, styles, strict=True):
        axis.loglog(epsilons, errors, style, label=label)
    axis.set(xlabel="ε", ylabel="mean squared error")
    figure.legend(loc="outside right")
    return figure


if __name__ == "__main__":
    main()
