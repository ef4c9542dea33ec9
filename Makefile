# `make run` and `make test` set up .venv and build; see README.md.

PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
EXTENSION := gpureduce/_core.abi3.so
C_FILES := $(shell find csrc cuda gpureduce tests -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh')
# A few tests are long, so an idle worker takes over the queue of a busy one.
PARALLEL := -n auto --maxprocesses 8 --dist worksteal
# With frameworks or sanitizers, each test runs its first case and one in this many of the others.
ONE_IN = 1

# A local build is for the GPUs in this machine, or for sm_90 where there are none.
# With the variable empty, setup.py chooses among the GPUs, and checks that it can serve them.
HAS_GPU := $(shell PYTHONPATH=tools $(PYTHON) -c \
	'import machine; print(machine.driver_version() or "")')
export GPUREDUCE_CUDA_ARCH ?= $(if $(HAS_GPU),,90)

.PHONY: run test test-frameworks test-standin test-gpu notebook bench lint format build dist clean
.PHONY: sanitize sanitize-extension sanitize-native sanitize-gpu

run: build
	$(BIN)/python -m gpureduce

test: build
	$(BIN)/python -m pytest -q $(PARALLEL)

test-standin: build
	$(BIN)/python -m pytest -q $(PARALLEL) --standin

# PyTorch and JAX are several GB, so they have an environment of their own.
FRAMEWORKS := build/frameworks
FRAMEWORK_TESTS := tests/frameworks tests/interop/test_torch.py tests/interop/test_jax.py \
	tests/runtime/test_docs.py 'tests/runtime/test_examples.py::test_example[reproducible_training]'
test-frameworks: build
	$(MAKE) VENV=$(FRAMEWORKS) $(FRAMEWORKS)/.frameworks
	$(FRAMEWORKS)/bin/python -c 'import jax, torch'
	$(FRAMEWORKS)/bin/python -m pytest -q $(PARALLEL) --one-in $(ONE_IN) $(FRAMEWORK_TESTS)

# Uses the Python that is there, with its GPU libraries, and installs nothing.
WORKERS = $(shell $(PYTHON) -c 'import xdist; print("$(PARALLEL)")' 2>/dev/null)
test-gpu: export GPUREDUCE_REQUIRE_GPU = 1
test-gpu: $(EXTENSION)
	$(PYTHON) -m pytest -q $(WORKERS) -m 'not exclusive and not starts_standin'
	$(PYTHON) -m pytest -q -m exclusive

# Each tool also fails the run if a result is wrong.
SANITIZERS := memcheck racecheck synccheck initcheck
sanitize-gpu: $(SANITIZERS:%=sanitize-gpu-%)
sanitize-gpu-%: $(EXTENSION)
	PYTHONPATH=. compute-sanitizer --tool $* --error-exitcode 1 $(PYTHON) tests/support/every_kernel.py

sanitize: sanitize-extension sanitize-native

# Under AddressSanitizer and UBSan, on the CPU and on the stand-in.
ASAN := -fsanitize=address,undefined -fno-sanitize-recover=all
UNDER_ASAN = LD_PRELOAD="$$(cc -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
	setarch -R $(BIN)/pytest -q $(PARALLEL) --one-in $(ONE_IN) -o pythonpath='build/asan tests tests/support'
sanitize-extension: build
	CFLAGS='-g1 -O1 -DGR_CHECKED $(ASAN)' LDFLAGS='$(ASAN)' $(BIN)/python setup.py --quiet \
		build --build-lib build/asan --build-temp build/asan-objects
	$(UNDER_ASAN) -m 'not starts_standin and not large and not uninstrumented'
	PYTHONMALLOC=malloc $(UNDER_ASAN) --standin -m sanitized

# The pool under ThreadSanitizer, and the fuzzer.
sanitize-native:
	tests/native/run threads
	tests/native/run fuzz

notebook: $(VENV)/.notebook build
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute examples/*.ipynb

dist: $(VENV)/.dist
	$(BIN)/python tools/dist.py

bench: $(EXTENSION)
	$(PYTHON) -m benchmarks

$(EXTENSION): $(filter-out tests/%,$(C_FILES)) setup.py $(wildcard tools/*.py)
	$(PYTHON) setup.py --quiet build_ext --inplace

build: $(VENV)/.test
	$(BIN)/python setup.py --quiet build_ext --inplace

# Installs what the build and an extra need, and puts the checkout on the environment's path.
NEEDS = import sys, tomllib; found = tomllib.load(sys.stdin.buffer); \
	print(*found["build-system"]["requires"], *found["project"]["optional-dependencies"]["$*"], sep="\n")
$(VENV)/.%: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -c '$(NEEDS)' < pyproject.toml > $@.txt
	$(BIN)/python -m pip install --quiet --disable-pip-version-check -r $@.txt
	pwd > "$$($(BIN)/python -c 'import site; print(site.getsitepackages()[0])')/gpureduce.pth"
	touch $@

CUDA_INCLUDE = $(shell GPUREDUCE_CUDA=1 $(PYTHON) tools/toolkit.py)
PYTHON_INCLUDES = $(shell $(BIN)/python -c \
	'import numpy, sysconfig; print("-isystem", numpy.get_include(), "-isystem", sysconfig.get_path("include"))')
# The static analyzer visits at most this many states of each function. This is its default.
ANALYZER_NODES = 225000
TIDY = xargs -P 4 -I FILE $(BIN)/clang-tidy --quiet FILE -- -Icsrc -Icuda -Igpureduce/include \
	-Xclang -analyzer-config -Xclang max-nodes=$(ANALYZER_NODES)

lint: $(VENV)/.lint build
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	@printf '%s\n' $(filter %.c,$(C_FILES)) | $(TIDY) -std=c11 -fopenmp-simd -DGR_ISA=baseline \
		-DPy_LIMITED_API=0x030B0000 -isystem $(CUDA_INCLUDE) $(PYTHON_INCLUDES)
	@printf '%s\n' $(filter %.cu,$(C_FILES)) | $(TIDY) -x c++ -std=c++17 \
		-include tests/standin/intrinsics.h

format: $(VENV)/.lint
	$(BIN)/ruff check --quiet --fix-only
	$(BIN)/ruff format --quiet
	@$(BIN)/clang-format -i $(C_FILES)

clean:
	rm -rf build dist *.egg-info gpureduce/_core.*.so
