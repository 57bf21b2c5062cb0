"""Pictures side by side, laid out in inches so that every label has the room that it needs."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.image import AxesImage
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

from parsrecon.data.view import View
from parsrecon.reports.text import printable

Box = tuple[slice, slice]
FONT_SIZE = 10
_LINE, _GAP, _BAR = 0.185, 0.08, 0.85
_MARK = "#ffd21f"
_EDGES = ((0.5, 0.96), (0.96, 0.5), (0.5, 0.04), (0.04, 0.5))


@dataclass(frozen=True)
class Panel:
    image: np.ndarray | None
    """Rows and columns as they are stored. None leaves the place empty."""
    title: str = ""
    is_map: bool = False
    """It is drawn in colour, on the scale of its row, and not in the view's window."""
    box: Box | None = None
    """A part to outline."""
    is_labelled: bool = False
    """The patient's directions stand at its edges."""


@dataclass(frozen=True)
class Strip:
    """One row of a sheet."""

    panels: Sequence[Panel]
    heading: str = ""
    top: float = 1.0
    unit: str = ""
    """The end of its maps' scale, and what that measures."""
    indent: int = 0
    """How many panels, from the left, the heading is not about."""


def wrapped(text: str, inches: float, weight: str = "normal") -> str:
    """Broken into lines that fit, even within a word."""
    font = FontProperties(size=FONT_SIZE, weight=weight)

    def width(line: str) -> float:
        return text_to_path.get_text_width_height_descent(line, font, ismath=False)[0] / 72

    def fitted(line: str) -> list[str]:
        most, lines = len(line), [line]
        while most > 1 and (widest := max(map(width, lines), default=0)) > 0.96 * inches:
            most = max(1, min(most - 1, int(most * 1.1 * inches / widest)))
            lines = textwrap.wrap(line, most)
        return lines

    return "\n".join(part for line in text.split("\n") for part in fitted(printable(line)))


def _height(text: str) -> float:
    return _LINE * len(text.splitlines())


def sheet(strips: Sequence[Strip], view: View, side: float = 2.5, caption: str = "") -> Figure:
    """Each picture is `side` inches wide. `caption` stands below them all."""
    has_maps = any(panel.is_map for strip in strips for panel in strip.panels)
    width = max(len(strip.panels) for strip in strips) * (side + _GAP) + _GAP + _BAR * has_maps
    caption = wrapped(caption, width - 2 * _GAP)

    def left_of(at: int) -> float:
        return _GAP + at * (side + _GAP)

    headings = [
        wrapped(strip.heading, width - _GAP - left_of(strip.indent), "bold") for strip in strips
    ]
    titles = [[wrapped(panel.title, side) for panel in strip.panels] for strip in strips]
    talls = [side * _tallness(strip, view) for strip in strips]
    heights = [
        _height(heading) + max(map(_height, own)) + tall + 2 * _GAP
        for heading, own, tall in zip(headings, titles, talls, strict=True)
    ]
    bottom = sum(heights) + _GAP + (_height(caption) + _GAP if caption else 0)
    figure = Figure((width, bottom))
    inches = figure.get_size_inches()

    def write(text: str, left: float, up: float, **style: Any) -> None:
        # Users' names are not TeX.
        figure.text(
            left / inches[0], up / inches[1], text, size=FONT_SIZE, parse_math=False, **style
        )

    def add_axes(left: float, wide: float, tall: float) -> Axes:
        return figure.add_axes(tuple(np.array([left, bottom, wide, tall]) / np.tile(inches, 2)))

    for strip, heading, own, tall, height in zip(
        strips, headings, titles, talls, heights, strict=True
    ):
        write(heading, left_of(strip.indent), bottom - 1.8 * _GAP, weight="bold", va="top")
        bottom, last_map = bottom - height, None
        for at, (panel, title) in enumerate(zip(strip.panels, own, strict=True)):
            left = left_of(at)
            write(title, left + side / 2, bottom + tall + _GAP / 3, ha="center", va="bottom")
            if panel.image is not None:
                drawn = _draw(add_axes(left, side, tall), panel, panel.image, strip.top, view)
                last_map = drawn if panel.is_map else last_map
        if last_map:
            bar = figure.colorbar(last_map, add_axes(width - _BAR, 0.1, 0.94 * tall))
            bar.ax.tick_params(labelsize=8)
            bar.set_label(strip.unit, size=8)
    if caption:
        write(caption, _GAP, bottom - _GAP, va="top", color="dimgray")
    return figure


def _tallness(strip: Strip, view: View) -> float:
    """A picture's height over its width. A thin one is drawn narrower, or with room around it."""
    image = next(panel.image for panel in strip.panels if panel.image is not None)
    rows, columns = view.turned(image).shape
    return float(np.clip(view.aspect * rows / columns, 0.5, 2))


def _draw(axes: Axes, panel: Panel, image: np.ndarray, top: float, view: View) -> AxesImage:
    colours, low, high = (
        ("magma", 0, top or 1) if panel.is_map else ("gray", view.black, view.white)
    )
    drawn = axes.imshow(
        view.turned(image),
        colours,
        aspect=view.aspect,
        vmin=low,
        vmax=high,
    )
    axes.set_axis_off()
    if panel.box:
        inside = np.zeros(image.shape, bool)
        inside[panel.box] = True
        rows, columns = view.turned(inside).nonzero()
        corner = float(columns.min()), float(rows.min())
        width, height = float(np.ptp(columns)), float(np.ptp(rows))
        axes.add_patch(Rectangle(corner, width, height, fill=False, color=_MARK))
    for letter, place in zip(view.edges * panel.is_labelled, _EDGES, strict=False):
        axes.text(*place, letter, color=_MARK, ha="center", va="center", transform=axes.transAxes)
    return drawn
