"""Figures, drawn without a screen."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.figure import Figure

from parsrecon.core.fourier import crop
from parsrecon.io.atomic import replacing
from parsrecon.networks.spectra import LayerSpectrum
from parsrecon.reports.text import bound

if TYPE_CHECKING:
    from parsrecon.robustness.attack import Finding

_MOST_ROWS = 8


def save_figure(figure: Figure, path: Path) -> None:
    with replacing(path) as partial:
        figure.savefig(partial, dpi=110)


def attack_figure(findings: Sequence["Finding"]) -> Figure:
    """A row for each of the worst findings. The last two columns share one scale."""
    shown = sorted(
        sorted(findings, key=lambda found: -found.gain)[:_MOST_ROWS],
        key=lambda f: (f.slice, f.budget),
    )
    figure = Figure((13, 3.5 * len(shown)), layout="constrained")
    for found, axes in zip(shown, figure.subplots(len(shown), 4, squeeze=False), strict=True):
        added = found.measured.acquisition.adjoint(found.perturbation[None])[0]
        difference, peak = np.abs(found.attacked - found.clean), found.clean.max()
        panels = {
            f"clean, slice {found.slice}": found.clean,
            f"attacked at {100 * found.budget:.3g}%": found.attacked,
            f"difference: gain {found.gain:.2f}, bound {bound(found.scan_gain_bound)}": difference,
            "perturbation, as an image": np.abs(crop(added, found.clean.shape)),
        }
        for at, (axis, (title, image)) in enumerate(zip(axes, panels.items(), strict=True)):
            colours, top = ("gray", 1) if at < 2 else ("magma", difference.max() / peak)
            drawn = axis.imshow(image / peak, colours, vmin=0, vmax=top)
            axis.set_title(title, fontsize=10)
            axis.set_axis_off()
        figure.colorbar(drawn, ax=axes[-1], shrink=0.85, label="share of the image's peak")
    return figure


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
