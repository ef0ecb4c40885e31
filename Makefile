# Each target installs or rebuilds what it needs first. docs/development/contributing.md has the details.

BIN := .venv/bin
# The tests start Python hundreds of times, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(CURDIR)/$(BIN):$(PATH)

PYTHON_PACKAGES := .venv/.installed
TORCH := .venv/.torch
LIBRARIES := .venv/.libraries
NEWER := .venv/newer
NODE_PACKAGES := node_modules/.package-lock.json
PANEL_FOLDER := src/dask_offload/labextension
PANEL := $(PANEL_FOLDER)/static/style.js
PANEL_LINK := .venv/share/jupyter/labextensions/dask-offload
# With the folders, so that removing a file counts as a change.
PANEL_SOURCES := $(shell find labextension/src labextension/style labextension/schema)

# More processes than cores, because most tests wait for Slurm rather than compute.
PYTEST_ARGS ?= -n 4 --dist loadgroup
QUICK_ARGS ?= -n 2 --dist loadgroup
# The tests' own PyTorch has no CUDA, so `test-gpu` has an environment to itself.
GPU_VENV := .venv/gpu
DEVICE_TESTS := tests/cells/test_devices.py tests/cells/test_device_choices.py \
	tests/cells/test_differential.py tests/notebook/test_on_a_device.py

.PHONY: help lab test test-quick test-python test-panel test-ui test-newer test-workflows test-gpu lint generate format docs screenshots dist install system
.DELETE_ON_ERROR:
.NOTPARALLEL:

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "make %-14s %s\n", $$1, $$2 }' Makefile

lab: install ## Open JupyterLab on the example notebook
	$(BIN)/jupyter lab $(if $(filter 0,$(shell id -u)),--allow-root) $(LAB_ARGS) examples/getting-started.ipynb

test: test-python test-panel test-ui ## Run every test that any Linux machine can

test-quick: $(LIBRARIES) $(PYTHON_PACKAGES) test-panel ## Run the tests that start no cluster, server or browser
	$(BIN)/pytest -m "not slow" $(QUICK_ARGS)

test-python: system install $(LIBRARIES) ## Run pytest
	$(BIN)/pytest $(PYTEST_ARGS)

# A process for each file would take three times as long.
test-panel: $(NODE_PACKAGES) ## Run the panel's unit tests
	npm test -- --no-isolate

test-ui: system install ## Drive the panel in Chromium
	npm run test:ui

test-workflows: system install $(LIBRARIES) ## Train with real libraries, offloaded and not
	$(BIN)/pytest tests/workflows -n 2 $(WORKFLOW_ARGS)

test-newer: system $(NEWER)/.installed ## Run a cluster on Slurm 24.11 and conda-forge's Python
	PATH="$(CURDIR)/$(NEWER)/bin:$$PATH" $(NEWER)/conda/bin/python -m pytest tests/newer

test-gpu: ## Run the tests of devices on a real NVIDIA GPU
	@nvidia-smi -L || { echo "This needs a machine with an NVIDIA GPU and its driver." >&2; exit 1; }
	$(MAKE) $(GPU_VENV)/.installed
	$(GPU_VENV)/bin/pytest tests/gpu
	TEST_DEVICE=cuda $(GPU_VENV)/bin/pytest $(DEVICE_TESTS)

lint: $(PYTHON_PACKAGES) $(NODE_PACKAGES) ## Run the linters and the type checkers
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/python scripts/generate.py --check
	npm run lint
	npm run typecheck

generate: $(PYTHON_PACKAGES) $(NODE_PACKAGES) ## Rewrite the panel's types, the CLI's flags and docs/reference/ from the source
	$(BIN)/python scripts/generate.py

format: $(PYTHON_PACKAGES) $(NODE_PACKAGES) ## Format the code and sort its imports
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format
	npm run format

docs: $(PYTHON_PACKAGES) ## Build the manual into dist/manual/
	$(BIN)/mkdocs build

screenshots: system install $(TORCH) ## Retake the pictures in the docs
	npm run screenshots

dist: install ## Build the sdist and the wheel into dist/
	SKIP_JUPYTER_BUILDER=1 $(BIN)/python -m build --installer uv

install: $(PYTHON_PACKAGES) $(PANEL) ## Set up .venv and build the panel

system:
	@scripts/install-system-packages

$(BIN)/uv:
	scripts/create-venv

# The install copies the panel, which a link then replaces so that rebuilds show. The old link
# goes first, or the uninstall would delete the panel's files through it.
$(PYTHON_PACKAGES): pyproject.toml $(wildcard jupyter-config/*/*) | $(BIN)/uv
	rm -rf $(PANEL_LINK)
	mkdir -p $(PANEL_FOLDER)
	SKIP_JUPYTER_BUILDER=1 $(BIN)/uv pip install --quiet --python $(BIN)/python \
		--compile-bytecode --reinstall-package dask-offload --editable . --group dev
	rm -rf $(PANEL_LINK)
	ln -s ../../../../$(PANEL_FOLDER) $(PANEL_LINK)
	touch $@

$(TORCH): scripts/install-torch | $(PYTHON_PACKAGES)
	scripts/install-torch
	touch $@

$(LIBRARIES): pyproject.toml $(TORCH)
	$(BIN)/uv pip install --quiet --python $(BIN)/python --group libraries
	touch $@

$(NEWER)/.installed: scripts/install-newer | $(PYTHON_PACKAGES)
	scripts/install-newer $(NEWER) $(BIN)/python
	touch $@

$(GPU_VENV)/.installed: pyproject.toml | $(BIN)/uv
	mkdir -p $(PANEL_FOLDER)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python $(GPU_VENV)
	SKIP_JUPYTER_BUILDER=1 $(BIN)/uv pip install --python $(GPU_VENV)/bin/python \
		--editable . --group dev --group libraries torch nvidia-ml-py
	touch $@

$(NODE_PACKAGES): package-lock.json
	@command -v npm >/dev/null || \
		{ echo "Building the panel needs Node.js (20.19, 22.13 or newer) with npm on PATH." >&2; exit 1; }
	npm ci --include=dev --no-audit --no-fund

$(PANEL): $(PANEL_SOURCES) package.json $(wildcard tsconfig*.json) $(NODE_PACKAGES) | $(PYTHON_PACKAGES)
	npm run build
