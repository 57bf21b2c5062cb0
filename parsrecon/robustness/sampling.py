"""Whether more samples give a better image (Antun et al., 2020)."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from parsrecon.backend.threads import in_parallel
from parsrecon.data.measurement import calibrate
from parsrecon.data.metrics import score
from parsrecon.data.scan import Scan
from parsrecon.errors import ParsreconError
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.runner import Runner
from parsrecon.names import KINDS
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.undersampling import undersample

ACCELERATIONS = (14, 10, 8, 6, 4, 3, 2)
NESTED_KINDS = ("random", "gaussian")
USUAL_ACCELERATION = 4
TOLERATED_FALL = 0.1
"""In dB."""


@dataclass(frozen=True)
class SamplingResult:
    nested: dict[str, list[float]]
    """For each nested kind, the PSNR at each of `ACCELERATIONS`. NaN: the method refused."""
    kinds: dict[str, float]
    """The PSNR of every kind at the usual acceleration."""
    simulated: bool
    refusals: list[str]
    """Why the method gave no image under some masks."""

    @property
    def falls(self) -> list[str]:
        """Each place where more samples gave a worse image."""
        return [
            f"{kind} mask: {before - after:.2f} dB lower at {later}× than at {earlier}×"
            for kind, curve in self.nested.items()
            for (earlier, before), (later, after) in pairwise(
                zip(ACCELERATIONS, curve, strict=True)
            )
            if before - after > TOLERATED_FALL
        ]


def sampling_test(method: Reconstructor, scan: Scan, seed: int = 0) -> SamplingResult | None:
    """On a scan of one slice. If it is undersampled, on its reference; with none, None."""
    if scan.is_undersampled:
        if scan.reference is None:
            return None
        scan = Scan.of_images(scan.reference)
    # The sparsest masks have no calibration region, so every mask gets the full scan's maps.
    scan = calibrate(scan) if scan.coils > 1 and method.sets != 0 else scan
    cases = [(kind, factor) for kind in NESTED_KINDS for factor in ACCELERATIONS]
    cases += [(kind, USUAL_ACCELERATION) for kind in KINDS if kind not in NESTED_KINDS]

    refusals: dict[int, str] = {}

    def psnr(at: int) -> float:
        kind, factor = cases[at]
        sampled = undersample(scan, MaskSettings(kind, 1 / factor), phase=True, seed=seed)
        try:
            images = Runner(method, "numpy").images(sampled)
        except ParsreconError as error:
            # Such as a model that takes only line masks.
            refusals[at] = str(error)
            return math.nan
        return score(images, np.asarray(sampled.reference)).psnr

    scores = dict(zip(cases, in_parallel(psnr, len(cases)), strict=True))
    return SamplingResult(
        {kind: [scores[kind, factor] for factor in ACCELERATIONS] for kind in NESTED_KINDS},
        {kind: scores[kind, USUAL_ACCELERATION] for kind in KINDS},
        scan.simulated,
        list(dict.fromkeys(refusals[at] for at in sorted(refusals))),
    )
