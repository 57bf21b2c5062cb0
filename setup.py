"""The metadata is in pyproject.toml. This adds the files that go outside the package."""

from pathlib import Path

from setuptools import setup

setup(
    data_files=[
        ("share/man/man1", sorted(str(page) for page in Path("man").glob("*.1"))),
        ("share/bash-completion/completions", ["completions/parsrecon"]),
        ("share/zsh/site-functions", ["completions/_parsrecon"]),
        ("share/fish/vendor_completions.d", ["completions/parsrecon.fish"]),
    ]
)
