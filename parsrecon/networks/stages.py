"""How a ridge cascade spends its limit on the gain. A data step τ costs τ / (2 - τ) of L²."""

import math
from typing import NamedTuple

import numpy as np

from parsrecon.backend.arrays import Array, ops_for

LOWEST_GAIN, DEFAULT_GAIN, HIGHEST_GAIN = 1.5, 4.0, 20.0
LOWEST_GAIN_OFF_GRID = 3.0


class Stages(NamedTuple):
    """The plan for one limit. In training, its fields are tensors."""

    number: Array
    budget: Array
    """L² - 1: what the zero-filled start leaves."""
    first_share: Array = 1.0
    """Of plain steps: the first one's cost, from 0 to 1. The others cost 1."""
    fill_limit: Array = 0.0
    """Of over-relaxed steps: the most that is filled in, over the data's norm."""

    @classmethod
    def plain(cls, max_gain: float) -> Stages:
        """Steps of τ = 1, after a first one that may be softer. Their number grows as L²."""
        whole, remainder = divmod(max_gain**2 - 1, 1)
        # Rounding the share down keeps rounding from lifting the bound past the limit.
        share = math.floor(remainder * 1024 - 1e-6) / 1024
        if math.sqrt(whole + 2) <= max_gain:
            share = 1.0
        return cls(int(whole) + 1, whole + share, share) if share > 0 else cls(int(whole), whole)

    @classmethod
    def over_relaxed(cls, max_gain: float) -> Stages:
        """Fewer, longer steps, whose number grows as L."""
        number = min(math.ceil(max_gain**2), round(4 + 1.5 * max_gain), round(8 + max_gain))
        return cls(number, max_gain**2 - 1, fill_limit=0.3 * (max_gain - 1))

    def plain_shares(self, count: int) -> Array:
        """(stage, 1): what each of `count` stages adds to L²."""
        first = self.first_share * np.ones((1, 1), np.float32)
        ops = ops_for(first)
        return ops.minimum(first + ops.real_like(np.arange(count)[:, None], first), 1.0)

    @property
    def shared_budget(self) -> Array:
        """What is left once the last step, of τ = 1, and the fill limit are paid for."""
        return (self.budget - 1 - self.fill_limit**2) * (1 - 1e-6)

    def learned_shares(self, logits: Array) -> Array:
        """(stage, batch): `shared_budget` split by a softmax of `logits`, then 1 for the last."""
        ops = ops_for(logits)
        following = ops.real_like(np.arange(1, logits.shape[0] + 1)[:, None], logits)
        is_shared = ops.real_like(following < ops.real_like(self.number, logits), logits)
        weights = ops.exp(logits) * is_shared
        return self.shared_budget * weights / ops.sum(weights, 0) + (1 - is_shared)


def data_step(share: Array) -> Array:
    """The τ that adds `share` to L²."""
    return 2 * share / (1 + share)


def gain_for_coils(mask: np.ndarray, coils: int) -> float:
    """The limit that a (row, column) mask calls for, with several coils.

    Unfolding needs more gain the wider apart the samples lie, and more coils can unfold more.
    """
    spacing = 1 / max(_outer_rate(mask), 1e-3)
    return min(float(round(3 + 1.75 * min(spacing, coils))), HIGHEST_GAIN)


def _outer_rate(mask: np.ndarray) -> float:
    """The share of known samples outside the centre, which is sampled more densely."""
    down, across = (np.abs(np.arange(size) - size // 2) / size for size in mask.shape)
    outer = mask[down >= 0.1][:, across >= 0.1]
    return float(outer.mean()) if outer.size else 1.0
