"""A scan, with its meaning attached. Readers make one; nothing after them guesses an axis."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from parsrecon.data.geometry import Geometry
from parsrecon.data.limits import check_scan_shape
from parsrecon.data.stack import Stack, from_the_middle
from parsrecon.errors import InputError
from parsrecon.operators.acquisition import root_sum_of_squares
from parsrecon.operators.fourier import crop, fft2c, ifft2c

# Quantised data has a few exact zeros even where everything was sampled.
_NEARLY_ALL = 0.98


@dataclass(frozen=True)
class Scan:
    kspace: Stack
    """(slice, coil, row, column), complex64, centred and orthonormal."""
    masks: Stack | None = None
    """(slice, row, column), boolean. None: wherever the k-space is not zero."""
    reference: Stack | None = None
    """The true magnitude image, (slice, row, column), if the file has one."""
    maps: Stack | None = None
    """Coil sensitivities, shaped like the k-space."""
    calibration: Stack | None = None
    """K-space to estimate the maps from, if it is apart from the image's own."""
    noise: np.ndarray | None = None
    """A noise scan, (coil, sample)."""
    unacquired: np.ndarray | None = None
    """(row, column): true where the grid was filled with zeros that no scanner measured."""
    crop: tuple[int, ...] | None = None
    """The middle of the grid that is the image. None: all of it."""
    geometry: Geometry = field(default_factory=Geometry)
    layout: str = "array"
    axes: tuple[str, ...] = ()
    """As the file stored them."""
    from_images: bool = False
    simulated: bool = False
    """The k-space was computed from magnitude images, which flatters any method."""
    notes: tuple[str, ...] = ()
    """What was assumed in reading it."""

    def __post_init__(self) -> None:
        check_scan_shape(self.kspace.shape)
        grid = (len(self), *self.grid)
        for name, part, shape in (
            ("mask", self.masks, grid),
            ("coil maps", self.maps, self.kspace.shape),
            ("reference", self.reference, (len(self), *map(min, self.image_shape, self.grid))),
        ):
            if part is not None and part.shape != shape:
                raise InputError(f"the {name} must have shape {shape}, not {part.shape}")

    @classmethod
    def of_images(cls, images: Stack | np.ndarray) -> "Scan":
        """A fully sampled scan of real or complex (slice, [coil,] row, column) images."""
        images = Stack.of(images)
        if len(images.shape) == 3:
            images = images.map(lambda image: image[None], (1, *images.shape[1:]))
        check_scan_shape(images.shape)
        return cls(
            kspace=images.map(lambda image: fft2c(image.astype(np.complex64))),
            masks=Stack.repeat(np.ones(images.shape[2:], bool), len(images)),
            reference=images.map(_magnitude, images.shape[2:]),
            from_images=True,
            simulated=not np.iscomplexobj(images[0]),
        )

    def __len__(self) -> int:
        return len(self.kspace)

    @property
    def coils(self) -> int:
        return self.kspace.shape[1]

    @property
    def grid(self) -> tuple[int, int]:
        return self.kspace.shape[2], self.kspace.shape[3]

    @property
    def image_shape(self) -> tuple[int, ...]:
        return self.crop or self.grid

    def read(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """One slice's k-space, zero where it was not sampled, and its mask."""
        kspace, mask = self._stored(index)
        return kspace * mask, self._without_gaps(mask)

    def _stored(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        kspace = self.kspace[index]
        mask = np.asarray(kspace.any(0)) if self.masks is None else self.masks[index]
        return kspace, mask if self.unacquired is None else mask & ~self.unacquired

    def _without_gaps(self, mask: np.ndarray) -> np.ndarray:
        is_full = self.masks is None and mask.sum() >= _NEARLY_ALL * self.acquired.sum()
        return mask | self.acquired if is_full else mask

    @cached_property
    def _middle_mask(self) -> np.ndarray:
        for index in from_the_middle(len(self)):
            if (mask := self._stored(index)[1]).any():
                return mask
        raise InputError("it has no samples: the k-space or its mask is all zero")

    @property
    def typical_mask(self) -> np.ndarray:
        """That of the slice nearest the middle that has any samples."""
        return self._without_gaps(self._middle_mask)

    @cached_property
    def acquired(self) -> np.ndarray:
        """Where a fully sampled scan would have samples: the grid less its zero padding."""
        if self.masks is None:
            outline = _filled_outline(self._middle_mask)
            if self._middle_mask.sum() >= _NEARLY_ALL * outline.sum():
                return outline
        return np.ones(self.grid, bool) if self.unacquired is None else ~self.unacquired

    @property
    def acceleration(self) -> float:
        """Over the acquired part of the grid."""
        return float(self.acquired.sum() / self.typical_mask.sum())

    @property
    def is_undersampled(self) -> bool:
        return self.acceleration > 1

    @property
    def truth(self) -> Stack | None:
        """The reference or, for a fully sampled scan without one, its own image."""
        if self.reference is not None or self.is_undersampled:
            return self.reference
        return self.kspace.map(
            lambda kspace: crop(_magnitude(ifft2c(kspace)), self.image_shape), self.image_shape
        )

    def select(self, slices: slice | int) -> "Scan":
        """One slice, or a run of them."""
        start, stop = (
            (slices, slices + 1) if isinstance(slices, int) else (slices.start, slices.stop)
        )
        chosen = range(start or 0, len(self) if stop is None else stop)
        if not chosen or chosen[0] < 0 or chosen[-1] >= len(self):
            raise InputError(f"it has slices 0 to {len(self) - 1} only; change --slices")
        stacks = {
            name: stack.select(chosen) for name, stack in vars(self).items() if type(stack) is Stack
        }
        return replace(self, geometry=self.geometry.of_slices(chosen, len(self)), **stacks)  # type: ignore[arg-type]

    def noting(self, note: str) -> "Scan":
        return replace(self, notes=(*self.notes, note))


def _magnitude(coil_images: np.ndarray) -> np.ndarray:
    return root_sum_of_squares(coil_images.astype(np.complex64))


def _filled_outline(mask: np.ndarray) -> np.ndarray:
    """Every point that lies between two samples of its row or of its column."""

    def between(lines: np.ndarray) -> np.ndarray:
        reached = np.logical_or.accumulate
        return reached(lines) & reached(lines[::-1])[::-1]

    return between(mask) | between(mask.T).T
