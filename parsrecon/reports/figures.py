"""Figures, drawn without a screen."""

import io
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image, PngImagePlugin

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.data.display import Display
from parsrecon.data.scan import Scan
from parsrecon.data.view import View
from parsrecon.errors import SettingError
from parsrecon.io.atomic import replacing
from parsrecon.io.provenance import RECORD_NAME
from parsrecon.operators.fourier import crop
from parsrecon.reports.sheets import Panel, Strip, sheet
from parsrecon.reports.text import bound, percent, quality_text, search_label

if TYPE_CHECKING:
    from parsrecon.robustness.attack import Finding

_MOST_ROWS = 8
_ENDINGS = (".png", ".pdf", ".svg")
OF_WHITE = "% of white"


def rendered(figure: Figure, kind: str = "png", record: str | None = None) -> bytes:
    """The content of a png, pdf or svg file. Equal figures give equal PNGs and PDFs."""
    metadata = {
        "png": {RECORD_NAME: record} if record else {},
        "pdf": {"Subject": record or "", "CreationDate": None},
    }.get(kind)
    content = io.BytesIO()
    for image in (image for axes in figure.axes for image in axes.images):
        # A PDF holds each image's own pixels, for its reader to enlarge.
        image.set_interpolation("lanczos" if kind == "png" else "none")
    # Journals refuse the Type 3 fonts that are Matplotlib's default.
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content, format=kind, dpi=110, metadata=metadata)
    return content.getvalue()


def check_figure_name(path: Path) -> None:
    if path.suffix.lower() not in _ENDINGS:
        raise SettingError(f"the picture's name must end in one of {', '.join(_ENDINGS)}")


def save_figure(
    figure: Figure, path: Path, record: str | None = None, is_compact: bool = False
) -> None:
    """A compact PNG has 256 colours, and under half the size."""
    content = rendered(figure, kind := path.suffix[1:].lower(), record)
    with replacing(path) as partial:
        partial.write_bytes(_with_palette(content) if is_compact and kind == "png" else content)


def _with_palette(png: bytes) -> bytes:
    """Half of the palette is evenly spaced greys. Pillow's own choice draws bands in tissue."""
    content, text = io.BytesIO(), PngImagePlugin.PngInfo()
    with PngImagePlugin.PngImageFile(io.BytesIO(png)) as picture:
        for key, value in picture.text.items():
            text.add_text(key, value)
        pixels = np.asarray(picture.convert("RGB"))
    is_coloured, indices = np.ptp(pixels, axis=-1) > 0, pixels[..., 0] // 2
    palette = np.linspace(0, 255, 128).round().astype(int).repeat(3).tolist()
    if is_coloured.any():
        colours = Image.fromarray(pixels[is_coloured][None]).quantize(128, Image.Quantize.MEDIANCUT)
        indices[is_coloured] = 128 + np.asarray(colours)[0]
        palette += colours.getpalette() or []
    compact = Image.fromarray(indices)
    compact.putpalette(palette)
    compact.save(content, "PNG", optimize=True, pnginfo=text)
    return content.getvalue()


def reference_of(scan: Scan, index: int) -> np.ndarray | None:
    truth = scan.select(index).truth
    return np.abs(truth[0]) if truth else None


def view_of(scan: Scan, found: Finding, display: Display | None) -> View:
    """By the reference, if there is one, so that no method sets its own window."""
    reference = reference_of(scan, found.slice)
    return View.of(found.clean if reference is None else reference, scan.geometry, display)


def of_white(image: np.ndarray, view: View) -> np.ndarray:
    return 100 * np.abs(image) / view.white


def map_top(maps: Sequence[np.ndarray]) -> float:
    """The end of one scale for them all. A few stray pixels do not set it."""
    return max(float(np.percentile(each, 99.9)) for each in maps)


def attack_figure(
    findings: Sequence[Finding], scan: Scan, display: Display | None = None
) -> Figure:
    """A row for each of the worst findings. The maps of one budget share a scale."""
    cut = sorted(found.gain for found in findings)[-_MOST_ROWS:][0]
    shown = [found for found in findings if found.gain >= cut][:_MOST_ROWS]
    view = view_of(scan, shown[len(shown) // 2], display)
    changes = [of_white(found.attacked - found.clean, view) for found in shown]
    strips = []
    for found, change in zip(shown, changes, strict=True):
        reference = reference_of(scan, found.slice)
        action = "replayed" if found.transferred_from else "attacked"
        panels = [] if reference is None else [Panel(reference, "reference", is_labelled=True)]
        panels += [
            Panel(found.clean, f"clean{quality_text(found.psnr_clean, found.ssim_clean)}"),
            Panel(
                found.attacked, f"{action}{quality_text(found.psnr_attacked, found.ssim_attacked)}"
            ),
            Panel(change, f"difference\nmagnitude gain {found.magnitude_gain:.2f}", is_map=True),
            Panel(
                of_white(as_image(found, found.perturbation), view),
                "perturbation, as an image",
                is_map=True,
            ),
        ]
        heading = (
            f"{found.method}, slice {found.slice}, {action} at {percent(found.budget)}"
            f"{search_label(vars(found))}: gain {found.gain:.2f}, "
            f"bound {bound(found.scan_gain_bound)}"
        )
        alike = [changes[at] for at, other in enumerate(shown) if other.budget == found.budget]
        strips.append(Strip(panels, heading, map_top(alike), OF_WHITE))
    return sheet(strips, view)


def as_image(found: Finding, kspace: np.ndarray) -> np.ndarray:
    coil_images = found.measured.acquisition.zero_filled_coils(kspace[None])
    return crop(root_sum_of_squares(coil_images)[0], found.clean.shape)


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
