"""The one interface. Attacks and reports know nothing else of a method."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.backend.arrays import Array
from parsrecon.certify.certificate import Certificate
from parsrecon.certify.spectra import LayerSpectrum
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError
from parsrecon.operators.acquisition import Acquisition


class Reconstructor(ABC):
    """Maps k-space to a complex image, deterministically."""

    name: str
    label = ""
    """What the user called it, which may be a path."""
    files: Sequence[Path] = ()
    """The files and folders that it was made from."""
    sets: int | None = None
    """How many sets of coil maps it uses, with several coils. None: all."""
    is_external = False
    """A user's code, whose gradient needs checking."""
    is_compilable = True
    is_differentiable = True
    """If not, `coil_images` takes only NumPy arrays, and it is attacked as a black box."""
    is_single_precision = False
    """It works in float32 whatever it is given."""
    takes_batches = True
    """It treats each slice of a batch as it would that slice alone."""
    has_approximate_gradient = False
    """Its gradient leaves part of the work out, so an attack may fall well short."""
    chooses_gain = False
    """With several coils, `for_scan` sets its bound from the mask."""
    keeps_coils = False
    """Its coil images hold all the measured samples, not just what the maps explain."""

    max_gain: float | None = None
    """The guarantee that the user asked for."""
    needs_grid = True
    """It reads k-space as a Cartesian grid, and so cannot follow a trajectory."""

    @abstractmethod
    def coil_images(self, kspace: Array, acquisition: Acquisition) -> Array:
        """The image as each coil sees it, on NumPy or TensorFlow arrays.

        Both it and `kspace` are (batch, coil, row, column). Its root-sum-of-squares is the
        magnitude image. A method that finds images returns `acquisition.expand` of them.
        """

    def __call__(self, kspace: Array, acquisition: Acquisition) -> Array:
        """The complex image, (batch, row, column)."""
        return acquisition.combine(self.coil_images(kspace, acquisition))

    def for_scan(self, scan: Scan) -> Reconstructor:
        """The method as it runs on `scan`, with any setting that was left open chosen."""
        return self

    def check_sampling(self, scan: Scan) -> None:
        if self.needs_grid and not scan.is_cartesian:
            raise InputError(
                f"{self} needs Cartesian k-space, and this scan has a trajectory; use parseval, "
                "wavelet, tv, sense or zero-filled"
            )
        # Gridding's bound depends on the trajectory.
        if self.max_gain and (bound := self.for_scan(scan).gain_bound or 0) > self.max_gain:
            raise InputError(f"{self} has a bound of {bound:.4g} here, above the maximum gain")

    def __str__(self) -> str:
        return self.label or self.name

    @classmethod
    def setting_types(cls) -> dict[str, type]:
        """The settings that may follow a comma in `-m`."""
        return {}

    @property
    def settings(self) -> dict[str, Any]:
        """Enough to tell this reconstructor from any other. It goes into outputs: no paths."""
        return {"method": self.name}

    @property
    def work(self) -> float:
        """Roughly the microseconds for each pixel in NumPy; 0 if TensorFlow could not help."""
        return 0.0

    @property
    def is_faster_compiled(self) -> bool:
        """On a CPU."""
        return False

    @cached_property
    def certificate(self) -> Certificate | None:
        """None if nothing is proved."""
        return None

    @property
    def gain_bound(self) -> float | None:
        return self.certificate.gain_bound if self.certificate else None

    def exact_noise_map(self, scan: Scan, index: int) -> np.ndarray | None:
        """Each pixel's noise over that of one sample, if there is a formula for it."""
        return None

    def spectra(self, acquisition: Acquisition | None = None) -> list[LayerSpectrum]:
        """Of its convolutions, if it has any: for `acquisition`, or else random columns at 4×."""
        return []
