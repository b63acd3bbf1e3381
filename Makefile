PYTHON ?= python3
BIN := .venv/bin
# The lock file constrains versions; pyproject.toml says what is installed.
INSTALL := $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable

# Tests start hundreds of Python processes, which must not each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint pins docs chaos soak bench lock

demo: .venv/.runtime
	$(BIN)/verbfleet demo

test: .venv/.dev
	$(BIN)/pytest -n 3 --dist worksteal $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.pins --check
	$(BIN)/python -m scripts.reference --check

pins: .venv/.runtime
	$(BIN)/python -m scripts.pins

docs: .venv/.runtime
	$(BIN)/python -m scripts.reference

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m tests.soak $(ARGS)

bench: .venv/.dev .venv-peers/.installed
	$(BIN)/python -m benchmarks --peers .venv-peers/bin/python $(ARGS)

# Needs uv.
lock:
	uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock
	uv pip compile --group peers --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file benchmarks/peers.lock

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) .
	touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) '.[dev]'
	touch $@ .venv/.runtime

.venv-peers/.installed: benchmarks/peers.lock
	$(PYTHON) -m venv .venv-peers
	.venv-peers/bin/python -m pip install --quiet --requirement benchmarks/peers.lock
	touch $@
