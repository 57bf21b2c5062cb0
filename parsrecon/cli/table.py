"""The table that --csv saves."""

import csv
import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from parsrecon.batches.files import check_free, starts_with_mark
from parsrecon.batches.targets import Targets
from parsrecon.cli.output import Row
from parsrecon.io.atomic import replacing, together


@dataclass(frozen=True)
class Table:
    path: Path
    targets: Targets
    inputs: list[Path]

    def check(self) -> None:
        """A resumed run replaces its earlier table, since it writes every row again."""
        if self.targets.skip_existing:
            remedy = "it is not this run's table, so remove it or give --csv another name"
            check_free(self.path, self._is_from_an_earlier_run(), remedy)
        else:
            check_free(self.path, self.targets.force)

    def _is_from_an_earlier_run(self) -> bool:
        if not starts_with_mark(self.path, "input,"):
            return False
        with self.path.open(newline="", encoding="utf-8", errors="replace") as stream:
            try:
                earlier = csv.DictReader(stream)
                rows = [row for row in earlier if not row.get("error")]
            except csv.Error:
                return False
        own = _absolute(_as_saved(str(path)) for path in self.inputs)
        return (
            list(earlier.fieldnames or ())[:2] in (["input", "output"], ["input", "error"])
            and all("output" in row for row in rows)
            and _absolute(row["input"] for row in rows) <= own
        )

    def save(self, rows: list[Row]) -> None:
        with (
            together([self.path], self.check),
            replacing(self.path) as partial,
            partial.open("w", newline="", encoding="utf-8", errors="backslashreplace") as stream,
        ):
            columns = dict.fromkeys(key for row in rows for key in row) or ["input", "error"]
            table = csv.DictWriter(stream, list(columns))
            table.writeheader()
            table.writerows({key: _cell(value) for key, value in row.items()} for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value)
    # A spreadsheet would run text that starts like a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def _as_saved(text: str) -> str:
    return _cell(text).encode(errors="backslashreplace").decode()


def _absolute(names: Iterable[str]) -> set[str]:
    return set(map(os.path.abspath, names))
