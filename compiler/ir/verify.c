// Checks the structure of a module: scopes, regions, grids, calls, and what may stand where.
#include "ir/verify.h"

#include "ir/access.h"
#include "ir/devices.h"
#include "ir/verifier.h"

// Where an op stands.
typedef enum Zone {
    ZONE_HOST,      // in a program, outside its grids
    ZONE_PROLOGUE,  // in a kernel, around its grid
    ZONE_INDEX_MAP, // or under a branch of the prologue
    ZONE_BODY,
} Zone;

static void verify_region(Verifier *verifier, const Region *region, Zone zone);

void verify_fail(Verifier *verifier, const char *must) {
    diag_error(&verifier->context->diagnostics, verifier->span, "ir", "invalid IR in '%s': %s must %s",
               verifier->func->name, verifier->where, must);
    longjmp(verifier->failed, 1);
}

// Later stages follow calls and views by recursion.
static void require_shallow(Verifier *verifier, int depth, const char *what) {
    if (depth <= LIMIT_DEPTH)
        return;
    diag_error(&verifier->context->diagnostics, verifier->span, "limit", "more than %d %s", LIMIT_DEPTH,
               what);
    longjmp(verifier->failed, 1);
}

static int view_depth(const Op *op) {
    int depth = 0;
    for (; op && op_has(op, TRAIT_VIEW); op = ir_operand(op, 0)->op)
        depth++;
    return depth;
}

static void locate(Verifier *verifier, const Op *op) {
    verifier->span = op->span.file ? op->span : verifier->func->span;
    verifier->where = op->opcode == OP_ELEMENTWISE ? elementwise_info(op->as.elementwise.operation)->spelling
                                                   : op_info(op->opcode)->spelling;
}

void verify_size(Verifier *verifier, const Size *size) {
    REQUIRE(verifier, size->kind != SIZE_DIM || map_get(&verifier->dims, size->dim),
            "use only the function's dims");
    if (size->left) {
        verify_size(verifier, size->left);
        verify_size(verifier, size->right);
    }
}

static void verify_type(Verifier *verifier, const Type *type) {
    for (int axis = 0; axis < type->rank; axis++) {
        bool is_dynamic = type->shape[axis] == EXTENT_DYNAMIC;
        REQUIRE(verifier,
                is_dynamic ? type->sizes[axis] && type->sizes[axis]->kind != SIZE_CONSTANT
                           : type->shape[axis] >= 0 && type->shape[axis] <= LIMIT_EXTENT,
                "have extents within 0 to 2^31 - 1");
        if (is_dynamic)
            verify_size(verifier, type->sizes[axis]);
    }
    bool is_semaphore = dtype_is_semaphore(type->dtype);
    REQUIRE(verifier, type->is_ref || (type->space == SPACE_UNKNOWN && !is_semaphore),
            "keep spaces and semaphores to refs");
    REQUIRE(verifier, type->space == SPACE_UNKNOWN || (type->space == SPACE_SEMAPHORE) == is_semaphore,
            "have semaphores, and nothing else, in the semaphore space");
    // A lowered roll is a window on its tile twice over.
    REQUIRE(verifier,
            type->is_ref || type_fixed_count(type) <= (int64_t)LIMIT_TILE_ELEMENTS << verifier->is_lowered,
            "keep within the limit on a tile's size");
}

static void define(Verifier *verifier, const Values *values, const Op *op, const Region *region) {
    for (int i = 0; i < values->count; i++) {
        const Value *value = values->items[i];
        REQUIRE(verifier, value->op == op && value->region == region && value->index == i, "own its values");
        REQUIRE(verifier, !value->type->is_ref || value->name || ir_is_view(value), "name its refs");
        verify_type(verifier, value->type);
        map_put(verifier->tables, &verifier->visible, value, value);
    }
}

static void forget(Verifier *verifier, const Values *values) {
    for (int i = 0; i < values->count; i++)
        map_put(verifier->tables, &verifier->visible, values->items[i], NULL);
}

