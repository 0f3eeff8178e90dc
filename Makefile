PYTHON ?= python3
PYTHONS ?= python3.11 python3.13
BIN := .venv/bin

.PHONY: demo test lint check-install

demo: .venv/installed
	$(BIN)/coterie demo

test: .venv/installed-dev
	$(BIN)/pytest -q -n auto

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs the last commit with each of PYTHONS, outside the checkout, and runs the demo.
check-install: .venv/installed-dev
	COTERIE_PYTHONS="$(PYTHONS)" $(BIN)/pytest -q tests/test_install.py

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e ".[dev]"
	touch $@ .venv/installed
