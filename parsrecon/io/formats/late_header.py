"""Streaming a file whose header is known only once its data has been written."""

import shutil
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path

# No name and no time go into it.
_GZIP_START = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x04\xff"


def write_plain(path: Path, header: Callable[[], bytes], blocks: Iterable[bytes]) -> None:
    with tempfile.TemporaryFile(dir=path.parent) as body, path.open("wb") as stream:
        body.writelines(blocks)
        stream.write(header())
        body.seek(0)
        shutil.copyfileobj(body, stream)


def write_gzipped(path: Path, header: Callable[[], bytes], blocks: Iterable[bytes]) -> None:
    """Blocks are compressed as they come. It is one gzip member, as some viewers read no more."""
    sizes, checksum, start = list[int](), 0, b""

    def compressed_header() -> bytes:
        nonlocal start
        start, compressor = header(), _compressor()
        return _GZIP_START + compressor.compress(start) + compressor.flush(zlib.Z_SYNC_FLUSH)

    def compressed_blocks() -> Iterable[bytes]:
        nonlocal checksum
        compressor = _compressor()
        for block in blocks:
            sizes.append(len(block))
            checksum = zlib.crc32(block, checksum)
            yield compressor.compress(block)
        yield compressor.flush()

    write_plain(path, compressed_header, compressed_blocks())
    # A CRC is linear: the header's part of it is carried through as many zeros as there is data.
    carried = ~zlib.crc32(start)
    for size in sizes:
        carried = zlib.crc32(bytes(size), carried)
    with path.open("r+b") as stream:
        stream.seek(0, 2)
        stream.write(
            struct.pack("<II", (checksum ^ ~carried) % 2**32, (len(start) + sum(sizes)) % 2**32)
        )


def _compressor() -> zlib._Compress:
    # Floats gain little past level 1.
    return zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
