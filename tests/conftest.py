import json
import os
import signal
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import settings

from parsrecon.cli.main import parsrecon

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

SHARED = Path(os.environ.get("PARSRECON_DATA", Path(__file__).parents[2] / "shared" / "data"))


def pytest_configure(config):
    # On small arrays, optimising the machine code takes longer than running it.
    if config.option.markexpr == "not slow":
        os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")


@pytest.fixture
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real scans in ../shared/data, or in $PARSRECON_DATA")
    return SHARED


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def ctrl_c():
    """Call it to interrupt the test. A shell starts background jobs with that signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: signal.raise_signal(signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in an empty folder. With --json, `rows` holds what it printed."""
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, status=0, stdin=None):
        words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
        result = CliRunner().invoke(parsrecon, words, stdin, catch_exceptions=False)
        assert result.exit_code == status, result.output
        if "--json" in words:
            lines = result.stdout.splitlines()
            result.rows = [json.loads(line, parse_constant=pytest.fail) for line in lines]
        return result

    return invoke
