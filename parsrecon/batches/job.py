"""One input's outputs: making them together, or taking up those of an earlier run."""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from parsrecon.batches.files import REMOVE_OR_FORCE, check_free, has_mark
from parsrecon.batches.origin import Origin
from parsrecon.batches.targets import Product, Targets
from parsrecon.io.atomic import OvertakenError, clear_partials, together
from parsrecon.io.discovery import Source
from parsrecon.io.provenance import Record

Recorder = Callable[[Any], Record]
"""Takes a job's results, which hold no paths, and gives the late fields of its output's record."""


class Done(NamedTuple):
    results: Any
    """As JSON gives them back, whether or not the job was skipped."""
    was_skipped: bool


@dataclass(frozen=True)
class Job:
    source: Source
    outputs: tuple[Path, ...]
    """The main one, then its side files."""
    product: Product
    targets: Targets

    @property
    def output(self) -> Path:
        return self.outputs[0]

    @property
    def names(self) -> dict[str, Any]:
        """The start of a row of results."""
        return {"input": str(self.source.path), "output": str(self.output)}

    def run(self, write: Callable[[Recorder], None]) -> Done:
        """`write` writes every output, and records the results. A finished job does not call it."""
        origin, recorded = Origin(self.source, self.product), list[str]()

        def record(results: Any) -> Record:
            recorded.append(json.dumps(results))
            return origin.fields | {"results": results}

        if earlier := self._check(origin):
            clear_partials(self.output)
            return earlier
        try:
            with together(self.outputs, lambda: self._check(origin)):
                write(record)
        except OvertakenError:
            if self.targets.skip_existing and (earlier := self._check(origin)):
                return earlier
            raise
        return Done(json.loads(recorded[-1]), was_skipped=False)

    def _check(self, origin: Origin) -> Done | None:
        """What an earlier run finished. Refuses any file that may be neither kept nor replaced."""
        if not self.targets.skip_existing:
            for path in self.outputs:
                check_free(path, self.targets.force)
            return None
        if has_output := os.path.isfile(self.output):
            record = origin.verified_record(self.output)
            # In a partial one some method failed, which deserves another try.
            if all(map(os.path.isfile, self.outputs)) and not record.get("is_partial"):
                return Done(record["results"], was_skipped=True)
        check_free(self.output, has_output, REMOVE_OR_FORCE)
        for side in self.outputs[1:]:
            check_free(side, is_side_file(side, self.product), REMOVE_OR_FORCE)
        return None


def is_side_file(path: Path, product: Product) -> bool:
    """Whether this command wrote it. A kill can leave one without its main output."""
    return has_mark(path, command_mark(product.command))


def command_mark(command: str) -> str:
    """As it stands in a record."""
    return f'"command": "{command}"'
