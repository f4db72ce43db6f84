# The benchmarks behind docs/performance.md. B holds arguments for the script: make bench B='comparison'.
.PHONY: bench

BENCH_PYTHON ?= $(BUILD)/peers/bin/python

$(BUILD)/peers/bin/python:
	python3 -m venv $(BUILD)/peers
	$(BUILD)/peers/bin/pip install --quiet numpy jax torch || { rm -rf $(BUILD)/peers; exit 1; }

bench: all $(BENCH_PYTHON)
	$(BENCH_PYTHON) bench/report.py --tilec $(TILEC) --chart $(BUILD)/performance.svg $(B)
