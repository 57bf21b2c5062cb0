"""Examples from undersampled scans: some measured samples are held out, to be predicted."""

import numpy as np

from parsrecon.backend.arrays import norm, times
from parsrecon.data.measurement import measure
from parsrecon.data.scan import Scan
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.fourier import ifft2c
from parsrecon.operators.sampling import CartesianSampling
from parsrecon.training.batch import Streams, TrainingBatch, batch_of
from parsrecon.training.coil_examples import CalibratedSlice, stacked, strip_shape
from parsrecon.training.undersampled import (
    line_axis,
    parted,
    reserved_samples,
    some_of,
    spare_samples,
)

_HELD_OUT_SHARES = (0.1, 0.4)
"""Of the samples outside the calibration block. Each example draws its share from this range."""


class SelfSupervised:
    """Draws batches from one prepared slice. If it `is_validated_on`, some samples are left out."""

    def __init__(self, scan: Scan, is_validated_on: bool) -> None:
        kspace, measured = scan.read(0)
        self._scan, self._lines, self.nbytes = scan, None, kspace.nbytes
        self._usable = measured & ~reserved_samples(scan) if is_validated_on else measured
        self._spare = spare_samples(scan, self._usable)
        if scan.is_cartesian and line_axis(scan, measured) == 0:
            coils = measure(scan, 0).acquisition.sensitivities
            self._lines = CalibratedSlice(
                ifft2c(kspace * self._usable),
                coils.maps[0] if coils else None,
                coils.noise[0] if coils and coils.noise is not None else None,
            )
            self.nbytes += self._lines.nbytes

    def draw(self, streams: Streams, sets: int | None) -> TrainingBatch:
        held_out = [some_of(self._spare, rng.uniform(*_HELD_OUT_SHARES), rng) for rng in streams]
        if self._lines:
            return self._of_strips(self._lines, held_out, streams, sets)
        given, hidden = zip(
            *(parted(self._scan, self._usable & ~mask, self._usable & mask) for mask in held_out),
            strict=True,
        )
        acquisition, held = (
            Acquisition.concatenate([part.acquisition for part in parts])
            for parts in (given, hidden)
        )
        kspace, unseen = (np.concatenate([p.kspace for p in parts]) for parts in (given, hidden))
        scale = np.sqrt(np.prod(acquisition.grid)) / norm(kspace)
        coils = acquisition.sensitivities
        return batch_of(
            times(kspace, scale),
            acquisition.with_sensitivities(coils and coils.first_sets(sets)),
            held.back_project(times(unseen, scale)),
            streams,
            held.sampling,
        )

    def _of_strips(
        self, whole: CalibratedSlice, held_out: list[np.ndarray], streams: Streams, sets: int | None
    ) -> TrainingBatch:
        rows, columns = strip_shape(self._scan.grid[1])
        strips, patterns = [], []
        for held, rng in zip(held_out, streams, strict=True):
            down, across = rng.choice([1, -1], 2)
            strips.append(whole.strip(rows, rng).flipped(down, across))
            lines = np.stack([self._usable[:1] & ~held, self._scan.padding[:1], held])
            # Flipping an image mirrors its k-space about the centre.
            patterns.append(np.roll(lines[..., ::-1], 1 - columns % 2, -1) if across < 0 else lines)
        images, coils = stacked(strips, sets)
        masks = np.broadcast_to(patterns, (len(strips), 3, images.shape[2], columns))
        given, padding, hidden = np.split(masks, 3, 1)
        sampling, held_sampling = CartesianSampling(given, padding), CartesianSampling(hidden)
        kspace, target = Acquisition(sampling).forward(images), held_sampling.alias(images)
        return batch_of(kspace, Acquisition(sampling, coils), target, streams, held_sampling)
