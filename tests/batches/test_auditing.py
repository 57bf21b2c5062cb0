"""An audit of several methods over a folder, and the files that it leaves."""

import csv
import statistics
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure

import parsrecon
from parsrecon import BudgetSearch, Scan
from parsrecon.batches import auditing
from parsrecon.io.reader import read_record
from parsrecon.robustness.attack import Attacker
from tests.cli.test_pipelines import tree, write_scan
from tests.robustness.test_attack import Weighting
from tests.samples import heads, to_kspace

AUDIT = "audit scans --steps 1 --budget 0.01"


@pytest.fixture
def scans(run):
    for seed, shape in enumerate([(48, 40), (48, 40), (40, 40)]):
        parsrecon.write_images(f"scans/{seed}.nii", heads(1, shape, seed))


@pytest.fixture
def blank_figures(monkeypatch):
    """Drawing takes most of a small audit's time."""
    blank = dict.fromkeys(auditing.FIGURES, Figure((1, 1)))
    monkeypatch.setattr(auditing, "audit_figures", lambda *_: blank)


def table(path):
    with open(path, newline="") as stream:
        return list(csv.DictReader(stream))


def named(weights, name):
    method = Weighting(weights)
    method.label = name
    return method


def test_a_method_that_fails_on_one_scan_costs_the_others_nothing(scans, blank_figures):
    methods = [named(np.ones((48, 40)), "fussy"), "missing.py:build", named(2, "twice")]
    Path("missing.py").write_text("raise RuntimeError('no licence')")
    rows = parsrecon.audit_files(
        "scans", methods, BudgetSearch(steps=1), summary="s.csv", report="r.html"
    )
    failed = [(Path(row["input"]).stem, row["method"][:5]) for row in rows if "error" in row]
    assert failed == [("0", "missi"), ("1", "missi"), ("2", "fussy"), ("2", "missi")]
    fussy, missing, twice = table("s.csv")
    assert [(row["scans"], row["comparable"]) for row in (fussy, missing, twice)] == [
        ("2", "False"),
        ("0", "False"),
        ("3", "True"),
    ]
    for key in ("psnr", "ssim", "magnitude_gain", "psnr_attacked"):
        values = [row[key] for row in rows if row["method"] == "twice"]
        assert float(twice[f"{key}_mean"]) == pytest.approx(statistics.mean(values))
        assert float(twice[f"{key}_std"]) == pytest.approx(statistics.stdev(values))
    page = Path("r.html").read_text()
    assert page.count("Failed on this scan") == 4
    assert all(text in page for text in ("no licence", "fussy †", "A blurry method looks quiet"))
    assert page.count("The baseline") == 3


def test_a_resumed_audit_gives_the_same_results_and_files(run, scans, blank_figures, monkeypatch):
    Path("scans/2.nii").write_text("junk")
    command = f"{AUDIT} -m zero-filled,name=Doe -o out/ --skip-existing"

    def outcome():
        files = "--csv t.csv --summary s.tex --report r.html"
        result = run(command, files, "--fail-above 0.1", status=3)
        names = ("t.csv", "s.tex", "r.html", "out/budget.pdf")
        return result.stdout, [Path(name).read_bytes() for name in names], tree("out")

    unbroken = outcome()
    Path("out/1-noise.pdf").unlink()
    assert outcome() == unbroken
    monkeypatch.delattr(Attacker, "run")
    assert outcome() == unbroken
    assert len(tree("out")) == 25
    again = ("scans/0.nii", "zero-filled,name=Doe", BudgetSearch(steps=1))
    assert parsrecon.audit_files(*again, output="out", skip_existing=True)[0]["method"] == "Doe"
    assert "Doe" not in str(read_record(Path("out/0.png")))
    assert not any(cell.startswith(("[", "{")) for row in table("t.csv") for cell in row.values())
    for other in ("--region 0:9,0:9", "--window 50%", "-m zero-filled"):
        assert "other settings" in run(command, other, status=1).stderr


def test_a_method_that_failed_is_tried_again_on_resuming(scans, blank_figures):
    method = named(None, "flaky")
    arguments = ("scans/0.nii", [method], BudgetSearch(steps=1))
    assert "error" in parsrecon.audit_files(*arguments, output="out", skip_existing=True)[0]
    method.weights = 1
    assert "gain" in parsrecon.audit_files(*arguments, output="out", skip_existing=True)[0]


def test_a_scan_with_no_reference_still_gets_its_figures(run):
    parsrecon.write_scan("k.h5", Scan.of_kspace(to_kspace(heads(1)), np.arange(40) % 2))
    (row,) = run("audit k.h5 -m zero-filled --steps 1 -o out/ --report r.html --json").rows
    assert (row["psnr_attacked"], row["sampling"], len(row["attacks"])) == (None, None, 3)
    assert "has no reference" in Path("r.html").read_text()
    assert Path("out/k-attacked.pdf").read_bytes().startswith(b"%PDF")
    assert "passed over" in run("info out --json").stderr


def test_what_is_wrong_with_the_scan_is_said_once(run, scans):
    result = run(AUDIT, "-m wavelet -m tv --region 0:99,0:9 --json -q", status=1)
    assert result.stderr.count("not inside") == len(result.rows) == 3


@pytest.mark.parametrize(
    "options", ["-m tv,name=a -m wavelet,name=a", "-m tv,name=zero-filled", "--summary s.xlsx"]
)
def test_wrong_usage_is_refused_at_once(run, scans, options):
    assert run(AUDIT, options, status=2).stderr.count("\n") == 1


def test_no_closing_line_averages_methods_or_budgets(run, scans):
    command = "attack scans -m zero-filled --steps 1 --budget 0.01,0.1 --json"
    result = run(command, "--transfer-to tikhonov,iterations=2,name=other")
    tally, *means = result.stderr.splitlines()[-5:]
    assert tally == "3 done"
    assert means[3].startswith("other, replayed at 10%, over 3 scans: mean gain")
    gains = [row["gain"] for row in result.rows if (row["method"], row["budget"]) == ("other", 0.1)]
    assert means[3].endswith(f"{statistics.mean(gains):.2f}")


def test_a_replay_that_fails_leaves_the_attack(run, monkeypatch):
    write_scan("k.h5")
    monkeypatch.setattr(Attacker, "replay", lambda *_: 1 / 0)
    command = "attack k.h5 -m zero-filled --steps 1 --transfer-to tv -o a.h5 --json"
    attacked, replayed = run(command, status=1).rows
    assert (attacked["gain"], replayed["method"]) == (pytest.approx(1), "tv")
    assert "ZeroDivisionError" in replayed["error"]
    assert tree(".") == ["a.h5", "a.png", "k.h5"]
