PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs verify verify-gpu

demo: .venv/installed
	$(BIN)/reidbench run --method thermalgan --protocol multi-shot

# One worker for each core, and one thread for each worker.
test: .venv/installed
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 8 --dist worksteal

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual and the leaderboards as a site: open site/index.html.
docs: .venv/installed
	$(BIN)/python docs/_site/build.py

# Full-size runs and accuracy targets. From an empty cache they train every method.
verify: .venv/installed
	$(BIN)/pytest -m verify

# Every CUDA path against the CPU, with a report to paste into an issue.
verify-gpu: .venv/installed
	@$(BIN)/python benchmarks/verify_gpu.py

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable ".[dev]"
	touch $@
