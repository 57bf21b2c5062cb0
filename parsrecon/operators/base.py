"""What every linear operator offers."""

from abc import ABC, abstractmethod
from typing import Any, Self

from parsrecon.backend.arrays import Array


class Operator(ABC):
    """A linear map on NumPy or TensorFlow arrays of four axes, of which the first is the batch."""

    @property
    @abstractmethod
    def norm(self) -> float | None:
        """A proved upper limit on ‖A‖, or None if none is proved."""

    @abstractmethod
    def forward(self, values: Array, /) -> Array:
        """A x."""

    @abstractmethod
    def adjoint(self, values: Array, /) -> Array:
        """A* y."""

    def normal(self, values: Array, /) -> Array:
        """A* A x."""
        return self.adjoint(self.forward(values))

    def back_project(self, values: Array, /) -> Array:
        """B y, for the data step x + τ B (y - A x). B is A*, unless that step would be too long.

        Bounds need B B* ≤ B A ≤ I, which A* meets if ‖A‖ ≤ 1.
        """
        return self.adjoint(values)

    def alias(self, values: Array, /) -> Array:
        """B A x."""
        return self.normal(values)

    def assumptions(self) -> list[str]:
        """What must be true of two scans for both to get this same operator."""
        return []

    # TensorFlow's protocol for nests. Arrays become a compiled function's inputs, and can carry
    # gradients. All other attributes are part of its signature.
    def __tf_flatten__(self) -> tuple[Any, tuple[Any, ...]]:
        parts = {name: value for name, value in vars(self).items() if name in self._array_names}
        parts = {name: value for name, value in parts.items() if value is not None}
        fixed = tuple(item for item in vars(self).items() if item[0] not in parts)
        return (tuple(parts), fixed), tuple(parts.values())

    @classmethod
    def __tf_unflatten__(cls, metadata: Any, components: tuple[Any, ...]) -> Self:
        operator, (names, fixed) = object.__new__(cls), metadata
        vars(operator).update(fixed, **dict(zip(names, components, strict=True)))
        return operator

    _array_names: tuple[str, ...] = ()
