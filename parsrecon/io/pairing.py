"""Finding the reference that belongs to an image."""

import os
from pathlib import Path

from parsrecon.errors import InputError
from parsrecon.io.discovery import Source, find_sources
from parsrecon.io.formats import stem


class References:
    """One reference for every image, or a folder of them that is matched by name."""

    def __init__(self, path: str | Path) -> None:
        self._path, self._sources = Path(path), find_sources([path])
        self._by_name: dict[str, list[Source]] = {}
        for source in self._sources:
            self._by_name.setdefault(source.name.name, []).append(source)

    @property
    def files(self) -> list[Path]:
        return [file for source in self._sources for file in source.files]

    def of(self, image: Source) -> Source:
        """The one at the image's place in the tree. Folders that differ are other subjects."""
        if not self._path.is_dir() or self._is_one_series():
            return self._sources[0]
        # A reference's place may reach above the folder that the image was found in.
        folders = Path(os.path.abspath(image.path)).parent.parts
        if len(image.files) > 1 or image.name.name != stem(image.path):
            # A series is named after its own folder.
            folders = folders[:-1]
        matches = [
            source
            for source in self._by_name.get(image.name.name, [])
            if len(source.name.parts) >= len(image.name.parts)
            and (source.name == image.name or _ends_with(folders, source.name.parent.parts))
            and os.path.realpath(source.path) != os.path.realpath(image.path)
        ]
        depth = max((len(source.name.parts) for source in matches), default=0)
        matches = [source for source in matches if len(source.name.parts) == depth]
        if len(matches) != 1:
            raise InputError(
                f"{self._path} has {len(matches)} references named {image.name}, and one is needed"
            )
        return matches[0]

    def _is_one_series(self) -> bool:
        """The folder itself, and not one below it, which would be that of one subject."""
        sources = self._sources
        return (
            len(sources) == 1 and len(sources[0].files) > 1 and sources[0].path.parent == self._path
        )


def _ends_with(parts: tuple[str, ...], end: tuple[str, ...]) -> bool:
    return parts[len(parts) - len(end) :] == end
