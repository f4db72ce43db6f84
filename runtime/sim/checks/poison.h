// [uninitialized]. Reading an unset element is no fault in itself, since `where` or a mask may discard it.
// The value is poison, as in LLVM: whatever is computed from it is poison too, and the fault comes when
// poison is stored anywhere but in scratch, is copied, is printed, or steers the kernel. It then points at
// the read.
#ifndef SIM_CHECKS_POISON_H
#define SIM_CHECKS_POISON_H

#include "sim/view.h"

// After a read of a view, or of `offsets` in it (where -1 stands for none). `met_unset` is the shadow's word.
void poison_note_read(Machine *machine, const Core *core, const WindowView *view, bool met_unset);
void poison_note_gather(Machine *machine, const Core *core, const WindowView *view, const int64_t *offsets,
                        int64_t count, bool met_unset);
// Of one element that has been read. 0 if it has a value.
Poison poison_at(const WindowView *view, int64_t offset);
// Faults at the first of these elements that is unset. In a mesh a fault only stops the core.
void poison_refuse_elements(Machine *machine, Core *core, const WindowView *view, const int64_t *offsets,
                            int64_t count);
// Likewise at the first element of a copy's source in which poison has been stored.
void poison_refuse_stored(Machine *machine, Core *core, const WindowView *view);

// Around each instruction, once the call has any poison. The first returns false if the core has stopped.
bool poison_before(Machine *machine, Core *core, const Instruction *instruction);
void poison_after(Machine *machine, Core *core, const Instruction *instruction);

#endif
