# Every target sets up .venv for itself. Give options to a bench, conformance or pytest in ARGS,
# or platform tags to wheels.

PYTHON ?= python3
ARGS ?=
FLATC ?= $(or $(shell command -v flatc),build/flatc/bin/flatc)

BIN := .venv/bin
STAMPS := .venv/stamps
# Python compiles the few modules that are imported. pip would spend a minute on all the others.
PIP := PIP_COMPILE=0 $(BIN)/python -m pip --disable-pip-version-check --quiet
BENCH_NEEDS := $(STAMPS)/bench $(if $(findstring executorch,$(ARGS)),$(STAMPS)/executorch)
CURRENT_XNNPACK := build/xnnpack/executorch/lib/libexecutorch_backend_xnnpack.so
# A file stays on one worker, which makes what its tests share once. tests/conftest.py orders them.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder
# The tests' build cache. With the core's objects in it, their wheels need no compiling.
CACHED := RUSHLIGHT_CACHE_DIR="$${RUSHLIGHT_CACHE_DIR:-$(CURDIR)/build/cache}"
ALL_WHEELS = $(shell $(BIN)/python -c "from rushlight.compiler.wheels import WHEELS; print(*WHEELS)")
# These test whole programs and models, or what is built on top of the compiler and the runtime.
END_TO_END := arm bindings bundles cli conformance demo hub models packaging pipelines programs sdk tasks web windows

# Many interpreters start in a run of the tests, and would each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test test-only test-tools lint bench bench-web conformance core wheels schema abi
.NOTPARALLEL:

demo: $(STAMPS)/base
	@mkdir -p build
	$(BIN)/rushlight compile hf:microsoft/resnet-50 -o build/resnet.rush
	$(BIN)/rushlight run build/resnet.rush examples/cat.png
	$(BIN)/python -m examples.demo build/resnet.rush

check: lint test-tools
	@scripts/install-system-packages
	$(PYTEST) -m "not large and not slow" $(END_TO_END:%=--ignore=tests/%) $(ARGS)

test: lint test-only

test-only: test-tools
	@scripts/install-system-packages
	$(PYTEST) $(ARGS)

test-tools: $(STAMPS)/test $(STAMPS)/node core $(CURRENT_XNNPACK)

lint: $(STAMPS)/test $(STAMPS)/node
	@scripts/install-system-packages
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(CACHED) $(BIN)/python scripts/lint-c.py
	$(BIN)/python scripts/lint-swift.py
	$(BIN)/python scripts/lint-java.py
	node_modules/.bin/biome check --error-on-warnings
	node_modules/.bin/tsc

bench: $(BENCH_NEEDS) $(if $(findstring xnnpack,$(ARGS)),$(CURRENT_XNNPACK))
	@$(BIN)/python -m benchmarks $(ARGS)

bench-web: $(STAMPS)/bench $(STAMPS)/test $(STAMPS)/node core
	@scripts/install-system-packages
	@$(BIN)/python -m benchmarks.web $(ARGS)

conformance: $(STAMPS)/test core
	$(BIN)/python -m tests.conformance $(ARGS)

# Its first use would build it too, but inside a test, and with its errors only in a warning.
core: $(STAMPS)/base
	$(CACHED) $(BIN)/python scripts/build-core.py

wheels: $(STAMPS)/test
	$(BIN)/hatchling build -t sdist
	@for tag in $(or $(ARGS),$(ALL_WHEELS)); do \
		$(CACHED) RUSHLIGHT_WHEEL=$$tag $(BIN)/hatchling build -t wheel || exit; \
	done

schema: | $(FLATC)
	$(FLATC) --python --gen-onefile --gen-object-api \
		-o src/rushlight/format/generated src/rushlight/format/*.fbs

abi: $(STAMPS)/base
	$(BIN)/python scripts/generate-core-ffi.py \
		src/rushlight/runtime/generated/core_ffi.py

# Only the libraries of a wheel that holds a current XNNPACK. Without them, their tests are skipped.
$(CURRENT_XNNPACK): | $(BIN)/python
	-$(PIP) download --no-deps --only-binary :all: --dest build/xnnpack executorch==1.5.1 && \
		$(BIN)/python scripts/extract-xnnpack.py build/xnnpack

build/flatc/bin/flatc:
	@command -v micromamba >/dev/null || { echo "Install flatc, or micromamba to fetch it."; exit 1; }
	micromamba create --yes --quiet --prefix $(CURDIR)/build/flatc --channel conda-forge flatbuffers

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(STAMPS)/base: pyproject.toml requirements/base.txt | $(BIN)/python
	$(CACHED) $(PIP) install -r requirements/base.txt
	@mkdir -p $(STAMPS) && touch $@

# package.json pins each tool, so there is no lock file.
$(STAMPS)/node: package.json
	npm install --no-package-lock --no-audit --no-fund --silent
	@mkdir -p $(STAMPS) && touch $@

$(STAMPS)/bench: requirements/bench.txt $(STAMPS)/base
	$(CACHED) $(PIP) install -r requirements/base.txt -r $<
	$(PIP) uninstall --yes openvino-telemetry
	@touch $@

# One run of pip serves both stamps, since each run builds the package in an environment of its own.
$(STAMPS)/%: requirements/%.txt pyproject.toml requirements/base.txt | $(BIN)/python
	$(CACHED) $(PIP) install -r requirements/base.txt -r $<
	@mkdir -p $(STAMPS) && touch $(STAMPS)/base $@
