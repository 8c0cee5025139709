PYTHON ?= python3
BIN := .venv/bin

# A training has glibc keep its large tensors between steps. With these, so do its peers.
benchmark results: export MALLOC_MMAP_THRESHOLD_ ?= 4000000000
benchmark results: export MALLOC_TRIM_THRESHOLD_ ?= 4000000000

.PHONY: demo test test-server lint benchmark results

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

test-server:
	tests/search_server/around $(MAKE) test

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-dev
	$(BIN)/python benchmarks/table.py $(RUNS)

results: .venv/installed-dev
	$(BIN)/python benchmarks/defaults.py $(SETS)

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@
