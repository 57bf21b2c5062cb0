"""The table that --csv saves."""

import csv
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from parsrecon.batches.files import check_free, has_mark
from parsrecon.batches.run_files import RunFile
from parsrecon.reports.csv_text import cell


@dataclass(frozen=True)
class Table(RunFile):
    inputs: tuple[Path, ...]

    def check(self) -> None:
        if self.targets.skip_existing:
            remedy = "it is not this run's table, so remove it or give --csv another name"
            check_free(self.path, self._is_from_an_earlier_run(), remedy)
        else:
            super().check()

    def _is_from_an_earlier_run(self) -> bool:
        if not has_mark(self.path, self.mark):
            return False
        with self.path.open(newline="", encoding="utf-8", errors="replace") as stream:
            try:
                earlier = csv.DictReader(stream)
                rows = [row for row in earlier if not row.get("error")]
            except csv.Error:
                return False
        own = _absolute(cell(str(path)) for path in self.inputs)
        return (
            list(earlier.fieldnames or ())[:2] in (["input", "output"], ["input", "error"])
            and all("output" in row for row in rows)
            and _absolute(row["input"] for row in rows) <= own
        )


def _absolute(names: Iterable[str]) -> set[str]:
    return set(map(os.path.abspath, names))
