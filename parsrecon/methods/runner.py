"""Running a reconstructor over a scan, on NumPy or under XLA."""

import functools
import itertools
import math
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from parsrecon.backend.arrays import root_sum_of_squares
from parsrecon.backend.runtime import (
    MemoryFitter,
    compiled,
    device_kind,
    on_device,
    rows_of,
)
from parsrecon.backend.threads import allowed_cores, in_parallel, one_blas_thread
from parsrecon.data.display import Display
from parsrecon.data.geometry import Geometry
from parsrecon.data.measurement import Measurement, measure
from parsrecon.data.metrics import Scorer, Scores
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.writer import write_images
from parsrecon.methods.base import Reconstructor
from parsrecon.operators.acquisition import Acquisition
from parsrecon.operators.fourier import crop

# Importing TensorFlow and compiling take some seconds, which only a longer job earns back.
_SECONDS_WORTH_COMPILING = 25
_GPU_SLICES, _GPU_SAMPLES = 16, 1 << 24


class Written(NamedTuple):
    """What is known of the images that were written."""

    scores: Scores | None
    """None with no reference."""
    gain_bound: float | None
    bound_assumes: list[str]


@dataclass(frozen=True)
class Runner:
    """A reconstructor, and where it runs. It compiles once for each shape that it meets.

    >>> from parsrecon import load_method
    >>> runner = Runner(load_method("wavelet"))
    >>> runner.write(Scan.of_images(np.ones((2, 16, 16))), "images.h5").scores.nmse < 1e-6
    True
    """

    method: Reconstructor
    device: str = "auto"
    """`numpy`, TensorFlow on `cpu` or `gpu`, or `auto` to choose by the size of the job."""
    jobs: int | None = None
    """Cores to use. None: all."""
    scans: int = 1
    """How many scans are to come, for `auto` to judge the job by."""

    @cached_property
    def _compiled(self) -> Callable[[Reconstructor, bool], Any]:
        return functools.cache(
            lambda method, xla: (
                compiled(method.coil_images, xla) if method.is_compilable else method.coil_images
            )
        )

    @cached_property
    def _in_pieces(self) -> MemoryFitter:
        return MemoryFitter()

    def _on_numpy(self, method: Reconstructor, group: list[Measurement]) -> Sequence[np.ndarray]:
        # After one product, BLAS's idle threads would spin on the cores that the tiles need.
        with one_blas_thread():
            return [method.coil_images(*measured) for measured in group]

    def _under_xla(self, method: Reconstructor, group: list[Measurement]) -> Sequence[np.ndarray]:
        # A power of two, filled with repeats, leaves few shapes to compile.
        size = 1 << (len(group) - 1).bit_length()
        kspaces, acquisitions = zip(*group + group[:1] * (size - len(group)), strict=True)
        batch = np.concatenate(kspaces), Acquisition.concatenate(acquisitions)
        run = self._compiled(method, batch[1].sampling.is_cartesian)
        with on_device(self.device):
            pieces = self._in_pieces(lambda part: np.asarray(run(*rows_of(batch, part))), size)
        return list(np.concatenate(pieces)[: len(group), None])

    def _is_compiled(self, scan: Scan) -> bool:
        if self.device != "auto":
            return self.device != "numpy"
        pixels = self.scans * len(scan) * math.prod(scan.grid)
        cores = self.jobs or allowed_cores()
        is_long = self.method.for_scan(scan).work * pixels / cores / 1e6 > _SECONDS_WORTH_COMPILING
        return is_long and (self.method.is_faster_compiled or bool(shutil.which("nvidia-smi")))

    def _group_size(self, scan: Scan) -> int:
        """Slices in one call. A CPU is fastest with one."""
        if not (self.method.takes_batches and device_kind(self.device) == "GPU"):
            return 1
        return max(1, min(_GPU_SLICES, _GPU_SAMPLES // (scan.coils * math.prod(scan.grid))))

    def slices(
        self,
        scan: Scan,
        keep_complex: bool = False,
        scorer: Scorer | None = None,
        on_measured: Callable[[int, Acquisition], None] = lambda *_: None,
    ) -> Iterator[np.ndarray]:
        """Each slice's image, in order: the cropped magnitude, or complex and uncropped."""
        self.method.check_sampling(scan)
        is_compiled, method = self._is_compiled(scan), self.method.for_scan(scan)
        engine, size = (
            (self._under_xla, self._group_size(scan)) if is_compiled else (self._on_numpy, 1)
        )
        # With nothing missing, the true image is the data under the method's own coil combination.
        is_own_reference = scan.coils > 1 and not (scan.is_undersampled or self.method.keeps_coils)

        solved = replace(scan, crop=None, reference=None) if keep_complex and scan.crop else scan

        def finish(index: int, measured: Measurement, coil_images: np.ndarray) -> np.ndarray:
            kspace, acquisition = measured
            on_measured(index, acquisition)
            magnitude = root_sum_of_squares(crop(coil_images, scan.image_shape))[0]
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

        def reconstruct_group(at: int) -> list[np.ndarray]:
            indices = range(len(scan))[at * size : (at + 1) * size]
            group = [measure(solved, index, method.sets) for index in indices]
            with np.errstate(all="ignore"):
                return list(map(finish, indices, group, engine(method, group), strict=True))

        groups = in_parallel(reconstruct_group, math.ceil(len(scan) / size), self.jobs)
        return itertools.chain.from_iterable(groups)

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
        late_fields: Callable[[Written], dict[str, Any]] = lambda _: {},
        display: Display | None = None,
    ) -> Written:
        """Stream the images to a file. `late_fields` turns the results into part of its record."""
        truth = scan.truth
        scorer = Scorer(truth) if truth else None
        method = self.method.for_scan(scan)
        proof, assumed = method.certificate, dict[int, list[str]]()

        def note(index: int, acquisition: Acquisition) -> None:
            assumed[index] = proof.assumptions(acquisition) if proof else []

        slices = self.slices(scan, keep_complex, scorer, note)

        def following(_: int) -> np.ndarray:
            image = next(slices)
            on_slice()
            return image

        @functools.cache
        def written() -> Written:
            # Slices may differ in their calibration blocks.
            lines = dict.fromkeys(line for index in sorted(assumed) for line in assumed[index])
            return Written(scorer.scores() if scorer else None, method.gain_bound, list(lines))

        shape = (len(scan), *(scan.grid if keep_complex else scan.image_shape))
        write_images(
            path,
            Stack(shape, following),
            _uncropped(scan) if keep_complex else scan.geometry,
            settings or self.settings(keep_complex),
            lambda: late_fields(written()),
            display,
        )
        return written()


def _uncropped(scan: Scan) -> Geometry:
    top, left = ((size - kept) // 2 for size, kept in zip(scan.grid, scan.image_shape, strict=True))
    return scan.geometry.starting_at(-top, -left, 0)
