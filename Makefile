PYTHON ?= python3
VENV ?= .venv
PORT ?= 8000
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

.PHONY: demo test test-postgres lint bench

demo: $(VENV)/.has-server
	$(BIN)/python manage.py demo --port $(PORT)

# On SQLite, or on the PostgreSQL that DATABASE_URL names. ARGS goes to pytest.
test: $(VENV)/.has-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(ARGS)

# The same tests on a throwaway PostgreSQL cluster.
test-postgres: $(VENV)/.has-test
	$(BIN)/python -m tests.support.postgres $(MAKE) test

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/python manage.py makemigrations --check --dry-run

bench: $(VENV)/.has-test
	$(BIN)/python -m tests.benchmarks $(ARGS)

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Foldline needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-server: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing dependencies into $(VENV) ..."
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing $* dependencies into $(VENV) ..."
	@$(INSTALL) --editable '.[$*]'
	@touch $@ $(VENV)/.has-server
