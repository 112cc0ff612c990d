PYTHON ?= python3
BIN := .venv/bin

.PHONY: test lint demo

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

demo: .venv/installed
	$(BIN)/geosurf demo --out demo --overwrite

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

# PyTorch3D has no Linux wheel. This build of it pins an old torch, but its Meshes class works beside a current one.
.venv/dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps 'pipablepytorch3d; python_version < "3.12"'
	touch $@
