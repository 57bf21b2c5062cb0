"""The files that a run's methods read."""

from pathlib import Path

from parsrecon.methods.base import Reconstructor
from parsrecon.methods.model_file import BUNDLED_FOR_TRAJECTORIES, BUNDLED_MODEL


def method_files(*methods: Reconstructor) -> list[Path]:
    """The bundled model, and every file that a method was made from."""
    files = [BUNDLED_MODEL, BUNDLED_FOR_TRAJECTORIES]
    for path in (path for method in methods for path in method.files):
        files += path.rglob("*") if path.is_dir() else [path]
    return files
