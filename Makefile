PYTHON ?= python3
BIN := .venv/bin

# gen has glibc keep large tensors between training steps. With these, so do the baselines.
results: export MALLOC_MMAP_THRESHOLD_ ?= 4000000000
results: export MALLOC_TRIM_THRESHOLD_ ?= 4000000000
# The published table is for one core.
results: export OMP_NUM_THREADS ?= 1

.PHONY: demo test quick test-server test-label-studio lint reference results

demo: .venv/installed
	$(BIN)/python examples/demo.py

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

quick: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile -m "not slow"

test-server:
	tests/search_server/around $(MAKE) test

test-label-studio: .venv/installed-dev .venv/label-studio/installed
	GEN_TEST_LABEL_STUDIO=.venv/label-studio $(BIN)/pytest tests/gen/serving/test_real_label_studio.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

reference: .venv/installed
	$(BIN)/python docs/generate_reference.py

results: .venv/installed-baselines
	$(BIN)/python benchmarks/results.py $(SETS)
	$(BIN)/python benchmarks/score_chart.py

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt -e .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

.venv/installed-baselines: .venv/installed-dev
	$(BIN)/pip install --quiet -c constraints.txt -e '.[baselines]'
	touch $@

# Label Studio needs other versions of some libraries, so it has an environment of its own.
.venv/label-studio/installed:
	$(PYTHON) -m venv .venv/label-studio
	.venv/label-studio/bin/pip install --quiet label-studio==1.23.2
	touch $@
