"""Curves of several methods, each in one colour throughout."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from parsrecon.reports.rows import Row
from parsrecon.reports.sheets import FONT_SIZE, wrapped
from parsrecon.reports.summary import by_method, finite
from parsrecon.reports.text import percent, search_label
from parsrecon.robustness.sampling import ACCELERATIONS, NESTED_KINDS, USUAL_ACCELERATION

_WIDTH, _HEIGHT, _LEGEND_COLUMNS = 11, 3.8, 3
# They tell methods apart in a grey print too.
_MARKERS = "osD^vP<>Xh*"
_GAINS: dict[str, dict[str, Any]] = {
    "magnitude_gain": {"label": "worst found"},
    "magnitude_noise_gain": {"label": "random noise", "linestyle": ":", "marker": "x"},
    "scan_gain_bound": {"label": "proved bound", "linestyle": "--", "marker": "|"},
}
_HIGHEST_DRAWN_BOUND = 5
"""Times the highest gain. A higher one would flatten the plot; the tables still give it."""


def _style(at: int) -> dict[str, Any]:
    return {"color": f"C{at}", "marker": _MARKERS[at % len(_MARKERS)]}


def _with_legend(names: Sequence[str], plots: int) -> tuple[Figure, list[Axes]]:
    """The figure grows with its legend."""
    labels = [wrapped(name, _WIDTH / _LEGEND_COLUMNS - 0.9) for name in names]
    lines = math.ceil(len(names) / _LEGEND_COLUMNS) * max(len(x.splitlines()) for x in labels)
    figure = Figure((_WIDTH, _HEIGHT + 0.22 * lines), layout="constrained")
    legend = figure.legend(
        [Line2D([], [], **_style(at)) for at in range(len(names))],
        [" "] * len(names),
        loc="outside lower center",
        ncols=_LEGEND_COLUMNS,
        fontsize=FONT_SIZE,
        frameon=False,
    )
    # Users' names are not TeX, and one that starts with an underscore is not hidden.
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, parse_math=False)
    return figure, list(figure.subplots(1, plots, squeeze=False)[0])


def _mean(values: list[float | None]) -> float:
    return statistics.fmean(numbers) if (numbers := finite(values)) else math.nan


def budget_figure(rows: Sequence[Row]) -> Figure:
    """PSNR and gain against budget, from an audit's rows. Over several scans, their means."""
    methods = [own for own in by_method(rows).values() if own]
    scans = len({row.get("input") for own in methods for row in own})
    names = [
        own[0]["method"]
        + search_label(own[0])
        + f" (only {len(own)} of {scans} scans: not comparable)" * (len(own) < scans)
        for own in methods
    ]
    has_scores = bool(finite(row["psnr"] for own in methods for row in own))
    figure, (*quality, gain) = _with_legend(names, 1 + has_scores)
    budgets = list(methods[0][0]["at_budget"])
    ticks = [percent(float(budget)) for budget in budgets]

    def curve(own: list[Row], key: str) -> list[float]:
        return [_mean([row["at_budget"][budget][key] for row in own]) for budget in budgets]

    highest = max(finite(v for own in methods for v in curve(own, "magnitude_gain")), default=1)
    for at, own in enumerate(methods):
        for axes in quality:
            clean = _mean([row["psnr"] for row in own])
            axes.plot(["none", *ticks], [clean, *curve(own, "psnr_attacked")], **_style(at))
            axes.set(xlabel="budget", ylabel="PSNR, dB")
        for key, line in _GAINS.items():
            if max(values := curve(own, key)) <= _HIGHEST_DRAWN_BOUND * highest:
                gain.plot(ticks, values, **_style(at) | line)
    gain.set(xlabel="budget", ylabel="magnitude gain", ylim=(0, None))
    gain.legend(
        handles=[Line2D([], [], color="k", **line) for line in _GAINS.values()],
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        ncols=len(_GAINS),
        frameon=False,
    )
    return figure


def sampling_figure(rows: Sequence[Row]) -> Figure:
    figure, plots = _with_legend([row["method"] for row in rows], len(NESTED_KINDS) + 1)
    *nested, by_kind = plots
    for axes in plots[1:]:
        axes.sharey(plots[0])
    for at, result in enumerate(row["sampling"] for row in rows):
        if not result:
            figure.suptitle("Not tested: that needs a fully sampled scan or a reference.")
            continue
        for axes, kind in zip(nested, NESTED_KINDS, strict=True):
            axes.plot(
                [f"{factor}×" for factor in ACCELERATIONS], result["nested"][kind], **_style(at)
            )
            axes.set(title=f"nested {kind} masks", xlabel="acceleration")
        by_kind.plot(list(result["kinds"]), list(result["kinds"].values()), ls="", **_style(at))
    nested[0].set_ylabel("PSNR, dB")
    by_kind.set_title(f"each kind at {USUAL_ACCELERATION}×")
    by_kind.tick_params("x", labelrotation=40, labelrotation_mode="xtick")
    return figure
