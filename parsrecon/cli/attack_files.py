"""An attack's two files, and its findings as a resumed run gets them back."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from parsrecon.cli.output import Printer
from parsrecon.reports.rows import Row, relabelled

if TYPE_CHECKING:
    from parsrecon.batches.job import Job, Recorder
    from parsrecon.data.scan import Scan
    from parsrecon.io.discovery import Source
    from parsrecon.robustness.attack import Finding


class Searched(NamedTuple):
    scan: Scan
    findings: list[Finding]
    by_method: list[list[Row]]
    """The rows of the attacked method, then those of each replay, or its one failure."""


def attack_job(
    job: Job, search: Callable[[Source], Searched], labels: list[str], printer: Printer
) -> list[list[Row]]:
    """The rows of each method, from this run or from an earlier one."""
    by_method: list[list[Row]] = []
    picture = job.outputs[-1]

    def write(record: Recorder) -> None:
        from parsrecon.io.provenance import encode_record
        from parsrecon.io.writer import write_scan
        from parsrecon.reports.figures import attack_figure, save_figure
        from parsrecon.robustness.attack import attacked_scan

        scan, findings, by_method[:] = search(job.source)
        done = [rows for rows in by_method if "error" not in rows[0]]
        results = [[relabelled(row, None) for row in rows] for rows in done]
        fields = record(results) | {"is_partial": len(done) < len(by_method)}
        write_scan(job.output, attacked_scan(scan, findings), job.product.settings, lambda: fields)
        mark = encode_record("picture", command=job.product.command)
        save_figure(attack_figure(findings, scan, job.product.display), picture, mark)

    results, was_skipped = job.run(write)
    if not was_skipped:
        printer.note(f"wrote {job.output} and {picture}")
        return by_method
    printer.note_skipped(job.output)
    return [
        [relabelled(row, labels[at], labels[0] if at else None) for row in rows]
        for at, rows in enumerate(results)
    ]
