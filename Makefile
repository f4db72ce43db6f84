# Everything is built under $(BUILD), and every source file is found by wildcard. `make help` lists the targets.
BUILD ?= build
CFLAGS ?= -O2 -g
# A list for -fsanitize=, such as address,undefined. Give it a BUILD of its own.
SANITIZE ?=
WERROR ?= -Werror
VERSION := 0.1.0

MAKEFLAGS += --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all setup clean
QUIET := $(if $(V),,@)
say = $(if $(V),,@printf '  %-6s %s\n' $(1) $(2))

ifneq ($(filter setup clean,$(MAKECMDGOALS)),)
# These change what the other goals find, so each goal gets a make of its own, in order.
JOBS = $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc))
# With no goal but those that only build, setup leaves out what the tests need.
OTHER_GOALS := $(filter-out setup clean,$(MAKECMDGOALS))
TESTING_GOALS := $(filter-out all demo install deb dist emulator wheel,$(or $(OTHER_GOALS),test))
SETUP_FOR := $(if $(TESTING_GOALS),test,$(if $(filter wheel,$(OTHER_GOALS)),wheel,build))
.PHONY: $(MAKECMDGOALS) in-order
$(MAKECMDGOALS): in-order
	@:
in-order:
	+@set -e; for goal in $(MAKECMDGOALS); do case $$goal in \
	    setup) tools/setup.sh '$(BUILD)' $(SETUP_FOR);; clean) rm -rf '$(BUILD)';; *) $(MAKE) $(JOBS) $$goal;; esac; done
else

ifndef LLVM_CONFIG
LLVM_CONFIG := $(shell tools/find-llvm.sh)
endif
llvm = $(shell $(or $(LLVM_CONFIG),false) $(1) 2>/dev/null)
LLVM_INCLUDE := $(call llvm,--includedir)
LLVM_LIBS := $(call llvm,--ldflags --libs --system-libs)

INSTRUMENT := $(strip $(if $(COVERAGE),--coverage) \
    $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer))
SOURCE_FLAGS := -std=c11 -D_GNU_SOURCE -DTILEC_VERSION=\"$(VERSION)\" -Icompiler -Iruntime -Iruntime/include \
    -I$(BUILD)/gen -I$(BUILD)/gen/grammar $(addprefix -isystem ,$(LLVM_INCLUDE)) $(CPPFLAGS)
COMPILE := $(CC) $(SOURCE_FLAGS) -Wall -Wextra $(WERROR) -pthread -fPIC -ffp-contract=off $(INSTRUMENT) $(CFLAGS)
LINK := $(CC) -pthread $(INSTRUMENT) $(CFLAGS) $(LDFLAGS)
# The simulator's loops are plain C that has to vectorise.
RUNTIME_CFLAGS ?= $(if $(INSTRUMENT),,-O3) -fno-math-errno -fno-trapping-math -fno-semantic-interposition \
    -ffunction-sections -fdata-sections
RUNTIME_LIBS := -lz -lm
JANSSON_LIBS ?= -ljansson

