// The links between devices. Each axis of a mesh is a ring, with a link each way between neighbours. A copy
// goes along the axes in order, the shorter way round each.
#ifndef SIM_TIMING_LINKS_H
#define SIM_TIMING_LINKS_H

#include "tso/object.h"

// The link that leaves a device along an axis, in one direction.
typedef struct Hop {
    int device, axis;
    bool goes_down; // to the lower coordinate
} Hop;

typedef struct Route {
    int count;
    Hop hops[CHIP_MAX_DEVICES / 2];
} Route;

enum { LINKS_OF_DEVICE = 2 * DTYPE_MAX_RANK };

static inline int hop_link(Hop hop) {
    return hop.device * LINKS_OF_DEVICE + 2 * hop.axis + hop.goes_down;
}

// `mesh` is the `devices` instruction.
void links_route(const Instruction *mesh, int from, int to, Route *route);

#endif
