// The builtins for copies and semaphores, on one core or between cores and devices.
#include "front/builtins/builtin.h"
#include "front/kernels/grid.h"
#include "ir/devices.h"

static Value *emit_semaphore(Lower *lower, const Builtin *builtin, Term term, Dtype dtype) {
    if (!view_require(lower, term, "a semaphore"))
        return NULL;
    if (term.type->dtype != dtype)
        lower_error(lower, term.span, "type", "'%s' takes a %s, not %s", builtin->name, dtype_name(dtype),
                    type_describe(lower->arena, term.type));
    else if (term.type->rank)
        lower_error(lower, term.span, "shape", "'%s' takes one semaphore, not %s: index it", builtin->name,
                    type_describe(lower->arena, term.type));
    else
        return view_emit(lower, term.view, true);
    return NULL;
}

// A copy may also start on a plain sem, to which it adds 1.
static Value *emit_copy_semaphore(Lower *lower, const Builtin *builtin, Term term) {
    bool is_plain = term.kind == TERM_REF && term.type->dtype == DTYPE_SEM;
    return emit_semaphore(lower, builtin, term, is_plain ? DTYPE_SEM : DTYPE_DMA_SEM);
}

static Term scalar_index(Lower *lower, Term term, const char *what) {
    term = term_index(lower, term, what);
    if (term_failed(term) || term.type->rank == 0)
        return term;
    return LOWER_FAIL(lower, term.span, "shape", "%s must be a scalar, not %s", what,
                      term_describe(lower, term));
}

static const GridPlan *kernel_plan(const Lower *lower) {
    const GridPlan *plan = lower->grid;
    while (plan->outer)
        plan = plan->outer;
    return plan;
}

// One of `count` things. The message's holes are the number and the count.
static Term checked_number(Lower *lower, Term written, const char *what, Term count, const char *message) {
    Term holes[] = {scalar_index(lower, written, what), count};
    Term is_valid = TERM_OP(lower, GE, holes[0], term_weak_integer(lower, 0));
    is_valid = TERM_OP(lower, AND, is_valid, TERM_OP(lower, LT, holes[0], holes[1]));
    return lower_check(lower, is_valid, "bounds", message, 2, holes) ? holes[0] : TERM_FAILED;
}

// If none is written, it is the one with this core's number.
static Term core_number(Lower *lower, Term written) {
    const GridPlan *kernel = kernel_plan(lower);
    bool is_mesh = kernel->grid->kind != GRID_STEPS;
    if (written.kind == TERM_NONE)
        return is_mesh ? term_of(lower, kernel->axes[0].index, TRAITS_RUN_TIME)
                       : term_settle(lower, term_weak_integer(lower, 0));
    return checked_number(lower, written, "a core",
                          is_mesh ? kernel->axes[0].size : term_weak_integer(lower, 1),
                          "there is no core {} in a mesh of {}");
}

// A device is written as its number, or as a list of its coordinates. If none is, it is this one.
static Term device_number(Lower *lower, Term written) {
    const DevicePlan *devices = kernel_plan(lower)->devices;
    if (!devices && written.kind != TERM_NONE) {
        diag_help(lower_error(lower, written.span, "unsupported", "this kernel has no other device"),
                  "give it a mesh of them, as in @devices(x: 4)");
        return TERM_FAILED;
    }
    if (devices && written.kind != TERM_NONE && written.kind != TERM_LIST)
        return checked_number(lower, written, "a device", term_weak_integer(lower, devices->count),
                              "there is no device {} in a mesh of {}");
    if (devices && written.kind == TERM_LIST && written.list->count != devices->rank)
        return LOWER_FAIL(lower, written.span, "shape", "a device of this mesh has %d coordinate%s, not %d",
                          devices->rank, devices->rank == 1 ? "" : "s", written.list->count);
    Term number = term_settle(lower, term_weak_integer(lower, 0));
    for (int axis = 0; devices && axis < devices->rank; axis++) {
        Term size = term_weak_integer(lower, devices->sizes[axis]);
        const char *message = arena_format(lower->arena, "there is no device {} along '%s', which has {}",
                                           devices->names[axis]->text);
        Term at = written.kind == TERM_NONE
                      ? term_of(lower, devices->indices[axis], TRAITS_RUN_TIME)
                      : checked_number(lower, term_value(lower, written.list->items[axis]),
                                       "a device's coordinate", size, message);
        number = axis ? TERM_OP(lower, ADD, TERM_OP(lower, MUL, number, size), at) : at;
    }
    return number;
}

