"""An audit of files: each scan's figures, and the run's page and summary."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from parsrecon.batches.auditor import Auditor
from parsrecon.batches.files import Paths, check_apart
from parsrecon.batches.job import Job, Recorder, command_mark
from parsrecon.batches.plan import plan_jobs, source_files
from parsrecon.batches.reconstruction import Progress
from parsrecon.batches.run_files import RunFile, page_title, report_file
from parsrecon.batches.targets import Product, Targets
from parsrecon.data.display import Display
from parsrecon.data.scan import Scan
from parsrecon.errors import ParsreconError, SettingError
from parsrecon.io.discovery import Source
from parsrecon.io.provenance import encode_record
from parsrecon.reports.audit_figures import FIGURES, audit_figures
from parsrecon.reports.figures import rendered, save_figure
from parsrecon.reports.page import MOST_PICTURED_SCANS, Page
from parsrecon.reports.plots import budget_figure
from parsrecon.reports.rows import Row, audit_row, relabelled
from parsrecon.reports.summary import SUMMARY_FORMATS, summarise
from parsrecon.robustness.audit import Audit, AuditedScan

_COMMAND = "audit"
_FILES = [(name, kind) for name in FIGURES for kind in ("png", "pdf")]
"""Of each scan. The first is the main one, whose record has the results."""
_SIDE_RECORD = encode_record("picture", command=_COMMAND)

OpenScan = Callable[[Source], tuple[Scan, Scan]]
"""Gives the undersampled scan, and what it was made from."""


class AuditRun:
    """Call `plan`, then `audit` for each source, and then `finish`."""

    def __init__(
        self,
        auditor: Auditor,
        slices: slice | int | None,
        targets: Targets,
        display: Display,
        report: Path | None,
        summary: Path | None,
    ) -> None:
        self._auditor, self._slices, self._targets = auditor, slices, targets
        self._display, self._page = display, Page(page_title(_COMMAND))
        self._report = report_file(report, targets, _COMMAND) if report else None
        self._summary = _summary_file(summary, targets) if summary else None
        self._curves: RunFile | None = None
        self._jobs: dict[Source, Job] = {}
        self._shown: list[Row] = []

    def plan(
        self,
        sources: Sequence[Source],
        preparation: dict[str, Any],
        also_read: Paths = (),
        also_written: Paths = (),
        is_whole: bool = True,
    ) -> list[Source]:
        """`preparation` has the settings of reading and undersampling. A shard is not whole."""
        targets, read = self._targets, [*self._auditor.files, *also_read]
        if targets.output and targets.is_folder and is_whole and len(sources) > 1:
            path = Path(targets.output, "budget.pdf")
            self._curves = RunFile(path, targets, command_mark(_COMMAND))
        files = list(filter(None, [self._report, self._summary, self._curves]))
        written = [*(file.path for file in files), *also_written]
        if targets.output:
            settings = self._auditor.settings | self._display.settings | preparation
            endings = tuple(f"-{name}.{kind}".removeprefix("-images") for name, kind in _FILES[1:])
            product = Product(_COMMAND, "picture", (".png",), "", settings, endings)
            jobs = plan_jobs(sources, targets, product, read, written)
            self._jobs = {job.source: job for job in jobs}
        else:
            check_apart([*source_files(sources), *read], written)
        for file in files:
            file.check()
        return list(self._jobs or sources)

    def audit(
        self,
        source: Source,
        open_scan: OpenScan,
        progress: Progress = lambda *_: nullcontext(lambda: None),
        on_failure: Callable[[str, ParsreconError], None] = lambda *_: None,
        on_skipped: Callable[[Path], None] = lambda _: None,
    ) -> list[Row]:
        """A row for each of the auditor's names, the baseline's too."""
        auditor, job = self._auditor, self._jobs.get(source)
        rows, pictures = list[Row](), dict[str, bytes]()
        is_pictured = bool(self._report) and self._page.audits < MOST_PICTURED_SCANS

        def measure(record: Recorder | None = None) -> None:
            audited = AuditedScan(*open_scan(source), self._slices, auditor.objective)
            with progress(source.path.name, auditor.steps(audited)) as advance:
                results = auditor.run(audited, advance, on_failure)
            audits = {name: each for name, each in results.items() if isinstance(each, Audit)}
            done = {name: audit_row(audit, audited) for name, audit in audits.items()}
            rows.extend(done.get(n) or {"method": n, "error": str(results[n])} for n in results)
            if not (job or is_pictured):
                return
            figures = audit_figures(audited, [*audits.values()], [*done.values()], self._display)
            if not (job and record):
                pictures.update({name: rendered(figure) for name, figure in figures.items()})
                return
            stored = [relabelled(row, None) for row in done.values()]
            fields = record(stored) | {"is_partial": len(done) < len(rows)}
            main = encode_record("picture", settings=job.product.settings, **fields)
            for (name, _), path in zip(_FILES, job.outputs, strict=True):
                save_figure(figures[name], path, main if path == job.output else _SIDE_RECORD)

        if not job:
            measure()
        else:
            stored, was_skipped = job.run(measure)
            if was_skipped:
                on_skipped(job.output)
                rows = list(map(relabelled, stored, auditor.names, strict=True))
            if is_pictured:
                paths = dict(zip(_FILES, job.outputs, strict=True))
                pictures = {name: paths[name, "png"].read_bytes() for name in FIGURES}
        if self._report:
            baseline = rows[auditor.names.index(auditor.baseline)]
            self._page.add_audit(source.path.name, rows, baseline, pictures)
        names = job.names if job else {"input": str(source.path), "output": None}
        rows = [names | row for row in rows]
        # The baseline alone must not make a scan count, or no other mean would be comparable.
        is_done = any("error" not in row for row in self.asked_for(rows))
        self._shown += rows if is_done else self.asked_for(rows)
        return rows

    def asked_for(self, rows: Sequence[Row]) -> list[Row]:
        """Scripts get no row for a baseline that they did not name."""
        return [row for row in rows if row["method"] in self._auditor.asked]

    @property
    def summary(self) -> list[Row]:
        """Over the scans so far, the baseline too."""
        return summarise(self._shown)

    def finish(self, rows: Sequence[Row]) -> list[Path]:
        """`rows` has the scans that failed. Gives the files that it wrote."""
        contents: dict[RunFile, str | bytes] = {}
        has_results = any("error" not in row for row in self._shown)
        if self._report:
            if self._page.audits > 1 and has_results:
                self._page.add_summary(self._shown)
            self._page.add_failures(rows)
            contents[self._report] = self._page.html()
        if self._summary and self._shown:
            write, _ = SUMMARY_FORMATS[self._summary.path.suffix.lower()]
            contents[self._summary] = write(self.asked_for(self.summary))
        if self._curves and has_results:
            contents[self._curves] = rendered(budget_figure(self._shown), "pdf", _SIDE_RECORD)
        for file, content in contents.items():
            file.save(content)
        return [file.path for file in contents]


def _summary_file(path: Path, targets: Targets) -> RunFile:
    if path.suffix.lower() not in SUMMARY_FORMATS:
        raise SettingError(f"a summary's name ends in one of {', '.join(SUMMARY_FORMATS)}")
    return RunFile(path, targets, SUMMARY_FORMATS[path.suffix.lower()][1])
