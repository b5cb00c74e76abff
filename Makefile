PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PY := $(BIN)/python
NBVAL := --nbval-lax --nbval-current-env --nbval-cell-timeout=600
QUICK := not slow and not install and not browser and not scheduled

.PHONY: lab hub test test-more test-scheduled test-gpu lint notebooks site

lab: .venv/base  ## open the workbook
	@$(PY) -m trtlab install --no-retry $(INSTALL) || test $$? = 1  # 1: the lab opens with recordings
	$(PY) -m trtlab start $(ARGS)

hub: | $(PY)  ## install JupyterHub and its proxy, for a class on one server
	$(PY) -m pip install -q -e ".[hub]"
	npm install --global --prefix .venv configurable-http-proxy@5

test: .venv/dev  ## every lesson under nbval, and the unit tests; needs no GPU and no network
	HF_HUB_OFFLINE=1 $(PY) -m pytest -q -n 2 --dist loadfile $(NBVAL) notebooks tests -m "$(QUICK)"

test-more: .venv/dev  ## the lessons' downloads, one lesson for each install route, the site, and Chromium
	$(PY) -m pytest -q -n 2 --dist loadfile -m "(slow or install or browser) and not scheduled"

test-scheduled: .venv/dev  ## each cell twice, the mutants, the released notebooks, and the slowest installs
	$(PY) -m pytest -q -n 2 --dist loadfile -m scheduled

# GPU_PACKAGES names a TensorRT to install in place of the usual one. Empty, it installs nothing.
FILL_GAPS := $(GPU_PACKAGES)$(filter undefined,$(origin GPU_PACKAGES))
test-gpu: .venv/dev  ## the same as test, but a cell that would be replayed fails
	@nvidia-smi -L || { echo "This needs an NVIDIA GPU and its driver. Without one, run make test." >&2; exit 1; }
	rm -rf build/failed
	$(if $(GPU_PACKAGES),$(PY) -m pip install -q $(GPU_PACKAGES))
	$(if $(FILL_GAPS),$(PY) -m trtlab install)
	TRTLAB_REQUIRE=all $(PY) -m trtlab doctor
	TRTLAB_REQUIRE=all env -u TRTLAB_CACHE $(PY) -m pytest -q -n auto --dist loadfile \
	    $(NBVAL) notebooks tests -m "$(QUICK)" --junitxml=build/junit.xml $(ARGS)

lint: .venv/dev
	$(PY) -m ruff check .
	$(PY) -m ruff format --check .
	$(PY) -m mypy
	$(BIN)/lint-imports

notebooks: .venv/dev  ## notebooks and recordings, from notebooks/src and the run folders in RUNS
	$(PY) -m scripts.notebooks $(RUNS)

site: .venv/dev  ## the lessons and docs as a static site, in build/site
	rm -rf build/site
	$(PY) -m scripts.site

$(PY):
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(PY)
	$(PY) -m pip install -e ".[lab]"
	@touch $@

.venv/dev: pyproject.toml | $(PY)
	$(PY) -m pip install -q -e ".[dev]"
	@touch $@ .venv/base