// The role of the operand, binding or buffer that a ref is in.
static Role role_of(const Verifier *verifier, const Value *ref) {
    const Value *root = ir_view_root(ref);
    if (root->op)
        return root->op->opcode == OP_GLOBAL ? ROLE_CONST : ROLE_SCRATCH;
    return root->region->parent ? ir_binding_of(root)->role
                                : verifier->func->operands.items[root->index].role;
}

static bool is_on_core_size(const Type *type) {
    return type_fixed_count(type) <= LIMIT_TILE_ELEMENTS &&
           (type_is_static(type) || !dtype_is_semaphore(type->dtype));
}

// Lowering makes buffers and tiles wherever it needs them, and of any size.
static void verify_unlowered_place(Verifier *verifier, const Op *op, Zone zone) {
    if (op_info(op->opcode)->effects & (EFFECT_WRITE | EFFECT_ALLOCATE) && op->opcode != OP_GRID)
        REQUIRE(verifier, zone == ZONE_BODY || zone == ZONE_HOST, "be in a grid's body or a program");
    for (int i = 0; zone == ZONE_HOST && i < op->results.count; i++)
        REQUIRE(verifier, !type_is_tile(op->results.items[i]->type), "not make a tile outside a kernel");
    if (op->opcode == OP_SCRATCH && zone == ZONE_BODY)
        REQUIRE(verifier, is_on_core_size(ir_result(op)->type),
                "keep within the limit on its size in a kernel");
    REQUIRE(verifier, op->opcode != OP_COPY_START || !op->as.done, "be in lowered IR to be done");
}

static bool needs_gpu(const Op *op) {
    return op->layout || op_has(op, TRAIT_GPU) || (op->opcode == OP_STORE && op->as.is_async) ||
           (op->opcode == OP_GRID && (op->as.grid->gpu.warpgroups || op->as.grid->gpu.group)) ||
           (op_info(op->opcode)->attribute == ATTRIBUTE_SUBSCRIPTS && op->as.subscripts.overhang);
}

static void verify_place(Verifier *verifier, const Op *op, Zone zone) {
    Opcode opcode = op->opcode;
    int effects = op_info(opcode)->effects;
    if (opcode == OP_CALL || opcode == OP_FILL)
        REQUIRE(verifier, zone == ZONE_HOST, "be in a program");
    else if (opcode == OP_GRID)
        REQUIRE(verifier, zone != ZONE_INDEX_MAP,
                "not be in an index map, nor under a branch around a kernel's grid");
    else if (effects & EFFECT_SYNC)
        REQUIRE(verifier, zone == ZONE_BODY, "be in a grid's body");
    REQUIRE(verifier, verifier->is_for_gpu || !needs_gpu(op), "be in IR that is lowered for cuda");
    if (!verifier->is_lowered)
        verify_unlowered_place(verifier, op, zone);
    for (int i = 0; i < op->operands.count; i++) {
        const Value *ref = ir_operand(op, i);
        if (!ref->type->is_ref)
            continue;
        Role role = role_of(verifier, ref);
        REQUIRE(verifier, !ir_writes_operand(op, i) || role_is_written(role), "not write a read-only ref");
        bool is_unbound =
            verifier->func->kind == FUNC_KERNEL && ir_view_root(ref)->region == verifier->func->body;
        // A kernel's scratch has no storage outside its grid, so there is nothing to take a view of.
        bool binds =
            zone == ZONE_PROLOGUE && (opcode == OP_GRID || (opcode == OP_VIEW && role != ROLE_SCRATCH));
        REQUIRE(verifier,
                !is_unbound || binds || (verifier->is_lowered && zone == ZONE_PROLOGUE) ||
                    role == ROLE_SCALAR ||
                    (role == ROLE_CONST && (zone != ZONE_BODY || verifier->is_for_gpu)),
                "reach a kernel's operand through its binding");
    }
}

// Whether `values`, from `first` on, are of the types of the op's results.
static bool match_results(const Op *op, const Values *values, int first) {
    bool match = values->count - first == op->results.count;
    for (int i = 0; match && i < op->results.count; i++)
        match = !op->results.items[i]->type->is_ref &&
                verify_alike(values->items[first + i]->type, op->results.items[i]->type);
    return match;
}

