// Lowers functions, regions and control flow, and gives scratch its life.
#include "targets/tpu/select.h"

#include "ir/devices.h"
#include "ir/fault.h"

const TsoPlace *select_place(const Selector *selector, const Value *value) {
    return map_get(&selector->places, value);
}

Register select_scalar(const Selector *selector, const Value *value) {
    return select_place(selector, value)->slot;
}

void select_define(Selector *selector, const Value *value, TsoPlace place) {
    Arena *arena = selector->builder->arena;
    map_put(arena, &selector->places, value, arena_copy(arena, &place, sizeof place));
}

static Register select_size(Selector *selector, const Size *size) {
    static const Mnemonic OPERATIONS[] = {
        [SIZE_ADD] = ISA_ADD, [SIZE_SUB] = ISA_SUB,     [SIZE_MUL] = ISA_MUL,     [SIZE_DIV] = ISA_DIV,
        [SIZE_MOD] = ISA_MOD, [SIZE_MINIMUM] = ISA_MIN, [SIZE_MAXIMUM] = ISA_MAX,
    };
    TsoBuilder *builder = selector->builder;
    if (size->kind == SIZE_CONSTANT)
        return tso_constant(builder, size->value);
    if (size->kind == SIZE_DIM)
        return *(const Register *)map_get(&selector->dims, size->dim);
    Register left = select_size(selector, size->left), right = select_size(selector, size->right);
    if (size->kind != SIZE_CDIV)
        return tso_arithmetic(builder, OPERATIONS[size->kind], left, right);
    Register negated = tso_arithmetic(builder, ISA_DIV, tso_arithmetic(builder, ISA_SUB, ZERO, left), right);
    return tso_arithmetic(builder, ISA_SUB, ZERO, negated);
}

// A caller's constant dims can make an extent impossible, in code that may never run. It then stays a
// run-time one, since an object may not have such a constant.
Register select_extent(Selector *selector, const Type *type, int axis) {
    TsoBuilder *builder = selector->builder;
    if (type->shape[axis] != EXTENT_DYNAMIC)
        return tso_constant(builder, type->shape[axis]);
    Register extent = select_size(selector, type->sizes[axis]);
    int64_t known = extent < 0 ? builder->constants.items[~extent] : 0;
    return known < 0 || known > LIMIT_EXTENT ? tso_variable(builder, extent) : extent;
}

MemoryKind select_memory(const Type *ref) {
    switch (ref->space) {
    case SPACE_HBM: return MEMORY_HBM;
    case SPACE_SMEM: return MEMORY_SMEM;
    case SPACE_SEMAPHORE: return MEMORY_SEMAPHORE;
    case SPACE_UNKNOWN:
    case SPACE_VMEM: break;
    }
    return dtype_is_semaphore(ref->dtype) ? MEMORY_SEMAPHORE : MEMORY_VMEM;
}

TsoPlace select_buffer(Selector *selector, BufferKind kind, MemoryKind memory, const char *name,
                       const Type *type) {
    Register extents[LIMIT_RANK];
    for (int axis = 0; axis < type->rank; axis++)
        extents[axis] = select_extent(selector, type, axis);
    return tso_buffer(selector->builder, kind, memory, name, type, extents);
}

void select_free_all(Selector *selector, const BufferList *buffers) {
    for (int semaphores = 1; semaphores >= 0; semaphores--)
        for (int i = 0; i < buffers->count; i++)
            if ((selector->builder->buffers.items[buffers->items[i]].memory == MEMORY_SEMAPHORE) ==
                semaphores)
                tso_free(selector->builder, buffers->items[i]);
}

