# A C program with a kernel in it. It needs tilec to build, and neither tilec nor LLVM to run.
TILEC ?= $(firstword $(wildcard ../../build/bin/tilec) tilec)
LDLIBS += $(shell $(TILEC) --libs)

main: main.o dense.o
main.o: dense.h

%.o %.h &: %.tile
	$(TILEC) $< -o $*.o --header $*.h -MD -MP

-include dense.d

.PHONY: clean
clean:
	rm -f main main.o dense.o dense.h dense.d