# The files under the folders $(1), at any depth, that match the patterns $(2).
find = $(foreach entry,$(sort $(wildcard $(1:=/*))),$(call find,$(entry),$(2)) $(filter $(2),$(entry)))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
PARSERS := $(patsubst %.y,$(BUILD)/gen/%.tab,$(wildcard grammar/*.y))
SCANNERS := $(patsubst %.l,$(BUILD)/gen/%.lex,$(wildcard grammar/*.l))
EMBEDDED := $(patsubst %,$(BUILD)/gen/%.inc,$(call find,compiler,%.css %.js))
GENERATED_HEADERS := $(addsuffix .h,$(PARSERS) $(SCANNERS)) $(EMBEDDED)
COMPILER_OBJECTS := $(call objects,$(call find,compiler,%.c)) $(addsuffix .o,$(PARSERS) $(SCANNERS))
TILESIM_OBJECT := $(call objects,runtime/sim/tilesim.c)
RUNTIME_OBJECTS := $(filter-out $(TILESIM_OBJECT),$(call objects,$(call find,runtime,%.c)))
OBJECTS := $(COMPILER_OBJECTS) $(RUNTIME_OBJECTS) $(TILESIM_OBJECT)

TILEC := $(BUILD)/bin/tilec
# The build tree has the layout of an installed one, so tilec finds its files in one way.
TREE := $(BUILD)/lib/libtilert.a $(BUILD)/lib/libtilert.so $(BUILD)/include/tilert.h \
    $(addprefix $(BUILD)/share/tilec/,$(wildcard std/*.tile))

all: $(TREE) $(TILEC) $(BUILD)/bin/tilesim

# A record is a file that changes when its text does: of the flags, and of the list of objects.
define record
ifneq ($$(file <$(BUILD)/$(1).record),$$(strip $$($(2))))
.PHONY: $(BUILD)/$(1).record
endif
$(BUILD)/$(1).record:
	@tools/check-dependencies.sh '$$(CC)' '$$(LLVM_CONFIG)'
	@mkdir -p $$(@D) && printf '%s\n' '$$(subst ','\'',$$(strip $$($(2))))' >$$@
endef
COMPILE_SETTINGS = $(COMPILE) $(RUNTIME_CFLAGS)
LINK_SETTINGS = $(LINK) $(LLVM_LIBS) $(OBJECTS)
$(eval $(call record,compile,COMPILE_SETTINGS))
$(eval $(call record,link,LINK_SETTINGS))

$(BUILD)/gen/%.tab.c $(BUILD)/gen/%.tab.h: %.y | $(BUILD)/compile.record
	$(call say,BISON,$<)
	@mkdir -p $(@D)
	$(QUIET)bison -Wall -Werror=conflicts-sr,conflicts-rr --defines=$(BUILD)/gen/$*.tab.h -o $(BUILD)/gen/$*.tab.c $<

$(BUILD)/gen/%.lex.c $(BUILD)/gen/%.lex.h: %.l | $(BUILD)/compile.record
	$(call say,FLEX,$<)
	@mkdir -p $(@D)
	$(QUIET)flex --header-file=$(BUILD)/gen/$*.lex.h -o $(BUILD)/gen/$*.lex.c $<

# The bytes of a file, as an array's initialiser.
$(EMBEDDED): $(BUILD)/gen/%.inc: %
	@mkdir -p $(@D)
	$(QUIET)od -An -v -tu1 $< | sed 's/[0-9][0-9]*/&,/g' >$@

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c $(BUILD)/compile.record | $(GENERATED_HEADERS)
	$(call say,CC,$<)
	$(QUIET)$(COMPILE) -Wno-unused -Wno-unused-parameter -Wno-sign-compare -MMD -MP -c $< -o $@

$(BUILD)/obj/%.o: %.c $(BUILD)/compile.record | $(GENERATED_HEADERS)
	$(call say,CC,$<)
	@mkdir -p $(@D)
	$(QUIET)$(COMPILE) $(if $(filter runtime/%,$<),$(RUNTIME_CFLAGS)) -MMD -MP -c $< -o $@

$(TILEC): $(COMPILER_OBJECTS) $(RUNTIME_OBJECTS) $(BUILD)/link.record
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(QUIET)$(LINK) -Wl,--export-dynamic-symbol='tile*' $(filter %.o,$^) $(LLVM_LIBS) $(JANSSON_LIBS) $(RUNTIME_LIBS) -o $@

$(BUILD)/bin/tilesim: $(TILESIM_OBJECT) $(RUNTIME_OBJECTS) $(BUILD)/link.record
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(QUIET)$(LINK) $(filter %.o,$^) $(RUNTIME_LIBS) -o $@

# Public names begin with tile_, and those that generated code calls with tile_rt_. The rest are
# renamed in the archive and hidden in the shared library, so that none meets a name of the application's.
$(BUILD)/lib/libtilert.a: $(RUNTIME_OBJECTS) $(BUILD)/link.record
	$(call say,AR,$@)
	@mkdir -p $(@D) && rm -f $@
	$(QUIET)$(AR) qcsD $@ $(filter %.o,$^)
	$(QUIET)nm -gP --defined-only $@ | \
	    awk 'NF > 2 && $$1 !~ /^(tile_|_)/ { print $$1, "tilert_private_" $$1 }' | sort -u >$(BUILD)/private.names
	$(QUIET)objcopy --redefine-syms=$(BUILD)/private.names $@

$(BUILD)/lib/libtilert.so.1: $(RUNTIME_OBJECTS) runtime/libtilert.map $(BUILD)/link.record
	$(call say,LINK,$@)
	@mkdir -p $(@D)
	$(QUIET)$(LINK) -shared -Wl,-soname,$(@F),--version-script=runtime/libtilert.map,--gc-sections \
	    $(filter %.o,$^) $(RUNTIME_LIBS) -o $@

$(BUILD)/lib/libtilert.so: $(BUILD)/lib/libtilert.so.1
	$(QUIET)ln -sf $(<F) $@

$(BUILD)/include/%: runtime/include/%
	$(QUIET)install -D -m 644 $< $@

$(BUILD)/share/tilec/%: %
	$(QUIET)install -D -m 644 $< $@

include $(wildcard tools/*.mk)
-include $(OBJECTS:.o=.d)
endif
