"""An audit's figures. Methods stand side by side, on one window and one colour scale."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from parsrecon.operators.fourier import crop
from parsrecon.reports.figures import as_image, show_image
from parsrecon.reports.text import percent, short
from parsrecon.robustness.attack import Finding
from parsrecon.robustness.audit import Audit, LocalGains
from parsrecon.robustness.details import CONTRASTS
from parsrecon.robustness.sampling import ACCELERATIONS, NESTED_KINDS, USUAL_ACCELERATION

# A bound far above every gain would flatten the plot; the tables still give it.
_HIGHEST_DRAWN_BOUND = 100


def _legend(axis: Axes, handles: list, labels: list[str]) -> None:
    for text in axis.legend(
        handles, labels, fontsize=9, loc="upper left", bbox_to_anchor=(1, 1)
    ).get_texts():
        text.set_parse_math(False)


def gain_figure(curves: Sequence[Sequence[Finding]]) -> Figure:
    """Gain against budget, with a curve of findings for each method."""
    figure = Figure((9, 4), layout="constrained")
    axis, handles, labels = figure.subplots(), [], []
    for at, curve in enumerate(curves):
        budgets = [100 * found.budget for found in curve]
        for key, style, label in (
            ("scan_gain_bound", "_--", "proved bound"),
            ("gain", "o-", "worst found"),
            ("noise_gain", "x:", "random noise"),
        ):
            values = [getattr(found, key) for found in curve]
            if key != "scan_gain_bound" or (
                None not in values and max(values) < _HIGHEST_DRAWN_BOUND
            ):
                handles += axis.plot(budgets, values, style, color=f"C{at}")
                labels.append(f"{short(curve[0].method)}: {label}")
    axis.set(xscale="log", xlabel="size of the perturbation", ylabel="gain", ylim=(0, None))
    axis.set_xticks(budgets, [percent(found.budget) for found in curve])
    axis.minorticks_off()
    _legend(axis, handles, labels)
    return figure


def detail_figure(audits: Sequence[Audit]) -> Figure:
    """Close-ups at the middle contrast."""
    shown = [
        [detail for detail in audit.details if detail.contrast == CONTRASTS[1]] for audit in audits
    ]
    top = max(detail.seen.max() for details in shown for detail in details)
    figure = Figure((2.1 * len(shown[0]), 2.25 * (len(audits) + 1)), layout="constrained")
    first, *rows = figure.subplots(len(audits) + 1, len(shown[0]))
    for axis, detail in zip(first, shown[0], strict=True):
        show_image(axis, detail.inserted, top, f"inserted: {detail.kind}, {detail.size} px")
    for axes, audit, details in zip(rows, audits, shown, strict=True):
        for axis, detail in zip(axes, details, strict=True):
            show_image(
                axis, detail.seen, top, f"{short(audit.worst.method)[-16:]}: {detail.recovered:.0%}"
            )
    return figure


def sampling_figure(audits: Sequence[Audit]) -> Figure:
    figure = Figure((13, 4), layout="constrained")
    *nested, by_kind = figure.subplots(1, len(NESTED_KINDS) + 1, sharey=True)
    results, handles = [audit.sampling for audit in audits if audit.sampling], []
    for result in results:
        for axis, kind in zip(nested, NESTED_KINDS, strict=True):
            axis.plot([f"{factor}×" for factor in ACCELERATIONS], result.nested[kind], "o-")
            axis.set(title=f"nested {kind} masks", xlabel="acceleration")
        handles += by_kind.plot(list(result.kinds), list(result.kinds.values()), "o")
    nested[0].set_ylabel("PSNR, dB")
    by_kind.set_title(f"each kind at {USUAL_ACCELERATION}×")
    by_kind.tick_params("x", labelrotation=60, labelrotation_mode="xtick")
    _legend(by_kind, handles, [short(audit.worst.method) for audit in audits])
    return figure


def local_figure(results: Sequence[tuple[Finding, LocalGains]]) -> Figure:
    """For each method: its noise map, its most amplified pattern, and what that becomes."""
    rows = np.array(
        [
            [
                local.noise_map,
                as_image(found, local.spectrum.pattern),
                np.abs(crop(local.spectrum.response, found.clean.shape)),
            ]
            for found, local in results
        ]
    )
    tops = [rows[:, 0].max(), *[np.percentile(rows[:, 2], 99.95, (1, 2)).max()] * 2]
    figure = Figure((12, 3.3 * len(results)), layout="constrained")
    for (found, local), images, axes in zip(
        results, rows, figure.subplots(len(results), 3, squeeze=False), strict=True
    ):
        titles = (
            f"{short(found.method)}: noise",
            "most amplified pattern",
            f"its image: gain {local.spectrum.singular_values[0]:.2f}",
        )
        for axis, image, top, title in zip(axes, images, tops, titles, strict=True):
            figure.colorbar(show_image(axis, image, top, title, "magma"), ax=axis, shrink=0.8)
    return figure
