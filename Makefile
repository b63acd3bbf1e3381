PYTHON ?= python3
BIN := .venv/bin

# $(call install,ENVIRONMENT,ARGUMENTS). uv is many times quicker, but only pip reads pip's own configuration.
install = $(BIN)/uv pip install --quiet --compile-bytecode --python $(1) $(2) || $(1)/bin/pip install --quiet $(2)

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

lock: | $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file requirements.lock
	$(BIN)/uv pip compile --group peers --universal --python-version 3.11 --no-header --no-annotate \
		--quiet --output-file benchmarks/peers.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock uv

.venv/.runtime: pyproject.toml requirements.lock | $(BIN)/uv
	$(call install,.venv,--constraint requirements.lock --editable .)
	touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/uv
	$(call install,.venv,--constraint requirements.lock --editable '.[dev]')
	touch $@ .venv/.runtime

.venv-peers/.installed: benchmarks/peers.lock | $(BIN)/uv
	$(PYTHON) -m venv .venv-peers
	$(call install,.venv-peers,--requirement benchmarks/peers.lock)
	touch $@
