"""The record that goes into each output: what it is, and the settings that made it."""

import json
from collections.abc import Callable
from typing import Any

from parsrecon.errors import InputError, NotAScanError
from parsrecon.io.faults import decoding
from parsrecon.version import VERSION

FORMAT_VERSION = 2
RECORD_NAME = "parsrecon"

Record = dict[str, Any]
LateFields = Callable[[], Record]
"""More fields for a record, such as scores. They are asked for after the last slice is written."""
LateRecord = Callable[[], str]


def encode_record(kind: str, **fields: Any) -> str:
    """`fields` must hold no paths, since those often name patients."""
    return json.dumps(
        {"kind": kind, "format_version": FORMAT_VERSION, "version": VERSION, **fields}
    )


def extended(record: str, late_fields: LateFields) -> LateRecord:
    return lambda: json.dumps(json.loads(record) | late_fields())


def decode_record(text: str | bytes | None) -> Record:
    """Empty for a file that another program wrote."""
    with decoding():
        record = dict(json.loads(text)) if text else {}
    if record.get("format_version", FORMAT_VERSION) > FORMAT_VERSION:
        raise InputError(
            f"it has format version {record['format_version']}, and this parsrecon reads up to "
            f"{FORMAT_VERSION}; upgrade parsrecon"
        )
    return record


def refuse_other_kinds(record: Record) -> None:
    if record.get("kind", "scan") not in ("scan", "image"):
        raise NotAScanError(f"it is a parsrecon {record['kind']}, not a scan")
