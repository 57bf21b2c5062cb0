"""The adjoint: what was not measured is taken as zero."""

from functools import cached_property

from parsrecon.backend.arrays import Array
from parsrecon.certify.certificate import Certificate
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.acquisition import Acquisition


class ZeroFilled(Reconstructor):
    """Several coils are combined by root-sum-of-squares."""

    name = "zero-filled"
    sets = 0
    keeps_coils = True

    def coil_images(self, kspace: Array, acquisition: Acquisition) -> Array:
        return acquisition.zero_filled_coils(kspace)

    @cached_property
    def certificate(self) -> Certificate:
        return Certificate(1.0)
