"""One slice of a scan as a method sees it: the data, and the operator that made it."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array
from parsrecon.calibration.espirit import SETS, estimate_sensitivities
from parsrecon.calibration.normalisation import limit_norm, orthonormalise
from parsrecon.calibration.regridding import block_for, block_samples
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.sampling import SamplingOperator
from parsrecon.operators.sensitivities import Block, Sensitivities


class Measurement(NamedTuple):
    kspace: Array
    """(1, coil, row, column). Along a trajectory, (1, coil, readout, sample), and weighted."""
    acquisition: Acquisition

    @property
    def sampled(self) -> np.ndarray:
        """In one coil's shape: the points that a scanner measured, and so can get wrong."""
        return self.acquisition.sampling.measured[0, 0] > 0

    @property
    def weights(self) -> np.ndarray:
        """What the scan's samples were multiplied by: `sampled`, unless it has a trajectory."""
        return self.acquisition.sampling.weigh(self.sampled[None, None])[0, 0]

    @property
    def is_self_calibrated(self) -> bool:
        """Whether the coil maps were estimated from this same k-space."""
        return bool(self.acquisition.sensitivities and self.acquisition.sensitivities.block)

    def with_fixed_maps(self) -> Measurement:
        """As if its maps had been given."""
        if not (coils := self.acquisition.sensitivities):
            return self
        given = Sensitivities(coils.maps, noise=coils.noise)
        return Measurement(self.kspace, self.acquisition.with_sensitivities(given))

    def with_kspace(self, kspace: Array) -> Measurement:
        """What a second run on other data would measure: estimated maps are estimated again."""
        coils = self.acquisition.sensitivities
        if not (coils and coils.block):
            return Measurement(kspace, self.acquisition)
        sampling = self.acquisition.sampling
        samples = block_samples(kspace, sampling, coils.block)
        again = estimate_sensitivities(samples, coils.block, sampling.grid)
        return Measurement(
            kspace, self.acquisition.with_sensitivities(again.first_sets(coils.maps.shape[1]))
        )


def measure(scan: Scan, index: int, sets: int | None = None) -> Measurement:
    """Slice `index`, with the first `sets` sets of its own or of estimated maps. None: all."""
    kspace, acquisition = data = read_slice(scan, index)
    coils = None
    if sets != 0 and scan.coils > 1:
        coils = _sensitivities(scan, index, data).first_sets(sets)
    sampling = acquisition.sampling
    acquisition = Acquisition(sampling, coils, _compressed_from(scan, sampling))
    acquisition.image_shape = scan.crop
    if sets == 0 and scan.calibration:
        acquisition.calibration = scan.calibration[index][None]
    return Measurement(kspace, acquisition)


def read_slice(scan: Scan, index: int) -> Measurement:
    """Slice `index`, with no calibration."""
    kspace, measured = scan.read(index)
    sampling = scan.sampling(measured, index)
    return Measurement(sampling.weigh(kspace[None]), Acquisition(sampling))


def calibrate(scan: Scan) -> Scan:
    """The scan with its coil maps held fixed, so that a bound covers every error.

    They are the maps that a method would estimate, (slice, set, coil, row, column).

    >>> calibrate(Scan.of_kspace(np.ones((2, 4, 16, 16)))).maps.shape
    (2, 3, 4, 16, 16)
    """
    if scan.coils == 1:
        raise InputError("it has one coil, so it needs no maps")
    if scan.maps:
        return scan

    @functools.lru_cache(2)
    def of_slice(index: int) -> Sensitivities:
        return _sensitivities(scan, index, read_slice(scan, index))

    @functools.cache
    def level(index: int) -> np.ndarray:
        noise = None if scan.calibration else of_slice(index).noise
        return np.asarray(np.nan if noise is None else noise[0], np.float32)

    shape = (len(scan), SETS, *scan.coil_images_shape[1:])
    maps = Stack(shape, lambda index: of_slice(index).maps[0])
    return replace(scan, maps=maps, noise_levels=Stack(shape[:1], level))


def can_calibrate(scan: Scan, index: int) -> bool:
    """Whether a slice has coil maps, or a block to estimate them from."""
    if scan.maps:
        return True
    source = calibration_source(scan, index, read_slice(scan, index))
    return block_for(source.acquisition.sampling).is_usable


def calibration_source(scan: Scan, index: int, data: Measurement) -> Measurement:
    """What a slice calibrates from: what `read_slice` gave, or else a scan apart."""
    if scan.calibration is None:
        return data
    apart = scan.calibration[index][None]
    return Measurement(apart, Acquisition(np.asarray(apart.any(1, keepdims=True))))


def _sensitivities(scan: Scan, index: int, data: Measurement) -> Sensitivities:
    if scan.maps is not None:
        if scan.noise_levels is None:
            return Sensitivities(orthonormalise(scan.maps[index])[None])
        noise = np.full(1, scan.noise_levels[index], np.float32)
        maps = limit_norm(scan.maps[index])[None]
        return Sensitivities(maps, noise=None if np.isnan(noise).all() else noise)
    source, acquisition = calibration_source(scan, index, data)
    if not source.any():
        blank = np.zeros((1, SETS, *scan.coil_images_shape[1:]), data.kspace.dtype)
        return Sensitivities(blank, noise=None if scan.calibration else np.zeros(1, np.float32))
    block = block_for(acquisition.sampling)
    samples = block_samples(source, acquisition.sampling, block)
    estimated = estimate_sensitivities(samples, block, scan.grid)
    # A scan apart is not changed by an error in the image's data, and has its own phase and noise.
    if scan.calibration is None:
        return estimated
    return Sensitivities(estimated.maps)


def _compressed_from(scan: Scan, sampling: SamplingOperator) -> Block | None:
    if not scan.is_compressed or scan.calibration is not None:
        return None
    block = block_for(sampling)
    return block if block.is_usable else Block(0, scan.grid[0], 0, scan.grid[1])
