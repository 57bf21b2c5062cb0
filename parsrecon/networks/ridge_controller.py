"""The small network that sets a ridge cascade's filters, thresholds and steps.

It sees the mask, the calibration and each stage's place, so it costs nothing in the bound. That
is how one set of weights serves every mask and every limit on the gain.
"""

import math
from typing import NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, ops_for
from parsrecon.networks.architecture import Weights
from parsrecon.networks.frames import cosine_basis
from parsrecon.networks.mask_features import FEATURE_COUNT, mask_features
from parsrecon.networks.ridge_penalty import RidgePenalty
from parsrecon.networks.stages import DEFAULT_GAIN, Stages, data_step
from parsrecon.operators.acquisition import Acquisition

_PLACE_FEATURES = 4
_HEAD_DIVISOR = 5
_OFF_GRID_SHIFT = 1.0
"""A data step along a trajectory is shorter than one on the grid, so thresholds are lower."""


class StageSettings(NamedTuple):
    """Each array starts with the axes (stage, batch), or with the batch after `at`."""

    penalty: RidgePenalty
    data_step: Array
    carry: Array
    """From -1 to 1: what is kept of the coil images' part that the maps cannot explain."""

    def at(self, index: Array) -> StageSettings:
        """One stage's. A product picks it, since that has a cheap gradient under XLA."""
        ops = ops_for(self.carry)
        places = ops.real_like(np.arange(self.carry.shape[0])[None], self.carry)
        chosen = ops.maximum(1 - ops.abs(places - ops.real_like(index, places)), 0.0)
        *penalty, step, carry = (
            ops.reshape(chosen @ ops.reshape(array, (array.shape[0], -1)), array.shape[1:])
            for array in (*self.penalty, self.data_step, self.carry)
        )
        return StageSettings(RidgePenalty(*penalty), step, carry)

    def without_step(self, number: Array) -> StageSettings:
        """With no data step in stage `number`, counted from 1."""
        ops, steps = ops_for(self.carry), self.data_step
        numbers = ops.real_like(np.arange(1, steps.shape[0] + 1).reshape(-1, 1, 1, 1, 1), steps)
        return self._replace(
            data_step=steps * ops.minimum(ops.abs(numbers - ops.real_like(number, steps)), 1.0)
        )


def weight_shapes(
    scales: int, banks: int, width: int, taps: int, hidden: int
) -> dict[str, tuple[int, ...]]:
    shapes: dict[str, tuple[int, ...]] = {
        "filters.kernel": (scales * banks, width, taps),
        "controller.place": (_PLACE_FEATURES, hidden),
        "controller.mask": (FEATURE_COUNT, hidden),
        "controller.bias": (hidden,),
    }
    heads = {"blend": scales * banks, "carry": 1, "share": 1}
    heads |= dict.fromkeys(("threshold", "strength", "imaginary", "folded"), scales * width)
    for head, size in heads.items():
        shapes |= {f"{head}.matrix": (hidden, size), f"{head}.bias": (size,)}
    return shapes


def strength_range(weights: Weights, is_constrained: bool) -> tuple[float, float]:
    """Over every mask and stage, since each hidden unit lies from -1 to 1."""
    bias = weights["strength.bias"].astype(np.float64)
    swing = np.abs(weights["strength.matrix"].astype(np.float64)).sum(0) / _HEAD_DIVISOR
    lowest, highest = (_strength(bias + sign * swing, is_constrained) for sign in (-1, 1))
    return float(lowest.min()), float(highest.max())


def _strength(raw: Array, is_constrained: bool) -> Array:
    """Rises with `raw`. Keeping it from 0 to 2 is the whole of the Parseval constraint."""
    return 1 + ops_for(raw).tanh(1 + 1.5 * raw) if is_constrained else 1.75 + raw


def stage_settings(
    weights: Weights,
    acquisition: Acquisition,
    stages: Stages,
    count: int,
    is_constrained: bool,
    is_over_relaxed: bool,
) -> StageSettings:
    """For `count` stages, of which `stages.number` are run."""
    kernel, coils = weights["filters.kernel"], acquisition.sensitivities
    ops, (_, width, _) = ops_for(kernel), kernel.shape
    features, is_transposed = mask_features(acquisition, kernel)
    places, progress = _places(stages, count, kernel)
    hidden = ops.tanh(
        (places @ weights["controller.place"])[:, None]
        + features @ weights["controller.mask"]
        + weights["controller.bias"]
    )
    scales = weights["strength.bias"].shape[0] // width

    def head(name: str, *shape: int) -> Array:
        values = hidden @ weights[f"{name}.matrix"] / _HEAD_DIVISOR + weights[f"{name}.bias"]
        return ops.reshape(values, (count, -1, *shape))

    strengths = _strength(head("strength", scales, width), is_constrained)
    if is_over_relaxed:
        shares = stages.learned_shares(4 * ops.tanh(head("share")))
    else:
        shares = ops.real_like(stages.plain_shares(count), kernel)
        strengths *= shares[..., None, None]

    raw = first = head("threshold", scales, 1, 1, width)
    if coils and coils.has_phase and is_over_relaxed:
        # With its smooth phase in the maps, the first set's image is nearly real.
        raw = ops.concat([first, first + head("imaginary", scales, 1, 1, width)], 4)
    if coils and (sets := coils.maps.shape[1]) > 1:
        folded = 0 * raw + first + head("folded", scales, 1, 1, width)
        raw = ops.concat([raw, *[folded] * (sets - 1)], 3)
    fall = 1.5 * ops.reshape(progress, (count, 1, 1, 1, 1, 1))
    fall += 0 if acquisition.sampling.is_cartesian else _OFF_GRID_SHIFT
    thresholds = ops.exp(6 * ops.tanh(raw / 3) - 4.4 - fall)

    blend = ops.tanh(head("blend", scales, 1, kernel.shape[0] // scales))
    return StageSettings(
        RidgePenalty(_filters(kernel, blend, is_transposed), thresholds, strengths),
        data_step(shares)[..., None, None, None],
        ops.tanh(2 * head("carry", 1, 1, 1)),
    )


def _places(stages: Stages, count: int, like: Array) -> tuple[Array, Array]:
    """(stage, feature), and each stage's progress from 0 towards 1."""
    ops = ops_for(like)
    number, budget, first = (ops.real_like(value, like) for value in stages[:3])
    index = ops.real_like(np.arange(count), like)
    done = ops.maximum(first + index - 1, 0.0)
    progress = done / (first + number - 1)
    features = [
        2 * progress - 1,
        2 / ops.maximum(number - index, 1.0),
        2 / (1 + done),
        0 * index + ops.log(budget / (DEFAULT_GAIN**2 - 1)) / 1.5,
    ]
    return ops.stack(features, 1), progress


def _filters(kernel: Array, blend: Array, is_transposed: Array) -> Array:
    """Blends of the stored banks, which are in a basis of cosines, turned to suit the mask."""
    ops, (_, width, taps), (*outer, _, banks) = ops_for(kernel), kernel.shape, blend.shape
    size = math.isqrt(taps)
    basis = cosine_basis(size)
    turned = basis.reshape(-1, size, size).swapaxes(1, 2).reshape(basis.shape) - basis
    change = is_transposed[:, None, None, None] * ops.real_like(turned, kernel)
    blended = blend @ ops.reshape(kernel, (-1, banks, width * taps))
    return ops.reshape(blended, (*outer, width, taps)) @ (ops.real_like(basis, kernel) + change)
