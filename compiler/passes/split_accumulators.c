// split-accumulators: privatises the refs that parallel steps accumulate into. The steps that share one are
// cut into chunks. A chunk's steps run in order, into a partial result of its own, and a second kernel
// combines the partials in order. The number of chunks follows from the dims alone, so no result depends on
// the threads.
//
//     kernel k(inout s) { grid [parallel %i: n] (@accumulate(add) inout %s) { s += f(i) } }
// becomes
//     kernel k_steps(inout p) { grid [parallel %c: chunks, %r: each] (inout %s = p[c]) { s += f(c * each + r)
//     } } kernel k_combine(in p, inout s) { s += sum(p, axis = 0) } program k(inout s) { scratch p; p = 0;
//     k_steps(p); k_combine(p, s) }
//
// With one chunk there are no partials. order-accumulators goes further, and only takes `parallel` off the
// axes.
#include "analysis/fusion.h"
#include "analysis/sharing.h"
#include "analysis/symbolic.h"
#include "ir/build_grid.h"
#include "passes/chunks.h"
#include "passes/launcher.h"
#include "support/integer.h"

#include <math.h>

enum {
    CPU_CHUNKS = 64,
    // An element of a partial costs two writes and a read. This many are always worth it,
    FREE_ELEMENTS = 1 << 18,
    MOST_ELEMENTS = 1 << 24, // and up to this many,
    WORK_PER_ELEMENT = 16,   // if the grid has so much work for each. The unit of work is an element loaded,
    PRODUCTS_PER_WORK = 16,  // or this many terms of a dot.
    PARTIAL_BYTES = 128,     // at least, or threads would share cache lines
    COMBINED_BLOCK = 2048,
    COMBINED_ROW = 128,
    COMBINED_TILE = 16384, // elements
};

typedef struct Accumulator {
    int binding, operand;
    Elementwise combine;
    const Type *array;
} Accumulator;

typedef struct Splitter {
    Arena *arena;
    Op *grid;
    unsigned axes; // along which steps share
    VEC(Accumulator) accumulators;
    int most_chunks;
    const Size *chunks;  // in the program
    const Size *counted; // the same in its kernels: a constant, or a dim of theirs
    Launcher launcher;
} Splitter;

static const Size *size_with(Arena *arena, SizeKind kind, const Size *left, int64_t right) {
    return size_binary(arena, kind, left, size_constant(arena, right));
}

static const Size *element_count(Arena *arena, const Type *type) {
    const Size *count = size_constant(arena, 1);
    for (int axis = 0; axis < type->rank; axis++)
        count = size_binary(arena, SIZE_MUL, count, type_extent(arena, type, axis));
    return count;
}

static double work_of(const Region *region) {
    double work = 0;
    IR_FOR_EACH_OP (op, region) {
        Scalar from, to;
        const Type *type = op->results.count ? ir_result(op)->type : NULL;
        if (op->opcode == OP_DOT)
            work += (double)type_count(type) * (double)ir_operand(op, 1)->type->shape[type->rank - 2] /
                    PRODUCTS_PER_WORK;
        else if (op->opcode == OP_LOAD || op->opcode == OP_GATHER)
            work += (double)type_count(type);
        bool is_counted = op->opcode == OP_FOR && ir_constant(ir_operand(op, 0), &from) &&
                          ir_constant(ir_operand(op, 1), &to);
        for (int i = 0; i < op->regions.count; i++)
            work += work_of(op->regions.items[i]) *
                    (is_counted ? fmax((double)(to.i - from.i) / (double)op->as.step, 0) : 1);
    }
    return work;
}

// `each` times the steps along `axes`, but at most `most`. A size that data decides counts as `guess`.
static const Size *times_steps(const Splitter *splitter, int64_t each, unsigned axes, int64_t guess,
                               int64_t most) {
    Arena *arena = splitter->arena;
    const Size *product = size_constant(arena, each);
    for (int axis = 0; axis < splitter->grid->as.grid->axis_count; axis++) {
        if (!(axes >> axis & 1))
            continue;
        const Size *size = symbolic_size(arena, ir_operand(splitter->grid, axis));
        product =
            size_with(arena, SIZE_MINIMUM,
                      size_binary(arena, SIZE_MUL, product, size ? size : size_constant(arena, guess)), most);
    }
    return product;
}

static const Size *partial_elements(const Splitter *splitter) {
    const Size *count = size_constant(splitter->arena, 0);
    for (int i = 0; i < splitter->accumulators.count; i++)
        count = size_binary(splitter->arena, SIZE_ADD, count,
                            element_count(splitter->arena, splitter->accumulators.items[i].array));
    return count;
}

