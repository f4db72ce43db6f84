// Working memory, kept from call to call so that its pages stay mapped and warm.
#ifndef CPU_WORKSPACE_H
#define CPU_WORKSPACE_H

#include <stddef.h>
#include <stdint.h>

// As tile_rt_acquire. The same `owner`, a small number, tends to get the same memory.
void *tile_workspace_acquire(int64_t bytes, int owner);
// Frees what is not in use.
void tile_workspace_trim(void);

// Zeroed memory straight from the application's allocator, or NULL. None of it is kept.
void *workspace_allocate_zeroed(size_t size);
void workspace_free(void *memory);

#endif
