"""The operator of a scan: sensitivities, then the Fourier transform, then sampling."""

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from parsrecon.backend.arrays import Array, ops_for, root_sum_of_squares, times
from parsrecon.operators.base import Operator
from parsrecon.operators.sampling import CartesianSampling, SamplingOperator
from parsrecon.operators.sensitivities import Block, Sensitivities


class Acquisition(Operator):
    """How a batch of slices was measured: the A of y = A x. On the grid, ‖A‖ ≤ 1.

    Images are (batch, set, row, column), with one image for each set of coil maps. With no maps,
    they are the coils' own images. K-space is (batch, coil, row, column), or (batch, coil, readout,
    sample) along a trajectory. Both are complex and centred.

    >>> acquisition = Acquisition(mask=np.ones((1, 1, 4, 4)), maps=np.full((1, 4, 4, 4), 0.5 + 0j))
    >>> acquisition.forward(np.ones((1, 1, 4, 4), complex)).shape
    (1, 4, 4, 4)
    """

    _array_names = ("sampling", "sensitivities", "calibration")
    calibration: Array | None = None
    """The k-space of a reference scan apart from the data, for a method that takes no maps."""
    image_shape: tuple[int, ...] | None = None
    """The middle of the grid, if only that is kept. A method may leave the rest zero-filled."""

    def __init__(
        self,
        mask: SamplingOperator | np.ndarray,
        maps: Sensitivities | np.ndarray | None = None,
        compressed_from: Block | None = None,
    ) -> None:
        """`compressed_from` is the block that virtual coils were estimated from, if any were."""
        self.sampling = mask if isinstance(mask, SamplingOperator) else CartesianSampling(mask)
        self.sensitivities = Sensitivities(maps) if isinstance(maps, np.ndarray) else maps
        self.compressed_from = compressed_from

    @classmethod
    def concatenate(cls, parts: Sequence[Acquisition]) -> Acquisition:
        """One batch of several, to run a method on. It keeps no record of what was estimated."""
        coils = [part.sensitivities for part in parts if part.sensitivities]
        sampling = parts[0].sampling.concatenate([part.sampling for part in parts])
        joined = cls(sampling)
        joined.image_shape = parts[0].image_shape
        if apart := [part.calibration for part in parts if part.calibration is not None]:
            joined.calibration = np.concatenate(apart)
        if coils:
            levels = [each.noise for each in coils if each.noise is not None]
            maps = np.concatenate([each.maps for each in coils])
            joined.sensitivities = Sensitivities(
                maps, noise=np.concatenate(levels) if levels else None
            )
        return joined

    def with_sensitivities(self, sensitivities: Sensitivities | None) -> Self:
        changed = copy.copy(self)
        changed.sensitivities = sensitivities
        return changed

    @property
    def factors(self) -> list[Operator]:
        """In the order that `forward` applies them."""
        return [*filter(None, [self.sensitivities]), *self.sampling.factors]

    @property
    def norm(self) -> float:
        return math.prod(factor.norm or math.inf for factor in self.factors)

    def assumptions(self) -> list[str]:
        assumed = [line for factor in self.factors[::-1] for line in factor.assumptions()]
        assumed += [self.compressed_from.assumption()] if self.compressed_from else []
        return list(dict.fromkeys(assumed))

    @property
    def mask(self) -> Array:
        """K-space of one coil, with ones where a sample is measured, or known to be zero."""
        return self.sampling.known

    @property
    def grid(self) -> tuple[int, ...]:
        """The images' rows and columns."""
        return self.sampling.grid

    @property
    def maps(self) -> Array | None:
        """The first set of coil maps, (batch, coil, row, column), if there are any."""
        return self.sensitivities.maps[:, 0] if self.sensitivities else None

    def forward(self, values: Array, /) -> Array:
        for factor in self.factors:
            values = factor.forward(values)
        return values

    def adjoint(self, values: Array, /) -> Array:
        for factor in reversed(self.factors):
            values = factor.adjoint(values)
        return values

    def back_project(self, values: Array, /) -> Array:
        coil_images = self.sampling.back_project(values)
        return self.sensitivities.adjoint(coil_images) if self.sensitivities else coil_images

    def alias(self, values: Array, /) -> Array:
        if not (coils := self.sensitivities):
            return self.sampling.alias(values)

        def of_strip(part: Any, maps: Array) -> tuple[Array]:
            strip = coils.with_maps(maps)
            return (strip.adjoint(self.sampling.alias(strip.forward(part(values)))),)

        return ops_for(values).in_strips(of_strip, [coils.maps], self.sampling.line_axis)[0]

    def data_step(self, images: Array, zero_filled: Array, step: Array) -> Array:
        """x - τ A*(A x - y), given A* y. On one coil, τ = 1 puts the measured samples back."""
        return images - times(self.alias(images) - zero_filled, step)

    def zero_filled_coils(self, kspace: Array) -> Array:
        """Each coil's image, with the missing samples taken as zero. Off the grid, by gridding."""
        return self.sampling.zero_filled(kspace)

    def expand(self, images: Array) -> Array:
        """What each coil sees of the images."""
        return self.sensitivities.forward(images) if self.sensitivities else images

    def expand_with_rest(self, images: Array, kspace: Array) -> Array:
        """`expand`, plus what the data shows where no map reaches, so that nothing is blanked."""
        if not self.sensitivities:
            return images
        coil_images = self.expand(images)
        rest = self.sampling.back_project(kspace) - self.sampling.alias(coil_images)
        return coil_images + times(rest, self.sensitivities.unseen_share())

    def with_samples(self, coil_images: Array, kspace: Array) -> Array:
        """The coil images, with the measured samples put back."""
        return coil_images - self.sampling.alias(coil_images) + self.sampling.back_project(kspace)

    def combine(self, coil_images: Array) -> Array:
        """The first set's (batch, row, column) image. With no maps, the root-sum-of-squares."""
        if self.sensitivities:
            return self.sensitivities.first_sets(1).adjoint(coil_images)[:, 0]
        if coil_images.shape[1] == 1:
            return coil_images[:, 0]
        magnitude = root_sum_of_squares(coil_images)
        return ops_for(magnitude).complex(magnitude, 0 * magnitude)
