"""What an output was made from, by content and never by path."""

import functools
import json
import threading
from concurrent.futures import Future
from pathlib import Path

from parsrecon.batches.files import REMOVE_OR_FORCE
from parsrecon.batches.targets import Product
from parsrecon.errors import InputError, OutputError
from parsrecon.io.discovery import Source
from parsrecon.io.faults import parsing
from parsrecon.io.fingerprint import fingerprint
from parsrecon.io.provenance import Record
from parsrecon.io.reader import read_record
from parsrecon.version import VERSION


@functools.cache
def code_fingerprint() -> str:
    """A method can change while its settings stay the same, even between two releases."""
    return fingerprint(*sorted(Path(__file__).parents[1].rglob("*.py")))


class Origin:
    """It starts to read the input at once, in a thread, so that the work need not wait for it."""

    def __init__(self, source: Source, product: Product) -> None:
        self._product = product
        self._fields: Future[Record] = Future()
        threading.Thread(target=self._find_fields, args=(source,), daemon=True).start()

    def _find_fields(self, source: Source) -> None:
        try:
            with parsing():
                source.path.stat()
                fields = {"code": code_fingerprint(), "input": fingerprint(*source.files)}
            self._fields.set_result({"command": self._product.command, **fields})
        except InputError as error:
            self._fields.set_exception(error)

    @property
    def fields(self) -> Record:
        """For an output's record."""
        return self._fields.result()

    def verified_record(self, path: Path) -> Record:
        """That of an existing output, which is refused unless it has this origin."""
        try:
            record = read_record(path)
        except InputError as error:
            raise OutputError(f"{path} cannot be read; {REMOVE_OR_FORCE}") from error
        if difference := self._difference(record):
            raise OutputError(f"{path} {difference}; {REMOVE_OR_FORCE}")
        return record

    def _difference(self, record: Record) -> str | None:
        version = record.get("version")
        if "input" not in record:
            release = f" (parsrecon {version} wrote it)" if version else ""
            return f"records no input{release}, so it cannot be checked"
        if (version, record.get("code")) != (VERSION, code_fingerprint()):
            return f"was made by another release of parsrecon ({version}), whose method may differ"
        made = record.get("command"), record.get("settings")
        if made != (self._product.command, json.loads(json.dumps(self._product.settings))):
            return "was made with other settings"
        if record["input"] != self.fields["input"]:
            return "was made from another input, or the input has changed since"
        return None
