# Long runs: `make fuzz`, or one target with `make fuzz-tir`. Findings are left in $(BUILD)/fuzz.
FUZZ_TARGETS := tile tir tso npy
FUZZ_SECONDS ?= 600
FUZZ_KERNELS ?= 20000
FUZZ_CC ?= $(call llvm,--bindir)/clang
FUZZ := $(BUILD)/fuzz
.PHONY: fuzz fuzzers fuzz-differential fuzz-patterns fuzz-additions fuzz-cuda fuzz-objects replayers

fuzz: $(addprefix fuzz-,$(FUZZ_TARGETS)) fuzz-differential fuzz-patterns fuzz-additions fuzz-cuda $(if $(filter x86_64,$(shell uname -m)),fuzz-objects)

DIFFERENTIAL = OPENBLAS_NUM_THREADS=1 $(PYTHON) tests/differential/differential.py --tilec=$(TILEC) --keep=$(FUZZ)/kernels

fuzz-differential: all
	$(DIFFERENTIAL) --count=$(FUZZ_KERNELS)

fuzz-patterns: all
	$(DIFFERENTIAL) --patterns --count=$$((($(FUZZ_KERNELS) + 49) / 50))

fuzz-additions: all
	$(DIFFERENTIAL) --additions --count=$$((($(FUZZ_KERNELS) + 19) / 20))

fuzz-cuda: all emulator
	$(DIFFERENTIAL) --cuda --count=$$((($(FUZZ_KERNELS) + 3) / 4))
	$(DIFFERENTIAL) --products --count=$$((($(FUZZ_KERNELS) + 19) / 20))

fuzz-objects: all
	$(DIFFERENTIAL) --objects --first=$(FUZZ_KERNELS) --count=$$(($(FUZZ_KERNELS) / 10))

# A short chain of mutations, since most texts do not survive a long one.
fuzz-%: fuzzers $(FUZZ)/corpus
	ASAN_OPTIONS=allocator_may_return_null=1 $(FUZZ)/fuzzers/$* $(FUZZ)/corpus/$* -artifact_prefix=$(FUZZ)/$*- \
	    -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -mutate_depth=2 -timeout=120 -close_fd_mask=1 \
	    -rss_limit_mb=4096 -malloc_limit_mb=32768 </dev/null

$(FUZZ)/corpus: | all
	TILEC_BUILD='$(abspath $(BUILD))' $(PYTHON) tests/fuzz/seeds.py $@

fuzzers:
	$(MAKE) $(addprefix $(FUZZ)/fuzzers/,$(FUZZ_TARGETS)) BUILD='$(FUZZ)' CC='$(FUZZ_CC)' \
	    SANITIZE=address,undefined,fuzzer-no-link CFLAGS='-O1 -gline-tables-only'

FUZZ_OBJECTS := $(call objects,$(wildcard tests/fuzz/*.c))
FUZZED := $(call objects,tests/fuzz/objects.c tests/fuzz/sources.c) $(RUNTIME_OBJECTS) \
    $(filter-out $(BUILD)/obj/compiler/driver/%,$(COMPILER_OBJECTS))
-include $(FUZZ_OBJECTS:.o=.d)

$(BUILD)/fuzzers/tile $(BUILD)/fuzzers/tir: $(call objects,tests/fuzz/words.c)
$(BUILD)/fuzzers/%: $(BUILD)/obj/tests/fuzz/%.o $(FUZZED)
	@mkdir -p $(@D)
	$(QUIET)$(LINK) -fsanitize=fuzzer $^ $(LLVM_LIBS) $(RUNTIME_LIBS) -o $@

# The same targets without libFuzzer, for the tests.
replayers: $(addprefix $(BUILD)/replayers/,$(FUZZ_TARGETS) mutate)
$(BUILD)/replayers/mutate: $(call objects,tests/fuzz/mutate.c tests/fuzz/objects.c) $(RUNTIME_OBJECTS)
	@mkdir -p $(@D)
	$(QUIET)$(LINK) $^ $(RUNTIME_LIBS) -o $@

$(BUILD)/replayers/%: $(BUILD)/obj/tests/fuzz/%.o $(call objects,tests/fuzz/replay.c) $(FUZZED)
	@mkdir -p $(@D)
	$(QUIET)$(LINK) $^ $(LLVM_LIBS) $(RUNTIME_LIBS) -o $@
