// Numbers a function's ops, and records uses and writes.
#include "analysis/dataflow.h"

typedef struct Extent {
    int begin, end;
} Extent;

static void *entry_for(Arena *arena, Map *map, const void *key, size_t size) {
    if (!map_get(map, key))
        map_put(arena, map, key, arena_alloc(arena, size));
    return map_get(map, key);
}

static void record_position(Arena *arena, Map *map, const Value *storage, int position) {
    Positions *positions = entry_for(arena, map, storage, sizeof *positions);
    VEC_PUSH(arena, positions, position);
}

static void record_effects(Dataflow *dataflow, const Op *op, int position) {
    Arena *arena = dataflow->tables;
    const Value *written = written_ref(op);
    if (written) {
        record_position(arena, &dataflow->writes, storage_of(written), position);
        record_position(arena, &dataflow->staged_writes, staged_storage_of(written), position);
    }
    if (ir_synchronises(op))
        VEC_PUSH(arena, &dataflow->syncs, position);
    // Another core may write only after a signal, and the write is seen only after a wait.
    if (op_has(op, TRAIT_SYNCHRONISES))
        VEC_PUSH(arena, &dataflow->core_syncs, position);
    if (ir_is_remote_copy(op)) {
        map_put(arena, &dataflow->receivers, ir_view_root(ir_operand(op, 1)), op);
        dataflow->has_remote_copies = true;
    }
}

static void record_region(Dataflow *dataflow, const Region *region) {
    Arena *arena = dataflow->tables;
    IR_FOR_EACH_OP (op, region) {
        Extent *extent = entry_for(arena, &dataflow->extents, op, sizeof *extent);
        extent->begin = dataflow->ops.count;
        VEC_PUSH(arena, &dataflow->ops, op);
        record_effects(dataflow, op, extent->begin);
        for (int i = 0; i < op->regions.count; i++)
            record_region(dataflow, op->regions.items[i]);
        extent->end = dataflow->ops.count - 1;
    }
}

Dataflow *dataflow_of(Arena *arena, const Func *func) {
    Dataflow *dataflow = ARENA_NEW(arena, Dataflow);
    dataflow->arena = arena;
    dataflow->tables = arena_child(arena);
    dataflow->func = func;
    dataflow->users = ir_find_users(dataflow->tables, func->body);
    record_region(dataflow, func->body);
    // Such a copy is a signal too, and any copy_wait may be for one.
    if (dataflow->has_remote_copies)
        dataflow->core_syncs = dataflow->syncs;
    return dataflow;
}

void dataflow_free(const Dataflow *dataflow) {
    arena_free(dataflow->tables);
}

int dataflow_position(const Dataflow *dataflow, const Op *op) {
    return ((const Extent *)map_get(&dataflow->extents, op))->begin;
}

int dataflow_end(const Dataflow *dataflow, const Op *op) {
    return ((const Extent *)map_get(&dataflow->extents, op))->end;
}

Ops dataflow_users(const Dataflow *dataflow, const Value *value) {
    return ir_users(&dataflow->users, value);
}

Op *loop_between(const Value *value, const Op *op) {
    const Region *home = ir_home(value);
    Op *loop = NULL;
    for (const Region *region = op->parent; region != home; region = region->parent->parent)
        if (region->parent->opcode != OP_IF)
            loop = region->parent;
    return loop;
}

int dataflow_reach(const Dataflow *dataflow, const Value *value, const Op *op) {
    const Op *loop = loop_between(value, op);
    return dataflow_end(dataflow, loop ? loop : op);
}

static bool any_between(const Positions *positions, int from, int to) {
    int low = 0, high = positions ? positions->count : 0;
    while (low < high) {
        int middle = (low + high) / 2;
        if (positions->items[middle] <= from)
            low = middle + 1;
        else
            high = middle;
    }
    return positions && low < positions->count && positions->items[low] <= to;
}

bool dataflow_is_constant(const Dataflow *dataflow, const Value *storage) {
    if (storage->op)
        return storage->op->opcode == OP_GLOBAL;
    return !role_is_written(dataflow->func->operands.items[storage->index].role);
}

bool dataflow_is_large_array(const Dataflow *dataflow, const Value *storage) {
    enum { LARGE_BYTES = 256 << 10 };
    const Type *type = storage->type;
    bool is_array = storage->op ? type->space == SPACE_HBM
                                : dataflow->func->operands.items[storage->index].role != ROLE_SCRATCH;
    return !type_is_static(type) || (is_array && type_count(type) >= LARGE_BYTES / dtype_size(type->dtype));
}

bool dataflow_is_written(const Dataflow *dataflow, const Value *storage, int from, int to) {
    if (dataflow_is_constant(dataflow, storage))
        return false;
    return any_between(map_get(&dataflow->writes, storage), from, to) ||
           any_between(&dataflow->core_syncs, from, to);
}

bool dataflow_is_staged_written(const Dataflow *dataflow, const Value *storage, int from, int to) {
    const Binding *binding = ir_binding_of(storage);
    if (binding && !role_is_written(binding->role))
        return false;
    return any_between(map_get(&dataflow->staged_writes, storage), from, to) ||
           any_between(&dataflow->syncs, from, to);
}

void dataflow_replace(const Dataflow *dataflow, const Value *old, Value *new_value) {
    Ops users = dataflow_users(dataflow, old);
    for (int i = 0; i < users.count; i++)
        for (int at = 0; at < users.items[i]->operands.count; at++)
            if (ir_operand(users.items[i], at) == old)
                users.items[i]->operands.items[at] = new_value;
}
