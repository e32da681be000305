PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test lint generated

demo: $(INSTALLED)
	$(BIN)/mwp demo

test: $(INSTALLED)
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

generated: $(INSTALLED)
	$(BIN)/python tests/generate.py
	$(BIN)/python docs/render.py

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	@echo "Installing mwp-harness, PyTorch and the test tools into .venv."
	@echo "On Linux, PyTorch comes with CUDA, which is several gigabytes."
	$(BIN)/pip install --no-compile --editable ".[dev]"
	touch $@