static bool are_partials_free(const Splitter *splitter) {
    const Size *each = partial_elements(splitter);
    return each->kind == SIZE_CONSTANT && each->value <= FREE_ELEMENTS / splitter->most_chunks;
}

// No more than there are steps that share, than the other parallel axes leave room for, or than the work pays
// for.
static const Size *count_chunks(const Splitter *splitter) {
    Arena *arena = splitter->arena;
    const int64_t most = splitter->most_chunks, most_work = (int64_t)MOST_ELEMENTS * WORK_PER_ELEMENT;
    unsigned others = ((1U << splitter->grid->as.grid->parallel_count) - 1) & ~splitter->axes;
    const Size *chunks = times_steps(splitter, 1, splitter->axes, most, most);
    if (others)
        chunks = size_binary(arena, SIZE_MINIMUM, chunks,
                             size_binary(arena, SIZE_CDIV, size_constant(arena, most),
                                         times_steps(splitter, 1, others, 1, most)));
    if (!are_partials_free(splitter)) {
        const Size *work =
            times_steps(splitter, (int64_t)fmin(work_of(ir_grid_body(splitter->grid)), (double)most_work),
                        ~0U, most, most_work);
        const Size *budget =
            size_with(arena, SIZE_MAXIMUM, size_with(arena, SIZE_DIV, work, WORK_PER_ELEMENT), FREE_ELEMENTS);
        chunks = size_binary(arena, SIZE_MINIMUM, chunks,
                             size_binary(arena, SIZE_DIV, budget, partial_elements(splitter)));
    }
    return size_with(arena, SIZE_MAXIMUM, chunks, 1);
}

// `array` with one more axis in front.
static const Type *stacked(Arena *arena, const Type *array, const Size *count) {
    Type type = {.is_ref = true, .dtype = array->dtype, .rank = array->rank + 1, .space = array->space};
    for (int axis = 0; axis < type.rank; axis++)
        type_set_extent(&type, axis, axis ? type_extent(arena, array, axis - 1) : count);
    return type_keep(arena, &type);
}

static Scalar identity_of(const Accumulator *accumulator) {
    Elementwise combine = accumulator->combine;
    if (combine == ELEMENTWISE_AND || combine == ELEMENTWISE_OR || combine == ELEMENTWISE_XOR)
        return dtype_round(accumulator->array->dtype, (Scalar){.i = combine == ELEMENTWISE_AND ? -1 : 0});
    return reduction_identity(combine, accumulator->array->dtype);
}

// A view that adds or drops one axis, and keeps the others whole.
static Value *build_view(Builder *builder, Value *ref, const Type *type, int axis, SubscriptKind kind) {
    Subscript items[LIMIT_RANK];
    Value *starts[LIMIT_RANK], *zero = ir_build_index(builder, 0);
    for (int i = 0; i < LIMIT_RANK; i++) {
        items[i] = i == axis ? (Subscript){kind, 0} : (Subscript){SUBSCRIPT_RANGE, 1};
        starts[i] = zero;
    }
    return ir_build_subscripts(builder, ref, type, (int)greatest(type->rank, ref->type->rank), items, starts);
}

static Value *build_partials(const Splitter *splitter, Builder *builder, const Accumulator *accumulator) {
    Arena *arena = splitter->arena;
    const Type *array = accumulator->array, *wanted = stacked(arena, array, splitter->chunks), *type = wanted;
    int64_t count = type_is_static(array) ? least(type_count(array), PARTIAL_BYTES) : PARTIAL_BYTES;
    int64_t spacing = divide_up(PARTIAL_BYTES, greatest(count * dtype_size(array->dtype), 1));
    if (spacing > 1)
        type = stacked(arena, stacked(arena, array, size_constant(arena, spacing)), splitter->chunks);
    Value *partials =
        ir_build_scratch(builder, type, splitter->launcher.operands[accumulator->operand]->name);
    IR_BUILD(builder, OP_FILL, NULL, partials,
             ir_build_constant(builder, array->dtype, identity_of(accumulator)));
    return spacing > 1 ? build_view(builder, partials, wanted, 1, SUBSCRIPT_POINT) : partials;
}

// Blocks of the array that fill COMBINED_BLOCK from the last axis on. Returns their elements.
static int64_t choose_block(const Type *array, BlockAxis *block) {
    int64_t count = 1;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        int64_t extent = array->shape[axis] != EXTENT_DYNAMIC ? array->shape[axis]
                         : axis                               ? COMBINED_ROW
                                                              : COMBINED_BLOCK;
        block[axis] =
            (BlockAxis){.kind = BLOCK_SIZED, .size = greatest(least(extent, COMBINED_BLOCK / count), 1)};
        count *= block[axis].size;
    }
    return count;
}

