"""Finding the scans in files and folders."""

import contextlib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from parsrecon.errors import InputError
from parsrecon.io.faults import parsing
from parsrecon.io.formats import (
    EXTENSIONS,
    FORMATS,
    extension,
    file_format,
    has_hdf5_checksums,
    sniff,
    stem,
)
from parsrecon.io.isolation.worker import start_worker
from parsrecon.io.vendors import raw_file_vendor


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
        if os.path.isdir(path):
            found = list(_search(path, leave_out)) or _unconverted(path, leave_out)
        else:
            found = [_named(path)]
        for source in found:
            sources.setdefault(os.path.abspath(source.path), source)
    return list(sources.values())


def anticipate(path: Path) -> None:
    """Start the worker if reading `path` may need it, so that it loads while NumPy does here."""
    with contextlib.suppress(InputError), parsing():
        if path.is_dir() or (
            FORMATS[file_format(path)].is_isolated and not has_hdf5_checksums(path)
        ):
            start_worker()


def _named(path: Path) -> Source:
    # BART's own commands take the name with no extension.
    pair = Path(f"{path.with_suffix('') if path.suffix == '.hdr' else path}.cfl")
    if (path.suffix == ".hdr" or not os.path.exists(path)) and os.path.exists(pair):
        path = pair
    return Source((path,), Path(stem(path)))


def _natural(name: str) -> list[int | str]:
    return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"([0-9]+)", name))]


def _walk(root: Path, leave_out: Path | None) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder once, with the files in it that are not hidden. It follows links."""
    seen, waiting = set(), [root]
    if leave_out and leave_out.is_dir() and not leave_out.samefile(root):
        seen.add(_identity(leave_out))
    while waiting:
        folder = waiting.pop()
        try:
            if (identity := _identity(folder)) in seen:
                continue
            seen.add(identity)
            names = sorted(os.listdir(folder), key=_natural)
        except OSError as error:
            raise InputError(f"{folder}: cannot search it: {error.strerror}") from error
        paths = [folder / name for name in names if not name.startswith((".", "__MACOSX"))]
        waiting += reversed(list(filter(os.path.isdir, paths)))
        # A broken link stays, to be reported. A pipe or a device is no scan.
        yield folder, [path for path in paths if os.path.isfile(path) or not os.path.exists(path)]


def _identity(folder: Path) -> tuple[int, int]:
    status = folder.stat()
    return status.st_dev, status.st_ino


def _search(root: Path, leave_out: Path | None) -> Iterator[Source]:
    for folder, paths in _walk(root, leave_out):
        place, series = folder.relative_to(root), dict[str, list[Path]]()
        for path in paths:
            if path.name == "DICOMDIR" or path == leave_out:
                continue
            is_scan, identifier = _classify(path)
            if identifier:
                series.setdefault(identifier, []).append(path)
            elif is_scan:
                yield Source((path,), place / stem(path), was_found=True)
        for number, files in enumerate(series.values(), 1):
            name = folder.resolve().name if place == Path() else place.name
            suffix = f"-series{number}" if len(series) > 1 else ""
            yield Source(tuple(files), place.parent / f"{name}{suffix}", was_found=True)


def _unconverted(root: Path, leave_out: Path | None) -> list[Source]:
    """Any one raw file that is not read directly, whose error then names its converter."""
    paths = (path for _, paths in _walk(root, leave_out) for path in paths)
    return [_named(path) for path in itertools.islice(filter(raw_file_vendor, paths), 1)]


def _classify(path: Path) -> tuple[bool, str | None]:
    """Whether a file may be a scan by itself, and its series. The reader reports any damage."""
    named = FORMATS[EXTENSIONS[extension(path)]] if extension(path) else None
    is_named = named is not None and not named.shares_extension
    if named and is_named and not named.is_series:
        return True, None
    try:
        with parsing():
            if (name := sniff(path)) is None:
                return is_named, None
            if FORMATS[name].is_series:
                return False, FORMATS[name].driver.series_id(path)
            return is_named or FORMATS[name].is_mri or FORMATS[name] is named, None
    except InputError:
        return is_named, None
