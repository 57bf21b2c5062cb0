"""Each method's mean and spread over the scans of an audit: the table for a paper."""

import math
import re
import statistics
from collections.abc import Callable, Iterable, Sequence

from parsrecon.reports.csv_text import csv_text
from parsrecon.reports.rows import Row
from parsrecon.reports.text import bound, percent, printable

_COLUMNS = {
    "psnr": ("PSNR, dB", ".2f"),
    "ssim": ("SSIM", ".3f"),
    "magnitude_gain": ("Magnitude gain", ".2f"),
    "psnr_attacked": ("PSNR attacked", ".2f"),
    "ssim_attacked": ("SSIM attacked", ".3f"),
    "detail_recovered": ("Detail score", ".2f"),
}
_MEASURES = (*_COLUMNS, "magnitude_noise_gain", "noise_amplification", "g_factor")
_LONG_NAME = 20
_LATEX = {
    **{char: f"\\{char}" for char in "#$%&_{}"},
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
}


def finite(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None and math.isfinite(value)]


def by_method(rows: Sequence[Row]) -> dict[str, list[Row]]:
    """Each method's rows of results, without those of failures."""
    methods: dict[str, list[Row]] = {row["method"]: [] for row in rows if "method" in row}
    for row in rows:
        if "error" not in row:
            methods[row["method"]].append(row)
    return methods


def summarise(rows: Sequence[Row]) -> list[Row]:
    """A row for each method. One that missed a scan that another did is not `comparable`."""
    scans = len({row["input"] for row in rows if "error" not in row})
    summary = []
    for method, own in by_method(rows).items():
        row: Row = {"method": method, "scans": len(own), "comparable": 0 < len(own) == scans}
        for key in _MEASURES:
            values = finite(each[key] for each in own)
            row[f"{key}_mean"] = statistics.fmean(values) if values else None
            row[f"{key}_std"] = statistics.stdev(values) if len(values) > 1 else None
        bounds = [each["scan_gain_bound"] for each in own]
        row["scan_gain_bound_max"] = None if None in bounds else max(bounds, default=None)
        for key in ("budget", "objective", "is_black_box", "approximate_gradient"):
            row[key] = own[0][key] if own else None
        summary.append(row)
    return summary


def summary_rows(summary: Sequence[Row]) -> list[dict[str, str]]:
    """For a person."""

    def spread(row: Row, key: str, style: str) -> str:
        values = finite([row[f"{key}_mean"], row[f"{key}_std"]])
        return " ± ".join(format(value, style) for value in values) or "-"

    return [
        {
            "Method": row["method"] + " †" * (not row["comparable"]) + " ‡" * _is_weak(row),
            "Scans": str(row["scans"]),
            **{heading: spread(row, key, style) for key, (heading, style) in _COLUMNS.items()},
            "Proved bound": bound(row["scan_gain_bound_max"]),
        }
        for row in summary
    ]


def _is_weak(row: Row) -> bool:
    return bool(row["is_black_box"] or row["approximate_gradient"])


def summary_notes(summary: Sequence[Row]) -> list[str]:
    notes = ["Mean ± standard deviation over the scans. The bound is the highest on any scan."]
    if done := next((row for row in summary if row["scans"]), None):
        notes.append(f"Attacks change the data by {percent(done['budget'])}.")
        if done["objective"] != "magnitude":
            notes.append(f"The gain is that of a search with the objective {done['objective']}.")
    if not all(row["comparable"] for row in summary):
        notes.append("† It failed on some scans, so its means cannot be compared with the others.")
    if any(map(_is_weak, summary)):
        notes.append(
            "‡ Attacked as a black box, or with an approximate gradient, so the attack is weaker."
        )
    return notes


def _markdown(summary: Sequence[Row]) -> str:
    def line(cells: Iterable[str]) -> str:
        escaped = (re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |\n"

    rows = summary_rows(summary)
    rule = ["---", *["---:"] * (len(rows[0]) - 1)]
    table = map(line, [rows[0], rule, *(row.values() for row in rows)])
    return f"{''.join(table)}\n{' '.join(summary_notes(summary))}\n"


def _latex(summary: Sequence[Row]) -> str:
    def escaped(text: str) -> str:
        text = printable(text).translate(str.maketrans(_LATEX))
        # A bracket or a star would be an option of the row before, and hyphens would join.
        return re.sub(r"^[\[*]|-(?=-)", r"{\g<0>}", text.replace(r" $\pm$ ", r"$\pm$"))

    rows = summary_rows(summary)
    # Long names and headings wrap, which keeps the table within a page.
    names = "p{3cm}" if any(len(row["Method"]) > _LONG_NAME for row in rows) else "l"
    head = " & ".join(r"\shortstack{" + name.replace(" ", r"\\") + "}" for name in rows[0])
    lines = [
        "% parsrecon audit. It needs no package.",
        r"\begin{table}\centering\scriptsize\setlength{\tabcolsep}{3pt}",
        rf"\caption{{{escaped(' '.join(summary_notes(summary)))}}}",
        rf"\begin{{tabular}}{{{names}{'r' * (len(rows[0]) - 1)}}}\hline",
        rf"{head} \\ \hline",
        *(" & ".join(map(escaped, row.values())) + r" \\" for row in rows),
        r"\hline\end{tabular}\end{table}",
    ]
    return "\n".join(lines) + "\n"


SUMMARY_FORMATS: dict[str, tuple[Callable[[Sequence[Row]], str], str]] = {
    ".csv": (csv_text, "method,scans,comparable,"),
    ".md": (_markdown, "| Method | Scans | PSNR"),
    ".tex": (_latex, "% parsrecon audit."),
}
"""For each extension: what writes a summary, and the text by which it is known again."""
