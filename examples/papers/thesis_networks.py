"""Table 6.1 and Figures 6.8 and 6.10 of the thesis: its two networks, each attacked both ways."""

from pathlib import Path

import click
import numpy as np
from experiment import experiment, table
from matplotlib.figure import Figure, SubFigure
from skimage.data import shepp_logan_phantom
from skimage.transform import resize

import parsrecon

MASK = parsrecon.MaskSettings("gaussian", 0.25)
# Table 6.1: the perturbation's norm, then the change of the plain and of the Parseval image.
THESIS = np.array(
    [[41.87, 61.63, 43.86], [33.72, 61.34, 34.99], [29.84, 46.19, 30.38], [26.17, 41.21, 27.98]]
)
Networks = dict[str, parsrecon.Reconstructor]


def trained(
    path: Path, data: Path | None, is_parseval: bool, steps: int, quick: bool
) -> parsrecon.Reconstructor:
    if not path.exists():
        sizes = {"stages": 1, "width": 4, "kernel_sizes": (3, 3)} if quick else {}
        network = parsrecon.DeepMRINet(is_parseval, lambdas=(0.2,), **sizes)
        sampling = parsrecon.Sampling(MASK, MASK.rate)
        parsrecon.train(data, path, network, steps=2 if quick else steps, sampling=sampling)
    return parsrecon.load_method(path)


def amplification(scan: parsrecon.Scan, networks: Networks, steps: int) -> None:
    """Table 6.1, with the two cells that it leaves out."""
    rows, ratios = [], THESIS[:, 1:] / THESIS[:, :1]
    for target, network in networks.items():
        searches = (parsrecon.ThesisSearch(steps), parsrecon.BudgetSearch(0.01, 1 + steps // 3))
        findings = parsrecon.attack(scan, network, *searches, slices=slice(0, len(scan)))
        for at, (name, victim) in enumerate(networks.items()):
            gains = [parsrecon.replay(scan, found, victim).gain for found in findings]
            thesis = span(ratios[:, at]) if target == "plain" else "not tried"
            rows.append(
                (target, name, thesis, span(gains[::2]), span(gains[1::2]), victim.gain_bound)
            )
    headings = ("Found for", "Applied to", "Thesis: gain", "Ours: its search", "Ours: 1% search")
    table((*headings, "Proved"), *rows)


def span(values: np.ndarray | list[float]) -> str:
    return f"{min(values):.2f} to {max(values):.2f}"


def singular_values(panel: SubFigure, networks: Networks) -> None:
    """Figure 6.8, and beside it the singular values of the convolutions themselves."""
    rows, axes = [], iter(panel.subplots(1, 4))
    for name, network in networks.items():
        layers = network.spectra()
        unfolded = np.concatenate([layer.unfolded_singular_values for layer in layers])
        true = np.concatenate([layer.singular_values for layer in layers])
        for title, values in (("unfolded kernels", unfolded), ("convolutions", true)):
            axis = next(axes)
            axis.hist(values, 50, range=(0, max(2, values.max())), log=True)
            axis.set_ylim(0.7)
            axis.set_title(f"{name}: {title}", fontsize=10)
        rows.append((name, "spread" if name == "plain" else "near 1", span(unfolded), span(true)))
    table(("Singular values", "Thesis: unfolded", "Ours: unfolded", "Ours: convolution"), *rows)


def details(panel: SubFigure, scan: parsrecon.Scan, networks: Networks) -> None:
    """Figure 6.10: the first slice, 3.5 times closer."""
    truth, rows = np.asarray(scan.reference), []
    images = {"truth": truth}
    for name, method in {"zero-filled": "zero-filled", **networks, "bundled": "parseval"}.items():
        images[name] = parsrecon.reconstruct(scan, method)
        rows.append((name, parsrecon.score(images[name], truth).psnr))
    table(("Method", "Ours: PSNR"), *rows)
    box = tuple(slice(size // 4, size // 4 + int(size / 3.5)) for size in truth.shape[1:])
    for axis, (name, image) in zip(panel.subplots(1, len(images)), images.items(), strict=True):
        axis.imshow(image[0][box], "gray", vmin=0, vmax=truth[0][box].max())
        axis.set_title(name, fontsize=10)
        axis.set_axis_off()


@click.option("--train", "data", type=click.Path(path_type=Path), help="Without it, phantoms.")
@click.option("--scan", type=click.Path(path_type=Path), help="Fully sampled; else a phantom.")
@click.option("--models", type=click.Path(path_type=Path), default=".", help="They are kept here.")
@click.option("--steps", default=1000, show_default=True, help="Of training.")
@experiment
def main(quick: bool, data: Path | None, scan: Path | None, models: Path, steps: int) -> Figure:
    networks = {
        name: trained(models / f"thesis-{name.lower()}.h5", data, name == "Parseval", steps, quick)
        for name in ("plain", "Parseval")
    }
    phantom = resize(shepp_logan_phantom(), (32, 32) if quick else (256, 256))
    full = parsrecon.read_scan(scan) if scan else parsrecon.Scan.of_images(phantom[None])
    first = max(0, len(full) // 2 - 2)
    sampled = parsrecon.undersample(full.select(slice(first, min(len(full), first + 4))), MASK)
    amplification(sampled, networks, 2 if quick else 50)
    figure = Figure((12, 5.4), layout="constrained")
    above, below = figure.subfigures(2)
    singular_values(above, networks)
    details(below, sampled, networks)
    return figure


if __name__ == "__main__":
    main()
