"""Standard streams that are closed, full or untidy."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.cli.test_pipelines import COMMAND, tree, write_scan

needs_a_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")


def in_shell(line):
    return subprocess.run(
        f"{shlex.join(COMMAND)} {line}", shell=True, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("mask >&-", 1, "stdout: it is closed"),
        pytest.param("mask >/dev/full", 1, "stdout: No space", marks=needs_a_full_device),
        pytest.param("--help >/dev/full", 1, "stdout: No space", marks=needs_a_full_device),
        ("info - <&-", 2, "stdin, which is closed"),
        ("info - 0>/dev/null", 2, "cannot read the list"),
    ],
)
def test_a_broken_stream_gets_one_line(run, line, status, cause):
    result = in_shell(line)
    assert (result.returncode, result.stderr.count("\n")) == (status, 1)
    assert cause in result.stderr


def test_streams_that_are_not_needed_may_be_closed(run):
    write_scan("scans/k.h5")
    result = in_shell("reconstruct scans -m zero-filled -o out <&- 2>&-")
    assert (result.returncode, tree("out")) == (0, ["k.nii.gz"])


def test_spaces_in_a_list_are_dropped_unless_they_are_part_of_a_name(run):
    write_scan("a.h5")
    Path(" b.h5 ").write_bytes(Path("a.h5").read_bytes())
    rows = run("info - --json", stdin="   \n a.h5 \t\r\n b.h5 \n").rows
    assert [row["input"] for row in rows] == ["a.h5", " b.h5 "]
    assert "add -0" in run("info -", stdin="a.h5\0a.h5\0", status=2).stderr
