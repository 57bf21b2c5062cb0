"""Sections 6.3 and 6.4 of the thesis: a Parseval classifier against a plain one."""

import click
import keras
import numpy as np
import tensorflow as tf
from experiment import experiment, table
from matplotlib.figure import Figure
from pictures import Labelled, load_pictures

from parsrecon.layers import ParsevalConstraint, layer_bounds

# Each has its constraint, then the thesis's accuracy and mean SNR.
VARIANTS = {
    "plain": (None, 0.812, 7.8),
    "Parseval": (ParsevalConstraint(non_expansive=False), 0.824, 4.2),
    "non-expansive": (ParsevalConstraint(), "", ""),
}


def build(
    shape: tuple[int, ...], constraint: ParsevalConstraint | None, dropout: float
) -> keras.Model:
    """Figure 6.4: four convolutions and three dense layers."""
    layers = keras.layers
    kernel = {"kernel_initializer": "orthogonal"}
    if constraint:
        kernel = {"kernel_initializer": constraint.initializer, "kernel_constraint": constraint}
    convolutions = [
        layers.Conv2D(width, 3, padding="same", activation="relu", **kernel)
        for width in (16, 32, 32, 32)
    ]
    return keras.Sequential(
        [
            keras.Input(shape),
            convolutions[0],
            layers.MaxPooling2D(),
            *convolutions[1:],
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(dropout),
            layers.Dense(128, "relu", **kernel),
            layers.Dense(64, "tanh", **kernel),
            layers.Dense(10, **kernel),
        ]
    )


def fit(
    model: keras.Model, optimizer: keras.Optimizer, training: Labelled, test: Labelled, epochs: int
) -> dict:
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(optimizer, loss, metrics=["accuracy"])
    size = min(512, len(training[0]) // 20)
    return model.fit(
        *training, size, epochs, 0, validation_data=test, validation_batch_size=1000
    ).history


def deepfool(model: keras.Model, images: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Perturbations that change each label (Moosavi-Dezfooli, Fawzi and Frossard, 2016)."""
    change, each = np.zeros_like(images), np.arange(len(images))
    for _ in range(100):
        points = tf.constant(images + 1.02 * change)
        with tf.GradientTape(persistent=True) as tape:
            tape.watch(points)
            logits = model(points)
            margins = tf.unstack(logits - tf.gather(logits, labels, batch_dims=1)[:, None], axis=1)
        is_right = np.argmax(logits, 1) == labels
        if not is_right.any():
            return 1.02 * change
        slopes = np.stack([tape.gradient(margin, points) for margin in margins])
        lengths = np.linalg.norm(slopes.reshape(*slopes.shape[:2], -1), axis=2) + 1e-12
        distances = np.abs(margins) / lengths
        distances[labels, each] = np.inf
        nearest = distances.argmin(0), each
        stride = is_right * (distances[nearest] + 1e-4) / lengths[nearest]
        change += stride[:, None, None, None] * slopes[nearest]
    raise click.ClickException("DeepFool did not change every label")


def mean_snr(model: keras.Model, test: Labelled, count: int) -> float:
    """As the thesis defines it, with norms and not their squares. Lower is more robust."""
    right = np.flatnonzero(model.predict(test[0], 1000, 0).argmax(1) == test[1])[:count]
    images = test[0][right]
    sizes = [
        np.linalg.norm(part.reshape(len(right), -1), axis=1)
        for part in (images, deepfool(model, images, test[1][right].astype(int)))
    ]
    return float(np.mean(10 * np.log10(sizes[0] / sizes[1])))


@click.option("--data", type=click.Choice(["cifar10", "digits"]), default="cifar10")
@experiment
def main(quick: bool, data: str) -> Figure:
    training, test = load_pictures(data)
    figure, rows = Figure((10, 3.6), layout="constrained"), []
    axes = figure.subplots(1, 2, sharey=True)
    for at, (name, (constraint, *thesis)) in enumerate(list(VARIANTS.items())[: 2 if quick else 3]):
        colour = f"C{at}"
        keras.utils.set_random_seed(0)
        model, bare = (build(test[0].shape[1:], constraint, rate) for rate in (0.2, 0))
        careful = fit(model, keras.optimizers.Adam(), training, test, 1 if quick else 50)
        careless = fit(bare, keras.optimizers.SGD(0.03, 0.9), training, test, 1 if quick else 100)
        for axis, history in zip(axes, (careful, careless), strict=True):
            axis.plot(history["accuracy"], "--", color=colour, label=f"{name}, training")
            axis.plot(history["val_accuracy"], color=colour, label=f"{name}, test")
        accuracy, snr = careful["val_accuracy"][-1], mean_snr(model, test, 3 if quick else 100)
        bound = float(np.prod([layer.norm for layer in layer_bounds(model)]))
        overfit = f"{careless['accuracy'][-1]:.3f}, {careless['val_accuracy'][-1]:.3f}"
        rows.append((name, thesis[0], accuracy, thesis[1], snr, overfit, bound))
    table(
        (
            "Classifier",
            "Thesis: accuracy",
            "Ours",
            "Thesis: mean SNR",
            "Ours",
            "No dropout: training, test",
            "Proved gain",
        ),
        *rows,
    )
    axes[0].set(title="Adam, with dropout", xlabel="epoch", ylabel="accuracy")
    axes[1].set(title="SGD, with nothing against overfitting", xlabel="epoch")
    axes[1].legend()
    return figure


if __name__ == "__main__":
    main()
