"""A scan, with its meaning attached. Readers make one; nothing after them guesses an axis."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.data.fitting import finite_complex, fit_masks, maps_for
from parsrecon.data.geometry import Geometry
from parsrecon.data.limits import check_scan_shape
from parsrecon.data.stack import Stack, from_the_middle
from parsrecon.errors import InputError, SettingError
from parsrecon.operators.fourier import crop, fft2c, ifft2c
from parsrecon.operators.sampling import CartesianSampling, SamplingOperator

# Quantised data has a few exact zeros even where everything was sampled.
_NEARLY_ALL = 0.98
_SMALLEST_GAP = 0.03
"""Zeros may lie this unevenly, as a share of the samples, and still be padding."""


@dataclass(frozen=True)
class Scan:
    kspace: Stack
    """(slice, coil, row, column), complex64, centred and orthonormal."""
    masks: Stack | None = None
    """(slice, row, column), boolean. None: wherever the k-space is not zero."""
    reference: Stack | None = None
    """The true magnitude image, (slice, row, column), if the file has one."""
    maps: Stack | None = None
    """Coil sensitivities, (slice, set, coil, row, column). The axis of sets may be left out."""
    noise_levels: Stack | None = None
    """(slice,), if the maps came from `calibrate`, whose size is a weight. Where it is a number,
    the maps hold the image's smooth phase. NaN stands for maps from a calibration scan apart."""
    calibration: Stack | None = None
    """K-space to estimate the maps from, if it is apart from the image's own."""
    noise: np.ndarray | None = None
    """A noise scan, (coil, sample)."""
    unacquired: np.ndarray | None = None
    """(row, column): true where even a full scan has no samples: `padding`, or a partial
    Fourier gap."""
    mixing: Stack | None = None
    """(slice, coil, the file's coil): what whitening and compression did to the coils."""
    is_compressed: bool = False
    crop: tuple[int, ...] | None = None
    """The middle of the grid that is the image. None: all of it."""
    geometry: Geometry = field(default_factory=Geometry)
    layout: str = "array"
    axes: tuple[str, ...] = ()
    """As the file stored them."""
    from_images: bool = False
    simulated: bool = False
    """The k-space was computed from magnitude images, which flatters any method."""
    protocol: str | None = None
    """fastMRI's name for it, such as `AXT2`."""
    planned_acceleration: float | None = None
    """What its mask was drawn for, which the true `acceleration` is only near."""
    notes: tuple[str, ...] = ()
    """What was assumed in reading it."""

    is_cartesian: ClassVar[bool] = True

    def __post_init__(self) -> None:
        self._check_shapes()
        if self.maps is not None:
            object.__setattr__(self, "maps", maps_for(self.maps, self.coil_images_shape))
        for name, part, shape in (
            ("mask", self.masks, (len(self), *self.kspace.shape[2:])),
            (
                "reference",
                self.reference,
                (len(self), *map(min, self.image_shape, self.grid, strict=True)),
            ),
        ):
            if part is not None and part.shape != shape:
                raise InputError(f"the {name} must have shape {shape}, not {part.shape}")

    def _check_shapes(self) -> None:
        check_scan_shape(self.kspace.shape)

    @classmethod
    def of_kspace(
        cls, kspace: np.ndarray, mask: np.ndarray | None = None, maps: np.ndarray | None = None
    ) -> Scan:
        """A scan of centred (slice, [coil,] row, column) k-space.

        `mask` is (column,), (row, column) or (slice, row, column). Without it, the samples are
        where the k-space is not zero. `maps` is (coil, row, column), or (slice, [set,] coil, row,
        column). Without them, they are estimated.

        >>> scan = Scan.of_kspace(np.ones((3, 8, 32, 32)), mask=np.arange(32) % 2)
        >>> len(scan), scan.coils, scan.acceleration
        (3, 8, 2.0)
        """
        kspace = finite_complex("k-space", kspace)
        if kspace.ndim not in (3, 4):
            raise InputError(
                f"k-space has the axes (slice, [coil,] row, column), not the shape {kspace.shape}"
            )
        stack = Stack.of(kspace if kspace.ndim == 4 else kspace[:, None])
        grid = stack.shape[2], stack.shape[3]
        masks = None if mask is None else fit_masks(np.asarray(mask), grid, len(stack), 1)
        return cls(stack, masks, maps=None if maps is None else maps_for(maps, stack.shape))

    @classmethod
    def of_images(cls, images: Stack | np.ndarray) -> Scan:
        """A fully sampled scan of real or complex (slice, [coil,] row, column) images.

        >>> Scan.of_images(np.ones((3, 32, 24))).kspace.shape
        (3, 1, 32, 24)
        """
        images = Stack.of(images)
        if len(images.shape) == 3:
            images = images.map(lambda image: image[None], (1, *images.shape[1:]))
        check_scan_shape(images.shape)
        return cls(
            kspace=images.map(lambda image: fft2c(image.astype(np.complex64))),
            masks=Stack.repeat(np.ones(images.shape[2:], bool), len(images)),
            reference=images.map(_signed_or_magnitude, images.shape[2:]),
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

    @property
    def coil_images_shape(self) -> tuple[int, ...]:
        """(slice, coil, row, column)."""
        return len(self), self.coils, *self.grid

    def sampling(self, measured: np.ndarray, index: int) -> SamplingOperator:
        """The operator of slice `index`, given the mask that `read` gave."""
        return CartesianSampling(measured[None, None], self.padding, self.masks is None)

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
        """Where a fully sampled scan would have samples: the grid less `unacquired`."""
        if self.masks is None:
            outline = _filled_outline(self._middle_mask)
            if self._middle_mask.sum() >= _NEARLY_ALL * outline.sum():
                return outline
        return np.ones(self.grid, bool) if self.unacquired is None else ~self.unacquired

    @cached_property
    def partial_fourier_gap(self) -> np.ndarray:
        """What was not acquired, though its mirror image through the centre of k-space was."""
        shifts = [1 - size % 2 for size in self.grid]
        gap = ~self.acquired & np.roll(self.acquired[::-1, ::-1], shifts, (0, 1))
        # An even number of lines is always one line off centre.
        return gap & (gap.sum() - sum(self.grid) >= _SMALLEST_GAP * self.acquired.sum())

    @cached_property
    def padding(self) -> np.ndarray:
        """Known zeros, such as those for interpolation and the corners of an elliptical shutter."""
        return ~self.acquired & ~self.partial_fourier_gap

    @cached_property
    def acceleration(self) -> float:
        """Over the acquired part of the grid: the middle slice's or, if that is full, the mean."""
        counts = [self.typical_mask.sum()]
        if counts[0] >= self.acquired.sum() and len(self) > 1:
            masks = self.masks or (self.read(index)[1] for index in range(len(self)))
            counts = [(mask & self.acquired).sum() for mask in masks if mask.any()]
        return float(self.acquired.sum() / np.mean(counts))

    @property
    def is_undersampled(self) -> bool:
        return self.acceleration > 1

    @property
    def full_images(self) -> Stack | None:
        """The reference or, for a scan that is not undersampled, the images of all its samples."""
        if self.reference is not None or self.is_undersampled:
            return self.reference
        return self.kspace.map(
            lambda kspace: crop(_magnitude(ifft2c(kspace)), self.image_shape), self.image_shape
        )

    @property
    def truth(self) -> Stack | None:
        """What to score against. A partial Fourier scan has none, unless its file does."""
        return self.reference if self.partial_fourier_gap.any() else self.full_images

    def select(self, slices: slice | int) -> Scan:
        """One slice, or a run of them with no gaps."""
        slices = slices if isinstance(slices, slice) else slice(slices, slices + 1)
        if slices.step not in (None, 1):
            raise SettingError("slices are selected as one run, with no step")
        chosen = range(slices.start or 0, len(self) if slices.stop is None else slices.stop)
        if not chosen or chosen[0] < 0 or chosen[-1] >= len(self):
            raise InputError(f"it has slices 0 to {len(self) - 1} only; change --slices")
        return self._part(chosen, self.geometry.of_slices(chosen, len(self)))

    def select_in_frames(self, slices: slice | int) -> Scan:
        """These slices of every frame. If a frame has only one, they count frames."""
        frames = self.geometry.frames
        depth = len(self) // frames
        if 1 in (frames, depth):
            return self.select(slices)
        first = self.select(slice(depth))
        part = first.select(slices)
        start = (slices.start or 0) if isinstance(slices, slice) else slices
        chosen = [frame * depth + start + at for frame in range(frames) for at in range(len(part))]
        return self._part(chosen, replace(part.geometry, frames=frames))

    def _part(self, chosen: Sequence[int], geometry: Geometry) -> Scan:
        stacks = {
            name: stack.select(chosen) for name, stack in vars(self).items() if type(stack) is Stack
        }
        return replace(self, geometry=geometry, **stacks)  # type: ignore[arg-type]

    def noting(self, note: str) -> Scan:
        return replace(self, notes=(*self.notes, note))


def stored_levels(scan: Scan) -> list[float | None] | None:
    """Its noise levels, for JSON."""
    if scan.noise_levels is None:
        return None
    return [None if np.isnan(level) else float(level) for level in scan.noise_levels]


def _magnitude(coil_images: np.ndarray) -> np.ndarray:
    return root_sum_of_squares(coil_images.astype(np.complex64))


def _signed_or_magnitude(coil_images: np.ndarray) -> np.ndarray:
    """One real image, such as a phase map, keeps its sign."""
    is_signed = len(coil_images) == 1 and not np.iscomplexobj(coil_images)
    return coil_images[0].astype(np.float32) if is_signed else _magnitude(coil_images)


def _filled_outline(mask: np.ndarray) -> np.ndarray:
    """Every point that lies between two samples of its row or of its column."""

    def between(lines: np.ndarray) -> np.ndarray:
        reached = np.logical_or.accumulate
        return reached(lines) & reached(lines[::-1])[::-1]

    return between(mask) | between(mask.T).T
