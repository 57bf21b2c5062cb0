"""ISMRMRD raw data: a list of readouts, each with counters that say where it belongs."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from parsrecon.data.geometry import Geometry, geometry_from_directions
from parsrecon.data.limits import check_bytes, check_scan_shape
from parsrecon.data.scan import Scan
from parsrecon.data.stack import Stack
from parsrecon.errors import InputError
from parsrecon.io.faults import decoding
from parsrecon.io.isolation.hdf5 import Hdf5File
from parsrecon.io.layouts.ismrmrd_header import Encoding, parse_encoding

_NOISE, _CALIBRATION_ONLY, _CALIBRATION_AND_IMAGE, _REVERSED = 19, 20, 21, 22
_NOT_KSPACE = (_NOISE, 23, 24, 26, 27, 28, 29, 30, 31)
_FRAME_COUNTERS = ("repetition", "set", "contrast", "phase")
_BLOCK = 512


def _flagged(heads: np.ndarray, *flags: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << flag - 1 for flag in flags)) != 0


def _samples(head: Any, data: np.ndarray) -> np.ndarray:
    """(coil, sample), without the samples that the scanner marks as discarded."""
    count = int(head["number_of_samples"])
    with decoding():
        values = data.view(np.complex64).reshape(int(head["active_channels"]), count)
    values = values[:, int(head["discard_pre"]) : count - int(head["discard_post"])]
    return values[:, ::-1] if _flagged(head, _REVERSED) else values


class _Readouts:
    """Places readouts on a (readout, phase, partition) grid."""

    def __init__(
        self,
        read: Callable[[np.ndarray], Iterator[np.ndarray]],
        heads: np.ndarray,
        encoding: Encoding,
        chosen: np.ndarray,
    ) -> None:
        self._read = read
        self.coils = int(heads["active_channels"][chosen].max())
        self.is_3d = bool(np.ptp(heads["idx"]["kspace_encode_step_2"][chosen]))
        # The ratio of the fields of view, not of the matrices, is the oversampling.
        self.grid = tuple(
            max(size, round(mm / pixel) if recon_mm > 0 else size)
            for size, mm, pixel, recon_mm in zip(
                encoding.encoded,
                encoding.encoded_mm,
                encoding.spacing,
                encoding.recon_mm,
                strict=True,
            )
        )
        self.grid = self.grid if self.is_3d else (*self.grid[:2], 1)

        count, middle, before, after = (
            heads[name].astype(int)
            for name in ("number_of_samples", "center_sample", "discard_pre", "discard_post")
        )
        middle = np.where(middle == 0, count // 2, middle)
        ahead = np.where(_flagged(heads, _REVERSED), count - 1 - middle - after, middle - before)
        self.start = self.grid[0] // 2 - ahead
        self.stop = self.start + count - before - after
        self.limits = [
            encoding.limits.get(step, (0, encoding.encoded[step] // 2, encoding.encoded[step] - 1))
            for step in (1, 2)
        ]
        self.line, self.partition = (
            heads["idx"][f"kspace_encode_step_{step}"].astype(int) + self.shift(step)
            for step in (1, 2)
        )
        self.partition *= self.is_3d
        for low, high, size in zip(
            (self.start, self.line, self.partition),
            (self.stop, self.line + 1, self.partition + 1),
            self.grid,
            strict=True,
        ):
            if low[chosen].min() < 0 or high[chosen].max() > size:
                raise InputError("its readouts fall outside the header's grid; convert it again")

    def shift(self, step: int) -> int:
        return self.grid[step] // 2 - self.limits[step - 1][1]

    def padding(self, chosen: np.ndarray) -> np.ndarray:
        inside = np.zeros(self.grid, bool)
        lines, partitions = (
            slice(max(low + self.shift(step), 0), high + self.shift(step) + 1)
            for step, (low, _, high) in enumerate(self.limits, 1)
        )
        along = slice(self.start[chosen].min(), self.stop[chosen].max())
        inside[along, lines, partitions if self.is_3d else 0] = True
        inside[along, self.line[chosen], self.partition[chosen]] = True
        return ~(inside.sum(0) > 0 if self.is_3d else inside[..., 0])

    def place(self, indices: np.ndarray) -> np.ndarray:
        """(coil, *grid). Readouts of one line, such as averages, give their complex mean."""
        check_bytes((self.coils, *self.grid))
        total, hits = (
            np.zeros((self.coils, *self.grid), np.complex64),
            np.zeros(self.grid, np.float32),
        )
        for first in range(0, len(indices), _BLOCK):
            block = indices[first : first + _BLOCK]
            for at, samples in zip(block, self._read(block), strict=True):
                where = (slice(self.start[at], self.stop[at]), self.line[at], self.partition[at])
                total[:, *where] += samples
                hits[where] += 1
        total /= np.maximum(hits, 1)
        return total

    def stack(self, images: list[np.ndarray]) -> Stack:
        """From each image's readouts. A 3-D scan is transformed along them, and sliced there."""
        if not self.is_3d:
            shape = (len(images), self.coils, *self.grid[:2])
            return Stack(shape, lambda index: self.place(images[index])[..., 0])

        @functools.lru_cache(1)
        def hybrid(image: int) -> np.ndarray:
            volume = self.place(images[image])
            for coil in volume:
                coil[:] = np.fft.fftshift(
                    np.fft.ifft(np.fft.ifftshift(coil, 0), axis=0, norm="ortho"), 0
                )
            return volume

        depth = self.grid[0]
        shape = (len(images) * depth, self.coils, *self.grid[1:])
        return Stack(shape, lambda index: hybrid(index // depth)[:, index % depth])


def ismrmrd_scan(file: Hdf5File, group: str) -> Scan:
    name, xml = f"{group}/data", file.read_text(f"{group}/xml")
    table = file.datasets[name]
    check_bytes(table.shape, table.dtype.itemsize)
    blocks = np.split(np.arange(table.shape[0]), range(_BLOCK, table.shape[0], _BLOCK))
    heads = np.concatenate([file.read_column(name, "head", rows) for rows in blocks])

    def read(rows: np.ndarray) -> Iterator[np.ndarray]:
        return map(_samples, heads[rows], file.read_column(name, "data", rows) if len(rows) else ())

    is_kspace = ~_flagged(heads, *_NOT_KSPACE)
    is_extra = _flagged(heads, _CALIBRATION_ONLY) & ~_flagged(heads, _CALIBRATION_AND_IMAGE)
    if not (is_kspace & ~is_extra).any():
        raise InputError("it has no image readouts")
    space = heads["encoding_space_ref"][is_kspace & ~is_extra].min()
    is_kspace &= heads["encoding_space_ref"] == space
    is_image = is_kspace & ~is_extra
    encoding = parse_encoding(xml, int(space))
    if heads["trajectory_dimensions"][is_image].any():
        raise InputError("its readouts have trajectories, and only Cartesian data is supported")
    readouts = _Readouts(read, heads, encoding, is_kspace)

    slice_of = heads["idx"]["slice"]
    numbers, firsts = np.unique(slice_of[is_image], return_index=True)
    leaders = heads[is_image][firsts]
    order = np.argsort(leaders["position"] @ leaders["slice_dir"][0], kind="stable")
    counters = np.stack([heads["idx"][name] for name in _FRAME_COUNTERS], 1)
    frames = np.unique(counters[is_image], axis=0)
    check_scan_shape((len(frames) * len(numbers), readouts.coils, *readouts.grid[:2]))
    in_frames = [(counters == frame).all(1) for frame in frames]
    groups = [(frame, slice_of == number) for frame in in_frames for number in numbers[order]]
    kspace = readouts.stack([np.flatnonzero(is_image & frame & part) for frame, part in groups])

    calibration = None
    if (is_kspace & is_extra).any():
        # A frame with no calibration lines of its own borrows those of its slice.
        own = [
            frame & part if (is_extra & frame & part).any() else is_extra & part
            for frame, part in groups
        ]
        calibration = readouts.stack([np.flatnonzero(is_kspace & chosen) for chosen in own])
    noise = list(read(np.flatnonzero(_flagged(heads, _NOISE))[:_BLOCK]))
    noise = [samples for samples in noise if len(samples) == readouts.coils]

    sizes = [
        min(size, round(size * mm / full) if mm > 0 < full else recon or size)
        for size, mm, full, recon in zip(
            readouts.grid, encoding.recon_mm, encoding.encoded_mm, encoding.recon, strict=True
        )
    ]
    x, y, z = (
        mm / size if mm > 0 < size else 1.0
        for mm, size in zip(encoding.recon_mm, sizes, strict=True)
    )
    if readouts.is_3d:
        geometry = Geometry(
            (y, z, x), slice_axis=0, frames=len(kspace) // readouts.grid[0], units=2
        )
    else:
        geometry = _geometry(leaders[order], readouts.grid, sizes, (x, y, z), len(frames))
    return Scan(
        kspace,
        calibration=calibration,
        noise=np.concatenate(noise, 1) if noise else None,
        unacquired=readouts.padding(is_image),
        crop=tuple(sizes[1:] if readouts.is_3d else sizes[:2]),
        geometry=geometry,
        layout="ISMRMRD",
        axes=("time", "slice", "coil", "row", "column"),
    )


def _geometry(
    leaders: np.ndarray,
    grid: tuple[int, ...],
    sizes: list[int],
    spacing: tuple[float, float, float],
    frames: int,
) -> Geometry:
    """From the first readout of each slice, in order of position."""
    directions = np.array(
        [leaders[name][0] for name in ("read_dir", "phase_dir", "slice_dir")], float
    )
    gaps = np.diff(leaders["position"] @ directions[2])
    spacing = (*spacing[:2], float(gaps.mean()) if gaps.any() else spacing[2])
    if not abs(np.linalg.det(directions)) > 0.5:
        return Geometry(spacing, frames=frames, units=2)
    offsets = [(grid[at] // 2 - (grid[at] - sizes[at]) // 2) * spacing[at] for at in (0, 1)]
    return geometry_from_directions(
        leaders["position"][0] - offsets @ directions[:2], directions, spacing, frames
    )
