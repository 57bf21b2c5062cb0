"""Filling in missing lines of k-space from the measured lines on either side, as GRAPPA does."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, times

SHIFTS = (-2, -1, 0, 1, 2)
"""A kernel reads the samples this far before its target along a line, wrapping at the ends."""


class Gaps(NamedTuple):
    """Runs of missing lines that have one shape, and so share a kernel."""

    starts: np.ndarray
    """For each run, the line that the other two count from."""
    sources: tuple[int, ...]
    """The measured lines on both sides or, at an edge of k-space, on one."""
    targets: tuple[int, ...]

    @property
    def reach(self) -> tuple[int, int]:
        offsets = (*self.sources, *self.targets)
        return min(offsets), max(offsets)


def patches(lines: Array) -> Array:
    """(line, sample, shift · coil) from (line, sample, coil)."""
    ops = ops_for(lines)
    return ops.concat([ops.roll(lines, shift, 1) for shift in SHIFTS], 2)


def side_by_side(lines: Array, starts: np.ndarray, offsets: Sequence[int]) -> Array:
    """(start, sample, offset · value): the (line, sample, value) `lines` at each offset."""
    ops = ops_for(lines)
    return ops.concat([ops.take(lines, starts + offset, axis=0) for offset in offsets], 2)


@dataclass(frozen=True)
class LineInterpolation:
    """A linear map from measured k-space to filled k-space, both (line, sample, coil)."""

    measured: np.ndarray
    filled: np.ndarray
    """Both are boolean, (line, sample)."""
    gaps: Sequence[Gaps]
    kernels: Sequence[Array]
    """For each of `gaps`, a (source · shift · coil, target · coil) matrix."""

    def __call__(self, kspace: Array) -> Array:
        ops, (lines, samples, coils) = ops_for(kspace), kspace.shape
        kspace = times(kspace, self.measured[..., None])
        parts, order, count = [kspace], np.arange(lines), lines
        for gaps, kernel in zip(self.gaps, self.kernels, strict=True):
            sources = [ops.take(kspace, gaps.starts + offset, axis=0) for offset in gaps.sources]
            known = ops.concat(list(map(patches, sources)), 2)
            found = ops.reshape(known, (-1, kernel.shape[0])) @ ops.complex_like(kernel, kspace)
            found = ops.reshape(found, (len(gaps.starts), samples, len(gaps.targets), coils))
            parts.append(ops.reshape(ops.transpose(found, (0, 2, 1, 3)), (-1, samples, coils)))
            targets = np.add.outer(gaps.starts, gaps.targets).ravel()
            order[targets], count = count + np.arange(len(targets)), count + len(targets)
        whole = ops.take(ops.concat(parts, 0), order, axis=0)
        return kspace + times(whole, self.filled[..., None])
