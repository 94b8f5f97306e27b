PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
BIN := $(VENV)/bin
# Packages are compiled on first use. If that is not kept, each test's process does it again.
unexport PYTHONDONTWRITEBYTECODE
# More workers than cores, since many tests wait on a broker or a clock.
SIDE_BY_SIDE := --numprocesses 4 --dist loadfile

.PHONY: demo test endurance fleet-drill lint starter bench accuracy

demo: $(VENV)/.demo
	$(BIN)/trapline demo

test: $(VENV)/.dev
	scripts/install-programs
	TRAPLINE_DATA=$(abspath $(DATA)) OMP_NUM_THREADS=1 $(BIN)/pytest -q $(SIDE_BY_SIDE)

endurance: $(VENV)/.dev
	scripts/install-programs
	$(BIN)/pytest -q -m endurance -rP

fleet-drill: $(VENV)/.dev
	scripts/install-programs
	$(BIN)/pytest -s -q tests/deploy/test_drill.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

starter: $(VENV)/.dev
	$(BIN)/python -m trapline_trainer.starter $(DATA)

bench: $(VENV)/.dev
	$(BIN)/python benchmarks/speed.py $(DATA)

accuracy: $(VENV)/.dev
	$(BIN)/python benchmarks/accuracy.py $(DATA)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --upgrade pip

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[station]"
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --no-compile --editable ".[all,test,station-checks,nvidia-checks,lint]"
	touch $@
