BUILD ?= build
LLVM_CONFIG ?= llvm-config-19
CFLAGS ?= -O1 -g
FLAGS = -std=c11 -D_GNU_SOURCE -Wall -Wextra -Werror -fPIC -Icompiler -Iruntime -Iruntime/include -MMD -MP
OBJECTS = $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard compiler/*/*.c runtime/*/*.c))

all: $(OBJECTS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(FLAGS) -isystem $(shell $(LLVM_CONFIG) --includedir) $(CFLAGS) -c $< -o $@

-include $(OBJECTS:.o=.d)
