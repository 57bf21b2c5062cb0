"""Scoring a model in training on held-out slices."""

from collections.abc import Sequence

import numpy as np

from parsrecon.backend.threads import in_parallel
from parsrecon.data.metrics import score
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError
from parsrecon.methods.network import Network
from parsrecon.methods.runner import Runner
from parsrecon.networks.architecture import Model
from parsrecon.simulation.undersampling import undersample
from parsrecon.training.dataset import TrainingSlice
from parsrecon.training.examples import Sampling

_SLICES = 6


class Validation:
    """A few whole slices from across the set, under masks that stay the same all run."""

    def __init__(self, slices: Sequence[TrainingSlice], sampling: Sampling) -> None:
        count = min(len(slices), _SLICES)
        images = [slices[int((at + 0.5) * len(slices) / count)].load() for at in range(count)]
        self._scans = [
            undersample(Scan.of_images(image[None]), mask, phase=True, seed=seed)
            for seed, image in enumerate(images)
            for mask in sampling.validation_masks()
            if image.any()
        ]
        if not self._scans:
            raise InputError("the validation slices are blank; give others with --val")

    def psnr(self, model: Model) -> float:
        """The mean over them, or NaN if the model overflows."""
        runner = Runner(Network(model), "numpy")

        def one(index: int) -> float:
            scan = self._scans[index]
            return min(100.0, score(runner.images(scan), np.asarray(scan.reference)).psnr)

        try:
            return float(np.mean(list(in_parallel(one, len(self._scans)))))
        except InputError:
            return np.nan
