// Makes a kernel a program, so that a pass can run other kernels before and after its grid.
#ifndef PASSES_LAUNCHER_H
#define PASSES_LAUNCHER_H

#include "ir/build.h"

// A kernel that has become a program, so that other work can go around its grid. Its callers see no change.
typedef struct Launcher {
    Module *module;
    Func *program, *kernel;
    Builder builder;  // in the program, before its yield
    Value **operands; // the program's value for each of the kernel's operands; NULL for scratch
} Launcher;

// Whether `grid` is the kernel's, runs once, and binds the operands themselves.
bool launcher_is_possible(const Func *func, const Op *grid);
Launcher launcher_of(Module *module, Func *kernel);
// A kernel with the program's dims, and no operands or ops yet, that the program may call.
Func *launcher_add_kernel(const Launcher *launcher, const char *suffix);
Value *launcher_add_operand(Arena *arena, Func *func, Operand operand, const Type *type, const char *name);
// Passes the program's dims, `extra_dim` unless it is NULL, and those of the operands that are not NULL.
void launcher_call(const Launcher *launcher, Builder *builder, Func *callee, Value *extra_dim, int count,
                   Value *const *operands);

#endif
