"""Finding the scans in files and folders."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from parsrecon.errors import InputError
from parsrecon.io.faults import parsing
from parsrecon.io.formats import EXTENSIONS, extension, sniff, stem

# Files under other extensions count only if their content is one of these.
_MRI_FORMATS = ("hdf5", "nifti", "dicom")


@dataclass(frozen=True)
class Source:
    """One scan's file, or the files of a DICOM series."""

    files: tuple[Path, ...]
    name: Path
    """Its place below the folder that was searched, without an extension."""
    was_found: bool = False
    """It came from a folder, so it may turn out to be no scan at all."""

    @property
    def path(self) -> Path:
        return self.files[0]


def find_sources(paths: Iterable[str | Path], leave_out: Path | None = None) -> list[Source]:
    """Each file named, and what looks like a scan below each folder, in natural order."""
    sources: dict[str, Source] = {}
    for path in map(Path, paths):
        found = _search(path, leave_out) if os.path.isdir(path) else [_named(path)]
        for source in found:
            sources.setdefault(os.path.abspath(source.path), source)
    return list(sources.values())


def _named(path: Path) -> Source:
    # BART's own commands take the name with no extension.
    pair = Path(f"{path.with_suffix('') if path.suffix == '.hdr' else path}.cfl")
    if (path.suffix == ".hdr" or not os.path.exists(path)) and os.path.exists(pair):
        path = pair
    return Source((path,), Path(stem(path)))


def _natural(name: str) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def _search(root: Path, leave_out: Path | None) -> Iterator[Source]:
    def unreadable(error: OSError) -> None:
        raise InputError(f"{error.filename}: cannot search it: {error.strerror}")

    seen = {os.path.realpath(root)} | ({os.path.realpath(leave_out)} if leave_out else set())
    for top, folders, names in os.walk(root, onerror=unreadable, followlinks=True):
        visible = sorted(
            (name for name in folders if not name.startswith((".", "__MACOSX"))), key=_natural
        )
        folders.clear()
        for name in visible:
            if (real := os.path.realpath(Path(top, name))) not in seen:
                seen.add(real)
                folders.append(name)

        place, series = Path(top).relative_to(root), dict[str, list[Path]]()
        for name in sorted(names, key=_natural):
            path = Path(top, name)
            if name.startswith(".") or name == "DICOMDIR" or path == leave_out:
                continue
            kind, identifier = _classify(path)
            if identifier:
                series.setdefault(identifier, []).append(path)
            elif kind in _MRI_FORMATS or extension(path):
                yield Source((path,), place / stem(path), was_found=True)
        for number, files in enumerate(series.values(), 1):
            name = Path(top).resolve().name if place == Path() else place.name
            suffix = f"-series{number}" if len(series) > 1 else ""
            yield Source(tuple(files), place.parent / f"{name}{suffix}", was_found=True)


def _classify(path: Path) -> tuple[str | None, str | None]:
    """A file's format and, for DICOM, its series. Damage is left for the reader to report."""
    kind = EXTENSIONS.get(extension(path), "dicom")
    if kind != "dicom":
        return kind, None
    try:
        with parsing():
            found = sniff(path) if path.is_file() else None
            if found != "dicom":
                return found, None
            from parsrecon.io.formats.dicom import series_id

            return found, series_id(path)
    except InputError:
        return None, None
