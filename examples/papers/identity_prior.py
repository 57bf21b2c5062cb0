"""The talk's theorem: a deep prior whose network is the identity is Landweber's iteration."""

import numpy as np
import tensorflow as tf
from experiment import experiment, table
from integration import integration_problem
from matplotlib.figure import Figure

import parsrecon


class Identity:
    """A network whose weights are its output."""

    def initial_weights(self, shape: tuple[int, int], rng: np.random.Generator) -> dict:
        return {"image": np.zeros((1, *shape))}

    def __call__(self, weights: dict, shape: tuple[int, int]) -> tf.Tensor:
        return tf.complex(weights["image"], 0.0)


@experiment
def main(quick: bool) -> Figure:
    matrix, truth, data = integration_problem()
    figure, rows = Figure((6.5, 3.6), layout="constrained"), []
    axis = figure.subplots()
    axis.plot(truth, "k", label="truth")
    for count in (100,) if quick else (10, 100, 1000):
        plain_descent = {"optimizer": "sgd", "step_size": 1.0, "held_out": 0.0, "smoothing": 0.0}
        # Its first step, from zero, reaches A*y, where Landweber starts.
        prior = parsrecon.DeepPrior(generator=Identity(), iterations=count + 1, **plain_descent)
        fitted = parsrecon.solve(matrix, data, prior)
        iterated = parsrecon.solve(matrix, data, f"landweber,iterations={count}")
        rows.append((count, 0, float(np.linalg.norm(fitted - iterated) / np.linalg.norm(iterated))))
        (line,) = axis.plot(iterated, label=f"Landweber, {count}")
        axis.plot(fitted, "o", color=line.get_color(), markevery=8, ms=4, label=f"prior, {count}")
    table(("Iterations", "Talk: difference", "Ours"), *rows)
    figure.legend(loc="outside right")
    return figure


if __name__ == "__main__":
    main()
