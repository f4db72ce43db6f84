// assign-layouts: chooses how many threads a block has, how they share each loop nest, and which scratch
// lives in their registers.
//
//     %t = scratch                   %t = scratch threads = [1:4, 1:8, 1:16, 0:1, 0:2]
//     store %t, %e            =>     store %t, %e, threads = [1:4, 1:8, 1:16, 0:1, 0:2]
//
// A scratch is in registers if every nest touches each element from the thread that holds it. Products on
// tensor cores choose first, then the largest nests. A nest's layout passes to the scratch that it touches,
// and from there to other nests. A scratch over which two nests disagree goes to shared memory.
#include "targets/cuda/layout.h"
#include "targets/cuda/passes/gpu_passes.h"

#include <stdlib.h>

enum {
    MOST_REGISTERS = 128, // that one scratch takes of a thread's 255
    FMA_ACCUMULATORS_PER_THREAD = 64,
    ELEMENTS_PER_THREAD = 16,
    USUAL_THREADS = 256,
    MOST_COMPARED = 64,  // of the largest nests, which keeps the pass linear
    FMA_COLUMN_BITS = 4, // a product without tensor cores has 16 threads across, so a thread's tile is square
};

typedef struct LaidNest {
    NestUses uses;
    int position;
    bool on_tensor_cores;
    bool is_placed;
    ThreadLayout layout;
} LaidNest;

typedef struct Candidate {
    Op *scratch;
    bool is_in_memory, is_placed;
    ThreadLayout layout;
    VEC(LaidNest *) nests;
} Candidate;

typedef struct Assigner {
    Arena *arena;
    const CudaOptions *options;
    int warpgroups; // in Hopper's version of a grid, else 0
    int thread_bits;
    bool chains_rows; // products' rows are reduced, or multiplied again, so a warp should have whole rows
    VEC(LaidNest *) nests;
    VEC(LaidNest *) ready; // their layout is now decided by a scratch
    VEC(Candidate *) all;
    Map candidates; // scratch -> Candidate
} Assigner;

static Candidate *candidate_of(const Assigner *assigner, const RefUse *use) {
    Candidate *candidate = map_get(&assigner->candidates, use->ref);
    return candidate && !candidate->is_in_memory ? candidate : NULL;
}

static void find_candidate(Assigner *assigner, const Dataflow *dataflow, Op *op) {
    const Value *ref = ir_result(op);
    Ops users = dataflow_users(dataflow, ref);
    op->layout = NULL;
    for (int i = 0; i < users.count; i++)
        if (users.items[i]->opcode != OP_LOAD && users.items[i]->opcode != OP_STORE)
            return;
    if (!users.count || !type_is_static(ref->type) || !ir_enclosing(op, OP_GRID))
        return;
    Candidate *candidate = arena_copy(assigner->arena, &(Candidate){.scratch = op}, sizeof(Candidate));
    map_put(assigner->arena, &assigner->candidates, ref, candidate);
    VEC_PUSH(assigner->arena, &assigner->all, candidate);
}

// If a plain nest's lanes run down a scratch's columns, one layout cannot make both its stores and those that
// filled the scratch coalesce.
static bool is_read_across(const NestUses *nest, const RefUse *use) {
    int inner = type_inner_axis(use->ref->type);
    for (int axis = 0; !nest->root && axis < inner; axis++)
        if (use->axes[axis] == nest->lane_axis)
            return true;
    return false;
}

static void find_nest(Assigner *assigner, const Op *op) {
    NestUses uses = nest_uses_of(assigner->arena, op);
    if (!uses.uses.count && !uses.root)
        return;
    LaidNest *nest = arena_copy(assigner->arena, &(LaidNest){.uses = uses, .position = assigner->nests.count},
                                sizeof(LaidNest));
    nest->on_tensor_cores =
        uses.root && uses.root->opcode == OP_DOT && uses_tensor_cores(uses.root, assigner->options);
    VEC_PUSH(assigner->arena, &assigner->nests, nest);
    for (int i = 0; i < uses.uses.count; i++) {
        const RefUse *use = &uses.uses.items[i];
        Candidate *candidate = candidate_of(assigner, use);
        if (!candidate)
            continue;
        candidate->is_in_memory = use->kind == USE_IRREGULAR || is_read_across(&uses, use) ||
                                  (use->kind == USE_LEFT && !nest->on_tensor_cores);
        VEC_PUSH(assigner->arena, &candidate->nests, nest);
    }
}

