"""Batches of training examples. The seed fixes each step's, wherever and whenever it is drawn."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from parsrecon.errors import InputError
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.sampling import CartesianSampling
from parsrecon.operators.sensitivities import Sensitivities
from parsrecon.operators.trajectory import TrajectorySampling
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.synthetic import complex_noise
from parsrecon.training import coil_examples
from parsrecon.training.batch import Streams, TrainingBatch, batch_of
from parsrecon.training.cache import BoundedCache
from parsrecon.training.coil_examples import CalibratedSlice, strip_shape
from parsrecon.training.patches import SliceDrawer, draw_patch, turned
from parsrecon.training.sampling import Sampling
from parsrecon.training.self_supervised import SelfSupervised
from parsrecon.training.slices import TrainingSlice, common_sizes
from parsrecon.training.undersampled import with_overlap

# A mask of columns aliases along rows only, so a long strip is as good as the whole image.
STRIP, SQUARE = (32, 256), (96, 96)
_SIMULATED_WIDTH, _COIL_SQUARE = 176, (80, 80)
_REAL_SHARE = 0.35
"""The least share of real scans among the steps with coils, if there are any such scans."""
_GIVEN_MAPS_SHARE = 0.15
_FOLDED_SHARE = 0.3
_NOISY_SHARE = 0.5
_HARSH_SHARES = (0.3, 0.7)
"""Of one coil's examples, under points and under lines, which are what most real scans use."""
_USES, _WINDOW = 6, 12
"""Reading and calibrating a slice costs more than a step. So it serves about this many steps, and
this many such slices are in use at a time."""
_WINDOW_BYTES = 1 << 30
_MOST_BLANK_DRAWS = 1000

Supervised = tuple[np.ndarray, np.ndarray, Sensitivities | None]
"""The true coil images, their masks, and their maps."""


class Examples:
    """Draws batches whose sides are multiples of `multiple`, with `sets` sets of maps."""

    def __init__(
        self,
        slices: Sequence[TrainingSlice],
        sampling: Sampling,
        seed: int = 0,
        multiple: int = 1,
        sets: int | None = None,
    ) -> None:
        self._sampling, self._seed, self._multiple, self._sets = sampling, seed, multiple, sets
        self._undersampled = SliceDrawer([item for item in slices if item.load_undersampled])
        self._images = SliceDrawer([item for item in slices if not item.load_undersampled])
        self._scans = SliceDrawer([item for item in slices if item.load_coils])
        share = len(self._scans.slices) / (len(self._images.slices) or 1)
        self._real_share = share and max(share, _REAL_SHARE)
        self._undersampled_share = len(self._undersampled.slices) / len(slices)
        self._widths = common_sizes(min(item.shape) for item in self._scans.slices)
        self._window = BoundedCache(_WINDOW_BYTES)

    def draw(self, step: int, places: range) -> TrainingBatch:
        """The examples at `places` in that step's batch. Safe from any thread."""
        rng = np.random.default_rng([self._seed, step])
        streams = [np.random.default_rng([self._seed, step, 1, place]) for place in places]
        turn = step // _USES + int(rng.integers(_WINDOW))
        if rng.random() < self._undersampled_share:
            make = functools.partial(self._self_supervised, turn)
            return self._window.get(turn, make, lambda made: made.nbytes).draw(streams, self._sets)
        if rng.random() < (self._sampling.coil_share or 0):
            target, masks, coils = self._with_coils(turn, places, streams)
        else:
            target, masks, coils = self._with_one_coil(rng, streams)
        sampling: Any = CartesianSampling(masks[:, None])
        if self._sampling.trajectory:
            drawn = [self._sampling.draw_trajectory(masks.shape[1:], stream) for stream in streams]
            sampling = TrajectorySampling.concatenate(drawn)
        kspace = Acquisition(sampling).forward(target)
        return batch_of(kspace, Acquisition(sampling, coils), target, streams)

    def _self_supervised(self, turn: int) -> SelfSupervised:
        rng = np.random.default_rng([self._seed, turn, 3])
        for _ in range(_MOST_BLANK_DRAWS):
            item = self._undersampled.draw(rng)
            if item.load_undersampled and (scan := item.load_undersampled()):
                scan = with_overlap(scan, rng) if rng.random() < _FOLDED_SHARE else scan
                return SelfSupervised(scan, item.is_validated_on)
        raise InputError("the training scans are blank")

    def _rounded(self, shape: tuple[int, int]) -> tuple[int, int]:
        rows, columns = (side + -side % self._multiple for side in shape)
        return rows, columns

    def _with_one_coil(self, shared: np.random.Generator, streams: Streams) -> Supervised:
        kind, images = self._sampling.draw_kind(False, shared), []
        shape = self._rounded(STRIP if kind.is_lines else SQUARE)
        masks = np.stack([self._sampling.draw_mask(kind, shape, False, rng) for rng in streams])
        for rng in streams:
            patch = draw_patch(
                self._images, shape, rng.random() < _HARSH_SHARES[kind.is_lines], rng
            )
            level = self._sampling.noise * rng.random() ** 2 * (rng.random() < _NOISY_SHARE)
            # A real reference is as noisy as its data, so the noise goes into the target too.
            images.append(patch + level * complex_noise(patch.shape, rng))
        return np.stack(images)[:, None], masks, None

    def _with_coils(self, turn: int, places: range, streams: Streams) -> Supervised:
        shared = np.random.default_rng([self._seed, turn, 4])
        kind, is_folded = self._sampling.draw_kind(True, shared), shared.random() < _FOLDED_SHARE
        scan = self._scans.draw(shared) if shared.random() < self._real_share else None
        width = self._width_for(scan, is_folded) if scan else _SIMULATED_WIDTH
        shape = self._rounded(strip_shape(width) if kind.is_lines else _COIL_SQUARE)
        has_phase = bool(scan) or not kind.is_lines or shared.random() > _GIVEN_MAPS_SHARE
        strips, masks = [], []
        for place, rng in zip(places, streams, strict=True):
            own = np.random.default_rng([self._seed, turn, 5, place])
            make = functools.partial(self._calibrated, scan, kind, shape, is_folded, own)
            whole, centre = self._window.get((turn, place), make, lambda made: made[0].nbytes)
            strip = whole.strip(shape[0], rng)
            strips.append(strip if has_phase else strip.without_phase())
            masks.append(self._sampling.draw_mask(kind, shape, True, rng) | centre)
        target, coils = coil_examples.stacked(strips, self._sets)
        return target, np.stack(masks), coils

    def _width_for(self, scan: TrainingSlice, is_folded: bool) -> int:
        """Near the scan's own. A head can only fold into a narrower view, if there is one."""
        width = self._widths[min(scan.shape)]
        narrower = [each for each in self._widths.values() if each < width and is_folded]
        return max(narrower, default=width)

    def _calibrated(
        self,
        scan: TrainingSlice | None,
        kind: MaskSettings,
        shape: tuple[int, int],
        is_folded: bool,
        rng: np.random.Generator,
    ) -> tuple[CalibratedSlice, np.ndarray]:
        """A slice, and the centre that its maps are from, which every mask for it must have."""
        centre = self._sampling.draw_centre(kind, shape, rng)
        # Most scans with many coils have little noise, and real ones have their own.
        level = self._sampling.noise * 30 ** -rng.random()
        if scan and scan.load_coils and (images := scan.load_coils()).any():
            images, level = turned(images, rng), level * (rng.random() < 0.3)
        else:
            images = coil_examples.simulated_slice(self._images, rng)
        made = coil_examples.calibrated(images, centre, kind.is_lines, is_folded, level, rng)
        return made, centre