static void build_combining_body(Builder *body, Elementwise combine, Value *partials, Value *total) {
    Dtype dtype = total->type->dtype, computed = dtype_is_half(dtype) ? DTYPE_F32 : dtype;
    Value *part = ir_build_cast(body, ir_build_load(body, partials), computed);
    part = partials->type->shape[0] > 1 ? ir_build_reduce(body, combine, part, 1)
                                        : ir_build_reshape(body, part, total->type->rank, total->type->shape);
    Value *before = ir_build_cast(body, ir_build_load(body, total), computed);
    ir_build_store(body, total, ir_build_cast(body, ir_build_binary(body, combine, before, part), dtype),
                   NULL);
    ir_build_yield(body, 0, NULL);
}

// Its grid has a parallel axis for each of the array's, and then one that walks the partials, several at a
// time where `reduce` has the operation.
static Func *build_combiner(const Splitter *splitter, const Accumulator *accumulator) {
    Arena *arena = splitter->arena;
    const Type *array = accumulator->array;
    Elementwise combine = accumulator->combine;
    Span span = splitter->launcher.kernel->operands.items[accumulator->operand].span;
    Func *kernel = launcher_add_kernel(&splitter->launcher, "combine");
    if (splitter->counted->kind == SIZE_DIM)
        VEC_PUSH(arena, &kernel->dims, splitter->counted->dim);
    Binding from = {.role = ROLE_IN, .span = span, .pad = identity_of(accumulator)},
            to = {.role = ROLE_INOUT, .span = span};
    Value *partials = launcher_add_operand(arena, kernel, (Operand){.role = ROLE_IN, .span = span},
                                           stacked(arena, array, splitter->counted),
                                           context_name(splitter->launcher.module->context, "partials"));
    Value *total = launcher_add_operand(arena, kernel, (Operand){.role = ROLE_INOUT, .span = span}, array,
                                        splitter->launcher.operands[accumulator->operand]->name);
    bool reduces = array->dtype != DTYPE_BOOL &&
                   (combine == ELEMENTWISE_ADD || combine == ELEMENTWISE_MAX || combine == ELEMENTWISE_MIN);
    int64_t together =
        least(COMBINED_TILE / choose_block(array, to.block),
              splitter->counted->kind == SIZE_DIM ? splitter->most_chunks : splitter->counted->value);
    from.block[0] = (BlockAxis){.kind = BLOCK_SIZED, .size = reduces ? together : 1};
    memcpy(from.block + 1, to.block, sizeof(BlockAxis) * (size_t)array->rank);

    Builder builder = {arena, kernel->body, NULL, span};
    Op *grid = ir_build_grid(&builder);
    ir_build_yield(&builder, 0, NULL);
    builder.before = grid;
    for (int i = 0; i <= array->rank; i++) {
        int axis = i < array->rank ? i + 1 : 0;
        Value *extent = ir_build_size(&builder, type_extent(arena, partials->type, axis));
        ir_add_grid_axis(arena, grid,
                         ir_build_binary(&builder, ELEMENTWISE_CDIV, extent,
                                         ir_build_index(&builder, from.block[axis].size)),
                         NULL, axis > 0);
    }
    Builder map = ir_add_index_map(arena, grid, &from);
    Value *indices[LIMIT_RANK] = {from.index_map->arguments.items[array->rank]};
    memcpy(indices + 1, from.index_map->arguments.items, sizeof(Value *) * (size_t)array->rank);
    ir_build_yield(&map, array->rank + 1, indices);
    map = ir_add_index_map(arena, grid, &to);
    ir_build_yield(&map, array->rank, to.index_map->arguments.items);
    partials = ir_bind_blocks(arena, grid, partials, from);
    total = ir_bind_blocks(arena, grid, total, to);
    Builder body = ir_builder_inside(arena, grid, 0);
    build_combining_body(&body, combine, partials, total);
    return kernel;
}

// Without partials, the arrays themselves stand for those of the only chunk.
static void launch(const Splitter *splitter, Builder *builder, bool has_partials) {
    const Launcher *launcher = &splitter->launcher;
    int count = launcher->kernel->operands.count;
    Value **operands = arena_copy(splitter->arena, launcher->operands, sizeof(Value *) * (size_t)count);
    for (int i = 0; i < splitter->accumulators.count; i++) {
        const Accumulator *accumulator = &splitter->accumulators.items[i];
        Value **array = &operands[accumulator->operand];
        *array =
            has_partials
                ? build_partials(splitter, builder, accumulator)
                : build_view(builder, *array,
                             stacked(splitter->arena, accumulator->array, size_constant(splitter->arena, 1)),
                             0, SUBSCRIPT_NEW);
    }
    Value *chunks = splitter->counted->kind == SIZE_DIM ? ir_build_size(builder, splitter->chunks) : NULL;
    launcher_call(launcher, builder, launcher->kernel, chunks, count, operands);
    for (int i = 0; has_partials && i < splitter->accumulators.count; i++) {
        int operand = splitter->accumulators.items[i].operand;
        launcher_call(launcher, builder, build_combiner(splitter, &splitter->accumulators.items[i]), chunks,
                      2, (Value *[]){operands[operand], launcher->operands[operand]});
    }
}

