"""Example 3.8 of the thesis: a residual CNN that removes Gaussian noise from digits."""

import click
import keras
import numpy as np
from experiment import experiment, gallery, table
from matplotlib.figure import Figure
from pictures import load_pictures

import parsrecon

NOISE = 0.1


@click.option("--data", type=click.Choice(["mnist", "digits"]), default="mnist")
@click.option("--steps", default=3000, show_default=True, help="Of 100 images each.")
@experiment
def main(quick: bool, data: str, steps: int) -> Figure:
    (training, _), (test, _) = load_pictures(data)
    keras.utils.set_random_seed(0)
    rng = np.random.default_rng(0)

    def noisy(images: np.ndarray) -> np.ndarray:
        return images + NOISE * rng.standard_normal(images.shape, np.float32)

    inputs = hidden = keras.Input(test.shape[1:])
    for width, activation in ((16, "relu"), (32, "relu"), (32, "relu"), (16, "relu"), (1, "tanh")):
        hidden = keras.layers.Conv2D(width, 3, padding="same", activation=activation)(hidden)
    model = keras.Model(inputs, inputs + hidden)
    model.compile("adam", "mse")
    for _ in range(10 if quick else steps):
        batch = rng.choice(training, 100)
        model.train_on_batch(noisy(batch), batch)

    shown = {"clean": test, "noisy": noisy(test)}
    shown["denoised"] = model.predict(shown["noisy"], 1000, 0)
    scores = [
        parsrecon.score(shown[name][..., 0], test[..., 0]).psnr for name in ("noisy", "denoised")
    ]
    table(("Thesis", "Ours: noisy PSNR", "Ours: denoised PSNR"), ("pictures only", *scores))
    rows = [{f"{name} {at + 1}": images[at] for at in range(8)} for name, images in shown.items()]
    return gallery(*rows, side=1.2)


if __name__ == "__main__":
    main()
