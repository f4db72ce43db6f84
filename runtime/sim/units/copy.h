// Copies in flight. Data moves only when it is waited for, so a missing wait cannot pass by luck.
#ifndef SIM_UNITS_COPY_H
#define SIM_UNITS_COPY_H

#include "sim/view.h"

typedef struct Copy Copy;

// A copy to another core is waited for at each end.
typedef enum CopyEnds { COPY_SOURCE = 1, COPY_DESTINATION = 2 } CopyEnds;

// NULL in an estimate, which has no races to find: what it knows of the data moves at once.
Copy *copy_start(Machine *machine, Core *core, const Instruction *instruction, const WindowView *to,
                 const WindowView *from);
// `core` has waited for these ends. Once both are over, the copy is freed.
void copy_finish(Machine *machine, const Core *core, Copy *copy, CopyEnds ends);
// The sender's tick when it had waited for the source; 0 until then.
int64_t copy_sent_at(const Copy *copy);

#endif
