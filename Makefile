PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraints constraints.txt

.PHONY: demo test drills lint benchmarks constraints

demo: .venv/product
	$(BIN)/snapshot-assets demo

test: .venv/tools
	$(BIN)/pytest --numprocesses 2 --dist worksteal

drills: .venv/tools
	$(BIN)/pytest -m drill --numprocesses 2 --dist worksteal

lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/tools
	$(BIN)/python -m benchmarks $(BENCHMARK_FLAGS)

constraints: $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --all-extras --no-annotate --no-header --python-version 3.11 \
		--output-file constraints.txt pyproject.toml

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/product: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable .
	$(BIN)/python -m compileall -q snapshot_assets
	touch $@

.venv/tools: .venv/product
	$(INSTALL) --editable '.[dev,cluster]'
	touch $@
