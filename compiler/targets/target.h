// What the driver knows of a target. Each folder here defines one in its target.c.
//
// A module goes through COMMON_PASSES, the target's `passes` and its `lowering`, and then to `compile`. The
// IR between `passes` and `lowering` is the program as its callers see it: --emit=ir prints that, and the
// header and the ABI describe it.
#ifndef TARGETS_TARGET_H
#define TARGETS_TARGET_H

#include "io/call.h"
#include "passes/passes.h"
#include "targets/cpu/cpu.h"
#include "targets/cuda/cuda.h"
#include "targets/tpu/tpu.h"
#include "tilert.h"

// In the order of --emit's choices.
typedef enum Emit {
    EMIT_DEFAULT,
    // The driver writes these four, for any target.
    EMIT_AST,
    EMIT_IR,
    EMIT_HTML,
    EMIT_ABI,
    EMIT_LLVM,
    EMIT_BITCODE,
    EMIT_ASSEMBLY,
    EMIT_PTX,
    EMIT_OBJECT,
    EMIT_SHARED, // the driver links it from EMIT_OBJECT
    EMIT_HEADER, // the driver writes it
    EMIT_TSO,
    EMIT_PALLAS, // the target's `exports_to` writes it
    EMIT_COUNT,
} Emit;

// For the targets that go through LLVM.
static inline CodeFormat emit_format(Emit emit) {
    return emit == EMIT_LLVM      ? FORMAT_LLVM
           : emit == EMIT_BITCODE ? FORMAT_BITCODE
           : emit == EMIT_OBJECT  ? FORMAT_OBJECT
                                  : FORMAT_ASSEMBLY;
}

// What the command line says to the back ends.
typedef struct BackendOptions {
    CpuOptions cpu;
    CudaOptions cuda;
    TpuOptions tpu;
} BackendOptions;

// An entry point that is loaded into this process. A target keeps its own state after these fields.
typedef struct Executable {
    const char *where;      // what it runs on, for bench: "8 threads", "v5p"
    const TileEntry *entry; // set if it runs on the simulator
} Executable;

// A call's cost by a model of the machine.
typedef struct Estimate {
    double seconds, operations, bytes;
} Estimate;

// An option that replaces a choice of the compiler's, and so one that `tilec tune` may set.
typedef struct TunableOption {
    const char *flag;
    size_t offset;      // of its int in BackendOptions, which is 0 if it is not given
    const char *values; // worth trying, with commas between
} TunableOption;

typedef struct Target {
    const char *name;
    // NULL if the options suit this target, else what is wrong with them.
    const char *(*check_options)(Arena *arena, const BackendOptions *options);
    PassList passes, lowering;
    const TunableOption *tunables; // up to one with no flag; may be NULL
    // Of a simulator: the target that gives code for the real machine. It has only a lowering, `compile` and
    // `check`, and carries on from this one's. `check` warns of what it would refuse, and estimates are of
    // its IR.
    const struct Target *exports_to;

    bool emits[EMIT_COUNT];
    bool fixes_extents; // it asks for the dims in the shapes of tiles and blocks to be fixed
    bool takes_stream;  // as the last argument of each C function
    Emit object;        // the default output, and what `open` takes
    // Both return false after reporting an error. `check`, if there is one, reports what `compile` would.
    // Every target compiles to EMIT_ASSEMBLY, the listing in a page, even if it does not offer that output.
    bool (*compile)(Module *module, const BackendOptions *options, Emit emit, Text *out);
    bool (*check)(Module *module, const BackendOptions *options);

    // Loads an object that was compiled with `packed_calls`. NULL after reporting an error.
    Executable *(*open)(Context *context, const Text *object, const char *entry);
    void (*close)(Executable *executable);
    // The rest return TILE_OK, or an error whose text tile_last_error has.
    int (*call)(Executable *executable, const IoCall *call, TileWarn warn, void *user);
    // A real machine has `time`, which sets the seconds that `count` calls took. A simulator has `estimate`,
    // which needs no data in the arrays.
    int (*time)(Executable *executable, const IoCall *call, int64_t count, double *seconds);
    int (*estimate)(Executable *executable, const IoCall *call, Estimate *estimate);
} Target;

extern const Target TARGET_CPU, TARGET_CUDA, TARGET_TPU, TARGET_PALLAS;
// In the order of --target's choices, and then NULL. The first is the default.
extern const Target *const TARGETS[];

// Finds a common pass or any target's; NULL if there is none of that name.
const Pass *targets_find_pass(const char *name);
bool target_has_pass(const Target *target, const Pass *pass);

// Takes over a simulator object that is already loaded.
Executable *tpu_executable(Arena *arena, TileObject *object, const TileEntry *entry);

#endif
