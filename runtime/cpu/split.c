// Chooses the lengths of a grid's steps, where those of its blocks would leave threads idle.
#include "cpu/calls.h"

#include <math.h>

enum {
    ENOUGH_STEPS = 4,    // for each thread: stealing then evens out the work
    STEP_CYCLES = 20000, // a step must save this much, which may have to wake a thread
    MARGIN = 12,         // a step costs as if it were so much longer, for the operands that each packs again
};
#define LEAST_GAIN 1.05

typedef struct Split {
    TileSplitAxis *axes;
    int64_t count;
    double other_steps, threads;
    double cycles, edge_cycles; // of a whole block's step
} Split;

static int64_t divide_up(int64_t a, int64_t b) {
    return (a + b - 1) / b;
}

// Until the last thread is done. A step at the edge takes a turn of its own if it is at least half a step.
static double cycles_of(const Split *split) {
    double share = 1, turns = split->other_steps, work = split->other_steps;
    bool crosses = false;
    for (int64_t i = 0; i < split->count; i++) {
        const TileSplitAxis *axis = &split->axes[i];
        double length = (double)(axis->length < axis->extent ? axis->length : axis->extent);
        share *= (length + MARGIN) / ((double)axis->size + MARGIN);
        turns *= round((double)axis->extent / length);
        work *= (double)axis->extent / length;
        crosses |= (axis->steps - 1) * axis->length + axis->size > axis->extent;
    }
    return (split->cycles * share + STEP_CYCLES) * fmax(ceil(turns / split->threads), work / split->threads) +
           (crosses ? split->edge_cycles * share : 0);
}

// The next shorter length that cuts the axis evenly. False if there is none.
static bool shorten(TileSplitAxis *axis) {
    int64_t granules = divide_up(axis->extent, axis->granule), fewer = (axis->length - 1) / axis->granule;
    fewer = fewer < granules ? fewer : granules - 1;
    if (fewer < 1)
        return false;
    axis->length = divide_up(granules, divide_up(granules, fewer)) * axis->granule;
    axis->steps = divide_up(axis->extent, axis->length);
    return true;
}

static double steps_of(const Split *split) {
    double steps = split->other_steps;
    for (int64_t i = 0; i < split->count; i++)
        steps *= (double)split->axes[i].steps;
    return steps;
}

// Shortens the steps along the axis where that leaves the least time. False if none can be.
static bool shorten_best(Split *split) {
    TileSplitAxis *best = NULL;
    double least = INFINITY;
    for (TileSplitAxis *axis = split->axes; axis < split->axes + split->count; axis++) {
        TileSplitAxis before = *axis;
        double cycles = shorten(axis) ? cycles_of(split) : INFINITY;
        *axis = before;
        best = cycles < least ? axis : best;
        least = fmin(cycles, least);
    }
    return best && shorten(best);
}

void tile_rt_split_steps(TileSplitAxis *axes, int64_t count, double other_steps, double cycles,
                         double edge_cycles) {
    TileSplitAxis tried[TILE_MAX_SPLIT_AXES];
    Split split = {tried, count, other_steps, tile_num_threads(), cycles, edge_cycles};
    if (split.threads == 1)
        return;
    for (int64_t i = 0; i < count; i++) {
        // A grid that stops short of its arrays' ends, or runs past them and faults, must still do so.
        if (!axes[i].extent || axes[i].steps != divide_up(axes[i].extent, axes[i].length))
            return;
        tried[i] = axes[i];
    }
    double least = cycles_of(&split);
    if (least < 3.0 * STEP_CYCLES) // two halves would take longer
        return;
    while (steps_of(&split) < ENOUGH_STEPS * split.threads && shorten_best(&split)) {
        double now = cycles_of(&split);
        if (now * LEAST_GAIN > least)
            continue;
        least = now;
        for (int64_t i = 0; i < count; i++)
            axes[i] = tried[i];
    }
}
