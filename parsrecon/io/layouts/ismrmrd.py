"""ISMRMRD raw data: its flags and counters, as a table of readouts."""

import functools
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from parsrecon.data.limits import check_bytes
from parsrecon.data.scan import Scan
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.faults import damaged, decoding
from parsrecon.io.isolation.hdf5 import Hdf5File
from parsrecon.io.layouts.ismrmrd_header import frame_counters, parse_any_encoding
from parsrecon.io.readouts.coordinates import Locator
from parsrecon.io.readouts.parts import picked, split_key
from parsrecon.io.readouts.sorting import image_readouts, sort_readouts
from parsrecon.io.readouts.table import (
    READOUT,
    Role,
    is_image,
    kept_samples,
    ranks,
    unsupported_ramps,
)
from parsrecon.io.readouts.trajectories import sort_along_trajectory
from parsrecon.io.vendors import needs_converting

_NOISE, _CALIBRATION, _IMAGE_AND_CALIBRATION, _REVERSED = 19, 20, 21, 22
# Navigators, phase correction, feedback, dummies, surface-coil correction, phase stabilisation.
_NOT_KSPACE = (23, 24, 26, 27, 28, 29, 30, 31)
_COMPRESSED = (53, 54, 55, 56)
_TRAJECTORIES_CHECKED = 64


def ismrmrd_group(file: Hdf5File, key: str | None) -> str | None:
    """The group to read. None if the file has none, or if `key` names something else."""
    names = [name.removesuffix("/xml") for name in file.datasets if name.endswith("/xml")]
    groups = [name for name in names if f"{name}/data" in file.datasets]
    if key is not None:
        return group if (group := split_key(key)[0]) in groups else None
    if len(groups) > 1:
        raise InputError(
            f"it has several ISMRMRD groups; add --key with one of {', '.join(groups)}"
        )
    # A file that was made from such an archive may well keep its name.
    is_converted = groups or file.record or "kspace" in file.datasets
    if file.name.startswith("ScanArchive_") and not is_converted:
        raise needs_converting("GE")
    return groups[0] if groups else None


def ismrmrd_scan(file: Hdf5File, group: str, options: ReadOptions) -> Scan:
    name, xml = f"{group}/data", file.read_text(f"{group}/xml")
    table, with_trajectories, notes = _read_table(file, name, frame_counters(xml))

    def load(readouts: np.ndarray) -> Iterator[np.ndarray]:
        blocks = file.read_column(name, "data", readouts["address"])
        shapes = zip(readouts["coils"].tolist(), readouts["samples"].tolist(), strict=True)
        for values, shape in zip((row for block in blocks for row in block), shapes, strict=True):
            if values.size != 2 * shape[0] * shape[1]:
                raise damaged("a readout does not have the size that it declares")
            yield values.astype(np.float32, copy=False).view(np.complex64).reshape(shape)

    def locate(readouts: np.ndarray) -> Iterator[np.ndarray]:
        blocks = file.read_column(name, "traj", readouts["address"])
        rows = (row for block in blocks for row in block)
        for values, samples in zip(rows, readouts["samples"].tolist(), strict=True):
            if not values.size or values.size % samples:
                raise damaged("a readout's trajectory does not have the size that it declares")
            yield values.astype(np.float32, copy=False).reshape(samples, -1).T

    encoding_of = functools.partial(parse_any_encoding, xml)
    with picked(table, options.key or group) as table:
        image = image_readouts(table)
        located = image[np.isin(image["address"], with_trajectories)]
        kind = encoding_of(int(image["encoding"][0])).trajectory
        if options.trajectory is None and _is_cartesian(kind, located, locate):
            scan = sort_readouts(table, load, encoding_of, options.recentre)
        else:
            stored = locate if len(located) == len(image) else None
            scan = sort_along_trajectory(table, load, stored, encoding_of, options)
    return replace(scan, layout="ISMRMRD", notes=(*scan.notes, *notes))


