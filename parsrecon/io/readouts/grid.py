"""Where each readout lies on the k-space grid."""

from dataclasses import dataclass, replace

import numpy as np

from parsrecon.errors import InputError
from parsrecon.io.readouts.table import Encoding, Loader, kept_samples

AXIS_NAMES = ("sample", "line", "partition")
_ECHO_PROMINENCE = 3
# Motion and an uneven field move the peak this far from a centre that is right.
_ECHO_DRIFT = 8


@dataclass(frozen=True)
class Grid:
    """Places readouts by their counters. The centre of k-space lands at N // 2 on each axis."""

    shape: tuple[int, ...]
    """(readout, line, partition)."""
    centres: tuple[int, ...]
    """The counters of the central line and partition."""
    delays: tuple[int, ...] = (0, 0)
    """By how many samples the centre follows the stated one, in forward and reversed readouts."""

    def steps(self, readouts: np.ndarray) -> np.ndarray:
        """(readout, 2): lines and partitions. The Fourier transform is periodic, so they wrap."""
        sizes = np.array(self.shape[1:])
        return (readouts["steps"] - self.centres + sizes // 2) % sizes

    def starts(self, readouts: np.ndarray) -> np.ndarray:
        delays = np.take(self.delays, readouts["is_reversed"].astype(int))
        return self.shape[0] // 2 - _samples_ahead(readouts) - delays

    def check(self, readouts: np.ndarray) -> None:
        if (lengths(readouts) < 1).any():
            raise InputError("a readout discards all of its samples; convert it again")
        spans = (lengths(readouts).max(), *np.ptp(readouts["steps"], axis=0) + 1)
        for name, span, size in zip(AXIS_NAMES, spans, self.shape, strict=True):
            if span > size:
                raise InputError(
                    f"its readouts span {span} {name}s, and its header's encoded matrix has "
                    f"{size}; correct the header"
                )

    def mask(self, readouts: np.ndarray) -> np.ndarray:
        """The sampled points of the (readout, line) plane, or of (line, partition) in 3-D."""
        if self.shape[2] > 1:
            sampled = np.zeros(self.shape[1:], bool)
            sampled[*self.steps(readouts).T] = True
            return sampled
        along, lines = np.zeros(self.shape[0], bool), np.zeros(self.shape[1], bool)
        starts = self.starts(readouts)
        along[np.arange(starts.min(), (starts + lengths(readouts)).max()) % len(along)] = True
        lines[self.steps(readouts)[:, 0]] = True
        return np.outer(along, lines)

    def accumulate(self, readouts: np.ndarray, load: Loader, sums: Sums) -> None:
        size = self.shape[0]
        places = zip(self.starts(readouts).tolist(), self.steps(readouts).tolist(), strict=True)
        for readout, values, (start, steps) in zip(readouts, load(readouts), places, strict=True):
            values = kept_samples(readout, values)
            stop = start + values.shape[1]
            along = slice(start, stop) if start >= 0 and stop <= size else np.r_[start:stop] % size
            sums.total[:, steps[0], steps[1], along] += values
            sums.hits[steps[0], steps[1], along] += 1


class Sums:
    """K-space that is being filled. Readouts of one line give their complex mean."""

    def __init__(self, coils: int, shape: tuple[int, ...]) -> None:
        self.hits = np.zeros((*shape[1:], shape[0]), np.float32)
        self.total = np.zeros((coils, *self.hits.shape), np.complex64)

    def mean(self) -> np.ndarray:
        """(coil, readout, line, partition)."""
        self.total /= np.maximum(self.hits, 1)
        return np.moveaxis(self.total, -1, 1)


def lengths(readouts: np.ndarray) -> np.ndarray:
    return readouts["samples"] - readouts["discard"].sum(1)


def _samples_ahead(readouts: np.ndarray) -> np.ndarray:
    """How many kept samples come before the centre, in the order of rising k."""
    count, centre = lengths(readouts), readouts["centre"] - readouts["discard"][:, 0]
    # Siemens gives N / 2 for both directions, and counts it after the reversal.
    return np.where(readouts["is_reversed"] & (centre != count // 2), count - 1 - centre, centre)


def stated_grid(encoding: Encoding, readouts: np.ndarray) -> Grid:
    """As the header has it. A scan with one partition is 2-D."""
    partitions = readouts["steps"][:, 1]
    if np.ptp(partitions):
        return Grid(encoding.grid, (encoding.centre(1), encoding.centre(2)))
    return Grid((*encoding.grid[:2], 1), (encoding.centre(1), int(partitions[0])))


def centred_on_echo(grid: Grid, readouts: np.ndarray, load: Loader) -> tuple[Grid, list[str]]:
    """The grid with any centre corrected that is far from the echo in `readouts`, and notes."""
    centres, notes = list(grid.centres), []
    for axis in range(2 if grid.shape[2] > 1 else 1):
        other = readouts["steps"][:, 1 - axis]
        crossing = readouts[other == other[np.abs(other - centres[1 - axis]).argmin()]]
        counters, firsts = np.unique(crossing["steps"][:, axis], return_index=True)
        peak = _peak(np.array([np.abs(values).sum() for values in load(crossing[firsts])]))
        if peak is not None and _is_off_centre(counters, peak, centres[axis], grid.shape[1 + axis]):
            notes.append(_moved(AXIS_NAMES[1 + axis], centres[axis], counters[peak]))
            centres[axis] = int(counters[peak])

    delays = [0, 0]
    for is_reversed in np.unique(readouts["is_reversed"]).tolist():
        alike = readouts[readouts["is_reversed"] == is_reversed]
        central = alike[[np.abs(alike["steps"] - centres).sum(1).argmin()]]
        (values,) = load(central)
        if (peak := _peak(np.abs(kept_samples(central[0], values)).sum(0))) is None:
            continue
        ahead = int(_samples_ahead(central)[0])
        # Converters differ on whether a reversed readout's centre is counted after the reversal.
        unmirrored = int(central["centre"][0] - central["discard"][0, 1])
        if is_reversed and abs(peak - unmirrored) <= 2 < abs(peak - ahead):
            delays[1], ahead = unmirrored - ahead, unmirrored
        if abs(peak - ahead) > _drift(grid.shape[0]):
            delays[is_reversed] += peak - ahead
            notes.append(_moved(AXIS_NAMES[0], ahead, peak))
    return replace(grid, centres=tuple(centres), delays=tuple(delays)), notes


def _peak(strengths: np.ndarray) -> int | None:
    """Where an echo rises and falls again. A lone high value is a spike."""
    peak, usual = int(strengths.argmax()), np.median(strengths)
    if not strengths[peak] > _ECHO_PROMINENCE * max(usual, strengths[0], strengths[-1]):
        return None
    return peak if min(strengths[peak - 1], strengths[peak + 1]) > 1.5 * usual else None


def _drift(size: int) -> int:
    return max(_ECHO_DRIFT, size // 16)


def _is_off_centre(counters: np.ndarray, peak: int, centre: int, size: int) -> bool:
    """Far from the centre, or in a run of calibration lines that does not reach it."""
    echo = counters[peak]
    is_in_run = counters[peak + 1] - counters[peak - 1] == 2
    between = np.arange(min(echo, centre), max(echo, centre) + 1)
    is_apart = is_in_run and len(between) > 3 and not np.isin(between, counters).all()
    return bool(is_apart or abs(echo - centre) > _drift(size))


def _moved(name: str, stated: int, found: int) -> str:
    return (
        f"its header puts the centre of k-space at {name} {stated}, but the echo is at {name} "
        f"{found}, which is used; --no-recentre overrides"
    )
