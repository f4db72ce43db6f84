// check-unset: refuses arithmetic on an `out` or a `scratch` of which nothing can have been written, as in
// `o += x` with no start. Moving unset elements is allowed, and so is computing with them what `where` may
// discard.
#include "analysis/accesses.h"
#include "analysis/demand.h"
#include "analysis/symbolic.h"
#include "passes/passes.h"

#include <inttypes.h>

typedef struct UnsetChecker {
    Context *context;
    Arena *arena;
    const Dataflow *dataflow;
    Map followed;    // the ops that searches have found to lead to no store
    Map first_reads; // an operand of an earlier function -> its FirstRead
} UnsetChecker;

typedef struct Pin {
    const Value *index;
    int64_t at;
} Pin;

// A read for arithmetic that no write to its ref can precede.
typedef struct FirstRead {
    const Op *read; // NULL if there is none
    const Op *via;  // the read itself, or the grid or call that it is in
    Pin pin;        // the one parallel step that does write the ref first, if it has an index
    bool always;    // nothing but the dims decides whether it happens
} FirstRead;

static bool is_arithmetic(const Op *op) {
    if (op->opcode != OP_ELEMENTWISE)
        return op->opcode == OP_REDUCE || op->opcode == OP_DOT || op->opcode == OP_CUMSUM;
    Elementwise operation = op->as.elementwise.operation;
    return operation != ELEMENTWISE_SELECT && operation != ELEMENTWISE_CAST &&
           operation != ELEMENTWISE_BITCAST;
}

static bool keeps_every_element(const Op *op) {
    return op->opcode == OP_BROADCAST || op->opcode == OP_RESHAPE || op->opcode == OP_TRANSPOSE ||
           (op->opcode == OP_ELEMENTWISE && op->as.elementwise.operation != ELEMENTWISE_SELECT);
}

// Whether something computed from what was read is stored, whenever the read happens.
static bool feeds_a_store(UnsetChecker *checker, const Op *read) {
    typedef struct Tainted {
        const Value *value;
        bool is_computed;
    } Tainted;
    VEC(Tainted) pending = {0};
    VEC_PUSH(checker->arena, &pending, (Tainted){ir_result(read), false});
    while (pending.count) {
        Tainted tainted = pending.items[--pending.count];
        Ops users = dataflow_users(checker->dataflow, tainted.value);
        for (int i = 0; i < users.count; i++) {
            const Op *user = users.items[i];
            if (user->parent != read->parent || map_get(&checker->followed, user))
                continue;
            map_put(checker->arena, &checker->followed, user, user);
            if (written_ref(user) && ir_is_direct_access(user) && !ir_mask(user) &&
                (tainted.is_computed || user->opcode == OP_SCATTER_ADD)) {
                checker->followed = (Map){0};
                return true;
            }
            if (is_arithmetic(user) || keeps_every_element(user))
                VEC_PUSH(checker->arena, &pending,
                         (Tainted){ir_result(user), tainted.is_computed || is_arithmetic(user)});
        }
    }
    return false;
}

// Whether a loop or grid runs, unless a dim is 0.
static bool runs(const UnsetChecker *checker, const Op *op) {
    int count = op->opcode == OP_GRID ? op->as.grid->axis_count : op->opcode == OP_FOR && op->as.step > 0;
    for (int i = 0; i < count; i++) {
        const Size *end = symbolic_size(checker->arena, ir_operand(op, op->opcode == OP_FOR ? 1 : i));
        Scalar first = {0};
        if (!end || (op->opcode == OP_FOR && !ir_constant(ir_operand(op, 0), &first)) ||
            (end->kind == SIZE_CONSTANT ? end->value <= first.i : first.i != 0))
            return false;
    }
    return count || op->opcode == OP_GRID;
}

// A part of a block at its array's edge may be all pad, which is set.
static bool may_be_pad(const RefAccess *access, const Value *ref) {
    int binding = 0;
    const Op *grid = ir_grid_of_block(ref, &binding);
    return grid && (access->ref != ref || access->op->opcode != OP_LOAD) &&
           block_may_cross_at_all(grid, binding);
}

static FirstRead first_read(UnsetChecker *checker, const Value *ref);

// The read, if the access certainly begins with one for arithmetic.
static const Op *opening_read(UnsetChecker *checker, const RefAccess *access) {
    const Op *op = access->op;
    FirstRead inner = {0};
    if (type_is_static(access->ref->type) && type_count(access->ref->type) == 0)
        return NULL;
    if (op->opcode == OP_GRID && ir_binding_of(access_block(access))->role != ROLE_OUT && runs(checker, op))
        inner = first_read(checker, access_block(access));
    if (op->opcode == OP_CALL &&
        map_get(&checker->first_reads, ir_call_parameter(access->op, access->operand)))
        inner = *(const FirstRead *)map_get(&checker->first_reads,
                                            ir_call_parameter(access->op, access->operand));
    if (!ir_is_direct_access(op) || ir_mask(op))
        return inner.always ? inner.read : NULL;
    return op->opcode == OP_SCATTER_ADD || (!access->writes && feeds_a_store(checker, op)) ? op : NULL;
}

// The outermost loop around `op` through which the ref keeps its contents, or NULL.
static const Op *outermost_loop(const Value *ref, const Op *op) {
    const Op *grid = ref->region ? ref->region->parent : NULL;
    return grid && grid->as.grid->axis_count ? grid : loop_between(ref, op);
}

