"""From the k-space of each image to 2-D slices, and to where they lie."""

import functools
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from parsrecon.data.geometry import Geometry
from parsrecon.data.limits import check_bytes, check_scan_shape
from parsrecon.data.stack import Stack
from parsrecon.io.arrays.volumes import to_image_space
from parsrecon.io.orientation import locate_slices
from parsrecon.io.readouts.calibration import Parts
from parsrecon.io.readouts.grid import Grid, Sums
from parsrecon.io.readouts.table import Encoding, Loader


def keeping_last[Item](function: Callable[[int], Item]) -> Callable[[int], Item]:
    """The slices of a volume share one result, and may ask for it from several threads."""
    recent, lock = functools.lru_cache(1)(function), threading.Lock()

    def call(number: int) -> Item:
        with lock:
            return recent(number)

    return call


@dataclass(frozen=True)
class Slicing:
    grid: Grid
    encoding: Encoding
    axis: int
    """Of (readout, line, partition), the one that is transformed first and becomes the slices."""

    @property
    def _image_shape(self) -> tuple[int, ...]:
        return tuple(map(min, self.encoding.image_shape, self.grid.shape, strict=True))

    @property
    def _margins(self) -> np.ndarray:
        """The oversampling that is cropped from the start of each axis."""
        return np.subtract(self.grid.shape, self._image_shape) // 2

    def _in_plane(self, triple: tuple[int, ...]) -> tuple[int, ...]:
        return triple[: self.axis] + triple[self.axis + 1 :]

    @property
    def crop(self) -> tuple[int, ...]:
        return self._in_plane(self._image_shape)

    @property
    def depth(self) -> int:
        """How many slices an image gives."""
        return self._image_shape[self.axis]

    @property
    def first_slice(self) -> int:
        """Its place on the grid."""
        return int(self._margins[self.axis])

    def check_size(self, images: int, coils: int) -> None:
        check_scan_shape((images * self.depth, coils, *self._in_plane(self.grid.shape)))
        check_bytes((coils, *self.grid.shape))

    def stack(self, images: list[Parts], coils: int, load: Loader) -> Stack:
        depth, first = self.depth, self.first_slice
        shape = (len(images) * depth, coils, *self._in_plane(self.grid.shape))

        def kspace(image: int) -> np.ndarray:
            sums = Sums(coils, self.grid.shape)
            for grid, readouts in images[image]:
                grid.accumulate(readouts, load, sums)
            return sums.mean()

        if self.grid.shape[2] == 1:
            # A slice is often asked for twice in a row: to be reconstructed, and to be scored.
            recent = functools.lru_cache(2)(kspace)
            return Stack(shape, lambda index: recent(index)[..., 0].copy())
        hybrid = keeping_last(lambda image: to_image_space(kspace(image), 1 + self.axis))

        def load_slice(index: int) -> np.ndarray:
            volume = hybrid(index // depth)
            return np.moveaxis(volume, 1 + self.axis, 0)[first + index % depth].copy()

        return Stack(shape, load_slice)

    def masks(self, images: list[np.ndarray]) -> Stack:
        depth = self.depth
        mask = functools.lru_cache(1)(lambda image: self._mask(images[image]))
        shape = (len(images) * depth, *self._in_plane(self.grid.shape))
        return Stack(shape, lambda index: mask(index // depth))

    def _mask(self, readouts: np.ndarray) -> np.ndarray:
        in_plane = replace(self.grid, shape=(*self.grid.shape[:2], 1))
        return (self.grid if self.axis == 0 else in_plane).mask(readouts)

    def unacquired(self, readouts: np.ndarray) -> np.ndarray:
        """What lies outside both the header's limits and the readouts."""
        planned = []
        for step, centre in enumerate(self.grid.centres, 1):
            size = self.grid.shape[step]
            low, _, high = self.encoding.limits.get(step, (0, 0, self.encoding.encoded[step] - 1))
            inside = np.zeros(size, bool)
            inside[(np.arange(low, min(high + 1, low + size)) - centre + size // 2) % size] = True
            planned.append(inside)
        sampled = self._mask(readouts)
        rows, columns = planned if self.axis == 0 else (sampled.any(1), planned[0])
        return ~(np.outer(rows, columns) | sampled)

    def geometry(self, leaders: np.ndarray, frames: int) -> tuple[Geometry, list[str]]:
        """From the first readout of each image."""
        spacing = np.array(
            [
                mm / size if mm > 0 else 1.0
                for mm, size in zip(self.encoding.recon_mm, self._image_shape, strict=True)
            ]
        )
        directions = leaders["directions"].astype(float)
        first_voxel = (self._margins - np.array(self.grid.shape) // 2) * spacing
        steps = np.outer(np.arange(self._image_shape[2]), [0, 0, spacing[2]])
        corners = leaders["position"][:, None] + (first_voxel + steps) @ directions
        geometry, notes = locate_slices(
            corners.reshape(frames, -1, 3), directions, tuple(spacing.tolist())
        )
        if self.axis == 0:
            x, y, z = geometry.spacing
            geometry = replace(geometry, spacing=(y, z, x), slice_axis=0)
        return geometry, notes
