// How ops use values and memory.
#include "ir/access.h"

#include "ir/build.h"

typedef struct UserFinder {
    Arena *arena;
    Map users;
} UserFinder;

static void record_user(Op *op, void *data) {
    UserFinder *finder = data;
    for (int i = 0; i < op->operands.count; i++) {
        Ops *users = map_get(&finder->users, ir_operand(op, i));
        if (!users) {
            users = ARENA_NEW(finder->arena, Ops);
            map_put(finder->arena, &finder->users, ir_operand(op, i), users);
        }
        VEC_PUSH(finder->arena, users, op);
    }
}

Map ir_find_users(Arena *arena, Region *region) {
    UserFinder finder = {.arena = arena};
    ir_walk(region, record_user, &finder);
    return finder.users;
}

Ops ir_users(const Map *users, const Value *value) {
    const Ops *found = map_get(users, value);
    return found ? *found : (Ops){0};
}

bool ir_is_direct_access(const Op *op) {
    return op_has(op, TRAIT_ACCESSES);
}

const Operand *ir_call_operand(const Op *call, int index) {
    const Func *callee = call->as.callee;
    index -= callee->dims.count;
    for (int i = 0; index >= 0 && i < callee->operands.count; i++)
        if (callee->operands.items[i].role != ROLE_SCRATCH && index-- == 0)
            return &callee->operands.items[i];
    return NULL;
}

Value *ir_call_parameter(const Op *call, int index) {
    const Func *callee = call->as.callee;
    return callee->body->arguments.items[ir_call_operand(call, index) - callee->operands.items];
}

bool ir_writes_operand(const Op *op, int index) {
    if (!ir_operand(op, index)->type->is_ref)
        return false;
    if (op->opcode == OP_GRID)
        return role_is_written(op->as.grid->bindings.items[index - op->as.grid->axis_count].role);
    if (op->opcode == OP_CALL)
        return role_is_written(ir_call_operand(op, index)->role);
    if (op->opcode == OP_COPY || op->opcode == OP_COPY_START ||
        (op_has(op, TRAIT_GPU) && op_info(op->opcode)->effects & EFFECT_READ))
        return index > 0;
    if (op->opcode == OP_COPY_WAIT) // it only counts the bytes of its views
        return index == 2;
    return op_info(op->opcode)->effects & EFFECT_WRITE;
}

Value *written_ref(const Op *op) {
    int effects = op_info(op->opcode)->effects;
    for (int i = 0; (effects & EFFECT_WRITE) && !(effects & EFFECT_SYNC) && i < op->operands.count; i++)
        if (ir_writes_operand(op, i))
            return ir_operand(op, i);
    return NULL;
}

bool ir_synchronises(const Op *op) {
    bool waits_on_semaphore = op->opcode == OP_COPY && op->operands.count > 2;
    return waits_on_semaphore || (op_info(op->opcode)->effects & EFFECT_SYNC);
}

Op *ir_grid_of_block(const Value *value, int *binding) {
    Op *grid = value->region ? value->region->parent : NULL;
    if (!grid || grid->opcode != OP_GRID || value->index < grid->as.grid->axis_count)
        return NULL;
    *binding = value->index - grid->as.grid->axis_count;
    return grid;
}

Binding *ir_binding_of(const Value *value) {
    int binding = 0;
    const Op *grid = ir_grid_of_block(value, &binding);
    return grid ? &grid->as.grid->bindings.items[binding] : NULL;
}

const Size *ir_block_length(Arena *arena, const Op *grid, int binding, int axis) {
    const BlockAxis *block = grid->as.grid->bindings.items[binding].block;
    int seen = 0;
    for (int before = 0; before < axis; before++)
        seen += !block_is_dropped(block[before]);
    return block_is_dropped(block[axis]) ? size_constant(arena, 1)
                                         : type_extent(arena, ir_grid_block(grid, binding)->type, seen);
}

bool ir_binding_has_block(const Op *grid, int binding) {
    const Binding *bound = &grid->as.grid->bindings.items[binding];
    int rank = ir_grid_source(grid, binding)->type->rank;
    for (int axis = 0; bound->index_map && axis < rank; axis++)
        if (bound->block[axis].kind != BLOCK_BATCH && bound->block[axis].kind != BLOCK_WHOLE)
            return true;
    return bound->index_map && rank == 0;
}

Value *ir_bind_whole(Arena *arena, Op *grid, Value *source, Role role, Space space) {
    Type type = *source->type;
    type.space = space;
    VEC_PUSH(arena, &grid->as.grid->bindings, (Binding){.role = role, .span = grid->span});
    ir_add_operand(arena, grid, source);
    return ir_add_argument(arena, ir_grid_body(grid), type_keep(arena, &type), source->name);
}

static Op *first_grid(const Region *region) {
    IR_FOR_EACH_OP (op, region) {
        Op *grid = op->opcode == OP_GRID  ? op
                   : op->opcode == OP_FOR ? first_grid(op->regions.items[0])
                                          : NULL;
        if (grid)
            return grid;
    }
    return NULL;
}

Op *ir_kernel_grid(const Func *kernel) {
    return first_grid(kernel->body);
}

bool ir_is_inside(const Value *value, const Op *op) {
    const Region *region = ir_home(value);
    while (region->parent && region->parent != op)
        region = region->parent->parent;
    return region->parent;
}
