"""What the solvers share. They need no training, and work with any linear operator."""

from abc import abstractmethod
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from parsrecon.backend.arrays import Array, norm
from parsrecon.certify.scaling import at_unit_scale, unit_norm
from parsrecon.errors import SettingError
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.base import Operator
from parsrecon.operators.fourier import fft2c
from parsrecon.operators.matrix import SystemMatrix
from parsrecon.operators.reduction import fill_by

MAX_ITERATIONS = 10_000


@dataclass(eq=False, kw_only=True)
class Iterative(Reconstructor):
    """Its fields that are numbers or text are the settings that follow a comma in `-m`."""

    needs_grid = False
    iterations: int

    def __post_init__(self) -> None:
        if not 1 <= self.iterations <= MAX_ITERATIONS:
            raise SettingError(f"{self.name} takes 1 to {MAX_ITERATIONS} iterations")

    @abstractmethod
    def solve(self, data: Array, operator: Operator) -> Array:
        """The complex (batch, set, row, column) images, at unit scale."""

    def coil_images(self, kspace: Array, acquisition: Acquisition) -> Array:
        def reconstruct(scaled: Array) -> Array:
            if not (self.keeps_coils and acquisition.sampling.line_axis):
                return self._solved(scaled, acquisition)
            start = acquisition.zero_filled_coils(scaled)
            return start + fill_by(
                lambda images, part: self._solved(fft2c(images), part) - images, start, acquisition
            )

        return at_unit_scale(reconstruct, kspace, acquisition)

    def _solved(self, data: Array, acquisition: Acquisition) -> Array:
        images = self.solve(data, acquisition)
        if self.keeps_coils and acquisition.sensitivities:
            return acquisition.with_samples(acquisition.expand(images), data)
        return acquisition.expand_with_rest(images, data)

    def solve_system(self, system: SystemMatrix, data: np.ndarray) -> np.ndarray:
        """The x with matrix @ x ≈ data, in the units of the matrix and the data."""
        if data.size != system.data_shape[-1] or not np.isfinite(data).all():
            raise SettingError(f"the data must be {system.data_shape[-1]} finite numbers")
        scaled = data.reshape(system.data_shape).astype(complex) / system.scale
        scale = norm(scaled).item() / unit_norm(system.shape) if data.any() else 1
        image = scale * self.solve(scaled / scale, system).reshape(system.shape)
        return image.real if system.is_real and np.isrealobj(data) else image

    @classmethod
    def setting_types(cls) -> dict[str, type]:
        kinds: dict[Any, type] = {int: int, float: float, float | None: float, str: str}
        return {field.name: kinds[field.type] for field in fields(cls) if field.type in kinds}

    @property
    def settings(self) -> dict[str, Any]:
        return {"method": self.name} | {name: getattr(self, name) for name in self.setting_types()}

    @property
    def work(self) -> float:
        return 0.1 * self.iterations


@dataclass(eq=False, kw_only=True)
class Penalised(Iterative):
    weight: float
    """Of the penalty, for ‖A‖ = 1 and an image with a peak near 1, so it suits any units."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 1e-12 <= self.weight < 1e12:
            raise SettingError(f"{self.name} needs a positive weight, from 1e-12 to 1e12")
