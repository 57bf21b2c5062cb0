"""The one preparation of a scan's coils: whitening, compression, then calibration.

The first two change the basis of the coils, and neither can raise a gain. The scan remembers that
change, so maps may be given before or after. Each slice is calibrated when it is measured.
"""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from parsrecon.calibration.compression import compression_matrix
from parsrecon.calibration.regridding import block_for, block_samples
from parsrecon.calibration.whitening import whitening_matrix
from parsrecon.data.fitting import levels_for, maps_for
from parsrecon.data.measurement import calibrate, calibration_source, read_slice
from parsrecon.data.scan import Scan, stored_levels
from parsrecon.data.stack import Stack
from parsrecon.errors import SettingError


def whitened(scan: Scan) -> Scan:
    """The scan with its coils' noise decorrelated, if it has a noise scan."""
    if scan.noise is None or scan.coils == 1 or not scan.noise.any():
        return scan
    matrices = Stack.repeat(whitening_matrix(scan.noise), len(scan))
    return _mixed(scan, matrices).noting("whitened with the file's noise scan")


def compress(scan: Scan, coils: int) -> Scan:
    """The scan on the `coils` virtual coils that hold most of each slice's calibration block.

    >>> compress(Scan.of_kspace(np.ones((2, 8, 16, 16))), 3).kspace.shape
    (2, 3, 16, 16)
    """
    if coils < 1:
        raise SettingError(f"a scan needs at least one coil, not {coils}")
    if coils >= scan.coils:
        return scan

    @functools.lru_cache(16)
    def matrix(index: int) -> np.ndarray:
        source, acquisition = calibration_source(scan, index, read_slice(scan, index))
        # A handful of samples cannot rank the coils, so a scan with no block offers them all.
        if (block := block_for(acquisition.sampling)).is_usable:
            source = block_samples(source, acquisition.sampling, block)
        return compression_matrix(source[0], coils)

    mixed = _mixed(scan, Stack((len(scan), coils, scan.coils), matrix))
    return replace(mixed, reference=scan.truth, is_compressed=True)


def attach_maps(
    scan: Scan, maps: Stack | np.ndarray, noise_levels: Sequence[float | None] | None = None
) -> Scan:
    """The scan with maps of the coils as its file has them, before whitening and compression."""
    mixing, shape = scan.mixing, maps.shape
    # Maps with as many coils as a compressed scan can only be of its virtual coils.
    if mixing is None or (
        mixing.shape[2] != scan.coils and scan.coils in (*shape[-3:-2], shape[-1])
    ):
        stack = maps_for(maps, scan.coil_images_shape)
    else:
        stack = _mix(mixing, maps_for(maps, (len(scan), mixing.shape[2], *scan.grid)))
    return replace(scan, maps=stack, noise_levels=levels_for(noise_levels, len(scan)))


def detach_maps(scan: Scan) -> tuple[Stack, list[float | None] | None]:
    """What `attach_maps` takes: the scan's maps for its file's coils, and their noise levels."""
    scan = calibrate(scan)
    maps, mixing = cast(Stack, scan.maps), scan.mixing
    if mixing is not None:
        maps = _mix(mixing.map(np.linalg.pinv, mixing.shape[:0:-1]), maps)
    return maps, stored_levels(scan)


def _mix(matrices: Stack, stack: Stack) -> Stack:
    """Apply each slice's matrix to the third axis from the end."""
    shape = (*stack.shape[:-3], matrices.shape[1], *stack.shape[-2:])

    def load(index: int) -> np.ndarray:
        values = stack[index]
        flat = values.reshape(*values.shape[:-2], -1)
        return (matrices[index].astype(np.complex64) @ flat).reshape(shape[1:])

    return Stack(shape, load)


def _mixed(scan: Scan, matrices: Stack) -> Scan:
    kspace, before = _mix(matrices, scan.kspace), scan.mixing
    maps, calibration = (part and _mix(matrices, part) for part in (scan.maps, scan.calibration))
    mixing = matrices
    if before is not None:
        shape = (*matrices.shape[:2], before.shape[2])
        mixing = Stack(shape, lambda index: matrices[index] @ before[index])
    return replace(
        scan, kspace=kspace, maps=maps, calibration=calibration, noise=None, mixing=mixing
    )