// It is allocated now and added to `scoped`, unless that is NULL.
static void select_scratch(Selector *selector, const Value *ref, bool pinned, BufferList *scoped) {
    TsoBuilder *builder = selector->builder;
    TsoPlace place = select_buffer(selector, BUFFER_SCRATCH, select_memory(ref->type), ref->name, ref->type);
    for (int axis = 0; axis < place.rank; axis++) {
        Register extent = place.axes[axis].extent;
        if (ref->type->shape[axis] != EXTENT_DYNAMIC)
            continue;
        Register fits = tso_within(builder, extent, 0, tso_constant(builder, LIMIT_EXTENT));
        tso_require(builder, fits, fault_bad_extent(builder->arena, ref, axis), 1, &extent);
    }
    builder->live_ranges.items[place.buffer].pinned = pinned;
    select_define(selector, ref, place);
    if (!scoped)
        return;
    TSO_EMIT(builder, ISA_ALLOCATE, place.buffer);
    VEC_PUSH(builder->arena, scoped, place.buffer);
}

// Memory or a register for each of the values, to be assigned more than once.
static TsoPlace *make_variables(Selector *selector, const Values *values) {
    TsoBuilder *builder = selector->builder;
    TsoPlace *places = ARENA_ARRAY(builder->arena, TsoPlace, values->count);
    for (int i = 0; i < values->count; i++) {
        const Type *type = values->items[i]->type;
        places[i] =
            type->rank ? tso_temporary(builder, type) : place_scalar(type->dtype, tso_register(builder));
        select_define(selector, values->items[i], places[i]);
    }
    return places;
}

// Whether a source would be changed by assigning the variables before its own. They were made together, so
// their buffers have consecutive numbers, and so do their registers.
static bool is_overwritten(const TsoBuilder *builder, const TsoPlace *source, const TsoPlace *first,
                           const TsoPlace *own) {
    if (!source->rank)
        return source->slot >= first->slot && source->slot < own->slot;
    if (source->buffer == NO_BUFFER)
        return false;
    const Buffer *buffer = &builder->buffers.items[source->buffer];
    int storage = buffer->kind == BUFFER_ALIAS ? buffer->source : source->buffer;
    return storage >= first->buffer && storage < own->buffer;
}

// Assigns all the tiles, or all the scalars, as if at once.
static void assign_kind(Selector *selector, const TsoPlace *variables, int count, Value *const *values,
                        bool tiles) {
    TsoBuilder *builder = selector->builder;
    TsoPlace *sources = ARENA_ARRAY(builder->arena, TsoPlace, count);
    const TsoPlace *first = NULL;
    for (int i = 0; i < count; i++) {
        if ((variables[i].rank > 0) != tiles)
            continue;
        const TsoPlace *source = select_place(selector, values[i]);
        first = first ? first : &variables[i];
        sources[i] = *source;
        if (!is_overwritten(builder, source, first, &variables[i]))
            continue;
        sources[i] = tiles ? tso_temporary(builder, values[i]->type)
                           : place_scalar(source->dtype, tso_variable(builder, source->slot));
        if (tiles)
            TSO_EMIT_ON(builder, ISA_VMOVE, &sources[i], source);
    }
    for (int i = 0; i < count; i++) {
        if (!tiles && !variables[i].rank && sources[i].slot != variables[i].slot)
            TSO_EMIT(builder, ISA_MOVE, variables[i].slot, sources[i].slot);
        else if (tiles && variables[i].rank &&
                 (sources[i].buffer != variables[i].buffer || !place_is_whole(builder, &sources[i])))
            TSO_EMIT_ON(builder, ISA_VMOVE, &variables[i], &sources[i]);
    }
}

// The tiles go first, because their windows may be made of the scalars.
static void assign(Selector *selector, const TsoPlace *variables, int count, Value *const *values) {
    assign_kind(selector, variables, count, values, true);
    assign_kind(selector, variables, count, values, false);
}

static void select_if(Selector *selector, const Op *op) {
    TsoBuilder *builder = selector->builder;
    const TsoPlace *results = make_variables(selector, &op->results);
    int skip = tso_if(builder, select_scalar(selector, ir_operand(op, 0)));
    select_region(selector, op->regions.items[0], results);
    const Region *otherwise = op->regions.items[1];
    if (otherwise->first == otherwise->last && !op->results.count) {
        tso_land(builder, skip);
        return;
    }
    int end = TSO_EMIT(builder, ISA_JUMP, 0);
    tso_land(builder, skip);
    select_region(selector, otherwise, results);
    tso_land(builder, end);
}

