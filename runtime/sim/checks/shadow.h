// What the simulator remembers of every element that can be written: whether it has a value, and who last
// wrote and read it. From that come [uninitialized], [race] and [unwritten-output].
#ifndef SIM_CHECKS_SHADOW_H
#define SIM_CHECKS_SHADOW_H

#include "sim/view.h"

// One instruction's reading or writing, shared by counting among the elements that it touched.
typedef struct Access {
    int64_t references;
    int position;
    Step *step;
    bool is_copy, in_flight;
    bool is_repeat;  // a write of what was already there, which is kept among the reads
    bool is_staging; // it keeps no promise about parallel steps
    int core;        // and `tick` on that core's clock: when it happened, or when the copy was waited for
    int core_index;  // in the mesh; -1 if there is just one core
    int64_t tick;
    bool is_remote; // of a copy to another core
    // The read of such a copy is also over once its receiver has waited: that core and its tick, or 0.
    int receiver;
    int64_t received_at;
} Access;

typedef enum TouchKind {
    TOUCH_READ,  // as a value
    TOUCH_FETCH, // by a copy, which carries along whatever is there
    TOUCH_WRITE,
    TOUCH_CLEAR, // a write that leaves no value
    TOUCH_PROBE, // changes nothing, and looks for a rival step
} TouchKind;

// An access under way. With a view that needs no checks, every function here does nothing.
typedef struct Touch {
    Machine *machine;
    Core *core;
    const WindowView *view;
    TouchKind kind;
    int64_t serial;
    Access *access;            // made when it is first needed
    const Access *twin;        // the other half of the same copy
    bool forgives;             // a race here has been put off
    bool changes_nothing;      // it writes the bytes that are there
    struct Record *written[2]; // what a write leaves, without and with a value
    bool met_uninitialized;
    Access *rival; // of a probe
    int64_t rival_offset;
    Run pending;
} Touch;

void shadow_create(Machine *machine, Instance *instance, bool initialized);
void shadow_destroy(Machine *machine, Instance *instance);

Touch touch_begin(Machine *machine, Core *core, const WindowView *view, TouchKind kind);
void touch_element(Touch *touch, int64_t offset);
void touch_end(Touch *touch);
// The three steps, for every element of the view. Returns whether any was unset.
bool shadow_access(Machine *machine, Core *core, const WindowView *view, TouchKind kind);
// `copied_at` is the position of the copy that last wrote the element, or -1.
bool shadow_is_unset(const WindowView *view, int64_t offset, int *copied_at);

// A copy's two halves, either of which may be NULL.
typedef struct CopyAccess {
    Access *read, *write;
    bool *initialized; // for each element; NULL if they all are
} CopyAccess;

typedef struct CopyKind {
    bool is_remote;
    bool may_repeat; // it has no race with another copy that has put the same bytes there
} CopyKind;

CopyAccess shadow_start_copy(Machine *machine, Core *core, const WindowView *to, const WindowView *from,
                             CopyKind kind);
// `core` has waited for that half.
void shadow_finish_read(Machine *machine, const Core *core, CopyAccess *copy);
void shadow_finish_write(Machine *machine, const Core *core, CopyAccess *copy);

// Runs `claim`.
void shadow_claim(Machine *machine, Core *core, const Instruction *instruction);
// Composes the warning about an `out` or `inout` operand and returns true, unless every element of it has a
// value.
bool shadow_describe_unwritten(Machine *machine, const Instance *instance);

#endif
