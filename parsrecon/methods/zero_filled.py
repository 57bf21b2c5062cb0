"""The adjoint: what was not measured is taken as zero."""

from functools import cached_property

from parsrecon.core.acquisition import Acquisition
from parsrecon.core.arrays import Array, times
from parsrecon.core.certificate import Certificate
from parsrecon.core.fourier import ifft2c
from parsrecon.methods.base import Reconstructor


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