static void define_carried(Selector *selector, const Region *region, int first, const TsoPlace *carried) {
    for (int i = first; i < region->arguments.count; i++)
        select_define(selector, region->arguments.items[i], carried[i - first]);
}

static void select_for(Selector *selector, const Op *op) {
    TsoBuilder *builder = selector->builder;
    const Region *body = op->regions.items[0];
    const TsoPlace *carried = make_variables(selector, &op->results);
    assign(selector, carried, op->results.count, op->operands.items + 2);
    Register index = tso_variable(builder, select_scalar(selector, ir_operand(op, 0)));
    Register end = select_scalar(selector, ir_operand(op, 1));
    select_define(selector, body->arguments.items[0], place_scalar(DTYPE_I32, index));
    define_carried(selector, body, 1, carried);
    tso_loop_begin(builder);
    Register goes_on =
        tso_arithmetic(builder, ISA_LT, op->as.step > 0 ? index : end, op->as.step > 0 ? end : index);
    int exit = TSO_EMIT(builder, ISA_WHILE, goes_on, 0);
    select_region(selector, body, carried);
    tso_at(builder, op->span);
    TSO_EMIT(builder, ISA_ADD, index, index, tso_constant(builder, op->as.step));
    tso_loop_end(builder);
    tso_land(builder, exit);
}

static void select_while(Selector *selector, const Op *op) {
    TsoBuilder *builder = selector->builder;
    const TsoPlace *carried = make_variables(selector, &op->results);
    assign(selector, carried, op->results.count, op->operands.items);
    TsoPlace goes_on = place_scalar(DTYPE_BOOL, tso_register(builder));
    define_carried(selector, op->regions.items[0], 0, carried);
    define_carried(selector, op->regions.items[1], 0, carried);
    tso_loop_begin(builder);
    select_region(selector, op->regions.items[0], &goes_on);
    int exit = TSO_EMIT(builder, ISA_WHILE, goes_on.slot, 0);
    select_region(selector, op->regions.items[1], carried);
    tso_loop_end(builder);
    tso_land(builder, exit);
}

static void select_call(Selector *selector, const Op *op) {
    TsoBuilder *builder = selector->builder;
    int dim_count = op->as.callee->dims.count;
    Register *dims = ARENA_ARRAY(builder->arena, Register, dim_count);
    TsoPlace *arguments = ARENA_ARRAY(builder->arena, TsoPlace, op->operands.count - dim_count);
    for (int i = 0; i < op->operands.count; i++) {
        if (i < dim_count)
            dims[i] = select_scalar(selector, ir_operand(op, i));
        else
            arguments[i - dim_count] = *select_place(selector, ir_operand(op, i));
    }
    select_inlined(selector, op->as.callee, dims, arguments);
}

// A buffer with no memory of its own, whose elements are the bits of a window.
static void select_reinterpret(Selector *selector, const Op *op) {
    TsoBuilder *builder = selector->builder;
    const TsoPlace *source = select_place(selector, ir_operand(op, 0));
    TsoPlace place = select_buffer(selector, BUFFER_VIEW, place_memory(builder, source),
                                   builder->buffers.items[source->buffer].name, ir_result(op)->type);
    int window = tso_window(builder, source);
    builder->buffers.items[place.buffer].source = window;
    select_define(selector, ir_result(op), place);
}

