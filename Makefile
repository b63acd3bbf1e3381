PYTHON ?= python3
BIN := .venv/bin
PACKS := $(patsubst %/pyproject.toml,%,$(wildcard packs/*/pyproject.toml))
PACK_PACKAGES := $(filter-out %/tests,$(patsubst %/__init__.py,%,$(wildcard packs/*/*/__init__.py)))

# $(call install,ENVIRONMENT,ARGUMENTS). uv is many times quicker, but only pip reads pip's own configuration.
install = $(BIN)/uv pip install --quiet --compile-bytecode --python $(1) $(2) || $(1)/bin/pip install --quiet $(2)

# Tests start hundreds of Python processes, which must not each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long lint pins docs chaos soak bench lock
.PHONY: packs test-packs lint-packs bench-cases bench-design test-design-models

demo: .venv/.runtime
	$(BIN)/verbfleet demo

test: .venv/.dev
	$(BIN)/pytest -n 3 --dist worksteal $(or $(ARGS),-m 'not long')
	$(if $(ARGS),,$(MAKE) test-packs)

test-long: .venv/.dev
	$(BIN)/pytest -n 3 --dist worksteal -m long $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m scripts.pins --check
	$(BIN)/python -m scripts.reference --check
	$(MAKE) lint-packs

packs: .venv-packs/.installed

test-packs: packs
	.venv-packs/bin/python -m pytest $(or $(ARGS),-n 2 --dist loadfile packs)

lint-packs: packs
	.venv-packs/bin/python -m mypy $(PACK_PACKAGES)
	$(BIN)/python -m scripts.pack_imports $(PACK_PACKAGES)

bench-cases: packs
	.venv-packs/bin/python packs/case-planner/benchmark.py

bench-design: packs
	.venv-packs/bin/python packs/design-bridge/benchmark.py

test-design-models: .venv-models/.installed
	.venv-models/bin/python -m pytest packs/design-bridge/tests/models $(ARGS)

pins: .venv/.runtime
	$(BIN)/python -m scripts.pins

docs: .venv/.runtime
	$(BIN)/python -m scripts.reference

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

soak: .venv/.dev
	$(BIN)/python -m tests.soak $(ARGS)

bench: .venv/.dev .venv-peers/.installed
	-@$(MAKE) --silent .venv-release/.installed
	$(BIN)/python -m benchmarks --peers .venv-peers/bin/python --release .venv-release/bin/verbfleet $(ARGS)

lock: | $(BIN)/uv
	printf '%s\n' '.[dev]' $(addprefix ./,$(PACKS)) | $(BIN)/uv pip compile - --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock \
		$(addprefix --no-emit-package ,verbfleet $(notdir $(PACKS)))
	grep '^duckdb==' requirements.lock | $(BIN)/uv pip compile - --group peers --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file benchmarks/peers.lock

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements.lock uv

.venv/.runtime: pyproject.toml requirements.lock | $(BIN)/uv
	$(call install,.venv,--constraint requirements.lock --editable .)
	touch $@

.venv/.dev: pyproject.toml requirements.lock | $(BIN)/uv
	$(call install,.venv,--constraint requirements.lock --editable '.[dev]')
	touch $@ .venv/.runtime

# Every worker and command loads the packs that it finds, so they stay out of .venv. This environment sees all of
# .venv through a .pth file, and holds only the packs and what else they need. pip follows that file; uv does not.
site_packages = $$($(1)/bin/python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')
define layer
$(BIN)/python -m venv --without-pip $(@D)
echo "$(call site_packages,.venv)" > "$(call site_packages,$(@D))/core.pth"
$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-build-isolation \
	--constraint requirements.lock --editable . $(1)
touch $@
endef

.venv-packs/.installed: $(addsuffix /pyproject.toml,$(PACKS)) .venv/.dev
	$(call layer,$(addprefix --editable ,$(PACKS)))

MODEL_EXTRAS := vision,diffusers
.venv-models/.installed: packs/design-bridge/pyproject.toml .venv/.dev
	$(call layer,--editable 'packs/design-bridge[$(MODEL_EXTRAS)]' scikit-image)

.venv-peers/.installed: benchmarks/peers.lock | $(BIN)/uv
	$(PYTHON) -m venv .venv-peers
	$(call install,.venv-peers,--requirement benchmarks/peers.lock)
	touch $@

# Release 0.1.0, which the benchmark times the command against. A shallow clone lacks it, and goes without.
.venv-release/.installed: | $(BIN)/uv
	git cat-file -e 31f9486
	$(PYTHON) -m venv .venv-release
	git archive --prefix=source/ 31f9486 | tar -x -C .venv-release
	$(call install,.venv-release,--constraint .venv-release/source/requirements.lock --editable .venv-release/source)
	touch $@
