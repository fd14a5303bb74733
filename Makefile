PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --disable-pip-version-check --editable
INSTALLED := .venv/.installed
READY := .venv/.ready

.PHONY: run test lint bench stress live

## Your last 30 days, or a sample where there are no logs.
run: $(INSTALLED)
	@if [ -n "$$($(BIN)/agentcode-usage report --by harness --csv | sed 1d)" ]; \
	then $(BIN)/agentcode-usage; else $(BIN)/agentcode-usage --demo; fi

## `make test COVERAGE=1` also prints the lines that no test ran, and takes longer.
## Each file stays in one process, so that its browser, servers and heavy imports are paid for once.
test: $(READY)
	$(BIN)/pytest -q -n auto --dist loadfile -rs $(if $(COVERAGE),--cov)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

## Beside the peers, on generated histories. `make bench CASES=first` runs one case.
bench: $(READY)
	$(BIN)/python -m benchmarks $(CASES)

stress: $(READY)
	$(BIN)/python -m benchmarks.stress

## The real agent programs against a mock model. Installs them under .live, and needs npm.
live: $(READY)
	$(BIN)/python -m live.install
	$(BIN)/pytest -q live

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	@touch $@

$(READY): $(INSTALLED)
	$(INSTALL) '.[dev]'
	@touch $@
