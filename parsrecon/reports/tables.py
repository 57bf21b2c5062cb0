"""Tables for the terminal."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
from rich.box import SIMPLE_HEAD
from rich.console import Console
from rich.table import Table
from rich.text import Text

from parsrecon.networks.spectra import LayerSpectrum
from parsrecon.reports.text import bound, number, printable

if TYPE_CHECKING:
    from parsrecon.robustness.attack import Finding

_BARS = " ▁▂▃▄▅▆▇█"
_BINS = 14


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for at, heading in enumerate(headings):
        table.add_column(heading, justify="right" if at else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console(highlight=False).print(table)


def print_findings(findings: Sequence["Finding"]) -> None:
    """The thesis's Table 6.1, with random noise and the proved bound beside it."""
    print_table(
        [
            "slice",
            "budget",
            "k-space\nchange",
            "image\nchange",
            "gain\nfound",
            "gain of\nnoise",
            "proved\nbound",
            "PSNR\nclean",
            "PSNR\nattacked",
        ],
        (
            [
                found.slice,
                f"{100 * found.budget:.3g}%",
                number(found.perturbation_norm, ".3g"),
                number(found.gain * found.perturbation_norm, ".3g"),
                number(found.gain),
                number(found.noise_gain),
                bound(found.scan_gain_bound),
                number(found.psnr_clean),
                number(found.psnr_attacked),
            ]
            for found in findings
        ),
    )


def print_spectra(layers: Sequence[LayerSpectrum]) -> None:
    unfolded_top = max(layer.unfolded_singular_values[0] for layer in layers)
    true_top = max(layer.singular_values[0] for layer in layers)

    def cells(values: np.ndarray, top: float) -> list[str]:
        counts, _ = np.histogram(values, _BINS, (0, top or 1))
        heights = np.ceil(counts / counts.max() * (len(_BARS) - 1)).astype(int)
        return [f"{values[-1]:.2f}-{values[0]:.2f}", f"│{''.join(_BARS[at] for at in heights)}│"]

    print_table(
        [
            "layer",
            "unfolded\nmatrix",
            f"0 to {unfolded_top:.3g}",
            "true\nconvolution",
            f"0 to {true_top:.3g}",
            "proved\nnorm",
        ],
        (
            [
                layer.name,
                *cells(layer.unfolded_singular_values, unfolded_top),
                *cells(layer.singular_values, true_top),
                bound(layer.norm),
            ]
            for layer in layers
        ),
    )
