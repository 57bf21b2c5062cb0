"""Radial and spiral trajectories, as (readout, sample, 2) in cycles for each field of view."""

import math
from dataclasses import dataclass

import numpy as np

from parsrecon.data.trajectory import grid_and_scale
from parsrecon.errors import SettingError
from parsrecon.names import TRAJECTORY_KINDS

_GOLDEN_ANGLE = math.pi * (math.sqrt(5) - 1) / 2
_OVERSAMPLING = 2
"""Samples for each cell along a readout, as scanners take them."""
_USUAL_ACCELERATION = 4.0
_USUAL_INTERLEAVES = 16
_CENTRE = 0.1
"""A spiral is fully sampled out to this share of its radius, so that coils can be calibrated."""
_MOST_READOUTS = 10_000


@dataclass(frozen=True)
class TrajectorySettings:
    """A trajectory for any grid.

    >>> TrajectorySettings("radial", spokes=40).draw((128, 128)).shape
    (40, 256, 2)
    """

    kind: str = "radial"
    """`radial` has golden-angle spokes, `radial-even` has evenly spaced ones, or `spiral`."""
    spokes: int | None = None
    """Spokes, or a spiral's interleaves. None: set by the acceleration, or 16 interleaves."""
    acceleration: float | None = None
    """How far below the Nyquist rate it samples, on the whole. None: 4."""

    def __post_init__(self) -> None:
        if self.kind not in TRAJECTORY_KINDS:
            raise SettingError(f"a trajectory is a file, or one of {', '.join(TRAJECTORY_KINDS)}")
        if not 1 <= (1 if self.spokes is None else self.spokes) <= _MOST_READOUTS:
            raise SettingError(f"a trajectory has 1 to {_MOST_READOUTS} spokes")
        if not 1 <= (1 if self.acceleration is None else self.acceleration) <= 30:
            raise SettingError("a trajectory's acceleration runs from 1 to 30")
        if self.kind != "spiral" and self.spokes and self.acceleration:
            raise SettingError("give --spokes or an acceleration, not both")

    def draw(self, grid: tuple[int, ...], turn: float = 0.0) -> np.ndarray:
        """It fills the ellipse that the grid holds. `turn` rotates it, in radians."""
        side, acceleration = max(grid), self.acceleration or _USUAL_ACCELERATION
        if self.kind == "spiral":
            count = self.spokes or _USUAL_INTERLEAVES
            readout, step = _spiral_arm(side / 2, count, acceleration), 2 * math.pi / count
        else:
            count = self.spokes or math.ceil(full_spokes(grid) / acceleration)
            samples = _OVERSAMPLING * side
            readout = (np.arange(samples) - samples // 2) / _OVERSAMPLING + 0j
            step = _GOLDEN_ANGLE if self.kind == "radial" else math.pi / count
        points = np.outer(np.exp(1j * (turn + step * np.arange(count))), readout) / side
        return (np.stack([points.real, points.imag], -1) * grid).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Trajectory:
    """A trajectory of one's own."""

    points: np.ndarray
    """(readout, sample, 2), from -N/2 to N/2, or from -0.5 to 0.5 to fill any grid."""

    def draw(self, grid: tuple[int, ...]) -> np.ndarray:
        return self.points * grid_and_scale(self.points, grid)[1]


def full_spokes(grid: tuple[int, ...]) -> float:
    """As many as measure the whole disc: each covers N of its π N² / 4 cells."""
    return math.pi / 4 * max(grid)


def _spiral_arm(radius: float, interleaves: int, acceleration: float) -> np.ndarray:
    """Outside the centre, the gaps between turns grow in step with the radius."""
    radii = np.linspace(0, radius, 1 << 14)
    # The whole trajectory must be longer than the fully sampled centre's part.
    centre = radius * min(_CENTRE, 0.5 / math.sqrt(acceleration))
    slopes = np.geomspace(1e-6, 1e3, 400)[:, None]
    areas = (radii[::32] / (1 + slopes * np.maximum(radii[::32] - centre, 0))).sum(1)
    slope = np.interp(acceleration, radii[::32].sum() / areas, slopes[:, 0])
    gaps = 1 + slope * np.maximum(radii - centre, 0)
    turning = 2 * np.pi / (interleaves * gaps)
    angles, lengths = (
        (np.cumsum(rate) - rate[0]) * radii[1] for rate in (turning, np.hypot(1, radii * turning))
    )
    places = np.arange(0, lengths[-1], 1 / _OVERSAMPLING)
    return np.interp(places, lengths, radii) * np.exp(1j * np.interp(places, lengths, angles))
