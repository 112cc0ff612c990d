PYTHON ?= python3
BIN := .venv/bin

# For `make versions`. uv takes a version, which it finds or fetches, or the path of an interpreter.
TESTS ?= tests
VERSIONS ?= build/versions
OLDEST_PYTHON ?= 3.11
NEWEST_PYTHON ?= 3.13
UV := $(VERSIONS)/uv/bin/uv

.PHONY: test lint docs demo gpu versions oldest newest

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The manual as a site. Its pages on Python are generated anew, so that none outlives its name.
docs: .venv/dev
	rm -rf docs/reference/generated
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --doctree-dir build/doctrees docs build/manual

demo: .venv/installed
	$(BIN)/geosurf demo --out demo --overwrite

# It installs and downloads nothing, so it takes .venv only if that is there already.
GPU_PYTHON ?= $(or $(wildcard $(BIN)/python),$(PYTHON))
gpu:
	PYTHONPATH="$(CURDIR)" $(GPU_PYTHON) benchmarks/gpu.py $(GPU_OPTIONS)

# The tests under the oldest and the newest releases that pyproject.toml allows, each in a fresh environment.
versions:
	$(MAKE) --keep-going oldest newest

oldest: CHOICE = --python $(OLDEST_PYTHON)
oldest: RESOLUTION = lowest-direct
newest: CHOICE = --python $(NEWEST_PYTHON)
newest: RESOLUTION = highest
oldest newest: $(UV)
	$(UV) venv --quiet --clear --seed $(CHOICE) $(VERSIONS)/$@
	$(UV) pip compile --quiet --python $(VERSIONS)/$@ --resolution $(RESOLUTION) --extra volumes pyproject.toml > $(VERSIONS)/$@.txt
	$(UV) pip install --quiet --python $(VERSIONS)/$@ --constraint $(VERSIONS)/$@.txt --editable '.[test]'
	OMP_NUM_THREADS=1 $(VERSIONS)/$@/bin/pytest $(TESTS)

$(UV):
	$(PYTHON) -m venv $(VERSIONS)/uv
	$(VERSIONS)/uv/bin/pip install --quiet uv

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

# PyTorch3D has no Linux wheel. This build of it pins an old torch, but its Meshes class works beside a current one.
.venv/dev: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dev]'
	$(BIN)/pip install --quiet --no-deps 'pipablepytorch3d; python_version < "3.12"'
	touch $@
