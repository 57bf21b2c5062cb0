"""An attack's two files, and its findings as a resumed run gets them back."""

from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from parsrecon.cli.findings import finding_row
from parsrecon.cli.output import Printer, Row

if TYPE_CHECKING:
    from parsrecon.batches.job import Job, Recorder
    from parsrecon.data.scan import Scan
    from parsrecon.io.discovery import Source
    from parsrecon.robustness.attack import Finding

FindingsByMethod = list[list["Finding"]]
"""Those of the attacked method, then their replays on each other one."""


def attack_job(
    job: "Job",
    search: Callable[["Source"], tuple["Scan", FindingsByMethod]],
    labels: list[str],
    printer: Printer,
) -> tuple[FindingsByMethod, Path | None]:
    """The findings. Those of an earlier run have no arrays, and come with that run's picture."""
    by_method: FindingsByMethod = []
    picture = job.outputs[-1]

    def write(record: "Recorder") -> None:
        from parsrecon.io.provenance import RECORD_NAME, encode_record
        from parsrecon.io.writer import write_scan
        from parsrecon.reports.figures import attack_figure, save_figure
        from parsrecon.robustness.attack import attacked_scan

        scan, by_method[:] = search(job.source)
        results = [list(map(_without_labels, findings)) for findings in by_method]
        attacked = attacked_scan(scan, by_method[0])
        write_scan(job.output, attacked, job.product.settings, lambda: record(results))
        mark = encode_record("picture", command=job.product.command)
        save_figure(attack_figure(by_method[0]), picture, {RECORD_NAME: mark})

    results, was_skipped = job.run(write)
    if not was_skipped:
        printer.note(f"wrote {job.output} and {picture}")
        return by_method, None
    printer.note_skipped(job.output)
    return [
        [_restored(row, labels[at], labels[0] if at else None) for row in rows]
        for at, rows in enumerate(results)
    ], picture


def _without_labels(found: "Finding") -> Row:
    """A method's label may be a path."""
    return finding_row(found) | {"method": None, "transferred_from": None}


def _restored(row: Row, method: str, transferred_from: str | None) -> Any:
    return SimpleNamespace(**row | {"method": method, "transferred_from": transferred_from})
