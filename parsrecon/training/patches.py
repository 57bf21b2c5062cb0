"""Patches of training images, changed at random to be more like what scanners give."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from parsrecon.errors import InputError
from parsrecon.operators.fourier import crop, fft2c, ifft2c
from parsrecon.simulation.synthetic import Extent, ripples, smooth_field, smooth_phase
from parsrecon.training.slices import TrainingSlice

_TYPICAL_SIDE = 256


class SliceDrawer:
    """Draws slices. Those of one file look alike, so a file counts as the root of their number."""

    def __init__(self, slices: Sequence[TrainingSlice]) -> None:
        self.slices, counts = slices, Counter(item.file for item in slices)
        self._edges = np.cumsum([1 / math.sqrt(counts[item.file]) for item in slices])

    def draw(self, rng: np.random.Generator) -> TrainingSlice:
        return self.slices[int(np.searchsorted(self._edges, rng.random() * self._edges[-1]))]


def turned(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Flipped and rotated at random, in the last two axes."""
    return np.rot90(images[..., :: rng.choice([1, -1])], int(rng.integers(4)), (-2, -1))


def coarser(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Cutting k-space gives the finer detail and the ringing of a scan with larger pixels."""
    if images.shape[-2:] == shape:
        return images
    return ifft2c(central(fft2c(images), shape))


def central(kspace: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    top, left = (size // 2 - kept // 2 for size, kept in zip(kspace.shape[-2:], shape, strict=True))
    return kspace[..., top : top + shape[0], left : left + shape[1]]


def draw_patch(
    drawer: SliceDrawer, shape: tuple[int, ...], is_harsh: bool, rng: np.random.Generator
) -> np.ndarray:
    """One coil's complex image, with a root mean square of 1."""
    zoom = rng.uniform(1, 1.6) if rng.random() < 0.35 else 1
    patch = _cut_tissue(drawer, tuple(size + 2 * int(size * (zoom - 1) / 2) for size in shape), rng)
    extent = tuple(size / _TYPICAL_SIDE for size in shape)
    if not np.iscomplexobj(patch):
        patch = with_phase(patch, extent, is_harsh, rng)
        patch *= np.exp(0.15 * smooth_field(patch.shape, rng, extent))
        if is_harsh and rng.random() < 0.7:
            patch *= _surface_shading(np.abs(patch), rng)
    patch = coarser(patch, shape)
    return (patch / np.sqrt(np.mean(np.abs(patch) ** 2))).astype(np.complex64)


def with_phase(
    magnitude: np.ndarray, extent: Extent, is_harsh: bool, rng: np.random.Generator
) -> np.ndarray:
    """An image with a peak of 1, given another contrast and a phase.

    A harsh phase is as raw scans have it, which a model must not be upset by: an echo off centre,
    ripples from the field, and fat out of step with water.
    """
    from scipy.ndimage import gaussian_filter

    shape, image = magnitude.shape, np.abs(magnitude) ** rng.uniform(0.8, 1.3)
    if not is_harsh:
        return image * smooth_phase(shape, rng, rng.uniform(0.3, 2), extent)
    regions = gaussian_filter(image, rng.uniform(0, 2.5))
    level = np.quantile(regions[regions > 0.1 * regions.max()], rng.uniform(0.4, 0.9))
    fat = 1 / (1 + np.exp(rng.uniform(20, 60) * (level - regions)))
    if rng.random() < 0.6:
        # Proton density and spoiled gradient echoes show little contrast between tissues.
        body = 1 / (1 + np.exp(12 * (1 - regions / rng.uniform(0.06, 0.2))))
        image = image * (contrast := rng.uniform(0.15, 0.7)) + 0.5 * (1 - contrast) * body
    jump = rng.uniform(-np.pi, np.pi) * rng.choice([0.3, 0.6, 1])
    angle = rng.uniform(0, 0.8) * ripples(shape, rng, rng.uniform(0.005, 0.02)).real
    background = smooth_phase(shape, rng, rng.uniform(1, 8), extent) * np.exp(1j * angle)
    # A pixel with both has their sum, which darkens the border between them.
    return image * (1 - fat + fat * np.exp(1j * jump)) * background


def _surface_shading(magnitude: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Bright at the tissue's two sides, as under surface coils."""
    places = np.arange(magnitude.shape[1])
    tissue = places[magnitude.max(0) > 0.15 * magnitude.max()]
    depths = np.maximum([places - tissue[0], tissue[-1] - places], 0)
    reach = rng.uniform(0.04, 0.25, (2, 1)) * (len(tissue) + 1)
    return 1 + rng.uniform(0, 3, 2) ** 2 @ np.exp(-depths / reach)


def _cut_tissue(
    drawer: SliceDrawer, shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """A patch that is not mostly background, with a peak of 1."""
    # Empty margins make aliasing easy to spot, so a model must also meet anatomy that has none.
    fills_view = rng.random() < 0.4
    for _ in range(1000):
        image = drawer.draw(rng).load()
        if (patch := _cut_piece(image, shape, fills_view, rng)) is None:
            continue
        # More pieces fill the width. Zeros would lack the noise that real data has in its margins.
        while (fills_view or np.iscomplexobj(image)) and patch.shape[1] < shape[1]:
            if (piece := _cut_piece(image, shape, fills_view, rng)) is None:
                break
            patch = np.hstack([patch, piece])
        patch = widened(patch[:, : shape[1]], shape)
        return patch / np.abs(patch).max()
    raise InputError("the training images are blank")


def _cut_piece(
    image: np.ndarray, shape: tuple[int, ...], fills_view: bool, rng: np.random.Generator
) -> np.ndarray | None:
    """Flipped and rotated, as tall as `shape` and no wider. None if no tissue is found."""
    for _ in range(10):
        whole = turned(image, rng)
        piece = cut(whole, tuple(map(min, shape, whole.shape, strict=True)), rng)
        sizes = np.abs(piece)
        if sizes.mean() > 0.5 * np.abs(image).mean():
            tissue = np.flatnonzero(sizes.max(0) > 0.15 * sizes.max())
            piece = piece[:, tissue[0] : tissue[-1] + 1] if fills_view else piece
            return widened(piece, (shape[0], piece.shape[1]), is_mirrored=True)
    return None


def widened(images: np.ndarray, shape: tuple[int, ...], is_mirrored: bool = False) -> np.ndarray:
    """Padded or cropped about the middle, to `shape` in the last two axes."""
    images = crop(images, tuple(map(min, shape, images.shape[-2:], strict=True)))
    margins = [(0, 0)] * (images.ndim - 2)
    margins += [(n // 2, n - n // 2) for n in np.subtract(shape, images.shape[-2:])]
    return np.pad(images, margins, "symmetric") if is_mirrored else np.pad(images, margins)


def cut(array: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    top, left = (
        rng.integers(size - kept + 1) for size, kept in zip(array.shape[-2:], shape, strict=True)
    )
    return array[..., top : top + shape[0], left : left + shape[1]]
