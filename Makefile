PYTHON ?= python3
BIN := .venv/bin
# pip compiles what it installs, but not a checkout, and Python may be told not to cache it.
COMPILE := $(BIN)/python -m compileall -q -x shipped referee chain harnesses prereg reports canonical aliases

.PHONY: demo test lint bench pins

demo: .venv/.product
	$(BIN)/referee demo

test: .venv/.dev
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# An estimated hour, on a machine that does nothing else.
bench: .venv/.dev
	for name in recording playing real_swaps recorded_scores simulation routes books window shared shared_crash proofs sweep commands workers site history strangers; do $(BIN)/python -m tests.bench.$$name || exit; done

# Needs uv. A requirements file, unlike a lock file, names no download address.
pins:
	uv pip compile -q --universal --python-version 3.11 --no-header --no-annotate \
		--extra temporal --extra dev pyproject.toml -o requirements.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed")'
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c requirements.txt -e .
	$(COMPILE)
	touch $@

.venv/.dev: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c requirements.txt -e '.[dev,temporal]'
	$(COMPILE)
	touch $@ .venv/.product