static void verify_control(Verifier *verifier, const Op *op) {
    bool is_if = op->opcode == OP_IF, is_for = op->opcode == OP_FOR;
    REQUIRE(verifier, op->regions.count == (is_for ? 1 : 2), "have its regions");
    if (is_if)
        REQUIRE(verifier, op->operands.count == 1 && verify_is_scalar(ir_operand(op, 0), DTYPE_BOOL),
                "take a scalar bool");
    else
        REQUIRE(verifier, match_results(op, &op->operands, is_for ? 2 : 0),
                "start from values of its results' types");
    for (int i = 0; i < op->regions.count; i++) {
        const Values *arguments = &op->regions.items[i]->arguments,
                     *yielded = &op->regions.items[i]->last->operands;
        REQUIRE(verifier, is_if ? arguments->count == 0 : match_results(op, arguments, is_for),
                "carry values of its results' types");
        if (op->opcode == OP_WHILE && i == 0)
            REQUIRE(verifier, yielded->count == 1 && verify_is_scalar(yielded->items[0], DTYPE_BOOL),
                    "test a scalar bool");
        else
            REQUIRE(verifier, match_results(op, yielded, 0), "yield values, not refs, of its results' types");
    }
    if (is_for)
        REQUIRE(verifier,
                verify_is_scalar(ir_operand(op, 0), DTYPE_I32) &&
                    verify_is_scalar(ir_operand(op, 1), DTYPE_I32) &&
                    verify_is_scalar(op->regions.items[0]->arguments.items[0], DTYPE_I32) && op->as.step != 0,
                "count in i32, by a step that is not 0");
}

static void verify_device_loop(Verifier *verifier, const Op *op, Zone zone) {
    int rank = 0;
    int64_t count = 1;
    const Op *loop = op;
    for (Scalar from, to; ir_is_device_loop(loop); loop = loop->parent->parent) {
        REQUIRE(verifier,
                ir_constant(ir_operand(loop, 0), &from) && ir_constant(ir_operand(loop, 1), &to) &&
                    from.i == 0 && to.i >= 1 && (count *= to.i) <= LIMIT_MESH_CORES && ++rank <= LIMIT_RANK,
                "count a constant number of devices from 0, within the limit");
    }
    REQUIRE(verifier, zone == ZONE_PROLOGUE && !loop && op->as.step == 1 && !op->results.count,
            "be the outermost in a kernel, and carry nothing, to be over devices");
    REQUIRE(verifier, !verifier->kernel_grid, "hold its kernel's grid");
}

static bool are_indices(const Values *values, int count) {
    bool all = values->count >= count;
    for (int i = 0; all && i < count; i++)
        all = verify_is_scalar(values->items[i], DTYPE_I32);
    return all;
}

