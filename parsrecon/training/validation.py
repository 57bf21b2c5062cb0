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
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.trajectories import TrajectorySettings
from parsrecon.simulation.undersampling import undersample
from parsrecon.training.coil_examples import simulated_slice
from parsrecon.training.dataset import TrainingSlice
from parsrecon.training.patches import SliceDrawer
from parsrecon.training.sampling import Sampling, with_centre

_SLICES = 6
_CENTRAL_LINES = 8


class Validation:
    """A few whole slices from across the set, under masks that stay the same all run."""

    def __init__(self, slices: Sequence[TrainingSlice], sampling: Sampling) -> None:
        count = min(len(slices), _SLICES)
        chosen = [slices[int((at + 0.5) * len(slices) / count)] for at in range(count)]
        chosen = [item for item in chosen if item.load().any()]
        with_coils = round(len(chosen) * (sampling.coil_share or 0))
        self._scans = [
            _with_coils(item, mask, seed)
            if seed < with_coils
            else undersample(Scan.of_images(item.load()[None]), mask, phase=True, seed=seed)
            for seed, item in enumerate(chosen)
            for mask in sampling.validation_masks()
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


def _with_coils(
    item: TrainingSlice, settings: MaskSettings | TrajectorySettings, seed: int
) -> Scan:
    """Under its own coils, or else simulated ones."""
    rng = np.random.default_rng(seed)
    images = item.load_coils() if item.load_coils else simulated_slice(SliceDrawer([item]), rng)
    scan = Scan.of_images(images[None])
    if isinstance(settings, TrajectorySettings):
        return undersample(scan, settings)
    return undersample(scan, with_centre(settings.draw(scan.grid, seed), _CENTRAL_LINES, False))
