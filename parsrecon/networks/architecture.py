"""What every architecture offers, and a model: an architecture with its weights."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar

import numpy as np

from parsrecon.backend.arrays import Array
from parsrecon.certify.certificate import Certificate, Scaling
from parsrecon.certify.scaling import at_unit_scale
from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.errors import InputError, SettingError
from parsrecon.operators.acquisition import Acquisition

Weights = dict[str, Array]


@dataclass(frozen=True)
class Architecture(ABC):
    """The settings of a network. Its fields are what a model file stores beside the weights."""

    name: ClassVar[str]
    learning_rate: ClassVar[float]
    """Adam's rate, unless the user gives one."""
    is_faster_compiled: ClassVar[bool]
    """Whether XLA beats NumPy on a CPU."""
    batch_size: ClassVar[int | None] = None
    """On a CPU, unless the user gives one. None: an example for each core."""
    has_parseval_form: ClassVar[bool] = False
    has_batch_norm: ClassVar[bool] = False
    """If so, `cascade` takes `statistics`: see `UNet`."""
    keeps_coils: ClassVar[bool] = False
    """Its coil images hold all the measured samples, not just what the maps explain."""
    sets: ClassVar[int | None] = 1
    """How many sets of coil maps it uses. None: all."""
    needs_grid: ClassVar[bool] = True
    """It reads k-space as a Cartesian grid, and so cannot follow a trajectory."""
    is_adversarial: ClassVar[bool] = False
    """It is trained against a discriminator of the same `width`."""
    presets: ClassVar[dict[str, dict[str, Any]]] = {}

    parseval: bool | None = None
    """Constrain it, so that it has a useful bound. None: only if it is given a maximum gain."""
    scaling: Scaling = "norm"

    def __post_init__(self) -> None:
        object.__setattr__(self, "parseval", bool(self.parseval))
        if self.parseval and not self.has_parseval_form:
            raise SettingError(f"{self.name} has no Parseval form; ridge and deepmrinet have")

    @classmethod
    def from_shorthands(cls, sizes: dict[str, Any]) -> dict[str, Any]:
        """`sizes`, with what `parsrecon train` takes in place of a field turned into that field."""
        return sizes

    def with_max_gain(self, max_gain: float) -> Architecture | None:
        """The same weights' network under another limit, if it has a dial for that."""
        return None

    @property
    def chooses_gain(self) -> bool:
        """Whether `suited_to` sets its limit, with several coils."""
        return False

    def suited_to(self, mask: np.ndarray, coils: int) -> Architecture:
        """With any setting that was left open chosen for this (row, column) mask."""
        return self

    def check_off_grid(self) -> None:
        """Refuse settings that would give a wrong image along a trajectory."""
        if self.needs_grid:
            raise SettingError(f"{self.name} needs Cartesian k-space, not a trajectory")

    def dial_options(self, max_gain: float) -> dict[str, Any]:
        """What makes `cascade` run under `max_gain`, with no new compilation."""
        raise SettingError("only the ridge architecture has a dial")

    @property
    def patch_multiple(self) -> int:
        """The sides of a training patch are multiples of this."""
        return 1

    @property
    @abstractmethod
    def work(self) -> float:
        """Roughly the microseconds for each pixel, in NumPy on one core."""

    @abstractmethod
    def weight_shapes(self) -> dict[str, tuple[int, ...]]: ...

    @abstractmethod
    def initial_weights(self, rng: np.random.Generator) -> Weights: ...

    @abstractmethod
    def cascade(self, weights: Weights, kspace: Array, acquisition: Acquisition) -> Array:
        """K-space to coil images at a fixed intensity scale: the map that `gain_bound` is about."""

    def rate_factor(self, name: str) -> float:
        """How many times the optimiser's step the weights `name` take."""
        return 1.0

    def constrain(self, weights: Weights) -> Weights:
        """The weights to go on with after a training step."""
        return weights

    @abstractmethod
    def certificate(self, weights: Weights) -> Certificate | None:
        """None if nothing is proved."""

    @abstractmethod
    def spectra(self, weights: Weights, acquisition: Acquisition) -> list[LayerSpectrum]:
        """Each convolution's singular values, as used for `acquisition`."""

    @abstractmethod
    def describe(self) -> str: ...

    def check(self, weights: Weights) -> None:
        """Refuse weights that the network or its proof cannot use."""
        if self.scaling not in ("norm", "peak"):
            raise InputError(f"the scaling {self.scaling!r} is unknown; upgrade parsrecon")
        shapes = self.weight_shapes()
        for name in sorted(shapes.keys() | weights.keys()):
            if name not in weights or weights[name].shape != shapes.get(name):
                raise InputError(f"the weights {name!r} do not fit a {self.describe()}")
            if not np.isfinite(weights[name]).all():
                raise InputError(f"the weights {name!r} hold NaN or infinity")

    def reconstruct(
        self, weights: Weights, kspace: Array, acquisition: Acquisition, **options: Any
    ) -> Array:
        """The network at any intensity scale. `options` go to `cascade`."""
        cascade = partial(self.cascade, weights, acquisition=acquisition, **options)
        return at_unit_scale(cascade, kspace, acquisition, self.scaling)


@dataclass(frozen=True)
class Model:
    """All that a model file holds."""

    architecture: Architecture
    weights: Weights
    training: dict[str, Any] = field(default_factory=dict)
    """How it was trained. It has no effect on images or bounds."""

    def __post_init__(self) -> None:
        self.architecture.check(self.weights)