// Emits the core's number and then the device's. Returns false on error.
static bool emit_peer(Lower *lower, Term written_core, Term written_device, Value **operands) {
    Term core = core_number(lower, written_core), device = device_number(lower, written_device);
    if (term_failed(core) || term_failed(device))
        return false;
    if (kernel_plan(lower)->grid->parallel_count) {
        diag_help(lower_error(lower, lower->builder.span, "parallel",
                              "a parallel step may run on any core, so it has no one peer on another device"),
                  "drop 'parallel', or share the work among the cores of a @mesh");
        return false;
    }
    operands[0] = term_emit(lower, core);
    operands[1] = term_emit(lower, device);
    return true;
}

static bool require_fixed_address(Lower *lower, Term ref) {
    const Storage *storage = ref.view->storage;
    if (ir_has_fixed_address(storage->value, kernel_plan(lower)->op))
        return true;
    diag_help(lower_error(lower, ref.span, "memory-space",
                          "'%s' has no fixed address for another core to find", storage->name),
              "use a kernel's operand that has no @block, or scratch of a fixed size");
    return false;
}

// A copy to another core counts on a semaphore at each end.
static bool emit_remote_ends(Lower *lower, const Builtin *builtin, const Term *arguments, Value **operands) {
    const GridPlan *kernel = kernel_plan(lower);
    if (arguments[REMOTE_SENT].kind == TERM_NONE)
        return LOWER_REFUSE(
            lower, lower->builder.span, "type",
            "a copy to another core or device also takes the sender's semaphore, as sent = s");
    if (arguments[REMOTE_CORE].kind == TERM_NONE && arguments[REMOTE_DEVICE].kind == TERM_NONE)
        return LOWER_REFUSE(
            lower, arguments[REMOTE_SENT].span, "type",
            "'sent' is for a copy to another core or device: say which, as device = d or core = c");
    if (!kernel->devices && kernel->grid->kind == GRID_STEPS)
        return LOWER_REFUSE(
            lower, lower->builder.span, "unsupported",
            "this kernel has no other core or device to copy to: give it @devices or a @mesh");
    for (int i = REMOTE_RECEIVED; i <= REMOTE_SENT; i++)
        if (!(operands[i] = emit_copy_semaphore(lower, builtin, arguments[i])))
            return false;
    return require_fixed_address(lower, arguments[1]) &&
           require_fixed_address(lower, arguments[REMOTE_RECEIVED]) &&
           emit_peer(lower, arguments[REMOTE_CORE], arguments[REMOTE_DEVICE], operands + REMOTE_CORE);
}

static bool check_copy_types(Lower *lower, const Type *from, const Type *to) {
    bool differ = from->rank != to->rank;
    for (int axis = 0; axis < from->rank && !differ; axis++)
        differ = from->shape[axis] != to->shape[axis] && !from->sizes[axis] && !to->sizes[axis];
    if (dtype_is_semaphore(from->dtype) || dtype_is_semaphore(to->dtype))
        return LOWER_REFUSE(lower, lower->builder.span, "type", "a semaphore cannot be copied");
    return (!differ && from->dtype == to->dtype) ||
           LOWER_REFUSE(lower, lower->builder.span, from->dtype == to->dtype ? "shape" : "type",
                        "a copy takes two views of one type and shape, not %s and %s",
                        type_describe(lower->arena, from), type_describe(lower->arena, to));
}

static void check_copy_extents(Lower *lower, Term source, Term destination) {
    for (int axis = 0; axis < source.type->rank; axis++) {
        if (size_equal(source.type->sizes[axis], destination.type->sizes[axis]))
            continue;
        Term extents[] = {term_extent(lower, source.type, axis), term_extent(lower, destination.type, axis)};
        const char *message =
            arena_format(lower->arena, "axis %d of this copy has {} elements in '%s', but {} in '%s'", axis,
                         source.view->storage->name, destination.view->storage->name);
        lower_check(lower, TERM_OP(lower, EQ, extents[0], extents[1]), "shape", message, 2, extents);
    }
}