static int64_t threads_wanted(const LaidNest *nest) {
    int64_t count = type_count(nest->uses.domain);
    if (nest->uses.root && nest->uses.root->opcode == OP_DOT)
        return count / FMA_ACCUMULATORS_PER_THREAD;
    int64_t threads = count / ELEMENTS_PER_THREAD;
    return nest->uses.reduced && count > (int64_t)USUAL_THREADS * MOST_REGISTERS / 2
               ? 2 * USUAL_THREADS
               : least(threads, USUAL_THREADS);
}

// The two largest results on tensor cores are taken to be live together, as in attention.
static void choose_threads(Assigner *assigner) {
    int64_t largest = 0, second = 0, threads = WARP_THREADS, other = WARP_THREADS;
    for (int i = 0; i < assigner->nests.count; i++) {
        const LaidNest *nest = assigner->nests.items[i];
        int64_t count = nest->on_tensor_cores ? type_count(nest->uses.domain) : 0;
        second = greatest(second, least(largest, count));
        largest = greatest(largest, count);
        assigner->chains_rows |= nest->uses.reduced != 0;
        other = greatest(other, threads_wanted(nest));
    }
    assigner->chains_rows |= second > 0;
    threads = largest ? greatest((largest + second) / MOST_SUMS,
                                 least(largest / ELEMENTS_PER_THREAD, 4 * WARP_THREADS))
                      : other;
    threads = assigner->options->warps
                  ? assigner->options->warps * WARP_THREADS
                  : least(greatest(threads, WARP_THREADS), largest ? USUAL_THREADS : 2 * USUAL_THREADS);
    if (assigner->warpgroups)
        threads = (int64_t)assigner->warpgroups * WARPGROUP_THREADS;
    assigner->thread_bits = __builtin_ctz((unsigned)round_up_to_power_of_two(threads));
}

static void place_bit(ThreadLayout *layout, int thread_bit, int axis, int bit) {
    layout->threads[thread_bit].axis = axis;
    layout->threads[thread_bit].bit = bit;
}

// Warps halve the result while the halves are equal, so that no instruction is partly outside it.
static ThreadLayout lay_out_accumulator(const Assigner *assigner, const Type *type) {
    ThreadLayout layout = layout_of_accumulator(assigner->thread_bits, type->rank);
    int bits[LIMIT_RANK] = {0}, rows = type->rank - 2;
    bits[rows] = bits[rows + 1] = __builtin_ctz(MMA_ROWS);
    for (int i = WARP_BITS; i < assigner->thread_bits; i++) {
        int best = -1;
        int64_t most = 0;
        for (int axis = 0; axis < type->rank; axis++) {
            int64_t merit = axis < rows || (axis == rows && assigner->chains_rows)
                                ? INT64_MAX
                                : type->shape[axis] >> bits[axis];
            if (type->shape[axis] % (INT64_C(2) << bits[axis]) == 0 && merit > most) {
                best = axis;
                most = merit;
            }
        }
        if (best >= 0)
            place_bit(&layout, i, best, bits[best]++);
    }
    return layout;
}

// A wgmma gives each of its four warps 16 rows. Warpgroups divide the rows or batches further, or else take
// halves of the columns, since one instruction's columns are neighbours.
static ThreadLayout lay_out_warpgroups(const Assigner *assigner, const Type *type) {
    ThreadLayout layout = layout_of_accumulator(assigner->thread_bits, type->rank);
    int bits[LIMIT_RANK] = {0}, rows = type->rank - 2;
    int64_t columns = type->shape[rows + 1];
    bits[rows] = __builtin_ctz(MMA_ROWS);
    for (int i = WARP_BITS; i < assigner->thread_bits; i++) {
        int axis = rows;
        while (axis >= 0 && type->shape[axis] % (INT64_C(2) << bits[axis]))
            axis--;
        if (axis >= 0)
            place_bit(&layout, i, axis, bits[axis]++);
        else if (is_power_of_two(columns) && columns > WGMMA_PANEL_COLUMNS)
            place_bit(&layout, i, rows + 1, __builtin_ctzll((uint64_t)(columns /= 2)));
    }
    return layout;
}

// Takes the layout of a placed scratch for the axes that it runs along, if that fits what the nest has so
// far.
static bool adopt(LaidNest *nest, unsigned *fixed, const Candidate *candidate, const RefUse *use) {
    ThreadLayout layout = nest->layout;
    int rank = use->ref->type->rank;
    unsigned axes = 0;
    for (int axis = 0; axis < rank; axis++)
        axes |= use->axes[axis] >= 0 ? 1U << use->axes[axis] : 0;
    for (int i = 0; i < layout.thread_bits; i++) {
        int own = candidate->layout.threads[i].axis;
        if (own >= 0 && layout.threads[i].axis < 0 && !(*fixed >> use->axes[own] & 1))
            place_bit(&layout, i, use->axes[own], candidate->layout.threads[i].bit);
    }
    ThreadLayout seen = layout_project(&layout, rank, use->axes);
    if (!layout_equal(&seen, &candidate->layout))
        return false;
    nest->layout = layout;
    *fixed |= axes;
    return true;
}

