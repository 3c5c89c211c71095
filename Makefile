PYTHON ?= python3
VENV ?= .venv
PYTEST_FLAGS ?= -n auto
BIN := $(VENV)/bin

.PHONY: demo jax jit test lint

demo: $(VENV)/.installed
	$(BIN)/eqsat partition examples/workloads/eval_numpy_metrics.mlir --check -o $(VENV)/demo.mlir
	@echo "The split program is in $(VENV)/demo.mlir"

jax: $(VENV)/.installed-jax
	$(BIN)/python examples/callbacks.py

jit: $(VENV)/.installed-tensorflow
	$(BIN)/python examples/jit.py

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest $(PYTEST_FLAGS)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[test,$*]'
	@touch $@
