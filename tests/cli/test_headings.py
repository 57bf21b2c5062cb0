"""Help and the man pages group the options under headings."""

import re

import click
import pytest

from parsrecon.cli.headings import COMMON, UNPLACED, CommandWithHeadings
from parsrecon.cli.main import parsrecon as suite
from tests.cli.test_docs import ROOT


@pytest.mark.parametrize("name", suite.commands)
def test_every_option_stands_once_under_a_heading(run, name):
    text = run(name, "--help").stdout
    headings = re.findall(r"^(\S.*):$", text, re.MULTILINE)
    assert headings[0] == COMMON
    assert UNPLACED not in headings, "give the new option a heading in parsrecon/cli/headings.py"
    listed = re.findall(r"^  (?:-\w, )?(--[\w-]+)", text.partition(COMMON)[2], re.MULTILINE)
    declared = [
        option.opts for option in suite.commands[name].params if isinstance(option, click.Option)
    ]
    assert len(listed) == len(declared) + 1
    assert all(set(flags) & set(listed) for flags in [*declared, ["--help"]])


def test_an_option_with_no_heading_is_still_shown():
    command = CommandWithHeadings(
        "mask", params=[click.Option(["--new"]), click.Option(["--rate"])]
    )
    text = command.get_help(click.Context(command))
    assert re.search(rf"{COMMON}:\n  --rate.*{UNPLACED}:\n  --new", text, re.DOTALL)


def test_a_man_page_keeps_each_option_with_its_heading_and_its_text():
    page = (ROOT / "man/parsrecon-reconstruct.1").read_text()
    sections = dict(re.findall(r"^\.SS (.*?)\n(.*?)(?=^\.SS|\Z)", page, re.MULTILINE | re.DOTALL))
    assert next(iter(sections)) == COMMON
    assert re.search(r"coils\\fP.*\nCompress to", sections["Coils"])