static void build_launches(Splitter *splitter) {
    Builder *builder = &splitter->launcher.builder;
    if (splitter->chunks->kind == SIZE_CONSTANT || are_partials_free(splitter)) {
        launch(splitter, builder, true);
        return;
    }
    Op *branch = ir_build_if(builder, ir_build_binary(builder, ELEMENTWISE_GT,
                                                      ir_build_size(builder, splitter->chunks),
                                                      ir_build_index(builder, 1)));
    for (int i = 0; i < 2; i++) {
        Builder inside = ir_builder_inside(splitter->arena, branch, i);
        launch(splitter, &inside, i == 0);
        ir_build_yield(&inside, 0, NULL);
    }
}

static const Size *add_dim(Context *context, Func *func) {
    const char *name = context_name(context, "chunks");
    for (int i = 0; i < func->dims.count; i++)
        if (func->dims.items[i] == name) {
            name = context_name(context, arena_format(context->arena, "%s_", name));
            i = -1;
        }
    VEC_PUSH(context->arena, &func->dims, name);
    return size_dim(context->arena, name);
}

static void split(Splitter *splitter, Module *module, Func *func) {
    splitter->launcher = launcher_of(module, func);
    Func *kernel = splitter->launcher.kernel;
    splitter->counted =
        splitter->chunks->kind == SIZE_CONSTANT ? splitter->chunks : add_dim(module->context, kernel);
    int chunk_axis = chunks_cut(module->context, splitter->grid, splitter->axes, splitter->counted);
    for (int i = 0; i < splitter->accumulators.count; i++) {
        const Accumulator *accumulator = &splitter->accumulators.items[i];
        chunks_select(splitter->arena, splitter->grid, accumulator->binding, chunk_axis);
        kernel->body->arguments.items[accumulator->operand]->type =
            stacked(splitter->arena, accumulator->array, splitter->counted);
    }
    build_launches(splitter);
}

// Takes the marks off the bindings. False if the partials would have too many axes.
static bool find_accumulators(Splitter *splitter, const Func *kernel) {
    Op *grid = splitter->grid;
    Arena tables = {0};
    Variance variance = {0};
    bool fits = grid->as.grid->axis_count < LIMIT_RANK;
    for (int i = 0; i < grid->as.grid->bindings.count; i++) {
        Binding *binding = &grid->as.grid->bindings.items[i];
        if (!binding->accumulates)
            continue;
        binding->accumulates = false;
        if (!variance.grid)
            variance = variance_analyze(dataflow_of(&tables, kernel), grid);
        unsigned axes = variance.axes ? sharing_of(&variance, ir_grid_block(grid, i)).possible : 0;
        const Value *source = ir_grid_source(grid, i);
        if (axes)
            VEC_PUSH(splitter->arena, &splitter->accumulators,
                     (Accumulator){i, source->index, binding->combine, source->type});
        splitter->axes |= axes;
        fits &= source->type->rank + 2 <= LIMIT_RANK;
    }
    arena_free(&tables);
    return fits;
}

static void split_kernel(Module *module, Func *kernel, int most_chunks) {
    Splitter splitter = {
        .arena = module->context->arena, .grid = ir_kernel_grid(kernel), .most_chunks = most_chunks};
    if (!find_accumulators(&splitter, kernel) || !splitter.axes || most_chunks == 1) {
        steps_serialize(splitter.grid, splitter.axes);
        return;
    }
    module->is_lowered = true;
    splitter.chunks = launcher_is_possible(kernel, splitter.grid) ? count_chunks(&splitter)
                                                                  : size_constant(splitter.arena, 1);
    if (splitter.chunks->kind != SIZE_CONSTANT || splitter.chunks->value > 1)
        split(&splitter, module, kernel);
    else
        chunks_cut(module->context, splitter.grid, splitter.axes, splitter.chunks);
}

void split_accumulators(Module *module, int most_chunks) {
    for (int i = module->funcs.count - 1; i >= 0; i--)
        if (module->funcs.items[i]->kind == FUNC_KERNEL)
            split_kernel(module, module->funcs.items[i], most_chunks);
}

void pass_split_accumulators(Module *module, const PassOptions *options) {
    (void)options;
    split_accumulators(module, CPU_CHUNKS);
}

void pass_order_accumulators(Module *module, const PassOptions *options) {
    (void)options;
    split_accumulators(module, 1);
}
