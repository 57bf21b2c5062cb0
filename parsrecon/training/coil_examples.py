"""Training examples with several coils: a whole slice is calibrated, and a strip of it is kept."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.calibration.block import calibration_block
from parsrecon.calibration.compression import virtual_coils
from parsrecon.calibration.espirit import estimate_sensitivities
from parsrecon.errors import InputError
from parsrecon.operators.fourier import fft2c
from parsrecon.operators.sensitivities import Sensitivities
from parsrecon.simulation.synthetic import complex_noise, loop_coils
from parsrecon.training.patches import SliceDrawer, coarser, cut, turned, widened, with_phase
from parsrecon.training.slices import COILS

_MOST_ROWS = 160
_STRIP_PIXELS, _STRIP_ROWS = 5600, (24, 48)


class CalibratedSlice(NamedTuple):
    coil_images: np.ndarray
    """(coil, row, column)."""
    maps: np.ndarray | None
    """(set, coil, row, column). None for one coil."""
    noise: np.floating | None
    """As the calibration estimates it. None if the maps do not hold the image's phase."""

    @property
    def nbytes(self) -> int:
        return self.coil_images.nbytes + (0 if self.maps is None else self.maps.nbytes)

    def strip(self, rows: int, rng: np.random.Generator) -> Self:
        """Bright rows are drawn more often. Its root-sum-of-squares is about 1."""
        rows = min(rows, self.coil_images.shape[1])
        sizes = root_sum_of_squares(self.coil_images[..., ::4]).mean(1, dtype=float)
        brightness = np.convolve(sizes**2, np.ones(rows), "valid")
        top = rng.choice(len(brightness), p=brightness / brightness.sum())
        images = self.coil_images[:, top : top + rows]
        images = images / np.abs(images).max()
        images /= np.sqrt(np.mean(np.abs(images) ** 2) * len(images))
        if self.maps is None:
            return self._replace(coil_images=images)
        silent = ((0, COILS - len(images)), (0, 0), (0, 0))
        maps = np.pad(self.maps[:, :, top : top + rows], ((0, 0), *silent))
        return self._replace(coil_images=np.pad(images, silent), maps=maps)

    def flipped(self, down: int, across: int) -> Self:
        """Each is 1, or -1 to flip."""
        maps = None if self.maps is None else self.maps[..., ::down, ::across]
        return self._replace(coil_images=self.coil_images[..., ::down, ::across], maps=maps)

    def without_phase(self) -> Self:
        """With maps as other programs give them, whose phase is tied to one virtual coil."""
        maps = np.asarray(self.maps)
        phase = np.angle(virtual_coils(maps[0], 1))
        return self._replace(maps=maps * np.exp(-1j * phase), noise=None)


def strip_shape(width: int) -> tuple[int, int]:
    return int(np.clip(8 * round(_STRIP_PIXELS / width / 8), *_STRIP_ROWS)), width


def stacked(
    strips: Sequence[CalibratedSlice], sets: int | None
) -> tuple[np.ndarray, Sensitivities | None]:
    images, maps, noise = (
        None if parts[0] is None else np.stack(parts) for parts in zip(*strips, strict=True)
    )
    return np.asarray(images), None if maps is None else Sensitivities(maps[:, :sets], noise=noise)


def simulated_slice(drawer: SliceDrawer, rng: np.random.Generator) -> np.ndarray:
    """The (coil, row, column) images of a training image under simulated coils."""
    for _ in range(10_000):
        if (image := turned(drawer.draw(rng).load(), rng)).any():
            break
    else:
        raise InputError("the training images are blank")
    image = image / np.abs(image).max()
    if not np.iscomplexobj(image):
        image = with_phase(image, (1, 1), rng.random() < 0.35, rng)
    maps = loop_coils(int(rng.choice([4, 6, 8, 8, 8, 12, 16])), image.shape, rng)
    # Scanners may or may not even out the brightness that their coils give.
    maps *= root_sum_of_squares(maps) ** -rng.uniform(0, 1)
    return maps * image.astype(np.complex64)


def calibrated(
    coil_images: np.ndarray,
    centre: np.ndarray,
    is_lines: bool,
    is_folded: bool,
    noise: float,
    rng: np.random.Generator,
) -> CalibratedSlice:
    """A slice as wide as the mask `centre`, with the maps that those samples give.

    Under lines it may be taller than that mask.
    """
    rows, columns = centre.shape
    images = _reframed(_on_few_coils(coil_images, rng), columns, is_folded, rng)
    images = widened(images, (max(images.shape[1], rows) if is_lines else rows, columns))
    images = images / np.abs(images).max()
    images /= np.sqrt(np.mean(np.abs(images) ** 2) * len(images))
    # A real reference is as noisy as its data, so the noise goes into the target too.
    images += noise / np.sqrt(len(images)) * complex_noise(images.shape, rng)
    images = images.astype(np.complex64)

    grid = images.shape[1:]
    block = calibration_block(np.broadcast_to(centre[0], grid) if is_lines else centre)
    coils = estimate_sensitivities(block.of(fft2c(images))[None], block, grid)
    # Flow and motion make the centre of a real k-space seem noisier than the rest.
    level = np.float32(np.asarray(coils.noise)[0] * rng.uniform(0.9, 1.4))
    return CalibratedSlice(images, coils.maps[0], level)


def _on_few_coils(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.25:
        images = rng.permutation(images)[: rng.integers(min(4, len(images)), len(images) + 1)]
    return images if len(images) <= COILS else virtual_coils(images, COILS)


def _reframed(
    images: np.ndarray, columns: int, is_folded: bool, rng: np.random.Generator
) -> np.ndarray:
    """In another field of view, `columns` wide, into which the object may fold."""
    brightness = root_sum_of_squares(images).max(0)
    tissue = np.flatnonzero(brightness > 0.15 * brightness.max())
    span, middle = tissue[-1] + 1 - tissue[0], (tissue[0] + tissue[-1] + 1) // 2
    view = round(span * (rng.uniform(0.75, 0.98) if is_folded else rng.uniform(1, 1.45)))
    view = max(view, columns)
    places = np.arange(images.shape[2]) - middle + view // 2 + round(rng.normal(0, 0.02) * view)
    # Only tissue folds in. The noise around it would otherwise count twice.
    kept = (places >= 0) & (places < view)
    kept[max(tissue[0] - 4, 0) : tissue[-1] + 5] = True
    framed = np.zeros((*images.shape[:2], view), np.complex64)
    for turn in np.unique(places[kept] // view):
        part = kept & (places // view == turn)
        framed[..., places[part] % view] += images[..., part]
    framed = cut(framed, (min(framed.shape[1], _MOST_ROWS * view // columns), view), rng)
    return coarser(framed, (max(1, framed.shape[1] * columns // view), columns))