// The first of `axes`, from the innermost, that has a position for the next bit; or -1.
static int axis_with_room(const Type *type, unsigned axes, const int *bits) {
    for (int axis = type->rank - 1; axis >= 0; axis--)
        if (axes >> axis & 1 && INT64_C(1) << bits[axis] < type->shape[axis])
            return axis;
    return -1;
}

// A nest that only touches scratch passes its layout on to those that move arrays, so it takes their vectors.
static int vector_of(const Assigner *assigner, const NestUses *uses) {
    int least_moved = 0;
    for (int i = 0; !uses->moves_arrays && i < assigner->nests.count && i < MOST_COMPARED; i++) {
        const NestUses *other = &assigner->nests.items[i]->uses;
        if (other->moves_arrays && other->lane_axis == uses->lane_axis &&
            type_same_shape(other->domain, uses->domain))
            least_moved = least_moved ? (int)least(least_moved, other->vector) : other->vector;
    }
    return (int)greatest(least_moved, uses->vector);
}

// Lanes go along contiguous memory, a vector apart, so that their accesses coalesce. Warps go across it, or
// along axes that are not reduced, so that they need not meet.
static void spread_threads(const Assigner *assigner, LaidNest *nest, unsigned fixed) {
    const NestUses *uses = &nest->uses;
    const Type *type = uses->domain;
    unsigned axes = type_long_axes(type) & ~fixed & ~uses->sequential;
    unsigned lane = uses->lane_axis < 0 ? 0 : axes & 1U << uses->lane_axis;
    bool is_product = uses->root && uses->root->opcode == OP_DOT;
    int bits[LIMIT_RANK] = {0}, vector = is_product ? (int)least(uses->vector, 4) : vector_of(assigner, uses);
    while (vector > 1 && type_count(type) / vector < WARP_THREADS)
        vector /= 2;
    if (lane)
        bits[uses->lane_axis] = __builtin_ctz((unsigned)vector);
    for (int i = 0; i < nest->layout.thread_bits; i++) {
        unsigned first = i < (is_product ? FMA_COLUMN_BITS : WARP_BITS)
                             ? lane
                             : axes & ~(uses->reduced ? uses->reduced : lane);
        int axis = axis_with_room(type, first, bits);
        axis = axis >= 0 ? axis : axis_with_room(type, axes, bits);
        if (axis >= 0 && nest->layout.threads[i].axis < 0)
            place_bit(&nest->layout, i, axis, bits[axis]++);
    }
}

static bool fits_registers(const Assigner *assigner, const ThreadLayout *layout, const Type *type) {
    int64_t words = layout_registers(layout, type) * divide_up(dtype_size(type->dtype), 4);
    return words <= least(MOST_REGISTERS, (BLOCK_REGISTERS >> assigner->thread_bits) / 2);
}

static void place_candidate(Assigner *assigner, Candidate *candidate, const ThreadLayout *layout) {
    const Type *type = ir_result(candidate->scratch)->type;
    candidate->layout = *layout;
    candidate->is_placed = true;
    candidate->is_in_memory = !fits_registers(assigner, layout, type);
    for (int i = 0; !candidate->is_in_memory && i < candidate->nests.count; i++) {
        LaidNest *nest = candidate->nests.items[i];
        if (!nest->is_placed && type_count(nest->uses.domain) == type_count(type))
            VEC_PUSH(assigner->arena, &assigner->ready, nest);
    }
}

// Larger scratch is heeded first.
static void adopt_placed(Assigner *assigner, LaidNest *nest, unsigned *fixed, bool whole) {
    for (int i = 0; i < nest->uses.uses.count; i++) {
        const RefUse *use = &nest->uses.uses.items[i];
        Candidate *candidate = candidate_of(assigner, use);
        if (candidate && candidate->is_placed && use->kind == USE_POINTWISE &&
            whole == (type_count(use->ref->type) == type_count(nest->uses.domain)))
            candidate->is_in_memory = !adopt(nest, fixed, candidate, use);
    }
}

