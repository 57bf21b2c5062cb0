"""Sampling masks: centred, boolean, (row, column)."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from parsrecon.data.limits import MAX_SIDE
from parsrecon.errors import SettingError
from parsrecon.names import KINDS, LINE_KINDS

Shape = tuple[int, int]
Seed = int | np.random.Generator


@dataclass(frozen=True)
class MaskSettings:
    """A kind of mask and its rate.

    With one seed, masks of the uniform, gaussian, level, gaussian-lines and random kinds are
    nested: a higher rate only adds samples.
    """

    kind: str = "random"
    rate: float = 0.25
    """The share of k-space to sample."""
    center_fraction: float | None = None
    """The width of the fully sampled centre, as a share of the side. None: the kind's own."""
    spread: float = 0.2
    """The Gaussian kinds' standard deviation, as a share of the side."""
    phase_axis: int = 1
    """The axis that line kinds undersample: 1 drops columns, 0 drops rows."""

    def __post_init__(self) -> None:
        if self.kind not in KINDS:
            raise SettingError(f"no mask kind {self.kind!r}; choose from {', '.join(KINDS)}")
        if not 0 < self.rate <= 1:
            raise SettingError(f"the rate must be above 0 and at most 1, not {self.rate}")
        if not 0 <= self.centre <= 1 or not self.spread > 0 or self.phase_axis not in (0, 1):
            raise SettingError("need 0 ≤ centre fraction ≤ 1, spread > 0 and phase axis 0 or 1")

    @property
    def is_lines(self) -> bool:
        return self.kind in LINE_KINDS

    @property
    def centre(self) -> float:
        if self.center_fraction is not None:
            return self.center_fraction
        if self.kind in ("uniform", "radial"):
            return 0.0
        # fastMRI's pairs: 8% at 4× and 4% at 8×. A disc is cheap, so it can stay wide enough
        # to calibrate coils.
        return 0.32 * self.rate if self.is_lines else min(0.1, math.sqrt(self.rate) / 2)

    def draw(self, shape: Shape, seed: Seed = 0) -> np.ndarray:
        """A mask of this kind."""
        if len(shape) != 2 or not all(1 <= size <= MAX_SIDE for size in shape):
            raise SettingError(f"a mask has two sides of 1 to {MAX_SIDE}, not {shape}")
        rng = np.random.default_rng(seed)
        if self.rate == 1:
            return np.ones(shape, bool)
        if not self.is_lines:
            return _DRAWERS[self.kind](shape, self, rng)
        lines = _DRAWERS[self.kind](shape[self.phase_axis], self, rng)
        return np.broadcast_to(lines if self.phase_axis else lines[:, None], shape).copy()


def make_mask(
    kind: str, shape: Shape, rate: float = 0.25, seed: Seed = 0, **settings: float
) -> np.ndarray:
    """A (row, column) boolean mask. `settings` are the other fields of `MaskSettings`.

    >>> int(make_mask("random", (8, 100), rate=0.25)[0].sum())
    25
    """
    return MaskSettings(kind, rate, **settings).draw(shape, seed)  # type: ignore[arg-type]


