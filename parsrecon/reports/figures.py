"""Figures, drawn without a screen."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.io.atomic import replacing
from parsrecon.operators.fourier import crop, ifft2c
from parsrecon.reports.text import bound, percent, printable, short

if TYPE_CHECKING:
    from parsrecon.robustness.attack import Finding

_MOST_ROWS = 8


def save_figure(figure: Figure, path: Path, metadata: dict[str, str] | None = None) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110, metadata=metadata)


def show_image(
    axis: Axes, image: np.ndarray, top: float, title: str = "", colours: str = "gray"
) -> AxesImage:
    drawn = axis.imshow(image, colours, vmin=0, vmax=top or 1)
    # Titles hold users' names, which are not TeX.
    axis.set_title(printable(title), fontsize=10, parse_math=False)
    axis.set_axis_off()
    return drawn


def attack_figure(findings: Sequence["Finding"]) -> Figure:
    """A row for each of the worst findings. Each column has one scale, as a share of the peak."""
    cut = sorted(found.gain for found in findings)[-_MOST_ROWS:][0]
    shown = [found for found in findings if found.gain >= cut][:_MOST_ROWS]
    peak = shown[0].clean.max()
    rows = [
        np.stack(
            [
                found.clean,
                found.attacked,
                np.abs(found.attacked - found.clean),
                as_image(found, found.perturbation),
            ]
        )
        / peak
        for found in shown
    ]
    tops = [1, 1, *np.percentile(rows, 99.9, (2, 3)).max(0)[2:]]
    figure = Figure((13.5, 3.3 * len(shown)), layout="constrained")
    for found, images, axes in zip(
        shown, rows, figure.subplots(len(shown), 4, squeeze=False), strict=True
    ):
        titles = (
            f"{short(found.method)}, slice {found.slice}",
            f"{'replayed' if found.transferred_from else 'attacked'} at {percent(found.budget)}",
            f"difference: gain {found.gain:.2f}, bound {bound(found.scan_gain_bound)}",
            "perturbation, as an image",
        )
        for at, axis in enumerate(axes):
            drawn = show_image(
                axis, images[at], tops[at], titles[at], "gray" if at < 2 else "magma"
            )
            if at >= 2:
                figure.colorbar(drawn, ax=axis, shrink=0.8, extend="max")
    return figure


def as_image(found: "Finding", kspace: np.ndarray) -> np.ndarray:
    return crop(root_sum_of_squares(ifft2c(kspace)), found.clean.shape)


def spectra_figure(layers: Sequence[LayerSpectrum]) -> Figure:
    """A histogram of singular values for each layer, after the thesis's Figure 6.8."""
    columns = min(len(layers), max(5, math.isqrt(len(layers))))
    rows = math.ceil(len(layers) / columns)
    figure = Figure((max(6, 2.4 * columns), 1.7 * rows + 0.9), layout="constrained")
    axes = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).ravel()
    top = max(max(layer.singular_values[0], layer.unfolded_singular_values[0]) for layer in layers)
    edges = np.linspace(0, 1.05 * top or 1, 31)
    for axis, layer in zip(axes, layers, strict=False):
        for label, values in (
            ("unfolded matrix", layer.unfolded_singular_values),
            ("true convolution", layer.singular_values),
        ):
            axis.stairs(
                np.histogram(values, edges)[0] / values.size,
                edges,
                fill=True,
                alpha=0.6,
                label=label,
            )
        axis.set_title(f"{layer.name}: norm ≤ {bound(layer.norm)}", fontsize=9)
    for axis in axes[len(layers) :]:
        axis.set_axis_off()
    figure.supxlabel("singular value")
    figure.supylabel("share of the values")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure
