// Overlap as a bounded Diophantine equation, as in NumPy's may_share_memory: is there a solution of
//
//     pitch0 * x0 + pitch1 * x1 + ... = target,    0 <= xi <= most_i ?
//
// The search goes from the largest pitch down. Blocks of one matrix share their pitches, and take a few
// steps.
#include "core/overlap.h"

#include "numeric/dtype.h"

#include <stdlib.h>

enum { MOST_TERMS = 2 * DTYPE_MAX_RANK, MOST_STEPS = 1 << 26 };

typedef struct EquationTerm {
    int64_t pitch, most;
} EquationTerm;

// Its pitches are positive, distinct and descending.
typedef struct Equation {
    int count;
    EquationTerm terms[MOST_TERMS];
    int64_t steps;
} Equation;

static void add_term(Equation *equation, EquationTerm term) {
    int at = 0;
    while (at < equation->count && equation->terms[at].pitch > term.pitch)
        at++;
    if (term.pitch == 0 || term.most == 0)
        return;
    if (at < equation->count && equation->terms[at].pitch == term.pitch) {
        equation->terms[at].most += term.most;
        return;
    }
    for (int later = equation->count++; later > at; later--)
        equation->terms[later] = equation->terms[later - 1];
    equation->terms[at] = term;
}

static int64_t reach_from(const Equation *equation, int first) {
    int64_t reach = 0;
    for (int i = first; i < equation->count; i++)
        reach += equation->terms[i].pitch * equation->terms[i].most;
    return reach;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

// The terms from `first` on must make a target that is from 0 to their reach. Without the bytes of a row,
// whose pitch is 1, they make only multiples of their common divisor, and the row must bridge the rest.
static bool may_reach(const Equation *equation, int first, int64_t target) {
    int64_t divisor = 0, slack = 0;
    for (int i = first; i < equation->count; i++)
        if (equation->terms[i].pitch == 1)
            slack = equation->terms[i].most;
        else
            divisor = common_divisor(equation->terms[i].pitch, divisor);
    return target >= 0 && target <= reach_from(equation, first) && (!divisor || target % divisor <= slack);
}

static Overlap solve(Equation *equation, int first, int64_t target) {
    if (!may_reach(equation, first, target))
        return OVERLAP_NONE;
    if (first == equation->count)
        return OVERLAP_FOUND;
    EquationTerm term = equation->terms[first];
    int64_t rest = reach_from(equation, first + 1), x = target / term.pitch;
    Overlap found = OVERLAP_NONE;
    for (x = x < term.most ? x : term.most; x >= 0 && target - x * term.pitch <= rest && !found; x--)
        found = ++equation->steps > MOST_STEPS ? OVERLAP_UNDECIDED
                                               : solve(equation, first + 1, target - x * term.pitch);
    return found;
}

static void add_array(Equation *equation, const TileArray *array) {
    if (!array->rank)
        add_term(equation, (EquationTerm){1, (int64_t)array->bytes - 1});
    for (int axis = 0; axis < array->rank; axis++)
        add_term(equation, (EquationTerm){llabs(array->axes[axis].pitch), array->axes[axis].count - 1});
}

// A byte of `a` is counted up from its lowest, and one of `b` down from its highest.
Overlap overlap_between(const TileArray *a, const TileArray *b) {
    if (!a->bytes || !b->bytes ||
        (a->address - b->address >= b->bytes && b->address - a->address >= a->bytes))
        return OVERLAP_NONE;
    if (!a->rank && !b->rank)
        return OVERLAP_FOUND;
    Equation equation = {0};
    add_array(&equation, a);
    add_array(&equation, b);
    return solve(&equation, 0, (int64_t)(b->address + b->bytes - 1 - a->address));
}

// Two positions first differ along some axis, there by at least 1, and along the later axes by anything.
Overlap overlap_within(const TileArray *array) {
    Overlap found = OVERLAP_NONE;
    for (int first = 0; array->bytes && first < array->rank && !found; first++) {
        TileArrayAxis axis = array->axes[first];
        if (axis.count < 2)
            continue;
        Equation equation = {0};
        int64_t target = -llabs(axis.pitch);
        add_term(&equation, (EquationTerm){llabs(axis.pitch), axis.count - 2});
        for (const TileArrayAxis *later = &array->axes[first + 1]; later < array->axes + array->rank;
             later++) {
            add_term(&equation, (EquationTerm){llabs(later->pitch), 2 * (later->count - 1)});
            target += llabs(later->pitch) * (later->count - 1);
        }
        found = solve(&equation, 0, target);
    }
    return found;
}
