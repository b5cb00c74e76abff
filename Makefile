PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PY := $(BIN)/python
NBVAL := --nbval-lax --nbval-current-env --nbval-cell-timeout=600

.PHONY: lab test test-more test-gpu lint notebooks

lab: .venv/base  ## open the workbook
	@$(PY) scripts/add_gpu_extra.py
	$(PY) -m trtlab start $(ARGS)

test: .venv/dev  ## every lesson under nbval, and the unit tests; needs no GPU
	$(PY) -m pytest -q $(NBVAL) notebooks tests -m "not slow and not install and not browser"

test-more: .venv/dev  ## cells run twice, installs outside the checkout, and Chromium
	$(PY) -m pytest -q -m "slow or install or browser"

GPU_PACKAGES ?= -e ".[gpu]"
test-gpu: .venv/dev  ## the same as test, but a cell that would be replayed fails
	@nvidia-smi -L || { echo "This needs an NVIDIA GPU and its driver. Without one, run make test." >&2; exit 1; }
	$(if $(GPU_PACKAGES),$(PY) -m pip install -q $(GPU_PACKAGES))
	TRTLAB_REQUIRE=all $(PY) -m trtlab doctor
	TRTLAB_REQUIRE=all env -u TRTLAB_CACHE $(PY) -m pytest -q $(NBVAL) notebooks tests \
	    -m "not slow and not install and not browser" --junitxml=build/junit.xml $(ARGS)

lint: .venv/dev
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(BIN)/lint-imports

notebooks: .venv/dev  ## notebooks and recordings, from notebooks/src and the run folders in RUNS
	$(PY) -m scripts.notebooks $(RUNS)

$(PY):
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(PY)
	$(PY) -m pip install -e .
	@touch $@

.venv/dev: pyproject.toml | $(PY)
	$(PY) -m pip install -q -e ".[dev]"
	@touch $@ .venv/base
