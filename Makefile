# Every target sets up what it needs in .venv. PYTHON must be 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --editable

# Tests that start Slurm, S3 or many processes are marked slow. `make test SELECT=` runs them too.
SELECT ?= not slow

.PHONY: demo test lint bench schema

demo: .venv/.installed
	$(BIN)/wqscale demo

test: .venv/.installed-dev
	$(BIN)/pytest -n 2 --dist loadfile -m "$(SELECT)"

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.installed-bench
	$(BIN)/python -m benchmarks.mapping
	$(BIN)/python -m benchmarks.prediction
	$(BIN)/python -m benchmarks.tuning
	$(BIN)/python -m benchmarks.wide

schema: .venv/.installed
	$(BIN)/python -m wqscale.pipeline.json_schema > docs/pipeline.schema.json

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.installed: pyproject.toml | $(BIN)/uv
	$(INSTALL) .
	touch $@

.venv/.installed-%: pyproject.toml | $(BIN)/uv
	$(INSTALL) ".[$*]"
	touch $@
