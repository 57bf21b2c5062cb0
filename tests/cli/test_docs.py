"""The manual, the help and the generated files agree with the program."""

import re
import runpy
import shlex
from pathlib import Path

import pytest

import parsrecon
from parsrecon import BudgetSearch, DeepMRINet, MaskSettings, ThesisSearch
from parsrecon.batches import demonstration
from parsrecon.cli.main import parsrecon as suite
from parsrecon.names import ARCHITECTURES
from parsrecon.networks.catalogue import architecture_class
from parsrecon.robustness import audit

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *(f"docs/{page.name}" for page in sorted(ROOT.glob("docs/*.md")))]


def test_man_pages_and_completions_are_current():
    for name, text in runpy.run_path(ROOT / "scripts/generate.py")["generated_files"]().items():
        # Completion scripts come from Click, and change with its version.
        expected = text if name.startswith("man") else "_PARSRECON_COMPLETE"
        assert expected in (ROOT / name).read_text(), "run `make generated`"


def test_the_public_names_are_the_documented_ones():
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in parsrecon.__all__ if f"`{name}`" not in page] == []
    assert all(getattr(parsrecon, name) for name in parsrecon.__all__)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        titles = (
            re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE) if heading else []
        )
        anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
        assert not heading or heading in anchors


@pytest.mark.parametrize("name", suite.commands)
def test_help_has_examples_that_parse(name):
    command = suite.commands[name]
    examples = re.findall(rf"^ +parsrecon {name}\b(.*)", command.help, re.MULTILINE)
    assert examples
    for example in examples:
        command.make_context(name, shlex.split(example))


def shown_default(command, name):
    return next(
        option for option in suite.commands[command].params if option.name == name
    ).show_default


def test_help_shows_the_librarys_defaults():
    """Help spells them out, since importing the library would slow it down."""
    thesis = ("step_size", "penalty", "start_size", "momentum", "variance_decay")
    for command, record, names in (
        ("attack", ThesisSearch, thesis),
        ("attack", BudgetSearch, ("budget",)),
        ("mask", MaskSettings, ("rate", "spread", "phase_axis")),
        ("train", DeepMRINet, ("beta",)),
    ):
        for name in names:
            assert float(shown_default(command, name)) == getattr(record, name)
    assert (
        shown_default("attack", "steps") == f"{BudgetSearch.steps}; {ThesisSearch.steps} for thesis"
    )
    assert shown_default("demo", "steps") == str(demonstration.STEPS)
    assert shown_default("demo", "method") == demonstration.RIVAL
    assert shown_default("demo", "max_gain").startswith(f"{demonstration.GAIN_WITH_COILS:g};")
    assert shown_default("audit", "steps") == str(audit.STEPS)
    assert shown_default("audit", "budget") == ",".join(map(str, audit.BUDGETS))
    for name in ("stages", "width", "scales", "kernel_size", "depth", "learning_rate"):
        shown = dict(re.findall(r"([a-z-]+) ([\d.]+)", shown_default("train", name)))
        for kind in map(architecture_class, ARCHITECTURES):
            if isinstance(getattr(kind, name, None), int | float):
                assert float(shown.get(kind.name) or shown["others"]) == getattr(kind, name)
