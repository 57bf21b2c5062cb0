"""Training examples with several coils: a whole slice is calibrated, and a strip of it is kept."""

from typing import NamedTuple

import numpy as np

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.calibration.block import calibration_block
from parsrecon.calibration.compression import compression_matrix
from parsrecon.calibration.espirit import coarse_calibration, interpolate_maps
from parsrecon.errors import InputError
from parsrecon.operators.fourier import fft2c
from parsrecon.simulation.synthetic import complex_noise, loop_coils
from parsrecon.training.patches import SliceDrawer, coarser, cut, turned, widened, with_phase

COILS = 8
"""Every example has this many, some of them silent, so that few shapes are compiled."""
_FOLDED_SHARE = 0.3
_MOST_ROWS = 224


class CoilExample(NamedTuple):
    coil_images: np.ndarray
    """(coil, row, column), with a root-sum-of-squares of about 1."""
    maps: np.ndarray
    """(set, coil, row, column)."""
    noise: np.floating
    """As the calibration estimates it."""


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


def draw_example(
    coil_images: np.ndarray,
    mask: np.ndarray,
    is_strip: bool,
    noise: float,
    rng: np.random.Generator,
) -> CoilExample:
    """A part of a slice with the shape of `mask`, and the maps that its calibration block gives."""
    rows, columns = mask.shape
    images = _reframed(_on_few_coils(coil_images, rng), columns, rng)
    images = widened(images, (max(images.shape[1], rows) if is_strip else rows, columns))
    images = images / np.sqrt(np.mean(np.abs(images) ** 2) * len(images))
    # A real reference is as noisy as its data, so the noise goes into the target too.
    images += noise / np.sqrt(len(images)) * complex_noise(images.shape, rng)
    images = images.astype(np.complex64)

    grid = images.shape[1:]
    block = calibration_block(np.broadcast_to(mask[0], grid) if is_strip else mask)
    fields, level = coarse_calibration(block.of(fft2c(images))[None], block, grid)
    brightness = np.convolve(root_sum_of_squares(images).mean(1) ** 2, np.ones(rows), "valid")
    top = rng.choice(len(brightness), p=brightness / brightness.sum())
    strip = slice(top, top + rows)
    silent = ((0, COILS - len(images)), (0, 0), (0, 0))
    maps = np.pad(interpolate_maps(fields, grid, images, strip), ((0, 0), *silent))
    images = np.pad(images[:, strip], silent)
    # Flow and motion make the centre of a real k-space seem noisier than the rest.
    level = np.float32(level[0] * rng.uniform(0.9, 1.4))
    return CoilExample(images / np.sqrt(np.mean(np.abs(images) ** 2) * COILS), maps, level)


def without_phase(maps: np.ndarray) -> np.ndarray:
    """Maps as other programs give them, with their phase tied to one virtual coil."""
    strongest = compression_matrix(maps[0], 1)[0].astype(np.complex64)
    return maps * np.exp(-1j * np.angle(np.tensordot(strongest, maps[0], 1)))


def _on_few_coils(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.25:
        images = rng.permutation(images)[: rng.integers(min(4, len(images)), len(images) + 1)]
    if len(images) <= COILS:
        return images
    matrix = compression_matrix(images[:, ::4, ::4], COILS)
    return np.tensordot(matrix.astype(np.complex64), images, 1)


def _reframed(images: np.ndarray, columns: int, rng: np.random.Generator) -> np.ndarray:
    """In another field of view, `columns` wide, into which the object may fold."""
    brightness = root_sum_of_squares(images).max(0)
    tissue = np.flatnonzero(brightness > 0.15 * brightness.max())
    span, middle = tissue[-1] + 1 - tissue[0], (tissue[0] + tissue[-1] + 1) // 2
    is_folded = rng.random() < _FOLDED_SHARE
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