static void verify_binding(Verifier *verifier, const Op *op, int index) {
    const Binding *binding = &op->as.grid->bindings.items[index];
    const Type *source = ir_grid_source(op, index)->type, *seen = ir_grid_block(op, index)->type;
    const Region *map = binding->index_map;
    REQUIRE(verifier, source->is_ref && binding->role != ROLE_SCALAR, "bind refs, and none as scalar");
    REQUIRE(verifier,
            !binding->accumulates || (binding->role == ROLE_INOUT && !ir_enclosing(op, OP_GRID) &&
                                      elementwise_accepts(binding->combine, source->dtype)),
            "accumulate only into a kernel's inout, by an operation of its type");
    Type block = *source;
    block.rank = map ? 0 : source->rank;
    for (int axis = 0; map && axis < source->rank; axis++) {
        BlockAxis item = binding->block[axis];
        if (block_is_dropped(item))
            continue;
        block.shape[block.rank] = item.kind == BLOCK_WHOLE ? source->shape[axis] : item.size;
        block.sizes[block.rank] = item.kind == BLOCK_WHOLE ? source->sizes[axis] : seen->sizes[block.rank];
        block.rank++;
        REQUIRE(verifier,
                item.kind != BLOCK_ELEMENT || item.size != EXTENT_DYNAMIC || !role_is_written(binding->role),
                "write only windows of a fixed size");
    }
    REQUIRE(verifier,
            !binding->is_barrier ||
                (binding->role == ROLE_SCRATCH && source->dtype == DTYPE_SEM && source->rank == 0),
            "have one scratch sem as a barrier");
    REQUIRE(verifier, type_fills_bytes(seen) && type_fills_bytes(source), "bind whole bytes");
    REQUIRE(verifier, verify_alike(&block, seen), "give its body refs of their blocks' types");
    if (binding->role == ROLE_SCRATCH)
        REQUIRE(verifier,
                !map && role_of(verifier, ir_grid_source(op, index)) == ROLE_SCRATCH &&
                    !ir_is_view(ir_grid_source(op, index)),
                "bind scratch whole, from scratch");
    if (binding->role == ROLE_SCRATCH || ir_binding_has_block(op, index))
        REQUIRE(verifier, is_on_core_size(seen), "have blocks and scratch within the limit on their size");
    REQUIRE(verifier, !binding->pads_with_edge || (map && binding->role != ROLE_OUT),
            "pad with the edge only a block that it reads");
    if (!map)
        return;
    REQUIRE(verifier, op->as.grid->kind == GRID_STEPS || !ir_binding_has_block(op, index),
            "not have blocks on a mesh");
    REQUIRE(verifier,
            map->arguments.count == op->as.grid->axis_count &&
                are_indices(&map->arguments, map->arguments.count) &&
                map->last->operands.count == source->rank && are_indices(&map->last->operands, source->rank),
            "have index maps from its indices to an i32 for each axis");
}

static void verify_kernel_grid(Verifier *verifier, const Op *op) {
    const Func *kernel = verifier->func;
    REQUIRE(verifier, !verifier->kernel_grid || verifier->kernel_grid->as.grid->gpu.warpgroups,
            "be its kernel's only one");
    verifier->kernel_grid = op;
    if (verifier->is_lowered) // it may bind scratch of its own, and copies of its operands
        return;
    int *times = ARENA_ARRAY(verifier->tables, int, kernel->operands.count);
    for (int i = 0; i < op->as.grid->bindings.count; i++) {
        const Value *root = ir_view_root(ir_grid_source(op, i));
        Role role = role_of(verifier, root);
        REQUIRE(verifier,
                root->region == kernel->body &&
                    (role == ROLE_SCALAR ? ROLE_IN : role) == op->as.grid->bindings.items[i].role,
                "bind its kernel's operands, in their own roles");
        times[root->index]++;
    }
    for (int i = 0; i < kernel->operands.count; i++)
        REQUIRE(verifier, times[i] == 1 || (times[i] == 0 && kernel->operands.items[i].role == ROLE_SCALAR),
                "bind each operand once, or a scalar one not at all");
}

static void verify_grid(Verifier *verifier, const Op *op, Zone zone) {
    const Grid *grid = op->as.grid;
    int count = grid->axis_count + grid->bindings.count, regions = 1;
    REQUIRE(verifier, grid->axis_count <= LIMIT_RANK && grid->parallel_count <= grid->axis_count,
            "keep within the limit on axes");
    REQUIRE(verifier,
            op->results.count == 0 && op->regions.count && ir_grid_body(op)->last->operands.count == 0,
            "yield nothing");
    REQUIRE(verifier,
            op->operands.count == count && ir_grid_body(op)->arguments.count == count &&
                are_indices(&op->operands, grid->axis_count) &&
                are_indices(&ir_grid_body(op)->arguments, grid->axis_count),
            "have an i32 size and index for each axis, then a ref for each binding");
    for (int i = 0; i < grid->bindings.count; i++) {
        const Region *map = grid->bindings.items[i].index_map;
        REQUIRE(verifier, !map || (regions < op->regions.count && op->regions.items[regions++] == map),
                "hold its index maps in order");
        verify_binding(verifier, op, i);
    }
    REQUIRE(verifier, regions == op->regions.count, "have no other regions");
    Scalar cores;
    if (grid->kind != GRID_STEPS)
        REQUIRE(verifier,
                zone != ZONE_BODY && grid->axis_count == 1 && ir_constant(ir_operand(op, 0), &cores) &&
                    cores.i >= 1 && cores.i * ir_devices_of(op).count <= LIMIT_MESH_CORES,
                "be a kernel's, with one axis of constant size within the limit, to be a mesh");
    if (zone == ZONE_PROLOGUE)
        verify_kernel_grid(verifier, op);
}

