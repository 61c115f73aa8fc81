PYTHON ?= python3
BIN := .venv/bin
# The tests start Python hundreds of times, and compiling torch anew takes seconds each time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-models test-service lint setup lock

demo: setup  ## a made-up shop, trained and served
	$(BIN)/nextedge demo

test: setup
	$(MAKE) --no-print-directory -j2 test-models test-service

test-models: setup  ## with kernels that check each index
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest -p no:cacheprovider tests/models

test-service: setup  ## all other tests, with the kernels that users run. Those are compiled once, and not by each worker
	$(BIN)/python -c 'from nextedge.service.engine.warmup import compile_kernels; compile_kernels()'
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile --ignore tests/models

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p .check && ln -sfn .. .check/nextedge
	cd .check && ../$(BIN)/mypy --config-file ../pyproject.toml -p nextedge.models -p nextedge.service -p nextedge.storage
	$(BIN)/mypy clients/python/nextedge_client scripts
	cd .check && PYTHONPATH=. ../$(BIN)/lint-imports ../pyproject.toml --no-cache

setup: .venv/installed

.venv/installed: requirements.lock pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python scripts/install_torch.py --quiet --no-compile
	$(BIN)/pip install --quiet --no-compile -r requirements.lock
	$(BIN)/pip install --quiet --no-deps -e . -e clients/python
	touch $@

lock:  ## pin afresh what pyproject.toml allows; torch keeps its pin
	rm -rf build/lock && $(PYTHON) -m venv build/lock
	build/lock/bin/python scripts/install_torch.py --quiet
	build/lock/bin/pip install --quiet "$$(grep '^torch==' requirements.lock)" '.[dev]'
	build/lock/bin/pip freeze --exclude nextedge | sed 's/+cpu$$//' | grep -Ev '^(nvidia|cuda|triton)' > requirements.lock
