"""Running a reconstructor over a scan, on NumPy or under XLA."""

import math
import shutil
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from parsrecon.core.acquisition import Acquisition, root_sum_of_squares
from parsrecon.core.arrays.runtime import compiled, on_device
from parsrecon.core.errors import InputError
from parsrecon.core.fourier import crop
from parsrecon.core.geometry import Geometry
from parsrecon.core.measurement import measure
from parsrecon.core.metrics import Scorer, Scores
from parsrecon.core.scan import Scan
from parsrecon.core.stack import Stack, in_parallel, usable_cores
from parsrecon.io.writer import write_images
from parsrecon.methods.base import Reconstructor

# Importing TensorFlow and compiling take some seconds, which only a longer job earns back.
_SECONDS_WORTH_COMPILING = 25


@dataclass(frozen=True)
class Runner:
    """A reconstructor, and where it runs. It compiles once for each shape that it meets."""

    method: Reconstructor
    device: str = "auto"
    """`numpy`, TensorFlow on `cpu` or `gpu`, or `auto` to choose by the size of the job."""
    jobs: int | None = None
    """Slices in progress at once. None: one for each core."""
    scans: int = 1
    """How many scans are to come, for `auto` to judge the job by."""

    @cached_property
    def _compiled(self) -> Any:
        function = self.method.coil_images
        return function if self.method.is_external else compiled(function)

    def _run_compiled(self, kspace: np.ndarray, acquisition: Acquisition) -> np.ndarray:
        with on_device(self.device):
            return np.asarray(self._compiled(kspace, acquisition))

    def _engine(self, scan: Scan, jobs: int) -> Callable[[np.ndarray, Acquisition], np.ndarray]:
        if self.device != "auto":
            return self.method.coil_images if self.device == "numpy" else self._run_compiled
        pixels = self.scans * len(scan) * math.prod(scan.grid)
        is_long = self.method.work * pixels / jobs / 1e6 > _SECONDS_WORTH_COMPILING
        pays = is_long and (self.method.is_faster_compiled or shutil.which("nvidia-smi"))
        return self._run_compiled if pays else self.method.coil_images

    def slices(
        self, scan: Scan, keep_complex: bool = False, scorer: Scorer | None = None
    ) -> Iterator[np.ndarray]:
        """Each slice's image, in order: the cropped magnitude, or complex and uncropped."""
        jobs = self.jobs or usable_cores()
        engine = self._engine(scan, jobs)
        # With nothing missing, the true image is the data under the method's own coil combination.
        is_own_reference = scan.coils > 1 and not (scan.is_undersampled or self.method.keeps_coils)

        def reconstruct_slice(index: int) -> np.ndarray:
            measured = measure(scan, index, self.method.needs_maps)
            kspace, acquisition = measured.kspace, measured.acquisition
            with np.errstate(all="ignore"):
                coil_images = engine(kspace, acquisition)
                magnitude = crop(root_sum_of_squares(coil_images)[0], scan.image_shape)
            if not np.isfinite(magnitude).all():
                raise InputError(f"{self.method} overflowed on slice {index}; check its weights")
            if scorer and is_own_reference:
                combined = acquisition.expand_with_rest(acquisition.adjoint(kspace), kspace)
                scorer.add(
                    index, magnitude, crop(root_sum_of_squares(combined)[0], scan.image_shape)
                )
            elif scorer:
                scorer.add(index, magnitude)
            return acquisition.combine(coil_images)[0] if keep_complex else magnitude

        return in_parallel(reconstruct_slice, len(scan), jobs)

    def images(self, scan: Scan, keep_complex: bool = False) -> np.ndarray:
        """(slice, row, column)."""
        return np.stack(list(self.slices(scan, keep_complex)))

    def settings(self, keep_complex: bool) -> dict[str, Any]:
        return {**self.method.settings, "complex": keep_complex}

    def write(
        self,
        scan: Scan,
        path: str | Path,
        keep_complex: bool = False,
        settings: dict[str, Any] | None = None,
        on_slice: Callable[[], None] = lambda: None,
    ) -> Scores | None:
        """Stream the images to a file. Returns their scores, if there is a reference."""
        truth = scan.truth
        scorer = Scorer(truth) if truth else None
        slices = self.slices(scan, keep_complex, scorer)

        def following(_: int) -> np.ndarray:
            image = next(slices)
            on_slice()
            return image

        shape = (len(scan), *(scan.grid if keep_complex else scan.image_shape))
        geometry = _uncropped(scan) if keep_complex else scan.geometry
        write_images(
            path, Stack(shape, following), geometry, settings or self.settings(keep_complex)
        )
        return scorer.scores() if scorer else None


def _uncropped(scan: Scan) -> Geometry:
    top, left = ((size - kept) // 2 for size, kept in zip(scan.grid, scan.image_shape, strict=True))
    return scan.geometry.starting_at(-top, -left, 0)
