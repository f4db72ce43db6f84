# Rules for .tile files. In a Makefile:
#
#     include $(shell pkg-config --variable=fragment tilert)
#     main: main.o kernels.o
#     main.o: kernels.h
#
# TILEFLAGS holds options for tilec. The libraries that kernels need are added to LDLIBS.
ifndef TILEC
TILEC := $(abspath $(dir $(lastword $(MAKEFILE_LIST)))../../bin/tilec)
endif
CPPFLAGS += $(shell $(TILEC) --cflags)
LDLIBS += $(shell $(TILEC) --libs)

%.o %.h &: %.tile
	$(TILEC) $(TILEFLAGS) $< -o $*.o --header $*.h -MD -MP -MF $*.tile.d

%.tso: %.tile
	$(TILEC) $(TILEFLAGS) $< -o $@ --target=tpu-sim -MD -MP -MF $*.tso.tile.d

# A depfile's rule must not become the default goal.
tilec_goal := $(.DEFAULT_GOAL)
-include $(wildcard *.tile.d */*.tile.d */*/*.tile.d)
.DEFAULT_GOAL := $(tilec_goal)
