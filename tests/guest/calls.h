// Calls of kernels.tile that check their own results. Any thread may make them, with little stack.
#ifndef GUEST_CALLS_H
#define GUEST_CALLS_H

// Each returns the call's status, and has checked the result if that is TILE_OK.
int call_product(void);
int call_sort(int bad_step);
int call_ring(int bad_core, int idle_core);
int call_chain(int fails);

enum { NONE = 1000 }; // no step and no core

// Every call, and every fault, with the right status and text.
void call_everything(void);

#endif
