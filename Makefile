PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --disable-pip-version-check
# The package alone, and with the development tools.
PRODUCT := .venv/.product
TOOLS := .venv/.installed

.PHONY: demo test lint docs wheel oldest bench gpu

demo: $(PRODUCT)
	$(BIN)/fitgraph demo --table

# Many tests start a process, which byte code makes a second quicker. More threads of BLAS would only wait for each other.
test: $(TOOLS)
	$(BIN)/python -m compileall -q src
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist worksteal

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The site is build/docs/index.html.
docs: $(TOOLS)
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --jobs 2 --doctree-dir build/doctrees docs build/docs

# Installs the wheel beside the oldest libraries that it allows, and runs the demo and some fits there.
wheel: $(TOOLS)
	$(BIN)/python tools/check_wheel.py

# The whole test suite on those libraries.
oldest: $(TOOLS)
	$(BIN)/python tools/check_wheel.py --tests $(ARGS)

# For example: make bench ARGS="mass --peers jax"
bench: $(TOOLS)
	$(BIN)/python -m benchmarks $(ARGS)

# On a machine with an NVIDIA GPU and CUDA 13.
gpu: $(TOOLS)
	$(PIP) --editable '.[cuda13]'
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks gpu

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11+ is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

$(PRODUCT): pyproject.toml | $(BIN)/pip
	$(PIP) --editable .
	touch $@

$(TOOLS): pyproject.toml | $(BIN)/pip
	$(PIP) --editable '.[dev]'
	touch $@ $(PRODUCT)
