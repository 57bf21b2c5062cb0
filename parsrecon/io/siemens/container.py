"""Where the measurements and readouts of a `.dat` file lie, by twixtools' description of them.

`twixtools.read_twix` itself reads every sample, keeps an object for each coil of each readout, and
never ends on some damaged files. So the headers are walked here, into one array.
"""

import functools
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from twixtools import hdr_def, mdh_def

from parsrecon.data.limits import check_bytes
from parsrecon.io.faults import damaged

# The low bits of a header's first word are the length of a block that holds no samples.
_LENGTH_BITS = 2**25 - 1
_MOST_PROTOCOL_BYTES = 64 << 20


def flag_bits(*names: str) -> int:
    return sum(1 << mdh_def.mask_dict[name] for name in names)


def flagged(headers: np.ndarray, *names: str) -> np.ndarray:
    return headers["EvalInfoMask"] & np.uint64(flag_bits(*names)) != 0


@dataclass(frozen=True)
class Section:
    """One measurement's protocol, then its readouts. A VB file has one, and later files several."""

    path: Path
    start: int
    stop: int
    is_vb: bool

    @property
    def _layout(self) -> Any:
        return mdh_def.VB17_header if self.is_vb else mdh_def.Scan_header

    @functools.cached_property
    def _gaps(self) -> tuple[int, int]:
        """The bytes before a readout's coils, and before each coil's samples."""
        size = np.dtype(self._layout).itemsize
        return (0, size) if self.is_vb else (size, np.dtype(mdh_def.Channel_header).itemsize)

    def _protocol_size(self, stream: IO[bytes]) -> int:
        size = int.from_bytes(_read(stream, self.start, 4), "little")
        if not 8 < size <= min(_MOST_PROTOCOL_BYTES, self.stop - self.start):
            raise damaged("its protocol does not have the size that it declares")
        return size

    def protocol_text(self) -> str:
        with self.path.open("rb") as stream:
            return _read(stream, self.start, self._protocol_size(stream)).decode("latin1")

    def headers(self) -> tuple[np.ndarray, np.ndarray]:
        """Those of the readouts that hold samples, and the address of each."""
        dtype, kept, addresses = np.dtype(self._layout), bytearray(), list[int]()
        lead, gap = self._gaps
        # The fields from the flags to the number of coils lie together.
        skipped = self._layout.EvalInfoMask.offset - 8
        unpack = struct.Struct(f"<Ii{skipped}xQHH").unpack_from
        end, other_data, identity = flag_bits("ACQEND"), flag_bits("SYNCDATA"), None
        with self.path.open("rb", buffering=0) as stream:
            address = self.start + self._protocol_size(stream)
            while address + dtype.itemsize <= self.stop:
                header = _read(stream, address, dtype.itemsize)
                word, owner, flags, samples, coils = unpack(header)
                size = lead + coils * (gap + 8 * samples)
                if flags & end:
                    # Half of all damaged headers have this flag.
                    if owner != identity and self.stop - address > 1024:
                        break
                    return np.frombuffer(kept, dtype), np.array(addresses, np.int64)
                if flags & other_data:
                    size = word & _LENGTH_BITS
                elif samples and coils:
                    identity = identity if addresses else owner
                    kept += header
                    addresses.append(address)
                    check_bytes((len(addresses),), dtype.itemsize)
                elif owner != identity or not flags:
                    break
                if size < dtype.itemsize:
                    break
                address += size
        raise damaged("its readouts stop before the end of the measurement")

    def samples(self, readouts: np.ndarray) -> Iterator[np.ndarray]:
        """A `Loader` of rows whose addresses came from `headers`."""
        lead, gap = self._gaps
        rows = zip(
            *(readouts[name].tolist() for name in ("address", "coils", "samples")), strict=True
        )
        with self.path.open("rb", buffering=0) as stream:
            for address, coils, samples in rows:
                block = _read(stream, address + lead, coils * (gap + 8 * samples))
                yield np.frombuffer(block, "<c8").reshape(coils, -1)[:, gap // 8 :]


def sections(path: Path) -> list[Section]:
    size, directory = path.stat().st_size, hdr_def.MultiRaidFileHeader
    with path.open("rb") as stream:
        if _read(stream, 8, 7) == b"Config\0":
            return [Section(path, 0, size, is_vb=True)]
        listing = np.frombuffer(_read(stream, 0, directory.itemsize), directory)[0]
    count = int(listing["hdr"]["count_"])
    if not 1 <= count <= len(listing["entry"]):
        raise damaged("its list of measurements makes no sense")
    places = listing["entry"][["off_", "len_"]][:count].tolist()
    if max(start + length for start, length in places) > size:
        raise damaged("a measurement ends after the file does")
    # XA leaves the length of a lone measurement at 0.
    return [
        Section(path, start, start + length if length else size, is_vb=False)
        for start, length in places
    ]


def _read(stream: IO[bytes], address: int, size: int) -> bytes:
    stream.seek(address)
    if len(found := stream.read(size)) < size:
        raise damaged("it ends too soon")
    return found
