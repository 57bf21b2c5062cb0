"""The files that a run writes once, about all its inputs."""

from dataclasses import dataclass
from pathlib import Path

from parsrecon.batches.files import REMOVE_OR_FORCE, check_free, has_mark
from parsrecon.batches.targets import Targets
from parsrecon.errors import SettingError
from parsrecon.io.atomic import replacing, together


@dataclass(frozen=True)
class RunFile:
    path: Path
    targets: Targets
    mark: str
    """Text by which an earlier run's file is known."""

    def check(self) -> None:
        """A resumed run replaces its earlier file, since it writes all of it again."""
        if self.targets.skip_existing:
            check_free(self.path, has_mark(self.path, self.mark), REMOVE_OR_FORCE)
        else:
            check_free(self.path, self.targets.force)

    def save(self, content: str | bytes) -> None:
        with together([self.path], self.check), replacing(self.path) as partial:
            partial.write_bytes(content.encode() if isinstance(content, str) else content)


def page_title(command: str) -> str:
    return f"parsrecon {command}"


def report_file(path: Path, targets: Targets, command: str) -> RunFile:
    if path.suffix.lower() not in (".html", ".htm"):
        raise SettingError("a report's name ends in .html")
    return RunFile(path, targets, f"<title>{page_title(command)}</title>")
