"""A scan whose samples lie along a trajectory, off the grid."""

import functools
import math
import threading
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from parsrecon.data.fitting import finite_complex
from parsrecon.data.limits import check_readouts_shape, check_scan_shape
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.operators.trajectory import TrajectorySampling

_OVERSHOOT = 1.0
"""A measured trajectory may pass the edge of the grid by this many cells."""
_FEWEST_CYCLES = 7
_LONGEST_STEP = 1.6
"""In cells. Scanners take a sample or more for each cell along a readout, or along its start."""
_building = threading.Lock()


@dataclass(frozen=True)
class NonCartesianScan(Scan):
    """Its `kspace` is (slice, coil, readout, sample), and its `masks` (slice, readout, sample)."""

    is_cartesian = False

    trajectories: Stack = field(kw_only=True)
    """(slice, readout, sample, 2): frequencies down the rows and across the columns, in cycles for
    each field of view, so from -N/2 to N/2."""
    matrix: tuple[int, int] = field(kw_only=True)
    """The rows and columns of the grid to reconstruct on."""
    density_weights: Stack | None = field(default=None, kw_only=True)
    """(slice, readout, sample), at any scale. None: they are computed."""

    @classmethod
    def of_readouts(
        cls, kspace: np.ndarray, trajectory: np.ndarray, shape: tuple[int, int] | None = None
    ) -> NonCartesianScan:
        """A scan of (slice, coil, readout, sample) k-space along (readout, sample, 2) points.

        They run from -N/2 to N/2, or from -0.5 to 0.5 if the image's `shape` is given.

        >>> spokes = np.linspace([(-16, 0), (0, -16)], [(16, 0), (0, 16)], 64, axis=1)
        >>> NonCartesianScan.of_readouts(np.ones((3, 4, 2, 64)), spokes).grid
        (32, 32)
        """
        kspace = finite_complex("k-space", kspace)
        if kspace.ndim != 4 or np.shape(trajectory) != (*kspace.shape[2:], 2):
            raise InputError(
                f"k-space of shape {kspace.shape} and a trajectory of {np.shape(trajectory)} are "
                "not (slice, coil, readout, sample) and (readout, sample, 2)"
            )
        points = finite_complex("trajectory", trajectory).real
        grid, scale = grid_and_scale(points, shape)
        trajectories = Stack.repeat(points * scale, len(kspace))
        return cls(Stack.of(kspace), trajectories=trajectories, matrix=grid)

    def _check_shapes(self) -> None:
        slices, _, *readouts = shape = self.kspace.shape
        check_readouts_shape(shape)
        check_scan_shape((*shape[:2], *self.matrix))
        for name, part, fitting in (
            ("trajectory", self.trajectories, (slices, *readouts, 2)),
            ("density weights", self.density_weights, (slices, *readouts)),
        ):
            if part is not None and part.shape != fitting:
                raise InputError(f"the {name} must have shape {fitting}, not {part.shape}")

    @property
    def grid(self) -> tuple[int, int]:
        return self.matrix

    def read(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        kspace = self.kspace[index]
        mask = np.asarray(kspace.any(0)) if self.masks is None else self.masks[index]
        # Whole readouts are dropped by zeroing them. Other zeros are chance, or a blank slice.
        if self.masks is None:
            mask = np.broadcast_to(mask.any(1, keepdims=True) | ~mask.any(), mask.shape)
        return kspace * mask, mask

    def sampling(self, measured: np.ndarray, index: int) -> TrajectorySampling:
        points = np.asarray(self.trajectories[index], np.float32)
        reach = np.abs(points[measured]).max(0, initial=0)
        if (reach > np.divide(self.grid, 2) + _OVERSHOOT).any():
            needed = "x".join(str(2 * math.ceil(each)) for each in reach)
            raise InputError(
                "its trajectory reaches past a grid of {}x{}; ".format(*self.grid)
                + f"give --shape {needed} or more"
            )
        given = self.density_weights
        density = None if given is None else np.asarray(given[index], np.float32)
        if density is not None and not (density.min() >= 0 and density[measured].any()):
            raise InputError("its density weights are negative, or all zero")
        content = (None if part is None else part.tobytes() for part in (points, measured, density))
        with _building:
            return _sampling(*content, measured.shape, self.grid, self.masks is None)

    @cached_property
    def _typical_sampling(self) -> TrajectorySampling:
        return self.sampling(self.read(len(self) // 2)[1], len(self) // 2)

    @property
    def typical_mask(self) -> np.ndarray:
        return self._typical_sampling.covered_cells

    @cached_property
    def acquired(self) -> np.ndarray:
        return np.ones(self.grid, bool)

    @cached_property
    def acceleration(self) -> float:
        """The area of the ellipse that the grid holds, over the area that the samples measure."""
        area = float(self._typical_sampling.coverage.sum(dtype=float))
        if not area:
            raise InputError("it has no samples: its mask is all zero")
        return max(1.0, math.pi / 4 * math.prod(self.grid) / area)

    @cached_property
    def gridding_gain(self) -> float:
        """A proved limit on the gain of gridding, over all slices."""
        return max(self.sampling(self.read(at)[1], at).gridding_gain for at in range(len(self)))

    @property
    def is_undersampled(self) -> bool:
        """No trajectory measures the whole grid, so such a scan is never its own reference."""
        return True


def grid_and_scale(
    points: np.ndarray, shape: tuple[int, ...] | None
) -> tuple[tuple[int, int], np.ndarray]:
    """The grid for (readout, sample, 2) points, and the factors that take them to its cells.

    Their reach shows their units. Up to 0.5 or π, they span the grid that `shape` gives. Beyond 7,
    they count cells already, as in BART and SigPy.
    """
    reach = np.abs(points).reshape(-1, 2).max(0)
    largest = float(reach.max())
    if largest >= _FEWEST_CYCLES:
        # A few spokes or arms need not reach the edge along both axes, but their radius does.
        radius = float(np.linalg.norm(points, axis=-1).max())
        is_round = radius < 1.05 * largest and reach.min() > 0.9 * largest
        sides = [2 * math.ceil(each - 0.01) for each in ([radius] * 2 if is_round else reach)]
        step = float(np.quantile(np.linalg.norm(np.diff(points, axis=-2), axis=-1), 0.02))
        if step > _LONGEST_STEP and not shape:
            raise InputError(
                f"its trajectory's samples lie {step:.3g} apart, so its units are ambiguous; scale "
                "it to run from -N/2 to N/2, and give --shape"
            )
        rows, columns = shape or sides
        return (rows, columns), np.ones(2, np.float32)
    period = next((each for each in (1, 2 * math.pi) if 0.35 < largest / each < 0.52), None)
    if period is None:
        raise InputError(
            f"its trajectory reaches {largest:.3g}, so its units are ambiguous; scale it to run "
            "from -N/2 to N/2, or from -0.5 to 0.5"
        )
    if shape is None:
        raise InputError(
            f"its trajectory runs to ±{period / 2:.3g}, which does not say the size of the image; "
            "give --shape"
        )
    return (shape[0], shape[1]), np.divide(shape, period, dtype=np.float32)


@functools.lru_cache(4)
def _sampling(
    points: bytes,
    measured: bytes,
    density: bytes | None,
    shape: tuple[int, int],
    grid: tuple[int, int],
    is_estimated: bool,
) -> TrajectorySampling:
    """Most slices share one trajectory, whose weights are slow to find."""
    return TrajectorySampling(
        np.frombuffer(points, np.float32).reshape(*shape, 2),
        grid,
        np.frombuffer(measured, bool).reshape(shape),
        None if density is None else np.frombuffer(density, np.float32).reshape(shape),
        is_estimated,
    )
