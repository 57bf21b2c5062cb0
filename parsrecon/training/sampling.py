"""The masks to train for."""

import math
from dataclasses import dataclass, replace

import numpy as np

from parsrecon.calibration.block import calibration_block
from parsrecon.errors import SettingError
from parsrecon.names import MIXED_TRAJECTORIES
from parsrecon.operators.trajectory import TrajectorySampling
from parsrecon.simulation.masks import MaskSettings
from parsrecon.simulation.trajectories import TrajectorySettings

# Each kind's share of the steps: with one coil, and with several.
_KIND_SHARES = {
    "random": (0.33, 0.27),
    "gaussian-lines": (0.1, 0.06),
    "equispaced": (0.06, 0.37),
    "equispaced-fraction": (0.07, 0.12),
    "gaussian": (0.26, 0.06),
    "radial": (0.06, 0.02),
    "level": (0.05, 0.02),
    "poisson": (0.05, 0.06),
    "uniform": (0.02, 0.02),
}
_MIXED = ("radial", "spiral")
_PARTIAL_FOURIER_SHARES = (0.04, 0.12)
_FEWEST_CENTRAL_LINES, _MOST_CENTRAL_LINES = 8, 28


@dataclass(frozen=True)
class Sampling:
    """The measurements to train for.

    >>> Sampling(MaskSettings("equispaced"), fixed_rate=0.25).validation_masks()[0].kind
    'equispaced'
    """

    mask: MaskSettings | None = None
    """None: every kind."""
    fixed_rate: float | None = None
    """None: 2× to 8×."""
    noise: float = 0.12
    """Some examples get noise, of up to this share of the image's norm."""
    coil_share: float | None = None
    """The share of steps with several coils. None: that of the training slices."""
    trajectory: str | None = None
    """A kind of trajectory to train for in place of masks, or `mixed` for spokes and spirals."""

    def __post_init__(self) -> None:
        if not (0 <= self.noise < math.inf and 0 <= (self.coil_share or 0) <= 1):
            raise SettingError("the noise must be 0 or more, and the coil share from 0 to 1")
        if self.trajectory and self.mask:
            raise SettingError("train for a kind of mask or for a trajectory, not both")

    def draw_trajectory(
        self, shape: tuple[int, int], rng: np.random.Generator
    ) -> TrajectorySampling:
        """In one readout of a fixed length, so that a step is traced once."""
        settings = self._trajectories[rng.integers(len(self._trajectories))]
        acceleration = 1 / self.fixed_rate if self.fixed_rate else 2 ** rng.triangular(0, 2, 3.4)
        settings = replace(settings, acceleration=acceleration)
        if settings.kind == "spiral":
            settings = replace(settings, spokes=int(rng.integers(2, 17)))
        drawn = settings.draw(shape, rng.uniform(0, 2 * np.pi))
        # Not every scanner oversamples its readouts.
        drawn = drawn[:, :: 1 if rng.random() < 0.75 else 2].reshape(-1, 2)
        points = np.zeros((1, 2 * math.prod(shape), 2))
        points[0, : len(drawn)] = drawn
        return TrajectorySampling(points, shape, np.arange(points.shape[1])[None] < len(drawn))

    @property
    def _trajectories(self) -> list[TrajectorySettings]:
        kinds = _MIXED if self.trajectory == MIXED_TRAJECTORIES else [self.trajectory]
        return [TrajectorySettings(kind) for kind in kinds if kind]

    def validation_masks(
        self, has_coils: bool = False
    ) -> list[MaskSettings] | list[TrajectorySettings]:
        if self.trajectory:
            acceleration = 1 / (self.fixed_rate or 0.25)
            return [replace(each, acceleration=acceleration) for each in self._trajectories]
        kinds = ("equispaced" if has_coils else "gaussian", "random")
        masks = [self.mask] if self.mask else list(map(MaskSettings, kinds))
        return [replace(mask, rate=self.fixed_rate or 0.25) for mask in masks]

    def draw_kind(self, has_coils: bool, rng: np.random.Generator) -> MaskSettings:
        if self.trajectory:
            # Its patches and calibration blocks are drawn as for this mask.
            return MaskSettings("radial")
        shares = [pair[has_coils] for pair in _KIND_SHARES.values()]
        return self.mask or MaskSettings(str(rng.choice(list(_KIND_SHARES), p=shares)))

    def draw_mask(
        self, kind: MaskSettings, shape: tuple[int, int], has_coils: bool, rng: np.random.Generator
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
        mask = replace(settings, phase_axis=1).draw(shape, rng)
        if self.mask is None and rng.random() < _PARTIAL_FOURIER_SHARES[has_coils]:
            mask |= self.fixed_rate is None and kind.is_lines and rng.random() < 0.6
            axis = 1 if kind.is_lines else int(rng.integers(2))
            lines = np.moveaxis(mask, axis, 0)[:: rng.choice([1, -1])]
            lines[: round(rng.uniform(1 / 8, 3 / 8 + 0.03) * len(lines))] = False
        return mask

    def draw_centre(
        self, kind: MaskSettings, shape: tuple[int, int], rng: np.random.Generator
    ) -> np.ndarray:
        """A mask of only the central samples, to calibrate from."""
        most = _FEWEST_CENTRAL_LINES if self.mask else _MOST_CENTRAL_LINES
        side = int(rng.integers(_FEWEST_CENTRAL_LINES, most + 1, 2).max())
        mask = self.draw_mask(kind, shape, True, rng)
        mask = with_centre(mask, side if kind.is_lines else min(side, 18), kind.is_lines)
        centre = np.zeros(shape, bool)
        calibration_block(mask).of(centre)[:] = True
        return np.broadcast_to(centre.any(0), shape) if kind.is_lines else centre


def with_centre(mask: np.ndarray, side: int, is_lines: bool) -> np.ndarray:
    """The mask with central columns, or a central square, to calibrate from."""
    down, across = (np.abs(np.arange(size) - size // 2 + 0.25) < side / 2 for size in mask.shape)
    return mask | np.outer(down | is_lines, across)
