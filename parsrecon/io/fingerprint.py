"""Telling one file's content from another's, without recording its path."""

import math
from pathlib import Path

import xxhash

from parsrecon.io.companions import with_companions
from parsrecon.io.faults import parsing

_BLOCK_BYTES = 1 << 20


@parsing()
def fingerprint(*paths: Path, most_bytes: float = math.inf) -> str:
    """Of files with their companions, and of all the files below folders.

    Of a file larger than `most_bytes`, its size and evenly spaced blocks count. The hash is one
    that keeps up with the disk: it guards against mistakes, and not against forgery.
    """
    digest = xxhash.xxh3_64()
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else with_companions(path):
            if file.is_file():
                size = file.stat().st_size
                digest.update(size.to_bytes(8))
                with file.open("rb", buffering=0) as stream:
                    for start in range(0, size, _BLOCK_BYTES * math.ceil(size / most_bytes or 1)):
                        stream.seek(start)
                        digest.update(stream.read(_BLOCK_BYTES))
    return digest.hexdigest()
