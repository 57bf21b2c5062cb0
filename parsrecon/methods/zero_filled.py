"""The adjoint: what was not measured is taken as zero."""

from functools import cached_property

from parsrecon.backend.arrays import Array, times
from parsrecon.certify.certificate import Certificate
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.fourier import ifft2c


class ZeroFilled(Reconstructor):
    """Several coils are combined by root-sum-of-squares."""

    name = "zero-filled"
    needs_maps = False
    keeps_coils = True

    def coil_images(self, kspace: Array, acquisition: Acquisition) -> Array:
        return ifft2c(times(kspace, acquisition.mask))

    @cached_property
    def certificate(self) -> Certificate:
        return Certificate(1.0)
