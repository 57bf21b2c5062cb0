"""The files that a training run reads and writes."""

from collections.abc import Sequence
from pathlib import Path

from parsrecon.batches.files import Paths, check_apart, identity
from parsrecon.batches.plan import record_of, source_files
from parsrecon.io.discovery import Source, find_sources
from parsrecon.training.checkpoint import written_files

Data = Sequence[str | Path] | None


def training_sources(
    data: Data, val: Data, output: Path, also_read: Paths
) -> tuple[list[Source] | None, list[Source] | None]:
    """The scans to train and to validate on. Refuses a run that would write over what it reads."""
    written = written_files(output)
    kinds = ("model", "checkpoint", "learning curve")
    earlier = {identity(path) for path in written if record_of(path).get("kind") in kinds}

    def find(paths: Data) -> list[Source] | None:
        if paths is None:
            return None
        return [s for s in find_sources(paths) if not (s.was_found and identity(s.path) in earlier)]

    sources, held_out = find(data), find(val)
    check_apart([*source_files([*(sources or ()), *(held_out or ())]), *also_read], written)
    return sources, held_out
