PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
READY := .venv/.ready
# Two processes of one thread each. More would need more memory than a laptop has.
PYTEST := PATH="$(CURDIR)/$(BIN):$$PATH" OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

.PHONY: demo test lint quick fuzz lab figures bench

demo: $(INSTALLED)
	$(BIN)/peria demo

test: lint
	$(PYTEST)
	$(PYTEST) --nbmake --nbmake-timeout=900 notebooks

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The tests that need no models, servers or trainings.
quick: $(READY)
	$(PYTEST) -m "not model and not slow"

FUZZ_SECONDS ?= 600
fuzz: $(READY)
	PERIA_FUZZ_SECONDS=$(FUZZ_SECONDS) $(BIN)/pytest tests/test_fuzz.py

lab: $(INSTALLED)
	$(BIN)/peria lab

figures: $(INSTALLED)
	$(BIN)/peria figures

# Set VLLM_PYTHON to a Python that has vLLM, and BENCH_TASKS for a smaller workload; see docs/speed.md.
bench: $(READY)
	$(BIN)/python -m benchmarks.speed $(if $(VLLM_PYTHON),--vllm-python $(VLLM_PYTHON))

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "peria needs Python 3.11 or later; run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable .
	touch $@

# The developers' tools, which only the tests and benchmarks need.
$(READY): $(INSTALLED)
	$(BIN)/python -m pip install --editable '.[dev]'
	touch $@
