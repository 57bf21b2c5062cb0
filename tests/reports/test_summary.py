import re
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from parsrecon.reports.csv_text import csv_text
from parsrecon.reports.summary import SUMMARY_FORMATS, summarise

NAME = r"[a_b] 5% & #1 $x^2$ {k} ~ \input{x} <i>|*"


def row(method, scan="a", psnr=30.0, **more):
    scores = {"psnr": psnr, "psnr_attacked": psnr - 1, "budget": 0.01, "magnitude_gain": 2.0}
    scores |= {"magnitude_noise_gain": 1.0, "scan_gain_bound": 4.00001, "objective": "magnitude"}
    names = {"input": scan, "method": method, "approximate_gradient": False, "is_black_box": False}
    return defaultdict(lambda: None, names | scores | {"at_budget": {"0.01": scores}} | more)


def written(ending):
    rows = [row("plain"), row("plain", "b", 34.0), row(NAME, is_black_box=True)]
    rows.append({"input": "b", "method": NAME, "error": "it hung"})
    return SUMMARY_FORMATS[ending][0](summarise(rows))


def test_markdown_keeps_its_columns_and_marks_what_cannot_be_compared():
    _, _, plain, odd, _, notes = written(".md").splitlines()
    assert plain == "| plain | 2 | 32.00 ± 2.83 | - | 2.00 ± 0.00 | 31.00 ± 2.83 | - | - | 4.001 |"
    cells = re.split(r"(?<!\\)\|", odd)
    assert (len(cells), re.sub(r"\\(.)", r"\1", cells[1])) == (11, f" {NAME} † ‡ ")
    assert re.search("† It failed on some scans.*‡ Attacked as a black box", notes)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
def test_latex_compiles_and_fits_the_page(run):
    Path("table.tex").write_text(written(".tex"))
    Path("paper.tex").write_text(
        r"\documentclass{article}\textwidth=16cm\begin{document}\input{table}\end{document}"
    )
    subprocess.run(["pdflatex", "-halt-on-error", "paper"], check=True, stdin=subprocess.DEVNULL)
    assert "Overfull" not in Path("paper.log").read_text()


def test_latex_leaves_no_special_character_bare():
    name = written(".tex").splitlines()[-2].split(" & ")[0]
    assert name.startswith(r"{[}a\_b] 5\% \& \#1 \$x\textasciicircum{}2\$ \{k\}")
    assert r"\input" not in name


@pytest.mark.parametrize("ending", SUMMARY_FORMATS)
def test_a_summary_is_known_again(ending):
    assert written(ending).startswith(SUMMARY_FORMATS[ending][1])


def test_csv_cells_are_flat():
    nested = {"shape": [2, 3], "at": {"x": {"y": -1.5}}, "each": [{"z": 1}], "name": "=1+1"}
    assert csv_text([nested]).splitlines() == ["shape,at_x_y,name", "2; 3,-1.5,'=1+1"]
