"""What users' reconstructors share: their inputs, the checks on their image, and their errors."""

import copy
import logging
import os
import traceback
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from parsrecon.backend.arrays import Array, ops_for, times
from parsrecon.data.measurement import can_calibrate
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError, ParsreconError
from parsrecon.io.fingerprint import fingerprint
from parsrecon.methods.base import Reconstructor
from parsrecon.methods.interface import Interface, WrongModel
from parsrecon.operators.acquisition import Acquisition

_LONGEST_CAUSE = 300


def failure(line: str, details: str) -> InputError:
    """`details`, such as a traceback, are logged for `--debug`."""
    logging.getLogger(__name__).debug("%s", details.rstrip())
    return InputError(f"{line}; --debug shows more")


def one_line(text: object) -> str:
    return " ".join(str(text).split())[:_LONGEST_CAUSE].rstrip(".")


@contextmanager
def users_code(what: object) -> Iterator[None]:
    """Whatever goes wrong inside is the fault of `what`, and costs no other method its results."""
    try:
        yield
    except ParsreconError:
        raise
    except WrongModel as error:
        raise InputError(f"{what} {error}") from None
    except (Exception, SystemExit) as error:
        line = f"{what} raised {type(error).__name__}: {one_line(error)}"
        raise failure(line, traceback.format_exc()) from error


def digest(text: str) -> str:
    """For a record, in place of text that may hold a path."""
    return xxhash.xxh3_64_hexdigest(text.encode(errors="surrogateescape"))


class OwnModel(Reconstructor):
    """Gives one image from a user's code."""

    name = "external"
    is_external = is_single_precision = True
    is_compilable = False
    takes_batches = False

    def __init__(
        self, interface: Interface, files: Sequence[Path], choices: Mapping[str, Any]
    ) -> None:
        """`choices` tell it from another model of the same `files`. They hold no paths."""
        self.interface, self.files, self._choices = interface, files, choices
        self.sets = int(interface.takes_maps)
        self._image_shape: tuple[int, ...] | None = None
        self._variants: dict[object, OwnModel] = {None: self}

    def for_scan(self, scan: Scan) -> Reconstructor:
        """With no block to estimate maps from, a model that can do without them gets none."""
        sets = self._variants[None].sets
        if sets and scan.coils > 1 and not self.interface.needs_maps:
            sets *= can_calibrate(scan, len(scan) // 2)
        variant = self._variants.setdefault((sets, scan.image_shape), copy.copy(self))
        variant.sets, variant._image_shape, variant.label = sets, scan.image_shape, self.label
        return variant

    @property
    def settings(self) -> dict[str, Any]:
        source = fingerprint(*self.files) if self.files else None
        return {"method": self.name, "source": source, **self._choices}

    @abstractmethod
    def _image(self, kspace: Array, acquisition: Acquisition) -> Array:
        """Real or complex, whole or cropped, with any number of axes of length 1."""

    def _inputs(self, kspace: Array, acquisition: Acquisition) -> dict[str, Array]:
        """The k-space, the mask, and maps if it takes them."""
        mask = acquisition.sampling.measured
        inputs = {
            "kspace": kspace,
            "mask": self._lines(acquisition) if self.interface.takes_only_lines else mask,
        }
        if self.interface.takes_maps and acquisition.maps is not None:
            inputs["maps"] = acquisition.maps
        elif self.interface.needs_maps:
            inputs["maps"] = np.ones((1, 1, *acquisition.grid), np.complex64)
        return inputs

    def _keywords(self, acquisition: Acquisition) -> dict[str, Any]:
        shape = self._image_shape or acquisition.grid
        return {"image_shape": shape} if self.interface.takes_image_shape else {}

    def _lines(self, acquisition: Acquisition) -> np.ndarray:
        """The mask as (1, 1, 1, column) or (1, 1, row, 1). A readout may have its ends missing."""
        measured = np.asarray(acquisition.sampling.measured) > 0
        columns, rows = (measured.any(axis, keepdims=True) for axis in (-2, -1))
        if np.asarray(acquisition.mask)[columns & rows].all():
            readings = [(columns, rows), (rows, columns)]
            for lines, readout in sorted(readings, key=lambda pair: pair[0].mean()):
                if (np.diff(np.flatnonzero(readout)) == 1).all():
                    return np.asarray(lines, np.float32)
        raise InputError(
            f"{self} takes only masks of whole lines, and this one is not; "
            "use a mask such as --kind random"
        )

    def coil_images(self, kspace: Array, acquisition: Acquisition) -> Array:
        image = self._image(times(kspace, acquisition.mask), acquisition)
        ops, grid = ops_for(image), acquisition.grid
        shape = self._checked_shape(tuple(image.shape), acquisition)
        if not np.isfinite(image).all():
            if np.any(kspace):
                raise InputError(f"{self} gave an image with NaN or infinity in it")
            # Most models divide by the data's size, and volumes often have blank slices.
            image = ops.real_like(np.zeros(shape=image.shape), image)
        margins = [
            ((full - kept) // 2, (full - kept + 1) // 2)
            for full, kept in zip(grid, shape, strict=True)
        ]
        image = ops.reshape(ops.pad(ops.reshape(image, (-1, *shape, 1)), *margins), (1, -1, *grid))
        return acquisition.expand(ops.complex(ops.real(image), ops.imag(image)))

    def _checked_shape(self, shape: tuple[int, ...], acquisition: Acquisition) -> tuple[int, ...]:
        """The rows and columns of a result, which must cover the image and fit the grid."""
        grid, coils = acquisition.grid, acquisition.sensitivities
        smallest, sets = self._image_shape or grid, coils.maps.shape[1] if coils else 1
        sizes = tuple(size for size in shape if size != 1)
        if len(sizes) >= 2 and sizes[:-2] == (sets,) * (sets > 1):
            limits = zip(smallest, sizes[-2:], grid, strict=True)
            if all(least <= size <= most for least, size, most in limits):
                return sizes[-2:]
        wanted = " or ".join(str((sets, *each)) for each in dict.fromkeys([grid, smallest]))
        raise InputError(f"{self} returned shape {shape}, where {wanted} is needed")


def factory_settings(
    source: Path | None, factory: str | None, arguments: Mapping[str, Any]
) -> tuple[list[Path], dict[str, Any]]:
    """The `files` and `choices` of a model that a function in `source` made from `arguments`."""
    files, recorded = [source] if source else [], {}
    for key, value in sorted(arguments.items()):
        if isinstance(value, str) and os.path.isfile(value):
            files.append(Path(value))
            recorded[key] = "file"
        else:
            recorded[key] = digest(value) if isinstance(value, str) else value
    choices = {"factory": factory, "arguments": recorded}
    return files, {key: value for key, value in choices.items() if value}
