PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
READY := .venv/.installed
MINIMUMS := .venv/minimums

.PHONY: demo test test-slow test-minimums lint generated

demo: $(READY)
	$(BIN)/parsrecon demo

test: $(READY)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-slow: $(READY)
	$(BIN)/pytest -m slow

# The quick tests, with each dependency at the lowest version that pyproject.toml allows.
test-minimums: $(READY)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(MINIMUMS)
	$(BIN)/uv pip install --quiet --python $(MINIMUMS) --resolution lowest-direct --editable '.[dev]'
	$(MINIMUMS)/bin/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generated: $(READY)
	$(BIN)/python scripts/generate.py

$(READY): pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