def _read_table(
    file: Hdf5File, name: str, extra_counters: list[str]
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The readouts that are k-space or noise, the addresses of any with trajectories, and notes."""
    count = (*file.datasets[name].shape, 0)[0]
    check_bytes((count,), file.datasets[name].dtype.itemsize)
    tables, extras, with_trajectories, stations, start = [], [], [], set(), 0
    for heads in file.read_column(name, "head", np.arange(count)):
        with decoding():
            addresses, start = start + np.arange(len(heads)), start + len(heads)
            is_kept = ~_flagged(heads, *_NOT_KSPACE) | _flagged(heads, _NOISE)
            is_kept &= (heads["number_of_samples"] > 0) & (heads["active_channels"] > 0)
            heads, addresses = heads[is_kept], addresses[is_kept]
            tables.append(table := _table(heads, addresses))
            extras.append(_counters(heads["idx"], ["set", "contrast", *extra_counters]))
            with_trajectories.append(addresses[heads["trajectory_dimensions"] > 0])
            if "patient_table_position" in (heads.dtype.names or ()):
                stations |= set(
                    map(bytes, heads["patient_table_position"][is_image(table)].round())
                )
    if not tables:
        raise InputError("it has no readouts")
    table = np.concatenate(tables)
    table["contrast"] = ranks(np.concatenate(extras, 1))
    notes = []
    if len(stations) > 1:
        table["directions"] = 0
        notes.append("the patient's table moves during it, so outputs have no orientation")
    return table, np.concatenate(with_trajectories), notes


def _flagged(heads: np.ndarray, *flags: int) -> np.ndarray:
    return heads["flags"] & np.uint64(sum(1 << flag - 1 for flag in flags)) != 0


def _counters(counters: np.ndarray, names: list[str]) -> np.ndarray:
    return np.stack(
        [counters["user"][:, int(name[-1])] if "user" in name else counters[name] for name in names]
    )


def _table(heads: np.ndarray, addresses: np.ndarray) -> np.ndarray:
    if _flagged(heads, *_COMPRESSED).any():
        raise InputError("its readouts are flagged as compressed; convert it without compression")
    table, counters = np.zeros(len(heads), READOUT), heads["idx"]
    table["address"] = addresses
    # A readout may have several of these flags, and the last one counts.
    for flag, role in (
        (_CALIBRATION, Role.CALIBRATION),
        (_IMAGE_AND_CALIBRATION, Role.IMAGE_AND_CALIBRATION),
        (_NOISE, Role.NOISE),
    ):
        table["role"][_flagged(heads, flag)] = role
    table["encoding"] = heads["encoding_space_ref"]
    table["steps"] = _counters(counters, ["kspace_encode_step_1", "kspace_encode_step_2"]).T
    for name in ("slice", "repetition", "phase"):
        table[name] = counters[name]
    table["average"] = counters["average"].astype(np.int64) << 16
    if "segment" in (counters.dtype.names or ()):
        table["average"] += counters["segment"]
    table["coils"], table["samples"] = heads["active_channels"], heads["number_of_samples"]
    # A writer that never set the centre leaves 0.
    table["centre"] = np.where(
        heads["center_sample"], heads["center_sample"], table["samples"] // 2
    )
    table["discard"] = np.stack([heads["discard_pre"], heads["discard_post"]], 1)
    table["is_reversed"] = _flagged(heads, _REVERSED)
    table["position"] = heads["position"]
    table["directions"] = np.stack([heads[f"{axis}_dir"] for axis in ("read", "phase", "slice")], 1)
    return table


def _is_cartesian(kind: str, located: np.ndarray, locate: Locator) -> bool:
    """Stored coordinates settle it, unless the header names a trajectory that is not Cartesian.

    On a grid, they step evenly along one axis and stay still on the other.
    """
    if kind not in ("cartesian", "other") or not len(located):
        return kind == "cartesian"
    # A stride alone could meet the same spoke of every frame.
    stride = len(located) // _TRAJECTORIES_CHECKED + 1
    located = np.concatenate([located[:_TRAJECTORIES_CHECKED], located[::stride]])
    moving, is_even = set(), True
    for readout, values in zip(located, locate(located), strict=True):
        steps = np.diff(kept_samples(readout, values[:2]))
        error = 0.01 * np.abs(steps).max(initial=0)
        moving |= set(np.flatnonzero((np.abs(steps) > error).any(1)))
        is_even &= not (np.abs(steps - steps[:, :1]) > error).any()
    if len(moving) == 1 and not is_even:
        raise unsupported_ramps()
    if not moving:
        return kind == "cartesian"
    # Without counters, only the coordinates can tell the lines apart.
    return len(moving) == 1 and bool(np.ptp(located["steps"], axis=0).any() or len(values) == 1)
