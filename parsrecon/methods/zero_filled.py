"""The adjoint: what was not measured is taken as zero."""

from functools import cached_property

from parsrecon.backend.arrays import Array
from parsrecon.certify.certificate import Certificate
from parsrecon.data.scan import Scan
from parsrecon.data.trajectory import NonCartesianScan
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.acquisition import Acquisition


class ZeroFilled(Reconstructor):
    """Several coils are combined by root-sum-of-squares. Along a trajectory, it is gridding."""

    name = "zero-filled"
    sets = 0
    keeps_coils = True
    needs_grid = False

    def __init__(self, gain_bound: float = 1.0) -> None:
        self._gain_bound = gain_bound
        # One object for each bound, so that what was compiled for it is found again.
        self._variants = {gain_bound: self}

    def for_scan(self, scan: Scan) -> ZeroFilled:
        gain = scan.gridding_gain if isinstance(scan, NonCartesianScan) else 1.0
        variant = self._variants.setdefault(gain, ZeroFilled(gain))
        variant.label = self.label
        return variant

    def coil_images(self, kspace: Array, acquisition: Acquisition) -> Array:
        return acquisition.zero_filled_coils(kspace)

    @cached_property
    def certificate(self) -> Certificate:
        return Certificate(self._gain_bound)