static void place_nest(Assigner *assigner, LaidNest *nest) {
    if (nest->is_placed)
        return;
    unsigned fixed = nest->on_tensor_cores ? ~0U : 0;
    nest->is_placed = true;
    nest->layout = !nest->on_tensor_cores ? layout_replicated(assigner->thread_bits)
                   : assigner->warpgroups ? lay_out_warpgroups(assigner, nest->uses.domain)
                                          : lay_out_accumulator(assigner, nest->uses.domain);
    adopt_placed(assigner, nest, &fixed, true);
    adopt_placed(assigner, nest, &fixed, false);
    spread_threads(assigner, nest, fixed);
    for (int i = 0; i < nest->uses.uses.count; i++) {
        const RefUse *use = &nest->uses.uses.items[i];
        Candidate *candidate = use->kind == USE_POINTWISE ? candidate_of(assigner, use) : NULL;
        ThreadLayout seen = layout_project(&nest->layout, candidate ? use->ref->type->rank : 0, use->axes);
        if (candidate && !candidate->is_placed)
            place_candidate(assigner, candidate, &seen);
        else if (candidate)
            candidate->is_in_memory = !layout_equal(&seen, &candidate->layout);
    }
}

// A left operand stays in registers only if they are already as mma.sync takes them.
static void check_left_operand(Assigner *assigner, const LaidNest *nest) {
    ThreadLayout layout = layout_of_left_operand(&nest->layout, nest->uses.root, assigner->warpgroups);
    for (int i = 0; i < nest->uses.uses.count; i++) {
        const RefUse *use = &nest->uses.uses.items[i];
        Candidate *candidate = use->kind == USE_LEFT ? candidate_of(assigner, use) : NULL;
        ThreadLayout seen = layout_project(&layout, candidate ? use->ref->type->rank : 0, use->axes);
        if (candidate)
            candidate->is_in_memory = !candidate->is_placed || !layout_equal(&seen, &candidate->layout);
    }
}

static int64_t rank_of(const LaidNest *nest) {
    return 2 * type_count(nest->uses.domain) + (nest->uses.root != NULL) +
           ((int64_t)nest->on_tensor_cores << 40);
}

static int compare_nests(const void *a, const void *b) {
    const LaidNest *left = *(LaidNest *const *)a, *right = *(LaidNest *const *)b;
    return rank_of(left) != rank_of(right) ? (rank_of(left) > rank_of(right) ? -1 : 1)
                                           : left->position - right->position;
}

static void place_nests(Assigner *assigner) {
    qsort((void *)assigner->nests.items, (size_t)assigner->nests.count, sizeof(LaidNest *), compare_nests);
    for (int i = 0; i < assigner->nests.count; i++) {
        for (int at = 0; !assigner->nests.items[i]->on_tensor_cores && at < assigner->ready.count; at++)
            place_nest(assigner, assigner->ready.items[at]);
        if (!assigner->nests.items[i]->on_tensor_cores)
            assigner->ready.count = 0;
        place_nest(assigner, assigner->nests.items[i]);
    }
    for (int i = 0; i < assigner->nests.count && assigner->nests.items[i]->on_tensor_cores; i++)
        check_left_operand(assigner, assigner->nests.items[i]);
}

// Of Hopper's version of a grid, or if that is NULL of all the rest.
static void assign_in(const Dataflow *dataflow, const Op *hopper, const CudaOptions *options) {
    Assigner assigner = {.arena = dataflow->arena,
                         .options = options,
                         .warpgroups = hopper ? hopper->as.grid->gpu.warpgroups : 0};
    Ops ops = hopper ? ops_inside(dataflow, hopper) : dataflow->ops;
    for (int at = 0; at < ops.count; at++) {
        Op *op = ops.items[at];
        if (is_hopper_grid(op))
            at += ops_inside(dataflow, op).count;
        if (op->opcode == OP_SCRATCH)
            find_candidate(&assigner, dataflow, op);
        find_nest(&assigner, op);
    }
    if (!assigner.nests.count)
        return;
    choose_threads(&assigner);
    place_nests(&assigner);
    for (int i = 0; i < assigner.nests.count; i++)
        if (assigner.nests.items[i]->uses.domain->rank)
            ((Op *)assigner.nests.items[i]->uses.op)->layout = &assigner.nests.items[i]->layout;
    for (int i = 0; i < assigner.all.count; i++)
        if (assigner.all.items[i]->is_placed && !assigner.all.items[i]->is_in_memory)
            assigner.all.items[i]->scratch->layout = &assigner.all.items[i]->layout;
}

static void assign_layouts(Arena *arena, Func *func, const CudaOptions *options) {
    const Dataflow *dataflow = dataflow_of(arena, func);
    if (hopper_grid_of(func))
        assign_in(dataflow, hopper_grid_of(func), options);
    assign_in(dataflow, NULL, options);
}

static void run(Module *module, const PassOptions *options) {
    lower_for_gpu(module, options, assign_layouts);
}

const Pass PASS_ASSIGN_LAYOUTS = {
    "assign-layouts", "share each loop nest among threads, and put scratch in their registers", false, run};
