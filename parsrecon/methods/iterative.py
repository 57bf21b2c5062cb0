"""What the classical solvers share."""

import math
from abc import abstractmethod
from dataclasses import asdict, dataclass
from typing import Any

from parsrecon.core.acquisition import Acquisition
from parsrecon.core.arrays import Array
from parsrecon.core.errors import SettingError
from parsrecon.core.scaling import at_unit_scale
from parsrecon.methods.base import Reconstructor

MAX_ITERATIONS = 10_000


@dataclass(eq=False)
class Iterative(Reconstructor):
    weight: float
    """Of the penalty, for an image scaled to a peak near 1, so it suits any intensity scale."""
    iterations: int

    def __post_init__(self) -> None:
        if not (1e-12 <= self.weight < math.inf and 1 <= self.iterations <= MAX_ITERATIONS):
            raise SettingError(
                f"{self.name} needs a positive weight and 1 to {MAX_ITERATIONS} iterations"
            )

    @abstractmethod
    def solve(self, kspace: Array, acquisition: Acquisition) -> Array:
        """The complex image, at unit scale."""

    def coil_images(self, kspace: Array, acquisition: Acquisition) -> Array:
        def reconstruct(scaled: Array) -> Array:
            return acquisition.expand_with_rest(self.solve(scaled, acquisition), scaled)

        return at_unit_scale(reconstruct, kspace, acquisition)

    @property
    def settings(self) -> dict[str, Any]:
        return {"method": self.name, **asdict(self)}

    @property
    def work(self) -> float:
        return 0.1 * self.iterations
