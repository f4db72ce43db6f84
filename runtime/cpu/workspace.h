// Working memory, kept from call to call so that its pages stay mapped and warm.
#ifndef CPU_WORKSPACE_H
#define CPU_WORKSPACE_H

#include <stdint.h>

// As tile_rt_acquire. The same `owner`, a small number, tends to get the same memory.
void *tile_workspace_acquire(int64_t bytes, int owner);
// Frees what is not in use.
void tile_workspace_trim(void);

#endif