// Checks and prints, whose operands fill the holes of a message.
static void select_message(Selector *selector, const Op *op) {
    TsoBuilder *builder = selector->builder;
    bool is_check = op->opcode == OP_CHECK;
    const TsoPlace **holes = arena_alloc(builder->arena, sizeof(TsoPlace *) * (size_t)op->operands.count);
    for (int i = 0; i < op->operands.count; i++)
        holes[i] = select_place(selector, ir_operand(op, i));
    int32_t numbers[2] = {is_check ? holes[0]->slot : 0, tso_notice(builder, op->as.message)};
    tso_emit_on(builder, is_check ? ISA_CHECK : ISA_PRINT, op->operands.count - is_check, holes + is_check, 0,
                1 + is_check, numbers + !is_check);
}

static void select_bounds(Selector *selector, const Op *op) {
    TsoBuilder *builder = selector->builder;
    const TsoPlace *places[2] = {select_place(selector, ir_operand(op, 0)),
                                 ir_mask(op) ? select_place(selector, ir_mask(op)) : NULL};
    Register extent = select_scalar(selector, ir_operand(op, 1));
    int64_t reach = op->as.message.reach;
    if (places[0]->rank) {
        int32_t numbers[3] = {extent, reach < INT32_MAX ? (int32_t)reach : INT32_MAX,
                              tso_notice(builder, op->as.message)};
        tso_emit_on(builder, ISA_BOUNDS, places[1] ? 2 : 1, places, 1, 3, numbers);
        return;
    }
    Register inside =
        tso_within(builder, places[0]->slot, 0, tso_with_constant(builder, ISA_SUB, extent, reach));
    if (places[1])
        inside = tso_arithmetic(builder, ISA_LE, places[1]->slot, inside);
    tso_require(builder, inside, op->as.message, 2, (Register[]){places[0]->slot, extent});
}

static void select_op(Selector *selector, const Op *op, const TsoPlace *results, BufferList *scoped) {
    TsoBuilder *builder = selector->builder;
    switch (op->opcode) {
    case OP_GLOBAL: select_define(selector, ir_result(op), tso_global(builder, op->as.global)); break;
    case OP_SIZE:
        select_define(selector, ir_result(op), place_scalar(DTYPE_I32, select_size(selector, op->as.size)));
        break;
    case OP_SCRATCH:
        select_scratch(selector, ir_result(op), op->as.pinned,
                       storage_plan_op(selector->plan, op)->lives_by_use ? NULL : scoped);
        break;
    case OP_VIEW: select_define(selector, ir_result(op), select_subscripts(selector, op)); break;
    case OP_REINTERPRET: select_reinterpret(selector, op); break;
    case OP_CONSTANT:
    case OP_ELEMENTWISE:
    case OP_IOTA:
    case OP_BROADCAST:
    case OP_RESHAPE:
    case OP_BITCAST_AXIS:
    case OP_TRANSPOSE:
    case OP_SLICE:
    case OP_TAKE:
    case OP_CONCAT:
    case OP_ROLL:
    case OP_REDUCE:
    case OP_ARGMAX:
    case OP_ARGMIN:
    case OP_CUMSUM:
    case OP_SORT:
    case OP_ARGSORT:
    case OP_DOT:
    case OP_RELAYOUT:
    case OP_LOAD:
    case OP_STORE:
    case OP_GATHER:
    case OP_SCATTER:
    case OP_SCATTER_ADD: select_value_op(selector, op); break;
    case OP_FILL:
        TSO_EMIT_ON(builder, ISA_FILL, select_place(selector, ir_operand(op, 0)),
                    select_place(selector, ir_operand(op, 1)));
        break;
    case OP_BOUNDS: select_bounds(selector, op); break;
    case OP_CHECK:
    case OP_PRINT: select_message(selector, op); break;
    case OP_COPY:
    case OP_COPY_START:
    case OP_COPY_WAIT:
    case OP_SIGNAL:
    case OP_WAIT:
    case OP_BARRIER: select_sync_op(selector, op); break;
    case OP_IF: select_if(selector, op); break;
    case OP_FOR: (ir_is_device_loop(op) ? select_device_loop : select_for)(selector, op); break;
    case OP_WHILE: select_while(selector, op); break;
    case ANY_GPU_OP:
    case OP_YIELD: assign(selector, results, op->operands.count, op->operands.items); break;
    case OP_GRID: select_grid(selector, op); break;
    case OP_CALL: select_call(selector, op); break;
    }
}

