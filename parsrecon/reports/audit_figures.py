"""An audit's figures. Methods stand side by side, on one window and one colour scale."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import uniform_filter

from parsrecon.data.display import Display
from parsrecon.data.view import View
from parsrecon.operators.fourier import crop
from parsrecon.reports.figures import OF_WHITE, as_image, map_top, of_white, reference_of, view_of
from parsrecon.reports.plots import budget_figure, sampling_figure
from parsrecon.reports.rows import Row
from parsrecon.reports.sheets import Box, Panel, Strip, sheet
from parsrecon.reports.text import percent, quality_text, search_label
from parsrecon.robustness.attack import Finding
from parsrecon.robustness.audit import Audit, AuditedScan, LocalGains
from parsrecon.robustness.details import CONTRASTS, Detail

FIGURES = ("images", "attacked", "budget", "details", "sampling", "noise")
_ZOOM = 4


def audit_figures(
    audited: AuditedScan, audits: Sequence[Audit], rows: Sequence[Row], display: Display
) -> dict[str, Figure]:
    """By their names in `FIGURES`."""
    findings = [audit.pictured for audit in audits]
    reference = reference_of(audited.scan, audited.slice)
    view = view_of(audited.scan, findings[0], display)
    details = [("reference", audited.detail_test.in_reference())]
    details += [(audit.worst.method, audit.details) for audit in audits]
    figures = (
        _images_figure(findings, reference, view),
        _attacked_figure(findings, reference, view),
        budget_figure(rows),
        _detail_figure(details, view),
        sampling_figure(rows),
        local_figure([(audit.pictured, audit.local) for audit in audits], view),
    )
    return dict(zip(FIGURES, figures, strict=True))


def _images_figure(findings: Sequence[Finding], reference: np.ndarray | None, view: View) -> Figure:
    """The reference and each method's image, over its error."""
    images = [
        Panel(f.clean, f.method + quality_text(f.psnr_clean, f.ssim_clean), is_labelled=True)
        for f in findings
    ]
    if reference is None:
        return sheet([Strip(images)], view)
    errors = [of_white(found.clean - reference, view) for found in findings]
    # The worst method, usually the baseline, would leave the others' errors black.
    top = sorted(map_top([error]) for error in errors)[-2:][0]
    maps = [Panel(None), *(Panel(error, "error", is_map=True) for error in errors)]
    first = Panel(reference, "reference\nfully sampled", is_labelled=True)
    return sheet([Strip([first, *images]), Strip(maps, "", top, OF_WHITE)], view)


def worst_region(change: np.ndarray, view: View) -> Box:
    """The square, as it is shown, that holds the most of a change."""
    tall = 1 / view.aspect if view.is_transposed else view.aspect
    side = max(change.shape[0] * tall, change.shape[1]) / _ZOOM
    sides = np.clip(np.rint([side / tall, side]), 1, change.shape).astype(int)
    # A narrower sum puts the worst place in the middle, and not at an edge.
    energy = uniform_filter(np.square(change / view.white), sides // 2 + 1, mode="constant")
    middle = np.unravel_index(energy.argmax(), change.shape)
    top, left = np.clip(middle - sides // 2, 0, change.shape - sides)
    return slice(top, top + sides[0]), slice(left, left + sides[1])


def _attacked_figure(
    findings: Sequence[Finding], reference: np.ndarray | None, view: View
) -> Figure:
    """A column for each method: its attacked image, then close-ups of the worst region."""
    changes = [found.attacked - found.clean for found in findings]
    boxes = [worst_region(change, view) for change in changes]

    def close_ups(images: Sequence[np.ndarray], is_map: bool = False) -> list[Panel]:
        return [Panel(image[box], "", is_map) for image, box in zip(images, boxes, strict=True)]

    whole = [
        Panel(
            f.attacked,
            f.method + search_label(vars(f)) + quality_text(f.psnr_attacked, f.ssim_attacked),
            box=box,
        )
        for f, box in zip(findings, boxes, strict=True)
    ]
    maps = [of_white(change, view) for change in changes]
    strips = [
        Strip(whole, f"Attacked at {percent(findings[0].budget)}"),
        Strip(close_ups([found.attacked for found in findings]), "In the box: attacked"),
        Strip(close_ups([found.clean for found in findings]), "Not attacked"),
    ]
    if reference is not None:
        strips.append(Strip(close_ups([reference] * len(findings)), "The reference"))
    strips.append(Strip(close_ups(maps, True), "What the attack changed", map_top(maps), OF_WHITE))
    return sheet(strips, view)


def _detail_figure(results: Sequence[tuple[str, list[Detail]]], view: View) -> Figure:
    """Close-ups at the middle contrast."""
    strips = [
        Strip(
            [
                Panel(detail.seen, f"{detail.kind}, {detail.size} px: {detail.recovered:.0%}")
                for detail in details
                if detail.contrast == CONTRASTS[1]
            ],
            name,
        )
        for name, details in results
        if details
    ]
    return sheet(strips, view, side=1.9)


def local_figure(results: Sequence[tuple[Finding, LocalGains]], view: View) -> Figure:
    """A column for each method: its noise, its most amplified pattern, and what that becomes."""
    noise, patterns, responses = [], [], []
    for found, local in results:
        title = f"{found.method}\nin tissue {local.typical_noise:.2f}"
        noise.append(Panel(local.noise_map, title, is_map=True))
        if not (spectrum := local.spectrum):
            patterns.append(Panel(None, "not found: it has no gradient"))
            responses.append(Panel(None))
            continue
        pattern = as_image(found, spectrum.pattern)
        response = np.abs(crop(spectrum.response, found.clean.shape))
        gain = f"gain {spectrum.singular_values[0]:.2f}"
        patterns.append(Panel(pattern / (pattern.max() or 1), is_map=True))
        responses.append(Panel(response / (response.max() or 1), gain, is_map=True))
    top = map_top([local.noise_map for _, local in results])
    strips = [Strip(noise, "Noise", top, "times a full scan's")]
    if any(local.spectrum for _, local in results):
        strips.append(Strip(patterns, "The most amplified pattern", unit="of its peak"))
        strips.append(Strip(responses, "Its complex image", unit="of its peak"))
    return sheet(strips, view)
