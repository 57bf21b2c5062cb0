"""What a fixed interpolation of lines does to an error, and to noise. Nothing is estimated."""

import math
from typing import NamedTuple

import numpy as np

from parsrecon.operators.interpolation import SHIFTS, LineInterpolation

_TOLERANCE = 1e-6


class LinearGain(NamedTuple):
    bound: float
    """Proved, for the coils' images and so for their root-sum-of-squares."""
    is_exact: bool
    """Some error reaches it in the coils' images, to a millionth. That needs whole lines."""


def _taps(interpolation: LineInterpolation) -> list[np.ndarray]:
    """Each kernel as (source, shift, coil, target, coil)."""
    return [
        kernel.reshape(
            len(gaps.sources),
            len(SHIFTS),
            -1,
            len(gaps.targets),
            kernel.shape[1] // len(gaps.targets),
        )
        for gaps, kernel in zip(interpolation.gaps, interpolation.kernels, strict=True)
    ]


def linear_gain(interpolation: LineInterpolation) -> LinearGain:
    """The map's largest singular value.

    A transform along the lines splits the map into one matrix W for each position. Each kernel
    joins only neighbouring measured lines, so I + W W* is banded. A Cholesky factor of
    s I - (I + W W*) exists only if s is above all its eigenvalues, and bisection finds the least s.
    Parts of lines give a part of that map, whose norm is no larger.
    """
    from scipy.linalg.lapack import zpbtrf

    if not interpolation.gaps:
        return LinearGain(1.0, True)
    measured, taps = interpolation.measured, _taps(interpolation)
    sources = [np.add.outer(gaps.starts, gaps.sources).ravel() for gaps in interpolation.gaps]
    # Samples that no kernel reads pass through unchanged, so they cannot raise the gain.
    is_source = np.isin(np.arange(len(measured)), np.concatenate(sources))
    numbers, samples, coils = np.cumsum(is_source) - 1, measured.shape[1], taps[0].shape[-1]
    depths, columns = np.ogrid[: 2 * coils, :coils]

    def lower_band(position: int) -> np.ndarray:
        """Of W W*, as LAPACK stores it."""
        phases = np.exp(-2j * np.pi * position / samples * np.array(SHIFTS))
        strips = np.zeros((numbers[-1] + 1, 3 * coils, coils), complex)
        for gaps, kernel in zip(interpolation.gaps, taps, strict=True):
            response = np.tensordot(phases, kernel, (0, 1)).reshape(len(gaps.sources) * coils, -1)
            product = response @ response.conj().T
            for at in range(len(gaps.sources)):
                part = product[at * coils :, at * coils : (at + 1) * coils]
                strips[numbers[gaps.starts] + at, : len(part)] += part
        return np.concatenate(strips[:, depths + columns, columns], 1)

    def is_above(squared_gain: float, band: np.ndarray) -> bool:
        rest = -band
        rest[0] += squared_gain - 1
        return bool(zpbtrf(rest, lower=1)[1] == 0)

    high = 1.0
    # In a shuffled order, few positions raise the maximum so far.
    for position in np.random.default_rng(0).permutation(samples).tolist():
        if is_above(high, band := lower_band(position)):
            continue
        low, high = high, 2 + float(band[0].real.sum())
        while high > low * (1 + _TOLERANCE):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if is_above(middle, band) else (middle, high)
    is_whole = all(mask[mask.any(1)].all() for mask in (measured, interpolation.filled))
    # The margin is far above the rounding of a Cholesky factor in double precision.
    return LinearGain(math.sqrt(high) * (1 + 1e-9), is_whole)


def noise_variance(interpolation: LineInterpolation, combination: np.ndarray) -> np.ndarray:
    """Of each pixel of Σ conj(combination) · coil image, if each measured sample has variance 1.

    `combination` is (coil, line, sample), in image space.
    """
    coils, *shape = combination.shape
    measured = interpolation.measured
    # A tap carries one sample, through a (coil, coil) matrix, to the sample at some offset.
    matrices, offsets = [np.eye(coils)], [(0, 0)]
    taps_of = {line: [0] for line in np.flatnonzero(measured.any(1)).tolist()}
    for gaps, kernel in zip(interpolation.gaps, _taps(interpolation), strict=True):
        for source, shift, target in np.ndindex(*kernel.shape[:2], len(gaps.targets)):
            for line in (gaps.starts + gaps.sources[source]).tolist():
                taps_of[line].append(len(matrices))
            matrices.append(kernel[source, shift, :, target])
            offsets.append((gaps.targets[target] - gaps.sources[source], SHIFTS[shift]))
    weights, moves = np.array(matrices, complex), np.array(offsets)

    # How many measured samples go through both of two taps.
    counts = np.zeros((len(moves), len(moves)))
    for line, taps in taps_of.items():
        ends = (np.arange(shape[1]) + moves[taps, 1:]) % shape[1]
        is_used = interpolation.filled[line + moves[taps, :1], ends].astype(float)
        is_used[0] = 1
        is_used *= measured[line]
        counts[np.ix_(taps, taps)] += is_used @ is_used.T

    # The covariance of the filled k-space, summed for each distance between two samples.
    reach = np.ptp(moves, axis=0)
    covariance = np.zeros((*2 * reach + 1, coils, coils), complex)
    for tap, row in enumerate(counts):
        (others,) = row.nonzero()
        products = weights[tap].T @ weights[others].conj() * row[others, None, None]
        np.add.at(covariance, tuple((moves[tap] - moves[others] + reach).T), products)
    across, along = (
        np.exp(2j * np.pi * np.outer(np.arange(size) - size // 2, np.arange(-far, far + 1)) / size)
        for size, far in zip(shape, reach, strict=True)
    )
    variance = np.zeros(shape)
    for coil, each in enumerate(np.moveaxis(covariance, (2, 3), (0, 1))):
        between = across @ each @ along.T
        variance += (combination[coil].conj() * (between * combination).sum(0)).real
    return np.maximum(variance, 0) / math.prod(shape)
