# GPT-2 as a C program. It needs tilec to build, and neither tilec, LLVM nor Python to run. See README.md.
TILEC ?= $(firstword $(wildcard ../../build/bin/tilec) tilec)
PYTHON ?= python3
MODEL ?= model
REPOSITORY ?= openai-community/gpt2

# The sizes that kernels and host are compiled for; see sizes.tile.
WIDTH = 768
HEAD = 64
VOCABULARY = 50257
PANEL = 64
SIZES = $(foreach name,WIDTH HEAD VOCABULARY PANEL,-D$(name)=$($(name)))

CFLAGS ?= -O2 -Wall -Wextra
override CPPFLAGS += -D_GNU_SOURCE $(SIZES) $(shell $(TILEC) --cflags)
override LDLIBS += $(shell $(TILEC) --libs) -ljansson -lpcre2-8
HOST = main.o model.o options.o safetensors.o sequence.o support.o tokenizer.o

.PHONY: download benchmark clean always

gpt2: $(HOST) kernels.o
	$(CC) $(LDFLAGS) $^ $(LDLIBS) -o $@

$(HOST): $(wildcard *.h) kernels.h settings

kernels.o kernels.h &: kernels.tile settings
	$(TILEC) $(SIZES) $(TILEFLAGS) $< -o kernels.o --header kernels.h --prefix gpt2_ -MD -MP

# A file that changes when the settings do.
settings: always
	@echo '$(SIZES) $(TILEFLAGS)' | cmp -s - $@ || echo '$(SIZES) $(TILEFLAGS)' >$@

download:
	@command -v hf >/dev/null || { echo "This needs the model hub's client: pip install huggingface_hub" >&2; exit 1; }
	hf download '$(REPOSITORY)' config.json model.safetensors vocab.json merges.txt --local-dir '$(MODEL)'

benchmark: gpt2
	$(PYTHON) benchmark.py '$(MODEL)' $(BENCHMARK_FLAGS)

clean:
	rm -f gpt2 *.o kernels.h kernels.d settings

-include kernels.d
