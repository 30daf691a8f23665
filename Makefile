# Every target sets up .venv for itself. Give options to bench, conformance or pytest in ARGS.

PYTHON ?= python3
ARGS ?=
FLATC ?= $(or $(shell command -v flatc),build/flatc/bin/flatc)

BIN := .venv/bin
STAMPS := .venv/stamps
PIP := $(BIN)/python -m pip --disable-pip-version-check --quiet
BENCH_NEEDS := $(STAMPS)/bench $(if $(findstring executorch,$(ARGS)),$(STAMPS)/executorch)
CURRENT_XNNPACK := build/xnnpack/executorch/lib/libexecutorch_backend_xnnpack.so
# A file stays on one worker, which makes what its tests share once. In the order of their names,
# the long files start early enough.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder
# These test whole programs and models, or what is built on top of the compiler and the runtime.
END_TO_END := bundles cli conformance examples hub models packaging pipelines programs tasks

# Many interpreters start in a run of the tests, and would each compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo check test lint bench conformance schema abi
.NOTPARALLEL:

demo: $(STAMPS)/base
	@mkdir -p build
	$(BIN)/rushlight compile hf:microsoft/resnet-50 -o build/resnet.rush
	$(BIN)/rushlight run build/resnet.rush examples/cat.png
	$(BIN)/python -m examples.demo build/resnet.rush

check: lint $(CURRENT_XNNPACK)
	@scripts/install-system-packages
	$(PYTEST) -m "not large and not slow" $(END_TO_END:%=--ignore=tests/%) $(ARGS)

test: lint $(CURRENT_XNNPACK)
	@scripts/install-system-packages
	$(PYTEST) $(ARGS)

lint: $(STAMPS)/test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(BENCH_NEEDS) $(if $(findstring xnnpack,$(ARGS)),$(CURRENT_XNNPACK))
	@$(BIN)/python -m benchmarks $(ARGS)

conformance: $(STAMPS)/test
	$(BIN)/python -m tests.conformance $(ARGS)

schema: | $(FLATC)
	$(FLATC) --python --gen-onefile --gen-object-api \
		-o src/rushlight/format/generated src/rushlight/format/*.fbs

abi: $(STAMPS)/base
	$(BIN)/python scripts/generate-kernel-ffi.py \
		src/rushlight/runtime/kernels/generated/kernel_ffi.py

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
	$(PIP) install -r requirements/base.txt
	@mkdir -p $(STAMPS) && touch $@

$(STAMPS)/bench: requirements/bench.txt $(STAMPS)/base
	$(PIP) install -r requirements/base.txt -r $<
	$(PIP) uninstall --yes openvino-telemetry
	@touch $@

$(STAMPS)/%: requirements/%.txt $(STAMPS)/base
	$(PIP) install -r requirements/base.txt -r $<
	@touch $@