Term builtin_copy(Lower *lower, const Builtin *builtin, Term *arguments) {
    Opcode opcode = (Opcode)builtin->operation;
    Term source = arguments[0], destination = arguments[1];
    bool is_anywhere = opcode == OP_COPY && lower->place != PLACE_INDEX_MAP;
    if ((!is_anywhere && !lower_need_kernel(lower, lower->builder.span, builtin_quoted(lower, builtin))) ||
        !view_require(lower, source, "a copy's source") ||
        !view_require(lower, destination, "a copy's destination") ||
        !check_copy_types(lower, source.type, destination.type) ||
        !view_require_bytes(lower, source.view, source.span, "a copy") ||
        !view_require_bytes(lower, destination.view, destination.span, "a copy"))
        return TERM_FAILED;
    // A wait only counts the bytes of its views.
    bool writes = opcode != OP_COPY_WAIT;
    if (writes && !view_require_writable(lower, destination))
        return TERM_FAILED;
    int count = opcode == OP_COPY ? 2 : 3;
    for (int i = REMOTE_SENT; opcode == OP_COPY_START && i < REMOTE_OPERANDS; i++)
        count = arguments[i].kind == TERM_NONE ? count : REMOTE_OPERANDS;
    Value *operands[REMOTE_OPERANDS] = {view_emit(lower, source.view, false)};
    operands[1] = view_emit(lower, destination.view, writes);
    if (count == 3)
        operands[2] = opcode == OP_COPY_START ? emit_copy_semaphore(lower, builtin, arguments[2])
                                              : emit_semaphore(lower, builtin, arguments[2], DTYPE_DMA_SEM);
    if (!operands[0] || !operands[1] ||
        (count == REMOTE_OPERANDS && !emit_remote_ends(lower, builtin, arguments, operands)) ||
        !operands[count - 1] || !lower_count_op(lower))
        return TERM_FAILED;
    check_copy_extents(lower, source, destination);
    ir_build(&lower->builder, opcode, NULL, count, operands);
    return builtin_nothing(lower);
}

Term builtin_signal(Lower *lower, const Builtin *builtin, Term *arguments) {
    if (!lower_need_kernel(lower, lower->builder.span, builtin_quoted(lower, builtin)))
        return TERM_FAILED;
    Value *operands[SIGNAL_DEVICE + 1] = {emit_semaphore(lower, builtin, arguments[0], DTYPE_SEM)};
    Term count = scalar_index(
        lower, arguments[1].kind == TERM_NONE ? term_weak_integer(lower, 1) : arguments[1], "a count");
    Term is_valid = TERM_OP(lower, GE, count, term_weak_integer(lower, 0));
    if (!operands[0] || !lower_check(lower, is_valid, "bounds",
                                     "a semaphore's count is {}, but cannot be negative", 1, &count))
        return TERM_FAILED;
    operands[1] = term_emit(lower, count);
    Term core = arguments[SIGNAL_CORE], device = arguments[SIGNAL_DEVICE];
    if (device.kind != TERM_NONE) {
        if (!require_fixed_address(lower, arguments[0]) ||
            !emit_peer(lower, core, device, operands + SIGNAL_CORE))
            return TERM_FAILED;
    } else if (core.kind != TERM_NONE) {
        if (term_failed(core = core_number(lower, core)))
            return core;
        operands[SIGNAL_CORE] = term_emit(lower, core);
    }
    ir_build(&lower->builder, (Opcode)builtin->operation, NULL,
             2 + !!operands[SIGNAL_CORE] + !!operands[SIGNAL_DEVICE], operands);
    lower_count_op(lower);
    return builtin_nothing(lower);
}

Term builtin_barrier(Lower *lower, const Builtin *builtin, Term *arguments) {
    (void)arguments;
    if (lower_need_kernel(lower, lower->builder.span, builtin_quoted(lower, builtin)) &&
        lower_count_op(lower))
        ir_build(&lower->builder, OP_BARRIER, NULL, 0, NULL);
    return builtin_nothing(lower);
}