void select_region(Selector *selector, const Region *region, const TsoPlace *results) {
    TsoBuilder *builder = selector->builder;
    int registers = builder->next_register;
    BufferList scoped = {0};
    IR_FOR_EACH_OP (op, region) {
        const OpStorage *plan = storage_plan_op(selector->plan, op);
        if (plan->deferred)
            continue;
        if (op->opcode != OP_CONSTANT && (op->opcode != OP_YIELD || op->operands.count))
            tso_at(builder, op->span);
        for (int i = 0; i < plan->opens.count; i++) {
            int buffer = select_place(selector, ir_result(plan->opens.items[i]))->buffer;
            builder->live_ranges.items[buffer].first = 2 * TSO_EMIT(builder, ISA_ALLOCATE, buffer);
        }
        select_op(selector, op, results, &scoped);
        for (int i = 0; i < plan->closes.count; i++)
            tso_free(builder, select_place(selector, ir_result(plan->closes.items[i]))->buffer);
    }
    select_free_all(selector, &scoped);
    builder->next_register = registers;
}

// Scalar prefetch: an array of scalars is in SMEM before anything else starts.
static TsoPlace prefetch(Selector *selector, const Value *ref, const TsoPlace *source, Transfer *transfer,
                         BufferList *staged) {
    TsoBuilder *builder = selector->builder;
    TsoPlace place = select_buffer(selector, BUFFER_BLOCK, MEMORY_SMEM, ref->name, ref->type);
    TSO_EMIT(builder, ISA_ALLOCATE, place.buffer);
    VEC_PUSH(builder->arena, staged, place.buffer);
    transfer_add(selector, transfer, &place, source);
    return place;
}

// The caller has checked that its run-time extents are the callee's fixed ones, which tiles need.
static TsoPlace as_declared(TsoBuilder *builder, TsoPlace place, const Type *type) {
    for (int axis = 0; axis < type->rank; axis++)
        if (type->shape[axis] != EXTENT_DYNAMIC)
            place.axes[axis].extent = tso_constant(builder, type->shape[axis]);
    return place;
}

void select_inlined(Selector *selector, const Func *func, const Register *dims, const TsoPlace *arguments) {
    TsoBuilder *builder = selector->builder;
    if (!map_get(selector->plans, func))
        map_put(builder->arena, selector->plans, func, storage_plan_of(builder->arena, func));
    Selector caller = *selector;
    selector->plan = map_get(selector->plans, func);
    selector->dims = (Map){0};
    for (int i = 0; i < func->dims.count; i++)
        map_put(builder->arena, &selector->dims, func->dims.items[i], &dims[i]);
    Transfer transfer = {0};
    BufferList staged = {0}, scratch = {0};
    for (int i = 0; i < func->operands.count; i++) {
        const Value *argument = func->body->arguments.items[i];
        Role role = func->operands.items[i].role;
        if (role == ROLE_SCRATCH && func->kind == FUNC_KERNEL) // its grid has the storage
            continue;
        tso_at(builder, func->operands.items[i].span);
        if (role == ROLE_SCRATCH) {
            select_scratch(selector, argument, func->operands.items[i].pinned, &scratch);
            continue;
        }
        TsoPlace given = as_declared(builder, *arguments++, argument->type);
        bool moves =
            role == ROLE_SCALAR && argument->type->is_ref && place_memory(builder, &given) != MEMORY_SMEM;
        select_define(selector, argument,
                      moves ? prefetch(selector, argument, &given, &transfer, &staged) : given);
    }
    transfer_finish(selector, &transfer);
    select_region(selector, func->body, NULL);
    select_free_all(selector, &scratch);
    select_free_all(selector, &staged);
    selector->plan = caller.plan;
    selector->dims = caller.dims;
}
