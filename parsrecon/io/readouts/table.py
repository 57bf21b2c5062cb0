"""What a raw format's reader hands over: a table of readouts, and the protocol's grids."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from parsrecon.errors import InputError


class Role(IntEnum):
    IMAGE = 0
    CALIBRATION = 1
    IMAGE_AND_CALIBRATION = 2
    NOISE = 3


READOUT = np.dtype(
    [
        # Where the reader finds its samples.
        ("address", np.int64),
        ("role", np.int8),
        ("encoding", np.int32),
        # Line and partition: the two phase-encoding steps.
        ("steps", np.int32, 2),
        ("slice", np.int32),
        # Readouts that differ in these three belong to separate frames, which go in this order.
        ("repetition", np.int64),
        ("contrast", np.int64),
        ("phase", np.int64),
        # Tells apart readouts of one line that are meant to be averaged.
        ("average", np.int64),
        ("coils", np.int32),
        # These count samples in the order that they were measured.
        ("samples", np.int32),
        ("centre", np.int32),
        ("discard", np.int32, 2),
        ("is_reversed", bool),
        # In LPS millimetres: the middle of the view, and the readout, phase and slice directions.
        ("position", np.float32, 3),
        ("directions", np.float32, (3, 3)),
    ]
)

Loader = Callable[[np.ndarray], Iterable[np.ndarray]]
"""From rows of `READOUT` to each one's (coil, sample) values, as they were measured."""


@dataclass(frozen=True)
class Encoding:
    """A protocol's grids. Triples are (readout, phase, partition); 0 stands for unknown."""

    encoded: tuple[int, ...]
    encoded_mm: tuple[float, ...]
    recon: tuple[int, ...]
    recon_mm: tuple[float, ...]
    limits: dict[int, tuple[int, int, int]] = field(default_factory=dict)
    """For phase-encoding steps 1 and 2, if given: the lowest, central and highest counters."""
    counts: dict[str, int] = field(default_factory=dict)
    """How many values of `slice` and of `repetition` were planned, if given."""
    is_calibration_embedded: bool = False
    """The calibration lines belong to the image's own scan, so they join the image."""
    interleaves_contrasts: bool = False
    """The contrasts are meant to be summed for calibration."""
    trajectory: str = "cartesian"
    """As the header names it."""

    @property
    def spacing(self) -> tuple[float, float, float]:
        x, y, z = (
            mm / n if mm > 0 < n else 1.0 for mm, n in zip(self.recon_mm, self.recon, strict=True)
        )
        return x, y, z

    @property
    def grid(self) -> tuple[int, ...]:
        """The encoded matrix, padded to the image's pixel size if that is finer."""
        return tuple(
            max(size, round(mm / pixel) if min(recon_mm, recon) > 0 else size, 1)
            for size, mm, pixel, recon_mm, recon in zip(
                self.encoded, self.encoded_mm, self.spacing, self.recon_mm, self.recon, strict=True
            )
        )

    @property
    def image_shape(self) -> tuple[int, ...]:
        """The ratio of the fields of view, not of the matrices, is the oversampling."""
        return tuple(
            max(1, min(size, round(size * mm / full) if mm > 0 < full else recon or size))
            for size, mm, full, recon in zip(
                self.grid, self.recon_mm, self.encoded_mm, self.recon, strict=True
            )
        )

    def centre(self, step: int) -> int:
        return self.limits[step][1] if step in self.limits else self.encoded[step] // 2


def unsupported_multiband() -> InputError:
    return InputError(
        "it is a multiband (simultaneous multi-slice) scan, which is not supported; separate its "
        "slices first"
    )


def unsupported_epi() -> InputError:
    return InputError(
        "it is EPI, whose readouts need a correction of phase that is not supported; correct "
        "them with another program, and give its k-space"
    )


def unsupported_ramps() -> InputError:
    return InputError("its readouts are ramp-sampled, which is not supported; regrid them")


def no_trajectory(kind: str) -> InputError:
    return InputError(
        f"its trajectory is {kind!r}, and it does not store it; give it with --trajectory"
    )


def is_image(table: np.ndarray) -> np.ndarray:
    return np.isin(table["role"], (Role.IMAGE, Role.IMAGE_AND_CALIBRATION))


def ranks(counters: np.ndarray) -> np.ndarray:
    """One number for each column of 16-bit counters, which sorts as they do."""
    numbers = np.zeros(counters.shape[1], np.int64)
    for counter in counters:
        numbers = np.unique((numbers << 16) + counter, return_inverse=True)[1]
    return numbers


def kept_samples(readout: np.void, values: np.ndarray) -> np.ndarray:
    """A readout's values in the order of rising k, without those that the scanner discards."""
    before, after = readout["discard"]
    values = values[:, before : values.shape[1] - after]
    return values[:, ::-1] if readout["is_reversed"] else values
