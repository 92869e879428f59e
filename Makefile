PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
READY := .venv/.installed
export PATH := $(BIN):$(PATH)
# The tests start the command hundreds of times, and each start would compile it anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-slow test-cluster test-real lint bench

demo: $(READY)
	"$(BIN)/python" examples/demo.py

test: $(READY)
	"$(BIN)/pytest" -q -n auto --dist worksteal

test-slow: $(READY)
	"$(BIN)/pytest" -q -n auto --dist worksteal -m exhaustive

test-cluster: $(READY)
	scripts/cluster/install
	"$(BIN)/pytest" -q -m cluster

test-real: $(READY)
	scripts/real_model/run

lint: $(READY)
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

bench: $(READY)
	"$(BIN)/python" benchmarks/run.py

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "MewCode needs Python 3.11 or later. Try: make PYTHON=python3.11")'
	test -x "$(BIN)/pip" || $(PYTHON) -m venv .venv
	"$(BIN)/python" -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
