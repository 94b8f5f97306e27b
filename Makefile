PYTHON ?= python3
VENV ?= .venv
DATA ?= ../shared/data
BIN := $(VENV)/bin

.PHONY: demo test endurance lint starter bench accuracy

demo: $(VENV)/.demo
	$(BIN)/trapline demo

test: $(VENV)/.dev
	scripts/install-programs
	TRAPLINE_DATA=$(abspath $(DATA)) $(BIN)/pytest -q --numprocesses 3

endurance: $(VENV)/.dev
	scripts/install-programs
	$(BIN)/pytest -q -m endurance -rP

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

starter: $(VENV)/.dev
	$(BIN)/python -m trapline_trainer.starter $(DATA)

bench: $(VENV)/.demo
	$(BIN)/python benchmarks/speed.py $(DATA)/sd-cards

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
