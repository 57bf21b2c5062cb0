"""Siemens raw files, written with twixtools' structures. Its own reader checks them."""

import struct

import numpy as np
from twixtools import hdr_def, mdh_def

PATIENT = "Mustermann^Erika"
TRANSVERSE = (np.sqrt(0.5), 0, 0, np.sqrt(0.5))
SLICE = "sSliceArray.asSlice[0]"


def protocol(base, lines, settings=(), derived=(), mm=2.0, elements=("A", "B"), extra=""):
    """With pixels of `mm`, and no oversampling unless `derived` has it."""
    settings = {
        "tSequenceFileName": r'"%SiemensSeq%\gre"',
        "tProtocolName": f'"{PATIENT}"',
        "sKSpace.lBaseResolution": base,
        "sKSpace.lPhaseEncodingLines": lines,
        "sKSpace.ucDimension": "0x2",
        "sKSpace.ucTrajectory": "0x1",
        "sSliceArray.lSize": 1,
        f"{SLICE}.dReadoutFOV": mm * base,
        f"{SLICE}.dPhaseFOV": mm * lines,
        f"{SLICE}.dThickness": 3,
        **{
            f"sCoilSelectMeas.aRxCoilSelectData[0].asList[{at}].sCoilElementID.tElement": name
            for at, name in enumerate(elements)
        },
        **dict(settings),
    }
    values = {"flReadoutOSFactor": 1, **dict(derived)}
    chosen = "".join(f"{name}\t = \t{value}\n" for name, value in settings.items())
    buffers = {
        "Config": f'<ParamString."tPatientName">  {{ "{PATIENT}"  }}\n{extra:10000}',
        "Meas": "".join(
            f'<ParamLong."{name}">  {{ {value}  }}\n' for name, value in values.items()
        ),
        "MeasYaps": f"### ASCCONV BEGIN ###\n{chosen}### ASCCONV END ###\n",
    }
    body = b"".join(
        f"{name}\0".encode() + struct.pack("<I", len(text)) + text.encode()
        for name, text in buffers.items()
    )
    return struct.pack("<II", len(body) + 8, len(buffers)) + body


def readout(values, *flags, place=(0, 0, 0), quaternion=TRANSVERSE, **fields):
    """From (coil, sample) values. `fields` are counters or fields of the readout's header."""
    return np.asarray(values, "<c8"), flags, place, quaternion, fields


def lines(kspace, *flags, chosen=slice(None), first=0, **fields):
    """From (coil, readout, line[, partition]). Counters start at the line `first`."""
    kspace = kspace.reshape(*kspace.shape[:3], -1)
    centres = {"CenterLin": kspace.shape[2] // 2 - first, "CenterPar": kspace.shape[3] // 2}
    return [
        readout(kspace[:, :, line, at], *flags, Lin=line - first, Par=at, **centres | fields)
        for at in range(kspace.shape[3])
        for line in np.arange(kspace.shape[2])[chosen].tolist()
    ]


def _block(number, vb, values, flags, place, quaternion, fields):
    header = (mdh_def.VB17_header if vb else mdh_def.Scan_header)(
        MeasUID=7, ScanCounter=number, TimeStamp=4 * number, CenterCol=values.shape[1] // 2
    )
    header.UsedChannels, header.SamplesInScan = values.shape
    header.SliceData = mdh_def.SliceData(mdh_def.SlicePos(*place), tuple(quaternion))
    mdh_def.set_flags(header, list(flags))
    for name, value in fields.items():
        owners = (header.Counter, header.CutOff, header)
        setattr(next(owner for owner in owners if hasattr(owner, name)), name, value)
    if "SYNCDATA" in flags:
        header.FlagsAndDMALength += 100
        return bytes(header) + bytes(range(100))
    if vb:
        return b"".join(bytes(header) + coil.tobytes() for coil in values)
    coils = (
        bytes(mdh_def.Channel_header(ChannelId=at)) + each.tobytes()
        for at, each in enumerate(values)
    )
    return bytes(header) + b"".join(coils)


def write_twix(path, *measurements, vb=False):
    """Each measurement is a protocol and its readouts."""
    listing = np.zeros(1, hdr_def.MultiRaidFileHeader)[0]
    listing["hdr"]["count_"] = len(measurements)
    with open(path, "wb") as stream:
        stream.seek(0 if vb else 10240)
        for entry, (header, readouts) in zip(listing["entry"], measurements, strict=False):
            entry["off_"], entry["patName_"] = stream.tell(), PATIENT
            stream.write(header)
            for number, each in enumerate([*readouts, readout(np.zeros((1, 16)), "ACQEND")], 1):
                stream.write(_block(number, vb, *each))
            entry["len_"] = stream.tell() - entry["off_"]
            stream.write(bytes(-stream.tell() % 512))
        if not vb:
            stream.seek(0)
            stream.write(listing.tobytes())
    return path


def write_kspace(path, kspace, vb=False, **options):
    """One full (coil, readout, line) slice."""
    return write_twix(path, (protocol(*kspace.shape[1:], **options), lines(kspace)), vb=vb)
