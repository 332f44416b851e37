# Every target sets up what it needs. Pass options on with ARGS, as in: make test ARGS='-k json'

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

# Without bytecode, each of the many starts in a test or a benchmark would compile the source.
unexport PYTHONDONTWRITEBYTECODE

# Each worker starts its own servers, so more than a few only adds start-up time. A module's
# tests stay on one worker, so that its fixtures are made once.
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadscope --durations 10

.PHONY: demo test test-all chaos lint bench constraints

demo: $(INSTALLED)
	$(BIN)/python -m binhouse demo $(ARGS)

test: $(INSTALLED)
	$(PYTEST) -m 'not long' $(ARGS)

test-all: $(INSTALLED)
	$(PYTEST) $(ARGS)

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

# Pin the newest versions that pyproject.toml allows.
constraints:
	$(PYTHON) -m venv --clear build/newest
	build/newest/bin/pip install --quiet --editable '.[dev]'
	echo '# The versions that the Makefile installs. To renew them: make constraints' > constraints.txt
	build/newest/bin/pip freeze --exclude-editable >> constraints.txt

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo 'Python 3.11 or later is needed. Name it: make PYTHON=python3.12'; exit 1; }
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt --editable '.[dev]'
	touch $@
