PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint requirements.lock
END_TO_END := tests/deployment/test_install.py tests/test_docs_commands.py
IGNORED := $(addprefix --ignore ,tests/cluster $(END_TO_END))

.PHONY: demo kernels test test-slow test-end-to-end test-cluster test-bounds lint bench lock clean

demo: .venv/installed
	$(BIN)/streamer demo $(ARGS)

# Compile the kernels once, so that no server of a test spends its start-up timeout on that.
kernels: .venv/installed-dev
	$(BIN)/python -c "from streamer.tools.precompile import load_all_kernels; load_all_kernels()"

test: kernels
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m "not slow" $(IGNORED) $(ARGS)

test-slow: kernels
	$(BIN)/pytest --numprocesses 3 --dist worksteal -m slow $(IGNORED) $(ARGS)

# Fresh installs, which each compile the kernels, and every command of the docs.
test-end-to-end: kernels
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(END_TO_END) $(ARGS)

test-cluster: kernels
	$(BIN)/pytest tests/cluster $(ARGS)

# Kernels check no index, unless they are recompiled like this.
test-bounds: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=.venv/checked-loops $(BIN)/pytest --timeout 400 \
		tests/maths tests/model tests/tracking tests/engine tests/incidents $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

lock: .venv/installed-dev
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 --fork-strategy fewest \
		--no-header --no-annotate --quiet --output-file requirements.lock

clean:
	rm -rf .venv build dist *.egg-info

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "streamer needs Python 3.11 or later; try: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

.venv/installed-dev: pyproject.toml requirements.lock | $(BIN)/python
	$(INSTALL) --editable '.[dev]'
	@touch $@ .venv/installed