static void verify_call(Verifier *verifier, const Op *op) {
    const Func *callee = op->as.callee;
    int next = callee->dims.count;
    const int *depth = map_get(&verifier->funcs, callee);
    REQUIRE(verifier, depth, "follow its callee");
    if (*depth >= *verifier->call_depth)
        *verifier->call_depth = *depth + 1;
    require_shallow(verifier, *verifier->call_depth, "calls inside one another");
    REQUIRE(verifier, op->results.count == 0 && are_indices(&op->operands, next),
            "give nothing, and pass an i32 for each dim");
    for (int i = 0; i < callee->operands.count; i++) {
        if (callee->operands.items[i].role == ROLE_SCRATCH)
            continue;
        REQUIRE(verifier, next < op->operands.count, "pass each operand");
        const Type *given = ir_operand(op, next++)->type, *wanted = callee->body->arguments.items[i]->type;
        bool fits =
            given->is_ref == wanted->is_ref && given->dtype == wanted->dtype && given->rank == wanted->rank;
        for (int axis = 0; fits && axis < given->rank; axis++)
            fits = given->shape[axis] == wanted->shape[axis] || given->sizes[axis] || wanted->sizes[axis];
        REQUIRE(verifier, fits, "pass operands of the callee's types");
    }
    REQUIRE(verifier, next == op->operands.count, "pass no more than the callee takes");
}

static Zone zone_inside(const Op *op, int region, Zone zone) {
    if (op->opcode == OP_GRID)
        return region == 0 ? ZONE_BODY : ZONE_INDEX_MAP;
    return zone == ZONE_PROLOGUE && op->opcode != OP_FOR ? ZONE_INDEX_MAP : zone;
}

static void verify_extents(Verifier *verifier, const Op *op, const Values *values, Zone zone) {
    bool may_vary = op_has(op, TRAIT_ANY_EXTENT) && zone == ZONE_BODY && !verifier->is_lowered;
    for (int i = 0; i < values->count; i++)
        REQUIRE(verifier,
                may_vary || values->items[i]->type->is_ref || type_is_static(values->items[i]->type),
                "have tiles of fixed extents");
}

static void verify_op(Verifier *verifier, const Op *op, Zone zone) {
    locate(verifier, op);
    for (int i = 0; i < op->operands.count; i++)
        REQUIRE(verifier, map_get(&verifier->visible, ir_operand(op, i)), "use only values in scope");
    for (int i = 0; i < op->regions.count; i++) {
        const Region *region = op->regions.items[i];
        REQUIRE(verifier, region->parent == op && region->last && region->last->opcode == OP_YIELD,
                "own its regions, and end each with a yield");
    }
    for (int i = 0; i < op->results.count; i++)
        verify_type(verifier, op->results.items[i]->type);
    verify_extents(verifier, op, &op->operands, zone);
    verify_extents(verifier, op, &op->results, zone);
    if (op_has(op, TRAIT_CONTROL))
        verify_control(verifier, op);
    else if (op->opcode == OP_GRID)
        verify_grid(verifier, op, zone);
    else if (op->opcode == OP_CALL)
        verify_call(verifier, op);
    else
        verify_op_types(verifier, op);
    if (ir_is_device_loop(op))
        verify_device_loop(verifier, op, zone);
    require_shallow(verifier, view_depth(op), "views of views");
    verify_place(verifier, op, zone);
    for (int i = 0; i < op->regions.count; i++)
        verify_region(verifier, op->regions.items[i], zone_inside(op, i, zone));
    locate(verifier, op);
    REQUIRE(verifier, !ir_is_device_loop(op) || verifier->kernel_grid, "hold its kernel's grid");
    define(verifier, &op->results, op, NULL);
}

