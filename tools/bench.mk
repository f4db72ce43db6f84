# The benchmarks behind docs/performance.md. B holds arguments for the script: make bench B='comparison'.
.PHONY: bench bench-gpu

BENCH_PYTHON ?= $(BUILD)/peers/bin/python

$(BUILD)/peers/bin/python:
	python3 -m venv $(BUILD)/peers
	$(BUILD)/peers/bin/pip install --quiet numpy jax torch || { rm -rf $(BUILD)/peers; exit 1; }

bench: all $(BENCH_PYTHON)
	$(BENCH_PYTHON) bench/report.py --tilec $(TILEC) --chart $(BUILD)/performance.svg $(B)

# It needs a Hopper GPU. TUNED= times the kernels' own sizes.
GPU_BENCH_PYTHON ?= $(BUILD)/gpu-peers/bin/python
TUNED ?= bench/tuned-cuda.json

$(BUILD)/gpu-peers/bin/python:
	$(call python_environment,$(BUILD)/gpu-peers,python3,'jax[cuda13]' torch)

$(BUILD)/bench-gpu/call: bench/gpu/call.c bench/gpu/kernels.tile $(TILEC) $(TREE)
	@mkdir -p $(@D)
	$(TILEC) bench/gpu/kernels.tile --target=cuda --entry=gelu --one-entry -DRUN=64 -o $@.o
	$(CC) -O2 $< $@.o $$($(TILEC) --cflags --libs) $(or $(TILE_CUDA_DRIVER),-l:libcuda.so.1) -o $@

bench-gpu: $(BUILD)/bench-gpu/call $(GPU_BENCH_PYTHON)
	$<
	python3 bench/gpu/compare.py build $(BUILD)/bench-gpu $(B) --tilec $(TILEC) $(addprefix --tuned=,$(TUNED))
	$(GPU_BENCH_PYTHON) $(BUILD)/bench-gpu/compare.py run $(B)
