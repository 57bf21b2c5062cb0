"""GRAPPA's calibration: which lines it fills, and the kernels that it learns for them."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from parsrecon.backend.arrays import (
    Array,
    conjugate_transpose,
    ops_for,
    peak,
    squared_modulus,
    times,
)
from parsrecon.errors import InputError
from parsrecon.operators.interpolation import SHIFTS, Gaps, patches, side_by_side
from parsrecon.operators.sensitivities import Block

REGULAR_MASK = "--kind equispaced draws such a mask, and the default method takes any"
# Samples that happen to be zero look unmeasured in a file with no mask.
_NEARLY_ALL, _WHOLE_LINE = 0.98, 0.9
_MOST_LINES, _USUAL_SAMPLES, _EQUATIONS_PER_WEIGHT = 64, 64, 4
_FLOOR = 1e-9


def line_axis(measured: np.ndarray, padding: np.ndarray) -> int:
    """The axis of a (row, column) mask that counts its lines."""
    for axis, (mask, zeros) in ((1, (measured.T, padding.T)), (0, (measured, padding))):
        along, is_whole = np.asarray(mask.any(0)), _whole_lines(mask, zeros)
        # Only the calibration box may lie outside whole lines.
        box = np.outer(mask.any(1) & ~is_whole, mask[~is_whole].any(0))
        expected = (np.outer(is_whole, along) | box) & ~zeros
        is_unbroken = all(each.sum() == _extents(each) for each in (along, np.asarray(box.any(0))))
        if is_unbroken and mask.sum() >= _NEARLY_ALL * expected.sum():
            return axis
    raise InputError(f"GRAPPA needs whole lines, skipped along one axis; {REGULAR_MASK}")


def _extents(flags: np.ndarray) -> np.ndarray:
    """From the first true value to the last, along the last axis."""
    ends = flags.argmax(-1) + flags[..., ::-1].argmax(-1)
    return (flags.shape[-1] - ends) * flags.any(-1)


def _whole_lines(measured: np.ndarray, padding: np.ndarray) -> np.ndarray:
    return _extents(measured) > _WHOLE_LINE * _extents(measured.any(0) & ~padding)


def find_gaps(measured: np.ndarray, padding: np.ndarray) -> tuple[list[Gaps], np.ndarray]:
    """Those of a (line, sample) mask, and the samples in them that are to be filled."""
    is_measured = _whole_lines(measured, padding)
    lines, (first, stop) = np.flatnonzero(is_measured), _central_run(is_measured)
    steps = np.diff(lines)
    widest = int(steps.max(initial=1))
    # The steps that lead into the centre are cut short by it.
    outer = steps[(lines[1:] < first) | (lines[:-1] >= stop)]
    if outer.min(initial=widest) < widest - 1:
        raise InputError(
            f"GRAPPA needs evenly spaced lines, and these are {outer.min()} to {widest} apart; "
            f"{REGULAR_MASK}"
        )
    wanted = ~is_measured[:, None] & measured.any(0) & ~padding & ~measured
    shapes: dict[tuple[tuple[int, ...], tuple[int, ...]], list[int]] = defaultdict(list)
    for start, step in zip(lines.tolist(), steps.tolist(), strict=False):
        if step > 1:
            shapes[(0, step), tuple(range(1, step))].append(start)
    missing = np.flatnonzero(wanted.any(1))
    for edge, side in zip(lines[[0, -1]] if len(lines) else (), (-1, 1), strict=False):
        # A longer run at an edge is partial Fourier or padding, and stays zero.
        beyond = missing[side * (missing - edge) > 0] - edge
        if len(beyond) and np.abs(beyond).max() < widest:
            shapes[(0,), tuple(beyond.tolist())].append(edge)
    gaps = [Gaps(np.array(starts), *shape) for shape, starts in shapes.items()]
    is_target = np.zeros(len(measured), bool)
    for each in gaps:
        is_target[np.add.outer(each.starts, each.targets)] = True
    return gaps, wanted & is_target[:, None]


def _central_run(flags: np.ndarray) -> tuple[int, int]:
    """The first index, and one past the last, of the true values around the centre."""
    middle, breaks = len(flags) // 2, np.r_[-1, np.flatnonzero(~flags), len(flags)]
    if not flags[middle]:
        return middle, middle
    return int(breaks[breaks < middle].max()) + 1, int(breaks[breaks > middle].min())


def calibration_region(sampled: np.ndarray, gaps: Sequence[Gaps], coils: int) -> Block:
    """The lines and samples to learn from, in a (line, sample) mask. It never reads the data."""

    def middle(flags: np.ndarray, most: int) -> tuple[int, int]:
        first, stop = _central_run(flags)
        first = max(first, min(len(flags) // 2 - most // 2, stop - most))
        return first, min(stop, first + most)

    top, bottom = middle(sampled[:, sampled.shape[1] // 2], _MOST_LINES)
    widest = max(high - low for low, high in (each.reach for each in gaps))
    if (places := bottom - top - widest) < 2:
        raise InputError(
            f"GRAPPA needs {widest + 2} calibration lines at the centre for lines {widest} apart, "
            f"and it has {bottom - top}; raise --center-fraction, or use the default method"
        )
    # The outer samples are mostly noise, and are used only if the lines are few.
    needed = _EQUATIONS_PER_WEIGHT * 2 * len(SHIFTS) * coils // places
    most = max(_USUAL_SAMPLES, needed) + len(SHIFTS) - 1
    left, right = middle(sampled[top:bottom].mean(0) > _WHOLE_LINE, most)
    if right - left < 2 * len(SHIFTS):
        raise InputError(
            f"GRAPPA needs calibration lines of {2 * len(SHIFTS)} samples; use the default method"
        )
    return Block(top, bottom, left, right)


def fit_kernels(region: Array, gaps: Sequence[Gaps], weight: float) -> list[Array]:
    """For each of `gaps`, the least-squares kernel on a (line, sample, coil) region."""
    ops, margin = ops_for(region), max(SHIFTS)
    region = ops.double_precision(region)
    region = times(region, 1 / ops.stop_gradient(peak(region[None])[0]))
    neighbours, centres = patches(region)[:, margin:-margin], region[:, margin:-margin]

    def fit(each: Gaps) -> Array:
        starts = np.arange(-each.reach[0], region.shape[0] - each.reach[1])
        known, wanted = (
            ops.reshape(side_by_side(lines, starts, offsets), (-1, len(offsets) * lines.shape[2]))
            for lines, offsets in ((neighbours, each.sources), (centres, each.targets))
        )
        # Each equation counts alike. Otherwise the few brightest samples would decide the kernel.
        energies = ops.sum(squared_modulus(known), 1, keepdims=True)
        left = conjugate_transpose(times(known, 1 / (energies + _FLOOR**2)))
        gram, size = left @ known, known.shape[1]
        # The lowest quarter of the eigenvalues is noise, so a cleaner scan is regularised less.
        noise = ops.mean(ops.eigenvalues(gram)[: size // 4])
        penalty = weight * ops.maximum(noise, 0) + _FLOOR * known.shape[0] / size
        identity = ops.complex_like(np.eye(size), gram)
        return ops.inverse(gram + times(identity, penalty)) @ (left @ wanted)

    return list(map(fit, gaps))
