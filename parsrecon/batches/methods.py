"""What a run must know of its method: the files that it reads, and what tells it from others."""

import os
import re
from pathlib import Path
from typing import Any

from parsrecon.methods.base import Reconstructor
from parsrecon.methods.model_file import BUNDLED_MODEL


def method_files(*methods: Reconstructor) -> list[Path]:
    """The bundled model, and every file or SavedModel that a part of a method's label names."""
    files = [BUNDLED_MODEL]
    for label in (method.label for method in methods):
        starts = [found.end() for found in re.finditer("^|:", label)]
        ends = [found.start() for found in re.finditer("[:,]|$", label)]
        for path in (Path(label[start:end]) for start in starts for end in ends if start < end):
            if os.path.isfile(path):
                files.append(path)
            elif os.path.isfile(path / "saved_model.pb"):
                files += path.rglob("*")
    return files


def method_settings(method: Reconstructor) -> dict[str, Any]:
    """Two factories in one Python file are two methods."""
    factory = re.search(r"\.py:(\w+)", method.label)
    return method.settings | ({"factory": factory[1]} if factory else {})
