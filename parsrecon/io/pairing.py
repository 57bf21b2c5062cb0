"""Finding the reference that belongs to an image."""

from pathlib import Path

from parsrecon.errors import InputError
from parsrecon.io.discovery import Source, find_sources


class References:
    """One reference for every image, or a folder of them that is matched by name."""

    def __init__(self, path: str | Path) -> None:
        self._path, self._sources = Path(path), find_sources([path])
        self._by_name: dict[str, list[Source]] = {}
        for source in self._sources:
            self._by_name.setdefault(source.name.name, []).append(source)

    def of(self, image: Source) -> Source:
        """The one at the image's place in the tree. Folders that differ are other subjects."""
        is_series = len(self._sources) == 1 and len(self._sources[0].files) > 1
        if is_series or not self._path.is_dir():
            return self._sources[0]
        named = self._by_name.get(image.name.name, [])
        matches = [source for source in named if source.name == image.name]
        if not (matches or image.was_found):
            # A file that was named alone has no place in a tree, so its own folders must agree.
            folders = image.path.absolute().parent.parts
            matches = [s for s in named if _ends_with(folders, s.name.parent.parts)]
        if len(matches) != 1:
            raise InputError(
                f"{self._path} has {len(matches)} files named {image.name}, and one is needed"
            )
        return matches[0]


def _ends_with(parts: tuple[str, ...], end: tuple[str, ...]) -> bool:
    return parts[len(parts) - len(end) :] == end
