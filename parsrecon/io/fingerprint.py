"""Telling one file's content from another's, without recording its path."""

import hashlib
from pathlib import Path


def fingerprint(path: Path) -> str:
    """Of a file, or of all the files below a folder."""
    digest = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as stream:
                digest.update(hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()[:16]