static void verify_region(Verifier *verifier, const Region *region, Zone zone) {
    define(verifier, &region->arguments, NULL, region);
    IR_FOR_EACH_OP (op, region) {
        verify_op(verifier, op, zone);
        REQUIRE(verifier, op->parent == region && (op->next ? op->next->previous : region->last) == op,
                "be linked into its region");
        REQUIRE(verifier, (op->opcode == OP_YIELD) == !op->next,
                "not be out of place: a yield ends each region");
    }
    forget(verifier, &region->arguments);
    IR_FOR_EACH_OP (op, region)
        forget(verifier, &op->results);
}

static void verify_operand(Verifier *verifier, const Operand *operand, const Value *value) {
    const Type *type = value->type;
    const Global *global = operand->global;
    REQUIRE(verifier, value->name && *value->name, "name its operands");
    REQUIRE(verifier, type->is_ref == (operand->role != ROLE_SCALAR || type->rank > 0),
            "take refs, but values for scalars of rank 0");
    REQUIRE(verifier, !type->is_ref || type_fills_bytes(type), "have whole bytes in each row of an operand");
    REQUIRE(verifier,
            !operand->stride_parts || (type->rank && operand->role != ROLE_SCALAR &&
                                       operand->role != ROLE_CONST && operand->role != ROLE_SCRATCH),
            "take strides only for an in, out or inout array");
    REQUIRE(verifier, (operand->role == ROLE_CONST) == (global != NULL),
            "give contents to its const operands alone");
    REQUIRE(verifier,
            !global || (map_get(&verifier->globals, global) && global->type->dtype == type->dtype &&
                        type_same_shape(global->type, type)),
            "give each const operand a global of its type");
    REQUIRE(verifier,
            !dtype_is_semaphore(type->dtype) || operand->role == ROLE_SCRATCH || !verifier->func->is_entry,
            "have semaphores only as scratch");
}

static bool verify_func(Verifier *verifier) {
    const Func *func = verifier->func;
    if (setjmp(verifier->failed))
        return false;
    REQUIRE(verifier, ir_is_identifier(func->name), "have an identifier for a name");
    for (int i = 0; i < func->dims.count; i++) {
        REQUIRE(verifier,
                ir_is_identifier(func->dims.items[i]) && !map_get(&verifier->dims, func->dims.items[i]),
                "have distinct identifiers for dims");
        map_put(verifier->tables, &verifier->dims, func->dims.items[i], func);
    }
    REQUIRE(verifier, func->operands.count == func->body->arguments.count,
            "have an argument for each operand");
    for (int i = 0; i < func->operands.count; i++)
        verify_operand(verifier, &func->operands.items[i], func->body->arguments.items[i]);
    REQUIRE(verifier,
            func->body->last && func->body->last->opcode == OP_YIELD && func->body->last->operands.count == 0,
            "yield nothing");
    verify_region(verifier, func->body, func->kind == FUNC_KERNEL ? ZONE_PROLOGUE : ZONE_HOST);
    verifier->span = func->span;
    verifier->where = "a kernel";
    REQUIRE(verifier, func->kind != FUNC_KERNEL || verifier->kernel_grid, "run a grid");
    return true;
}

bool ir_verify(const Module *module) {
    Arena tables = {0};
    Map globals = {0}, funcs = {0};
    for (int i = 0; i < module->globals.count; i++)
        map_put(&tables, &globals, module->globals.items[i], module);
    bool valid = true;
    for (int i = 0; valid && i < module->funcs.count; i++) {
        const Func *func = module->funcs.items[i];
        int *call_depth = ARENA_NEW(&tables, int);
        valid = verify_func(&(Verifier){.context = module->context,
                                        .tables = &tables,
                                        .func = func,
                                        .is_lowered = module->is_lowered,
                                        .is_for_gpu = module->is_for_gpu,
                                        .span = func->span,
                                        .where = "a function",
                                        .call_depth = call_depth,
                                        .globals = globals,
                                        .funcs = funcs});
        map_put(&tables, &funcs, func, call_depth);
    }
    arena_free(&tables);
    return valid;
}
