"""Rows as CSV, with one plain value in each cell."""

import csv
import io
from collections.abc import Sequence
from typing import Any

from parsrecon.reports.rows import Row


def csv_text(rows: Sequence[Row]) -> str:
    flat, text = list(map(_flat, rows)), io.StringIO()
    columns = dict.fromkeys(key for row in flat for key in row) or ["input", "error"]
    table = csv.DictWriter(text, list(columns))
    table.writeheader()
    table.writerows(flat)
    return text.getvalue()


def _flat(row: Row, prefix: str = "") -> Row:
    """A record becomes columns. A list of records is a table of its own, left to the JSON."""
    flat: Row = {}
    for key, value in row.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{key}_")
        elif not isinstance(value, list | tuple):
            flat[prefix + key] = cell(value)
        elif not any(isinstance(item, dict) for item in value):
            flat[prefix + key] = cell("; ".join(map(str, value)))
    return flat


def cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # A file's name need not be valid text, and a spreadsheet would run one like a formula.
    text = value.encode(errors="backslashreplace").decode()
    return f"'{text}" if text.startswith(tuple("=+-@\t\r")) else text