def _frequencies(size: int) -> np.ndarray:
    return (np.arange(size) - size // 2) / size


def _radius(shape: Shape) -> np.ndarray:
    return np.hypot(_frequencies(shape[0])[:, None], _frequencies(shape[1]))


def _centre_lines(size: int, settings: MaskSettings) -> np.ndarray:
    count = max(1, round(size * settings.centre))
    start = size // 2 if count == 1 else (size - count + 1) // 2
    return (np.arange(size) >= start) & (np.arange(size) < start + count)


def _centre_disc(shape: Shape, settings: MaskSettings) -> np.ndarray:
    return _radius(shape) <= settings.centre / 2


def _sample_count(centre: np.ndarray, settings: MaskSettings) -> int:
    count = max(1, round(centre.size * settings.rate))
    if centre.sum() > count:
        raise SettingError(
            f"the centre alone samples {centre.mean():.1%}, more than the rate of "
            f"{settings.rate:.1%}; lower --center-fraction or raise the rate"
        )
    return count


def _first(order: np.ndarray, centre: np.ndarray, settings: MaskSettings) -> np.ndarray:
    """The centre, then the samples that come first in `order`, up to the rate."""
    chosen = np.argsort(np.where(centre, -np.inf, order), axis=None, kind="stable")
    mask = np.zeros(centre.size, bool)
    mask[chosen[: _sample_count(centre, settings)]] = True
    return mask.reshape(centre.shape)


def _weighted(
    log_density: np.ndarray, centre: np.ndarray, settings: MaskSettings, rng: np.random.Generator
) -> np.ndarray:
    # Sorting by density plus Gumbel noise is drawing without replacement.
    return _first(-log_density - rng.gumbel(size=centre.shape), centre, settings)


def _uniform(shape: Shape, settings: MaskSettings, rng: np.random.Generator) -> np.ndarray:
    return _weighted(np.zeros(shape), _centre_disc(shape, settings), settings, rng)


def _gaussian(shape: Shape, settings: MaskSettings, rng: np.random.Generator) -> np.ndarray:
    log_density = -0.5 * (_radius(shape) / settings.spread) ** 2
    return _weighted(log_density, _centre_disc(shape, settings), settings, rng)


def _level(shape: Shape, settings: MaskSettings, rng: np.random.Generator) -> np.ndarray:
    # Rings a tenth of the side wide, each a third as dense as the one inside it.
    level = np.minimum(np.floor(_radius(shape) * 10), 4)
    return _first(rng.random(shape) * 3**level, _centre_disc(shape, settings), settings)


def _radial(shape: Shape, settings: MaskSettings, rng: np.random.Generator) -> np.ndarray:
    centre = _centre_disc(shape, settings)
    wanted, turn = _sample_count(centre, settings), rng.random()
    along = np.linspace(-0.5, 0.5, max(shape) + 1 + max(shape) % 2)

    def spokes(count: int) -> np.ndarray:
        angles = np.pi * (np.arange(count) + turn) / count
        directions = np.stack([np.sin(angles), np.cos(angles)])
        directions /= np.abs(directions).max(0)
        rows, columns = (
            np.clip(np.rint(np.outer(part, along) * size) + size // 2, 0, size - 1).astype(int)
            for part, size in zip(directions, shape, strict=True)
        )
        mask = centre.copy()
        mask[rows, columns] = True
        return mask

    few, many = 1, 4 * max(shape)
    while many - few > 1:
        middle = (few + many) // 2
        few, many = (middle, many) if spokes(middle).sum() < wanted else (few, middle)
    return min(spokes(few), spokes(many), key=lambda mask: abs(mask.sum() - wanted))


def _poisson(shape: Shape, settings: MaskSettings, rng: np.random.Generator) -> np.ndarray:
    """Dart throwing, with discs that widen away from the centre."""
    centre = _centre_disc(shape, settings)
    wanted, radius = _sample_count(centre, settings), _radius(shape)
    order = rng.permutation(centre.size)
    # Whole-pixel distances allow only a few densities; jittered discs give those in between.
    widths = (0.15 + radius) * rng.uniform(0.8, 1.2, shape)

    best, spacing = np.ones(shape, bool), 1.5 / math.sqrt(settings.rate)
    for _ in range(8):
        mask = _throw_darts(order, np.minimum(spacing * widths, max(shape))) | centre
        excess = mask.sum() / wanted
        if excess >= 1 and mask.sum() < best.sum():
            best = mask
        if 1 <= excess < 1.03:
            break
        spacing *= math.sqrt(excess / 1.015)
    return _first(rng.random(shape) - best, centre, settings)


def _throw_darts(order: np.ndarray, radii: np.ndarray) -> np.ndarray:
    rows, columns = radii.shape
    margin = math.ceil(radii.max())
    steps = np.arange(-margin, margin + 1)
    distances = np.hypot(steps[:, None], steps)
    covered = np.zeros((rows + 2 * margin, columns + 2 * margin), bool)
    mask = np.zeros(radii.shape, bool)
    for index in order.tolist():
        row, column = divmod(index, columns)
        if not covered[row + margin, column + margin]:
            mask[row, column] = True
            around = covered[row : row + len(steps), column : column + len(steps)]
            around |= distances < radii[row, column]
    return mask


def _random_lines(size: int, settings: MaskSettings, rng: np.random.Generator) -> np.ndarray:
    return _weighted(np.zeros(size), _centre_lines(size, settings), settings, rng)


def _gaussian_lines(size: int, settings: MaskSettings, rng: np.random.Generator) -> np.ndarray:
    log_density = -0.5 * (_frequencies(size) / settings.spread) ** 2
    return _weighted(log_density, _centre_lines(size, settings), settings, rng)


def _equispaced(size: int, settings: MaskSettings, rng: np.random.Generator) -> np.ndarray:
    """Every R-th line; the centre comes on top, so the real rate is higher."""
    lines, gap = _centre_lines(size, settings), max(1, round(1 / settings.rate))
    _sample_count(lines, settings)
    lines[rng.integers(gap) :: gap] = True
    return lines


def _equispaced_fraction(size: int, settings: MaskSettings, rng: np.random.Generator) -> np.ndarray:
    """Lines spread evenly outside the centre, as many as the rate leaves."""
    lines = _centre_lines(size, settings)
    outer, count = np.flatnonzero(~lines), _sample_count(lines, settings) - lines.sum()
    lines[outer[((np.arange(count) + rng.random()) * len(outer) / max(count, 1)).astype(int)]] = 1
    return lines


_DRAWERS: dict[str, Callable[..., np.ndarray]] = {
    "uniform": _uniform,
    "gaussian": _gaussian,
    "radial": _radial,
    "level": _level,
    "poisson": _poisson,
    "gaussian-lines": _gaussian_lines,
    "random": _random_lines,
    "equispaced": _equispaced,
    "equispaced-fraction": _equispaced_fraction,
}
