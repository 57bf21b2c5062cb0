"""Training examples: a patch of an image, changed at random, under a fresh mask."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from parsrecon.calibration.espirit import normalise_maps
from parsrecon.errors import InputError, SettingError
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.fourier import crop, fft2c, ifft2c
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.synthetic import (
    Extent,
    coil_maps,
    complex_noise,
    ripples,
    smooth_field,
    smooth_phase,
)
from parsrecon.training.dataset import TrainingSlice

# A mask of columns aliases along rows only, so a long strip is as good as the whole image.
STRIP, SQUARE = (32, 256), (96, 96)
SIMULATED_COILS = 4

_KIND_SHARES = {
    "random": 0.25,
    "gaussian-lines": 0.1,
    "equispaced": 0.07,
    "equispaced-fraction": 0.08,
    "gaussian": 0.28,
    "radial": 0.07,
    "level": 0.06,
    "poisson": 0.06,
    "uniform": 0.03,
}


class TrainingBatch(NamedTuple):
    kspace: np.ndarray
    acquisition: Acquisition
    target: np.ndarray
    """Coil images."""
    directions: np.ndarray
    """Two draws of noise on the sampled points, (batch, 2, coil, row, column), for defences."""


@dataclass(frozen=True)
class Sampling:
    """The measurements to train for."""

    mask: MaskSettings | None = None
    """None: every kind."""
    fixed_rate: float | None = None
    """None: 2× to 8×."""
    noise: float = 0.12
    """Half the examples get noise, of up to this share of the image's norm."""
    coil_share: float = 0.0
    """The share of steps that simulate several coils."""

    def __post_init__(self) -> None:
        if not (0 <= self.noise < math.inf and 0 <= self.coil_share <= 1):
            raise SettingError("the noise must be 0 or more, and the coil share from 0 to 1")

    def validation_masks(self) -> list[MaskSettings]:
        masks = [self.mask] if self.mask else [MaskSettings("gaussian"), MaskSettings("random")]
        return [replace(mask, rate=self.fixed_rate or 0.25) for mask in masks]

    def draw_kind(self, rng: np.random.Generator) -> MaskSettings:
        kinds, shares = zip(*_KIND_SHARES.items(), strict=True)
        return self.mask or MaskSettings(str(rng.choice(kinds, p=shares)))

    def draw_mask(
        self, kind: MaskSettings, shape: tuple[int, int], rng: np.random.Generator
    ) -> np.ndarray:
        # A centre that the user fixed must fit within the rate.
        lowest = (kind.center_fraction or 0) ** (1 if kind.is_lines else 2)
        settings = replace(
            kind, rate=self.fixed_rate or max(lowest, 2 ** -rng.triangular(0.7, 2, 3.4))
        )
        if self.mask is None:
            settings = replace(
                settings,
                center_fraction=settings.centre * rng.uniform(0.6 if kind.is_lines else 0, 1.4),
                spread=rng.uniform(0.12, 0.26),
            )
        # Examples are rotated at random, so columns stand for rows too.
        return replace(settings, phase_axis=1).draw(shape, rng)


def draw_batch(
    slices: Sequence[TrainingSlice],
    sampling: Sampling,
    seed: Sequence[int],
    places: range,
    multiple: int = 1,
) -> TrainingBatch:
    """The examples at `places` in the batch that `seed` stands for.

    Each has its own stream, so a batch is the same however it is shared out. Its sides are
    multiples of `multiple`.
    """
    rng = np.random.default_rng(seed)
    kind, has_coils = sampling.draw_kind(rng), rng.random() < sampling.coil_share
    rows, columns = (side + -side % multiple for side in (STRIP if kind.is_lines else SQUARE))
    streams = [np.random.default_rng([*seed, 1, place]) for place in places]
    masks = np.stack([sampling.draw_mask(kind, (rows, columns), rng) for rng in streams])
    masks = masks[:, None].astype(np.float32)
    images = [_draw_patch(slices, (rows, columns), rng) for rng in streams]
    coil_images, maps, noisy_share = np.stack(images)[:, None], None, 0.5
    if has_coils:
        true_maps, maps = map(np.stack, zip(*map(_draw_maps, images, streams), strict=True))
        coil_images, noisy_share = coil_images * true_maps, 0.9
    noise = np.stack([complex_noise((3, *coil_images.shape[1:]), rng) for rng in streams])
    levels = np.array([rng.random() * (rng.random() < noisy_share) for rng in streams], np.float32)
    levels *= sampling.noise / math.sqrt(coil_images.shape[1])
    # A real reference is as noisy as its data, so the noise goes into the target too.
    coil_images = coil_images + levels[:, None, None, None] * noise[:, 0]
    kspace, directions = fft2c(coil_images) * masks, noise[:, 1:] * masks[:, None]
    return TrainingBatch(kspace, Acquisition(masks, maps), coil_images, directions)


