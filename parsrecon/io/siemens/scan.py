"""From Siemens' flags and counters to a table of readouts, and so to a scan."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from twixtools.geometry import quat_to_rotmat

from parsrecon.data.scan import Scan
from parsrecon.errors import InputError
from parsrecon.io.arrays.axes import ReadOptions
from parsrecon.io.readouts.parts import picked, split_key
from parsrecon.io.readouts.sorting import noise_scan, require_images, sort_readouts
from parsrecon.io.readouts.table import (
    READOUT,
    Encoding,
    Loader,
    Role,
    is_image,
    no_trajectory,
    ranks,
    unsupported_epi,
    unsupported_multiband,
)
from parsrecon.io.readouts.trajectories import sort_along_trajectory
from parsrecon.io.siemens.container import Section, flagged, sections
from parsrecon.io.siemens.protocol import Protocol
from parsrecon.io.siemens.pulseq import labelled, pulseq_encoding

# Feedback, phase correction and stabilisation, navigators, dummies and RF monitoring.
_NOT_KSPACE = (
    *("RTFEEDBACK", "HPFEEDBACK", "PHASCOR", "PHASESTABSCAN", "REFPHASESTABSCAN", "noname60"),
    *("RETRO_DUMMYSCAN", "B1_CONTROLLOOP", "MDH_VOP"),
)
_UNKNOWN_GRID = Encoding((0, 0, 0), (0, 0, 0), (0, 0, 0), (0, 0, 0))
_FREE_COUNTERS = ("Ida", "Idb", "Idc", "Idd", "Ide")


def siemens_scan(path: Path, options: ReadOptions) -> Scan:
    *earlier, section = _up_to_chosen(sections(path), options.key)
    protocol = Protocol.parse(section.protocol_text())
    protocol.refuse_unsupported()
    is_cartesian = options.trajectory is None
    if is_cartesian and protocol.trajectory != "cartesian":
        raise no_trajectory(protocol.trajectory)
    headers, table = _readouts(section)
    require_images(table)
    _refuse_unsupported(headers[is_image(table)], headers)
    load, notes = _corrected(section, protocol, headers, table)
    first = headers[is_image(table)][0]
    centres = (int(first["CenterLin"]), int(first["CenterPar"]))

    if protocol.is_pulseq and not is_cartesian:
        encoding = _UNKNOWN_GRID
    elif protocol.is_pulseq:
        table = labelled(table, load, headers["TimeStamp"].astype(np.int64))
        encoding = pulseq_encoding(protocol, table[table["role"] != Role.NOISE], centres)
        notes.append(
            "Pulseq does not record its sequence, so pixels are taken as square, nothing is "
            "cropped, and outputs have no orientation"
        )
    else:
        image = table[is_image(table)]
        reach = int(np.maximum(image["centre"], image["samples"] - image["centre"]).max())
        encoding = protocol.encoding(reach, centres, tuple((image["steps"].max(0) + 1).tolist()))
        # A trajectory from elsewhere does not say which way its axes point.
        table["directions"] = _directions(headers, protocol.is_3d) if is_cartesian else 0
    if not section.is_vb and np.ptp(headers["PTABPosZ"][is_image(table)].astype(float)) > 1000:
        table["directions"] = 0
        notes.append("the patient's table moves during it, so outputs have no orientation")
    if flagged(headers, "RETRO_LASTPHASE").any():
        notes.append("it is gated retrospectively, and its phases are read as they were counted")

    with picked(table, options.key or f"measurement{len(earlier)}") as table:
        if is_cartesian:
            scan = sort_readouts(table, load, lambda _: encoding, options.recentre)
        else:
            scan = sort_along_trajectory(table, load, None, lambda _: encoding, options)
    if scan.noise is None and scan.coils > 1:
        scan = _with_earlier_noise(scan, protocol, earlier)
    return replace(scan, layout="Siemens", notes=(*scan.notes, *notes))


def _up_to_chosen(found: list[Section], key: str | None) -> list[Section]:
    """The scanner saves a scan last, after the adjustments that it depends on."""
    if key is None:
        return found
    match = re.fullmatch(r"measurement([0-9]{1,2})", split_key(key)[0])
    if not match or int(match[1]) >= len(found):
        keys = ", ".join(f"measurement{number}" for number in range(len(found)))
        raise InputError(f"it has no {key!r}; change --key to one of {keys}")
    return found[: int(match[1]) + 1]


def _readouts(section: Section) -> tuple[np.ndarray, np.ndarray]:
    """The headers of those that are k-space or noise, and their table."""
    headers, addresses = section.headers()
    is_kept = ~flagged(headers, *_NOT_KSPACE) | flagged(headers, "NOISEADJSCAN")
    headers, table = headers[is_kept], np.zeros(is_kept.sum(), READOUT)
    table["address"], counters = addresses[is_kept], headers["Counter"]
    # A readout may have several of these flags, and the last one counts.
    for flag, role in (
        ("PATREFSCAN", Role.CALIBRATION),
        ("PATREFANDIMASCAN", Role.IMAGE_AND_CALIBRATION),
        ("NOISEADJSCAN", Role.NOISE),
    ):
        table["role"][flagged(headers, flag)] = role
    table["steps"] = np.stack([counters["Lin"], counters["Par"]], 1)
    for name, counter in (("slice", "Sli"), ("repetition", "Rep"), ("phase", "Phs")):
        table[name] = counters[counter]
    names = ["Set", "Eco", *_frame_counters(counters[is_image(table)])]
    table["contrast"] = ranks(np.stack([counters[name] for name in names]))
    table["average"] = (counters["Ave"].astype(np.int64) << 16) + counters["Seg"]
    table["coils"], table["samples"] = headers["UsedChannels"], headers["SamplesInScan"]
    # A sequence that never set the centre leaves 0.
    table["centre"] = np.where(headers["CenterCol"], headers["CenterCol"], table["samples"] // 2)
    table["discard"] = np.stack([headers["CutOff"][end] for end in ("Pre", "Post")], 1)
    table["is_reversed"] = flagged(headers, "REFLECT")
    places = headers["SliceData"]["SlicePos"]
    table["position"] = np.stack([places[axis] for axis in ("Sag", "Cor", "Tra")], 1)
    return headers, table


def _frame_counters(counters: np.ndarray) -> list[str]:
    """A sequence may count anything in a free counter. It is a frame if lines recur under it."""

    def distinct(names: list[str]) -> int:
        return int(ranks(np.stack([counters[name] for name in names])).max(initial=0))

    names = [name for name in counters.dtype.names or () if len(np.unique(counters[name])) > 1]
    for name in _FREE_COUNTERS:
        others = ["Lin", *(other for other in names if other != name)]
        if name in names and distinct(others) == distinct(names):
            names.remove(name)
    return [name for name in names if name in _FREE_COUNTERS]


def _refuse_unsupported(image: np.ndarray, headers: np.ndarray) -> None:
    if flagged(headers, "SLICE_ACCEL_REFSCAN").any():
        raise unsupported_multiband()
    if flagged(image, "2NDHADAMARPULSE").any():
        raise InputError("its slices are Hadamard-encoded, which is not supported; decode them")
    # Echoes may alternate in direction, but the lines of one echo do so only in EPI.
    echoes = ranks(np.stack([image["Counter"][name] for name in ("Set", "Eco")]))
    is_reversed = flagged(image, "REFLECT")
    if np.intersect1d(echoes[is_reversed], echoes[~is_reversed]).size:
        raise unsupported_epi()


def _corrected(
    section: Section, protocol: Protocol, headers: np.ndarray, table: np.ndarray
) -> tuple[Loader, list[str]]:
    """A loader that undoes what the flags say was done to the samples, and notes."""
    negated = set(table["address"][flagged(headers, "SIGNREV")].tolist())
    is_quieter = flagged(headers, "RAWDATACORRECTION") & (table["role"] != Role.NOISE)
    # If every readout has the same gain, it is just a part of the coils' sensitivity.
    if is_quieter[table["role"] != Role.NOISE].all():
        is_quieter[:] = False
    quieter = set(table["address"][is_quieter].tolist())
    gains = {
        coils: protocol.gain_corrections(coils)[:, None]
        for coils in np.unique(table["coils"][is_quieter]).tolist()
    }

    def load(readouts: np.ndarray) -> Iterator[np.ndarray]:
        addresses = readouts["address"].tolist()
        for address, values in zip(addresses, section.samples(readouts), strict=True):
            values = values * gains[len(values)] if address in quieter else values
            yield -values if address in negated else values

    return load, [f"{len(quieter)} readouts are corrected for the receivers' gain"] * bool(quieter)


def _directions(headers: np.ndarray, is_3d: bool) -> np.ndarray:
    """(readout, 3, 3): those in which the image's row, column and slice rise, or zeros."""
    quaternions, which = np.unique(headers["SliceData"]["Quaternion"], axis=0, return_inverse=True)
    directions = np.zeros((len(quaternions), 3, 3))
    for at in np.flatnonzero(np.abs(np.linalg.norm(quaternions, axis=1) - 1) < 5e-5):
        phase, read, normal = quat_to_rotmat(*quaternions[at]).T
        # Siemens' k-space runs against its gradients, so every transformed axis is reversed.
        directions[at] = -read, -phase, -normal if is_3d else normal
    return directions[which.ravel()]


def _with_earlier_noise(scan: Scan, protocol: Protocol, earlier: list[Section]) -> Scan:
    """From VD on, the noise scan is in the measurement that adjusted the coils."""
    has_other_noise = False
    for section in reversed(earlier):
        table = _readouts(section)[1]
        noise = noise_scan(table, scan.coils, section.samples)
        elements = Protocol.parse(section.protocol_text()).coil_elements
        if noise is not None and elements == protocol.coil_elements:
            return replace(scan, noise=noise)
        has_other_noise |= Role.NOISE in table["role"]
    return (
        scan.noting("its noise scan is of other coils, and is not used")
        if has_other_noise
        else scan
    )