// Whether a write to a block happens only at one constant index of a parallel axis, which does nothing for
// the steps at the others. `pin` is that index: the first such write sets it, and the rest must agree.
static bool is_for_one_step(const Value *ref, const Op *op, Pin *pin) {
    const Op *grid = ref->region ? ref->region->parent : NULL;
    Role role = grid ? ir_binding_of(ref)->role : ROLE_IN;
    for (; (role == ROLE_SCRATCH || role == ROLE_OUT) && op != grid; op = op->parent->parent) {
        const Op *branch = op->parent->parent;
        bool is_guarded = branch->opcode == OP_IF && op->parent == branch->regions.items[0];
        for (int axis = 0; is_guarded && axis < grid->as.grid->parallel_count; axis++) {
            const Value *index = ref->region->arguments.items[axis],
                        *value = symbolic_pinned(ir_operand(branch, 0), index);
            Scalar at, size;
            if (!value || !ir_constant(value, &at) ||
                (ir_constant(ir_operand(grid, axis), &size) && size.i <= 1) ||
                (pin->index && (pin->index != index || pin->at != at.i)))
                continue;
            *pin = (Pin){index, at.i};
            return true;
        }
    }
    return false;
}

static FirstRead first_read(UnsetChecker *checker, const Value *ref) {
    if (map_get(&checker->dataflow->receivers, ref)) // the other core may be anywhere in the kernel
        return (FirstRead){0};
    RefAccesses accesses = accesses_of(checker->dataflow, ref, NULL, ENTER_NO_GRID);
    const Op *read = NULL;
    Pin pin = {0};
    int at = 0;
    for (; at < accesses.count; at++) {
        read = may_be_pad(&accesses.items[at], ref) ? NULL : opening_read(checker, &accesses.items[at]);
        if (read || (accesses.items[at].writes && !is_for_one_step(ref, accesses.items[at].op, &pin)))
            break;
    }
    if (!read)
        return (FirstRead){0};
    const Op *via = accesses.items[at].op, *loop = outermost_loop(ref, via);
    const Region *home = ir_home(ref), *after = via->parent;
    while (after != home && after->parent->opcode != OP_IF && runs(checker, after->parent))
        after = after->parent->parent;
    // A later write that does not have to follow the read may come before it, in an earlier pass of the loop.
    for (int i = at + 1; loop && i < accesses.count; i++)
        if (accesses.items[i].writes && accesses.items[i].position <= dataflow_end(checker->dataflow, loop) &&
            !region_holds(after, accesses.items[i].op))
            return (FirstRead){0};
    return pin.index && after != home ? (FirstRead){0} : (FirstRead){read, via, pin, after == home};
}

static void check_ref(UnsetChecker *checker, const Value *ref, Role role) {
    FirstRead first = dtype_is_semaphore(ref->type->dtype) ? (FirstRead){0} : first_read(checker, ref);
    if (!first.read)
        return;
    Diagnostic *error = diag_error(&checker->context->diagnostics, first.read->span, "uninitialized",
                                   "'%s' is read, but nothing has been written to it", ref->name);
    if (first.pin.index) {
        const char *index = first.pin.index->name ? first.pin.index->name : "index";
        diag_note(error,
                  "it is set only where %s == %" PRId64 ", and each step of that parallel axis has its own",
                  index, first.pin.at);
        diag_help(error, "set it in every step, drop 'parallel', or accumulate into an inout");
        return;
    }
    if (first.via != first.read)
        diag_note_at(error, first.via->span, "'%s' is unset when it is passed here", ref->name);
    else
        diag_note(error, "%s starts with no contents", role == ROLE_OUT ? "an 'out'" : "scratch");
    diag_help(error, "set it first, as in %s = 0%s", ref->name,
              role == ROLE_OUT ? ", or make it 'inout'" : "");
}

static void check_op(Op *op, void *checker) {
    if (op->opcode == OP_SCRATCH)
        check_ref(checker, ir_result(op), ROLE_SCRATCH);
    for (int i = 0; op->opcode == OP_GRID && i < op->as.grid->bindings.count; i++) {
        Role role = op->as.grid->bindings.items[i].role;
        if (role == ROLE_OUT || role == ROLE_SCRATCH)
            check_ref(checker, ir_grid_block(op, i), role);
    }
}

void pass_check_unset(Module *module, const PassOptions *options) {
    (void)options;
    UnsetChecker checker = {.context = module->context};
    for (int i = 0; !module->is_lowered && i < module->funcs.count; i++) {
        const Func *func = module->funcs.items[i];
        Arena tables = {0}, *lasting = module->context->arena;
        checker.arena = &tables;
        checker.followed = (Map){0};
        checker.dataflow = dataflow_of(&tables, func);
        ir_walk(func->body, check_op, &checker);
        for (int j = 0; j < func->operands.count; j++) {
            const Value *operand = func->body->arguments.items[j];
            Role role = func->operands.items[j].role;
            if (role == ROLE_OUT)
                check_ref(&checker, operand, role);
            if (role != ROLE_IN && role != ROLE_INOUT)
                continue;
            FirstRead first = first_read(&checker, operand);
            map_put(lasting, &checker.first_reads, operand, arena_copy(lasting, &first, sizeof first));
        }
        arena_free(&tables);
    }
}
