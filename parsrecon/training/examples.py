"""Batches of training examples, each under a fresh mask."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.sampling import CartesianSampling
from parsrecon.operators.sensitivities import Sensitivities
from parsrecon.operators.trajectory import TrajectorySampling
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.synthetic import complex_noise
from parsrecon.training import coil_examples
from parsrecon.training.dataset import TrainingSlice
from parsrecon.training.patches import SliceDrawer, draw_patch, turned
from parsrecon.training.sampling import Sampling

# A mask of columns aliases along rows only, so a long strip is as good as the whole image.
STRIP, SQUARE = (32, 256), (96, 96)
_COIL_STRIPS, _COIL_SQUARE = ((32, 176), (40, 112), (48, 64)), (80, 80)
_REAL_SHARE = 0.35
"""The least share of real scans among the steps with coils, if there are any such scans."""
_GIVEN_MAPS_SHARE = 0.15
_NOISY_SHARE = 0.5
_HARSH_SHARES = (0.3, 0.7)
"""Of one coil's examples, under points and under lines, which are what most real scans use."""


class TrainingBatch(NamedTuple):
    kspace: np.ndarray
    acquisition: Acquisition
    target: np.ndarray
    """Coil images."""
    directions: np.ndarray
    """Two draws of noise on the sampled points, (batch, 2, coil, row, column), for defences."""


class Examples:
    """Draws batches whose sides are multiples of `multiple`, with `sets` sets of maps."""

    def __init__(
        self,
        slices: Sequence[TrainingSlice],
        sampling: Sampling,
        multiple: int = 1,
        sets: int | None = None,
    ) -> None:
        self._sampling, self._multiple, self._sets = sampling, multiple, sets
        self._images = SliceDrawer(slices)
        self._scans = SliceDrawer([item for item in slices if item.load_coils])
        share = len(self._scans.slices) / len(slices)
        self._real_share = share and max(share, _REAL_SHARE)

    def draw(self, seed: Sequence[int], places: range) -> TrainingBatch:
        """The examples at `places` in the batch that `seed` stands for.

        Each has its own stream, so a batch is the same however it is shared out.
        """
        rng = np.random.default_rng(seed)
        has_coils = rng.random() < (self._sampling.coil_share or 0)
        kind = self._sampling.draw_kind(has_coils, rng)
        streams = [np.random.default_rng([*seed, 1, place]) for place in places]
        draw = self._with_coils if has_coils else self._with_one_coil
        target, masks, coils = draw(kind, rng, streams)
        sampling: Any = CartesianSampling(masks[:, None])
        if self._sampling.trajectory:
            drawn = [self._sampling.draw_trajectory(masks.shape[1:], stream) for stream in streams]
            sampling = TrajectorySampling.concatenate(drawn)
        kspace = Acquisition(sampling).forward(target)
        noise = np.stack([complex_noise((2, *kspace.shape[1:]), stream) for stream in streams])
        directions = noise * sampling.measured[:, None]
        return TrainingBatch(kspace, Acquisition(sampling, coils), target, directions)

    def _masks(
        self,
        kind: MaskSettings,
        shape: tuple[int, int],
        has_coils: bool,
        streams: list[np.random.Generator],
    ) -> np.ndarray:
        rows, columns = (side + -side % self._multiple for side in shape)
        return np.stack(
            [self._sampling.draw_mask(kind, (rows, columns), has_coils, rng) for rng in streams]
        )

    def _with_one_coil(
        self, kind: MaskSettings, _: np.random.Generator, streams: list[np.random.Generator]
    ) -> tuple[np.ndarray, np.ndarray, None]:
        masks, images = self._masks(kind, STRIP if kind.is_lines else SQUARE, False, streams), []
        harsh_share = _HARSH_SHARES[kind.is_lines]
        for rng in streams:
            patch = draw_patch(self._images, masks.shape[1:], rng.random() < harsh_share, rng)
            level = self._sampling.noise * rng.random() ** 2 * (rng.random() < _NOISY_SHARE)
            # A real reference is as noisy as its data, so the noise goes into the target too.
            images.append(patch + level * complex_noise(patch.shape, rng))
        return np.stack(images)[:, None], masks, None

    def _with_coils(
        self, kind: MaskSettings, shared: np.random.Generator, streams: list[np.random.Generator]
    ) -> tuple[np.ndarray, np.ndarray, Sensitivities]:
        real, shape = None, _COIL_STRIPS[0]
        if shared.random() < self._real_share and (load := self._scans.draw(shared).load_coils):
            real = load()
        if real is not None and not real.any():
            real = None
        if real is not None:
            fitting = (strip for strip in _COIL_STRIPS if strip[1] <= min(real.shape[1:]))
            shape = next(fitting, _COIL_STRIPS[-1])
        masks = self._masks(kind, shape if kind.is_lines else _COIL_SQUARE, True, streams)
        examples = []
        for mask, rng in zip(masks, streams, strict=True):
            # Most scans with many coils have little noise, and real ones have their own.
            level = self._sampling.noise * 30 ** -rng.random()
            if real is None:
                images = coil_examples.simulated_slice(self._images, rng)
            else:
                images, level = turned(real, rng), level * (rng.random() < 0.3)
            examples.append(coil_examples.draw_example(images, mask, kind.is_lines, level, rng))
        target, maps, noise = map(np.stack, zip(*examples, strict=True))
        has_phase = real is not None or not kind.is_lines or shared.random() > _GIVEN_MAPS_SHARE
        if not has_phase:
            maps = np.stack([coil_examples.without_phase(each) for each in maps])
        coils = Sensitivities(maps, noise=noise if has_phase else None)
        return target, masks, coils.first_sets(self._sets)
