"""Making a problem smaller before it is solved, where the mask is of whole lines.

Each position along the readout is then a problem of its own, but for the denoiser. So positions
that will be cropped away need no solving, and each of the others needs only the few virtual coils
that span its maps (geometric coil compression; Zhang et al., 2013). What is left out stays
zero-filled, and is orthogonal to the rest, so no bound changes.
"""

import functools
from collections.abc import Callable

import numpy as np

from parsrecon.backend.arrays import Array, conjugate_transpose, ops_for
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.subspace import dominant_subspace

_MARGIN = 16
"""Positions that are solved on each side of the image, since the denoiser sees them."""
_LEAST_SAVING = 0.2
_MOST_COILS_AS_THEY_ARE = 8
_MAP_SAMPLES = 64
"""Maps are smooth, so this many of a line's pixels show their span."""

Solver = Callable[[Array, Acquisition], Array]
"""From zero-filled coil images and their operator to what a method adds to them."""


def fill_by(solve: Solver, zero_filled: Array, acquisition: Acquisition) -> Array:
    """The whole of the fill, from `solve` on only the part that matters."""
    if (axis := acquisition.sampling.line_axis) is None:
        return solve(zero_filled, acquisition)
    ops, length, coils = ops_for(zero_filled), zero_filled.shape[axis], acquisition.sensitivities
    band = _band(length, (acquisition.image_shape or acquisition.grid)[axis])
    part = (..., band, *[slice(None)] * (-1 - axis))
    start, maps, basis = zero_filled[part], coils.maps[part] if coils else None, None
    if coils and (count := start.shape[1]) > _MOST_COILS_AS_THEY_ARE:
        basis = _virtual_coils(maps, axis, 6 if count <= 16 else 8)
        inward = conjugate_transpose(basis)
        start = _mixed(inward, start, axis)
        maps = ops.stack([_mixed(inward, each, axis) for each in ops.unstack(maps, axis=1)], 1)
    smaller = Acquisition(acquisition.sampling.part(part), coils and coils.with_maps(maps))
    fill = solve(start, smaller)
    fill = fill if basis is None else _mixed(basis, fill, axis)
    if band.stop - band.start == length:
        return fill

    def zeros(size: int) -> Array:
        shape = list(fill.shape)
        shape[axis] = size
        return ops.zeros(shape, fill.dtype)

    return ops.concat([zeros(band.start), fill, zeros(length - band.stop)], axis)


@functools.cache
def _band(length: int, kept: int) -> slice:
    """It starts at a multiple of 4, where a denoiser's coarser grids have their pixels."""
    first = max(0, ((length - kept) // 2 - _MARGIN) // 4 * 4)
    size = 16 * -(-((length + kept) // 2 + _MARGIN - first) // 16)
    if size > (1 - _LEAST_SAVING) * length or first + size > length:
        return slice(0, length)
    return slice(first, first + size)


def _by_line(coil_images: Array, axis: int) -> Array:
    """(batch, position, coil, pixel)."""
    return ops_for(coil_images).transpose(coil_images, _order(axis))


def _order(axis: int) -> tuple[int, ...]:
    return (0, 2, 1, 3) if axis == -2 else (0, 3, 1, 2)


def _mixed(matrices: Array, coil_images: Array, axis: int) -> Array:
    """Apply each position's matrix to the coils."""
    ops = ops_for(coil_images)
    mixed = ops.complex_like(matrices, coil_images) @ _by_line(coil_images, axis)
    return ops.contiguous(ops.transpose(mixed, np.argsort(_order(axis))))


def _virtual_coils(maps: Array, axis: int, count: int) -> Array:
    """(batch, position, coil, virtual coil), with orthonormal columns."""
    ops = ops_for(maps)
    step = max(1, maps.shape[-3 - axis] // _MAP_SAMPLES)
    lines = [_by_line(each, axis)[..., ::step] for each in ops.unstack(maps, axis=1)]
    return dominant_subspace(ops.concat(lines, -1), count)
