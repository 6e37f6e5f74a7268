VERSION := $(file < .python-version)
PYTHON ?= python$(VERSION)
CORES ?= all
STUDY ?= config.yaml
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: run test lint format install check-package check-slurm check-conda check-full-disk check-gpu

run: $(INSTALLED)
	$(BIN)/dygbench run $(STUDY) --cores $(CORES)

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/snakefmt --check Snakefile workflow
	$(BIN)/snakemake --lint

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/snakefmt Snakefile workflow

# Too slow for `make test`, or in need of root or of other programs: see docs/clusters.md.
check-package check-conda check-full-disk: check-%: $(INSTALLED)
	$(BIN)/pytest tests/deployment/check_$(subst -,_,$*).py

check-slurm: $(INSTALLED)
	tests/deployment/with_slurm.sh $(BIN)/pytest tests/deployment/check_slurm.py

# Needs a GPU, and the benchmarks' data sets in $DYGBENCH_DATA or data/: see docs/gpu.md.
check-gpu: $(INSTALLED)
	$(BIN)/python -c 'import torch; print(torch.cuda.get_device_name())'
	$(BIN)/python -m pip install --quiet --no-deps -r envs/requirements-peer.txt
	$(BIN)/pytest tests/gpu
	$(BIN)/python benchmarks/gpu_study.py
	$(BIN)/python benchmarks/gpu.py
	$(BIN)/python benchmarks/gpu.py --further
	$(BIN)/python benchmarks/projection.py --device cuda

install: $(INSTALLED)

$(INSTALLED): .python-version pyproject.toml envs/requirements.txt envs/requirements-dev.txt
	@$(PYTHON) --version | grep -qF ' $(VERSION).' || { echo 'Give PYTHON=<a Python $(VERSION)>.'; exit 1; }
	test -x $(BIN)/python$(VERSION) || $(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet -r envs/requirements.txt -r envs/requirements-dev.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@
