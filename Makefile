PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
# Benchmarks on real data run when this names the folder described in docs/benchmarks.md.
DATA ?=
WITH_DATA = $(if $(DATA),--data "$(DATA)")

.PHONY: demo test lint bench accuracy reproduce

demo: $(VENV)/.core
	$(BIN)/qiskit-autoqml demo
	@echo "To put that command on your path: source $(BIN)/activate"

test: $(VENV)/.test
	$(BIN)/pytest -n 2 --dist loadfile

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/.bench
	for name in exact_kernel wide search features commands tables loading quantum_rows scale; do $(BIN)/python benchmarks/$$name.py $(WITH_DATA) || exit; done

accuracy: $(VENV)/.bench
	for name in accuracy fit_time colour discovery kernel_tutorial eqc hardware; do $(BIN)/python benchmarks/$$name.py $(WITH_DATA) || exit; done

reproduce: $(VENV)/.test
	$(BIN)/python benchmarks/reproduce.py $(WITH_DATA)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e .
	touch $@

$(VENV)/.test $(VENV)/.bench: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet -e ".[$*]"
	touch $@
