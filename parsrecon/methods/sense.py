"""CG-SENSE (Pruessmann et al., 2001)."""

from dataclasses import dataclass

from parsrecon.core.acquisition import Acquisition
from parsrecon.core.arrays import Array
from parsrecon.core.solvers import conjugate_gradients
from parsrecon.methods.iterative import Iterative


@dataclass(eq=False)
class Sense(Iterative):
    """Minimises ‖Ax - y‖² + weight · ‖x‖². On one coil that is zero-filling."""

    name = "sense"
    weight: float = 5e-3
    iterations: int = 20

    def solve(self, kspace: Array, acquisition: Acquisition) -> Array:
        def matrix(image: Array) -> Array:
            return acquisition.normal(image) + self.weight * image

        # The factor undoes the penalty's darkening of well-measured parts.
        return (1 + self.weight) * conjugate_gradients(
            matrix, acquisition.adjoint(kspace), self.iterations
        )
