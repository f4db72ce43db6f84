# Testing and linting. T holds extra arguments for pytest: make test T='-k softmax'.
.PHONY: test test-sanitized coverage golden lint format demo help

PYTHON ?= $(firstword $(wildcard $(BUILD)/venv/bin/python) python3)
PYTEST = TILEC_BUILD='$(abspath $(BUILD))' TILEC_INSTRUMENT='$(INSTRUMENT)' TILEC_LLVM_BIN='$(call llvm,--bindir)' \
    $(PYTHON) -m pytest -q -n 2 --dist=loadgroup
# Less the headers that tilec writes when a sample is built.
C_FILES := $(filter-out samples/c/dense.h samples/cuda/matmul.h $(addprefix samples/llama/,kernels.h narrow.h wide.h), \
    $(call find,bench compiler runtime samples tests,%.c %.h))
# Less the released files, and the cases whose spelling is what they test.
TILE_FILES := $(filter-out tests/stored/% tests/cases/conformance/errors/% tests/cases/language/numbers.tile, \
    $(call find,bench runtime samples std tests,%.tile))
TYPED_PYTHON := $(wildcard runtime/python/tilec tools/*.py)
TIDIED := $(patsubst %,$(BUILD)/tidy/%.ok,$(call find,compiler runtime,%.c))

test: all replayers
	$(PYTEST) $(T)

test-sanitized:
	$(MAKE) test BUILD='$(BUILD)/sanitized' SANITIZE=address,undefined CFLAGS='-O1 -g1' PYTHON='$(PYTHON)'

coverage:
	rm -f $(call find,$(BUILD)/coverage/obj,%.gcda)
	$(MAKE) test BUILD='$(BUILD)/coverage' COVERAGE=1 CFLAGS=-O0 PYTHON='$(PYTHON)'
	$(PYTHON) tools/sum-coverage.py $(BUILD)/coverage 90

golden: all
	TILEC_REFRESH=1 $(PYTEST) tests/compiler/test_golden.py

lint: $(TIDIED) $(TILEC)
	$(QUIET)$(TILEC) fmt --check $(TILE_FILES)
	$(QUIET)clang-format --dry-run --Werror $(C_FILES)
	$(QUIET)$(PYTHON) -m ruff check --quiet .
	$(if $(TYPED_PYTHON),$(QUIET)$(PYTHON) -m mypy $(TYPED_PYTHON))
	$(QUIET)shellcheck .ci/run tools/*.sh packaging/*.bash

# The object stands for the headers that the source includes.
$(BUILD)/tidy/%.c.ok: $(BUILD)/obj/%.o .clang-tidy
	$(QUIET)clang-tidy --quiet $*.c -- $(SOURCE_FLAGS) 2>/dev/null
	@mkdir -p $(@D) && touch $@

format: $(TILEC)
	$(QUIET)$(TILEC) fmt $(TILE_FILES)
	clang-format -i $(C_FILES)

demo: all
	$(TILEC) run samples/matmul.tile 'x=[[1,2,3],[4,5,6]]' y=iota N=4
	$(TILEC) bench samples/matmul.tile M=1024 N=1024 K=1024

help:
	@echo 'make                 build $(BUILD)/bin/tilec, tilesim and libtilert'
	@echo 'make setup           install what the build and the tests need; make setup demo, only what the build does'
	@echo 'make demo            run and time a matrix product'
	@echo 'make test            run the tests; test-sanitized runs them under ASan and UBSan'
	@echo 'make test-gpu        run the tests of the cuda target on a GPU; make test runs them on make emulator'
	@echo 'make test-torch      install PyTorch in $(BUILD)/torch, and run the tests that need it'
	@echo 'make test-newest-jax run the Python tests on the newest JAX; NEWEST_PYTHON is Python 3.12 or later'
	@echo 'make coverage        count the lines that the tests run'
	@echo 'make fuzz            fuzz each reader for FUZZ_SECONDS, and compare FUZZ_KERNELS random kernels'
	@echo 'make bench           compare speed with NumPy, PyTorch and JAX; bench-gpu does so on a GPU, with Triton too'
	@echo 'make golden          refresh tests/golden'
	@echo 'make lint, format    check the sources, or lay them out'
	@echo 'make install         also uninstall; both take PREFIX and DESTDIR'
	@echo 'make dist, deb       a source archive or a Debian package, and make wheel one for pip, in $(BUILD)/'
	@echo 'make clean'
	@echo 'Settings: BUILD CC CFLAGS LDFLAGS LLVM_CONFIG SANITIZE V=1 WERROR='
