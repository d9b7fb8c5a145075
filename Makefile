PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PYTEST := pytest -q -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test lint docs bench bench-quick release-check test-oldest gpu-check clean

demo: $(VENV)/.has-plot
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-test
	$(BIN)/python -m $(PYTEST)

lint: $(VENV)/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: $(VENV)/.has-docs
	$(BIN)/python -m sphinx -q -W --keep-going -b html docs build/html

# ONLY=cvar or ONLY=cvar.california picks workloads. WRITE=1 puts the tables in docs/performance.md.
bench: $(VENV)/.has-bench
	$(BIN)/python -m asv_benches._report $(ONLY) $(if $(WRITE),--write) $(if $(PATIENCE),--patience $(PATIENCE))

# Every workload once, at tiny sizes and without peers. asv starts a process for each row, so it runs one module.
bench-quick: $(VENV)/.has-dev
	$(BIN)/python -m asv_benches._quick
	$(BIN)/asv machine --yes > /dev/null
	NBOPT_BENCH_QUICK=1 $(BIN)/asv run --python=same --quick --show-stderr --bench ^lattice

release-check: $(VENV)/.has-release
	$(BIN)/python tools/release_check.py

# Every declared lower bound at once. Such old packages use what their own dependencies have since deprecated.
test-oldest: $(VENV)/.has-release
	$(BIN)/uv venv --quiet --clear --python 3.11 build/oldest
	$(BIN)/uv pip install --quiet --python build/oldest --resolution lowest-direct -r pyproject.toml --extra test -e .
	build/oldest/bin/python -m $(PYTEST) -W ignore::DeprecationWarning

# For a machine with a card. It installs nothing, since those are often offline.
gpu-check:
	$(PYTHON) -m tools.gpu_check $(ONLY)

clean:
	rm -rf build .asv docs/gallery docs/generated

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@ $(if $(filter dev,$*),$(addprefix $(VENV)/.has-,test docs plot))
