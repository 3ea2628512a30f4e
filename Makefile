PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-full interop lint api bench

.venv/ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: .venv/ready
	$(BIN)/tailrace demo

test: .venv/ready
	$(BIN)/pytest -q -n auto

# Adds the largest gradients, and every row of the op table in every dtype and every kind of graph.
test-full: .venv/ready
	TAILRACE_OPS=full $(BIN)/pytest -q -n auto

.venv-interop/ready: pyproject.toml
	$(PYTHON) -m venv .venv-interop
	.venv-interop/bin/pip install --quiet --editable . pytest "tensorflow-cpu==2.22.*"
	touch $@

# Compares with TensorFlow itself, which is kept out of the main environment.
interop: .venv-interop/ready
	TF_CPP_MIN_LOG_LEVEL=2 .venv-interop/bin/pytest -q tests/interop

lint: .venv/ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

api:
	$(PYTHON) tools/generate_api.py
