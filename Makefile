# Debian builds its Python with profile-guided optimisation. One from pyenv lacks that, and takes a quarter longer.
PYTHON ?= $(shell /usr/bin/python3.11 -c 'import ensurepip' 2>/dev/null && echo /usr/bin/python3.11 || echo python3)
VENV ?= .venv
PORT ?= 8000
WORKERS ?= 3
FRAMEWORKS := $(VENV)-frameworks
HOSTS := $(VENV)-hosts
NODES := $(VENV)-nodes
TYPESCRIPT := client/typescript
# With Node's small default for new objects, these tools spend much of their time collecting garbage.
IN_TYPESCRIPT := cd $(TYPESCRIPT) && export PATH="$(abspath $(NODES))/22/bin:$$PATH" NODE_OPTIONS=--max-semi-space-size=128 &&
NPM_INSTALL := npm install --legacy-peer-deps --ignore-scripts --no-audit --no-fund
ONLY_LOOPBACK := unshare --map-root-user --net sh -c 'ip link set lo up && exec "$$@"' -
# docs/gates.md names these versions.
HOST_PACKAGES := @openai/codex@0.177.3 @google/gemini-cli@0.72.0
POWERSHELL := powershell=7.6.6
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# $(call install,ENVIRONMENT,ARGUMENTS). uv is far quicker, but only pip may be set up to reach an index.
install = $(BIN)/uv pip install --quiet --python $(1) $(2) || $(BIN)/python -m pip --python $(1) install --quiet $(2)
PYTEST := $(BIN)/python -m pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder
# These start many processes. `make test SLOW=` leaves nothing out.
SLOW := tests/browser tests/client tests/deploy tests/faults tests/view

# The tests start hundreds of processes, and without bytecode each would compile the project again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-all test-postgres test-install test-lowest test-frameworks test-typescript test-claude test-hosts lint typescript bench environments

demo: $(VENV)/.has-server
	$(BIN)/python manage.py demo --port $(PORT)

# On SQLite, or on the PostgreSQL that DATABASE_URL names. ARGS goes to pytest.
test: $(VENV)/.has-test
	$(PYTEST) $(addprefix --ignore=,$(SLOW)) $(ARGS)

test-slow: $(VENV)/.has-test
	$(PYTEST) $(SLOW) $(ARGS)

test-all: $(VENV)/.has-test
	$(PYTEST) $(ARGS)

# On a throwaway PostgreSQL cluster.
test-postgres: $(VENV)/.has-test
	$(BIN)/python -m tests.support.postgres --no-fsync $(MAKE) test-all

# The wheel, the last commit by its git URL and the tutorial, each installed and started outside the checkout.
test-install: $(VENV)/.has-test
	$(BIN)/python -m pytest -m install tests/install/test_install.py tests/client/test_tutorial.py

# The server on the lowest version that pyproject.toml allows of each dependency, in an environment of its own.
test-lowest: $(VENV)/.has-test
	$(BIN)/python -m pytest -m install tests/install/test_lowest_versions.py

# The client's adapters against the real agent frameworks, which get an environment of their own.
test-frameworks: $(VENV)/.has-server $(FRAMEWORKS)/.has-frameworks
	cd client && $(abspath $(FRAMEWORKS))/bin/mypy
	cd client && FOLDLINE_BIN=$(abspath $(BIN))/foldline $(abspath $(FRAMEWORKS))/bin/python -m pytest $(ARGS)

# The TypeScript client: types, lint, its own tests and its half of the scenarios. Needs micromamba, for Node 20 and 22.
test-typescript: $(VENV)/.has-test $(NODES)/.has-packages
	$(IN_TYPESCRIPT) rm -rf build && node_modules/.bin/tsc --strict --project tsconfig.check.json
	@diff -rq $(TYPESCRIPT)/build/src $(TYPESCRIPT)/dist || { echo "dist is out of date: run make typescript."; exit 1; }
	$(IN_TYPESCRIPT) node --no-opt node_modules/.bin/eslint --max-warnings 0 .
	FOLDLINE_NODES=$(abspath $(NODES)) $(BIN)/python -m pytest -m install -k 'not real_claude' \
		tests/client/test_scenarios.py tests/client/test_typescript.py $(ARGS)

# Its helper on the real Claude Agent SDK, whose program takes 330 MB, in a network namespace that has only loopback.
test-claude: $(VENV)/.has-test $(NODES)/.has-packages
	$(IN_TYPESCRIPT) rm -rf node_modules/@anthropic-ai/claude-agent-sdk && $(NPM_INSTALL)
	FOLDLINE_NODES=$(abspath $(NODES)) $(ONLY_LOOPBACK) \
		$(BIN)/python -m pytest -m install -k real_claude tests/client/test_typescript.py $(ARGS)

# dist is committed, since npm installs no compiler for a package that comes from a path.
typescript: $(NODES)/.has-packages
	$(IN_TYPESCRIPT) rm -rf dist && node_modules/.bin/tsc

# The hooks on the real Codex and Gemini CLI, in a network namespace that has only loopback. Needs Linux, npm and micromamba.
test-hosts: $(VENV)/.has-test $(HOSTS)/.has-hosts
	FOLDLINE_HOSTS=$(abspath $(HOSTS)) $(ONLY_LOOPBACK) $(BIN)/python -m pytest -m install tests/hosts $(ARGS)

lint: $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	$(BIN)/python manage.py makemigrations --check --dry-run

bench: $(VENV)/.has-test
	$(BIN)/python -m tests.benchmarks $(ARGS)

# All that the checks need, so that they can then run side by side.
environments: $(VENV)/.has-all $(FRAMEWORKS)/.has-frameworks $(NODES)/.has-packages

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Foldline needs Python 3.11 or later: set PYTHON.")'
	$(PYTHON) -m venv $(VENV)

$(BIN)/uv: | $(BIN)/python
	@$(INSTALL) uv

$(VENV)/.has-server: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing dependencies into $(VENV) ..."
	@$(INSTALL) --editable .
	@touch $@

$(VENV)/.has-all: pyproject.toml constraints.txt | $(BIN)/uv
	$(call install,$(VENV),--constraint constraints.txt --editable '.[test]' --editable '.[lint]')
	@touch $@ $(VENV)/.has-server $(VENV)/.has-test $(VENV)/.has-lint

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing $* dependencies into $(VENV) ..."
	@$(call install,$(VENV),--constraint constraints.txt --editable '.[$*]')
	@touch $@ $(VENV)/.has-server

$(FRAMEWORKS)/.has-frameworks: client/pyproject.toml client/constraints.txt | $(BIN)/uv
	$(PYTHON) -m venv --without-pip $(FRAMEWORKS)
	$(call install,$(FRAMEWORKS),--constraint client/constraints.txt --editable './client[test]')
	@touch $@

$(NODES)/.has-nodes:
	for version in 20 22; do \
		micromamba create --yes --quiet --prefix $(abspath $(NODES))/$$version --channel conda-forge nodejs=$$version || exit; \
	done
	@touch $@

$(NODES)/.has-packages: $(TYPESCRIPT)/package.json $(NODES)/.has-nodes
	$(IN_TYPESCRIPT) $(NPM_INSTALL) --omit=optional
	@touch $@

$(HOSTS)/.has-hosts: Makefile
	rm -rf $(HOSTS)
	npm install --prefix $(HOSTS) --no-save --no-package-lock --no-audit --no-fund --ignore-scripts $(HOST_PACKAGES)
	micromamba create --yes --quiet --prefix $(abspath $(HOSTS))/powershell --channel conda-forge $(POWERSHELL)
	@touch $@