def _draw_maps(image: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """True maps, and an estimate: a little wrong, and mostly zero away from the object."""
    from scipy.ndimage import maximum_filter

    side = max(image.shape)
    maps = _cut(coil_maps(SIMULATED_COILS, (side, side), rng), image.shape, rng)
    errors = np.stack([ripples(image.shape, rng, 0.02) for _ in maps])
    support = maximum_filter(np.abs(image) > rng.uniform(0, 0.25), int(rng.integers(15, 45)))
    return maps, normalise_maps((maps + rng.uniform(0, 0.04) * errors) * support)


def _draw_patch(
    slices: Sequence[TrainingSlice], shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """Complex, with a root mean square of 1."""
    zoom = rng.uniform(1, 1.6) if rng.random() < 0.35 else 1
    patch = _cut_tissue(slices, tuple(size + 2 * int(size * (zoom - 1) / 2) for size in shape), rng)
    if not np.iscomplexobj(patch):
        extent = tuple(size / max(STRIP) for size in shape)
        shading = np.exp(0.15 * smooth_field(patch.shape, rng, extent))
        patch = patch ** rng.uniform(0.8, 1.3) * shading * _draw_phase(patch, extent, rng)
    if patch.shape != shape:
        # Cutting k-space gives the finer detail and the ringing of a scan with larger pixels.
        patch = ifft2c(crop(fft2c(patch), shape))
    return (patch / np.sqrt(np.mean(np.abs(patch) ** 2))).astype(np.complex64)


def _draw_phase(patch: np.ndarray, extent: Extent, rng: np.random.Generator) -> np.ndarray:
    """Half are gentle. The others are as raw scans have them, which a model must not be upset by:
    an echo off centre, ripples from the field, and fat out of step with water."""
    if rng.random() < 0.5:
        return smooth_phase(patch.shape, rng, rng.uniform(0.3, 2), extent)
    fat = 1 / (1 + np.exp(20 * (rng.uniform(0.4, 1) - patch)))
    angle = rng.uniform(0, 0.8) * ripples(patch.shape, rng, rng.uniform(0.005, 0.02)).real
    angle += rng.normal(0, 0.7) * fat
    return smooth_phase(patch.shape, rng, rng.uniform(1, 8), extent) * np.exp(1j * angle)


def _cut_tissue(
    slices: Sequence[TrainingSlice], shape: tuple[int, ...], rng: np.random.Generator
) -> np.ndarray:
    """A flipped and rotated patch that is not mostly background, with a peak of 1."""
    # Empty margins make aliasing easy to spot, so a model must also meet anatomy that has none.
    fills_view = rng.random() < 0.5
    for _ in range(10_000):
        image = slices[int(rng.integers(len(slices)))].load()
        image = np.rot90(image[:: rng.choice([1, -1])], int(rng.integers(4)))
        patch = _cut(image, tuple(map(min, shape, image.shape)), rng)
        if np.abs(patch).mean() > 0.5 * np.abs(image).mean():
            patch = patch / np.abs(patch).max()
            if fills_view:
                tissue = np.flatnonzero(np.abs(patch).max(0) > 0.15)
                patch = patch[:, tissue[0] : tissue[-1] + 1]
            margins = [(n // 2, n - n // 2) for n in np.subtract(shape, patch.shape)]
            return np.pad(patch, margins, "symmetric") if fills_view else np.pad(patch, margins)
    raise InputError("the training images are blank")


def _cut(array: np.ndarray, shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    top, left = (
        rng.integers(size - kept + 1) for size, kept in zip(array.shape[-2:], shape, strict=True)
    )
    return array[..., top : top + shape[0], left : left + shape[1]]
