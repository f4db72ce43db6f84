// check-layout: applies the TPU's rules, gives every tile and ref its tiling, and inserts relayouts where
// data has to move.
#include "ir/access.h"
#include "ir/build.h"
#include "targets/target.h"
#include "targets/tpu/tiling.h"
#include "tso/chip.h"
#include "tso/layout.h"

#include <inttypes.h>

typedef struct Checker {
    Arena *arena;
    Diagnostics *diagnostics;
    const TpuOptions *options;
    const Chip *chip;
    bool reported_width;   // in this function
    bool in_sparse_mesh;   // and no tile has been reported there yet
    Map computed_in_place; // tiles made from scalars and iotas, which take any tiling at no cost
} Checker;

static const Tiling NO_TILING = {0, 0};

static void set_tiling(Checker *checker, Value *value, Tiling tiling) {
    if (tiling_equal(value->type->tiling, tiling))
        return;
    Type type = *value->type;
    type.tiling = tiling;
    value->type = type_keep(checker->arena, &type);
}

static void check_width(Checker *checker, const Value *value, Span span) {
    Dtype dtype = value->type->dtype;
    if (checker->reported_width || dtype_is_semaphore(dtype) || dtype_size(dtype) < 8)
        return;
    checker->reported_width = true;
    const char *subject = value->name ? arena_format(checker->arena, "'%s'", value->name) : "this value";
    Diagnostic *error = diag_error(checker->diagnostics, span, "unsupported",
                                   "%s is %s, and a TPU has no 64-bit types", subject, dtype_name(dtype));
    diag_help(error, "use %c32, or --target=cpu", dtype_name(dtype)[0]);
}

// Gives a value the tiling that its declaration asks for, else the natural one.
static void assign(Checker *checker, Value *value, Span span) {
    const Type *type = value->type;
    check_width(checker, value, span);
    bool is_tiled = type->is_ref ? type->space == SPACE_HBM || type->space == SPACE_VMEM : type->rank > 0;
    Tiling tiling = tiling_of(type);
    if (!layout_is_tiling(tiling.sublanes, tiling.lanes)) {
        Diagnostic *error = diag_error(checker->diagnostics, span, "unsupported",
                                       "a TPU has no tiling (%d, %d)", tiling.sublanes, tiling.lanes);
        diag_help(error, "use powers of two and at least %d lanes, such as (%d, %d)", CHIP_LANES,
                  CHIP_SUBLANES, CHIP_LANES);
        tiling = tiling_natural(type);
    }
    set_tiling(checker, value, is_tiled ? tiling : NO_TILING);
}

static void explain_axis(Checker *checker, Diagnostic *diagnostic, BlockRule rule, int64_t size) {
    const char *extent = rule.extent == EXTENT_DYNAMIC
                             ? "the array's, which is only known at run time"
                             : arena_format(checker->arena, "the array's %" PRId64, rule.extent);
    if (rule.power)
        diag_note(diagnostic,
                  "the size, %" PRId64 ", is not a multiple of %" PRId64 ", a power of two from %" PRId64
                  " up, or %s",
                  size, rule.multiple, rule.power, extent);
    else
        diag_note(diagnostic, "the %s size, %" PRId64 ", is neither a multiple of %" PRId64 " nor %s",
                  rule.multiple == CHIP_LANES ? "last" : "second-last", size, rule.multiple, extent);
}

static void check_block(Checker *checker, const Op *grid, int index) {
    Arena *arena = checker->arena;
    const Binding *binding = &grid->as.grid->bindings.items[index];
    int rank = ir_grid_source(grid, index)->type->rank;
    int64_t sizes[LIMIT_RANK], legal[LIMIT_RANK];
    for (int axis = 0; axis < rank; axis++)
        if (binding->block[axis].size == EXTENT_DYNAMIC) {
            diag_error(checker->diagnostics, binding->span, "shape",
                       "on a TPU a block's size must be known at compile time");
            return;
        }
    for (int axis = 0; axis < rank; axis++)
        sizes[axis] = legal[axis] = binding->block[axis].size;
    Diagnostic *diagnostic = NULL;
    Text flags = {.arena = arena};
    for (int axis = 0; axis < rank; axis++) {
        BlockRule rule = block_rule(grid, index, axis);
        if (block_rule_allows(rule, sizes[axis]))
            continue;
        if (!diagnostic)
            diagnostic = (checker->options->relax_layout ? diag_warning : diag_error)(
                checker->diagnostics, binding->span, "block-shape",
                "block %s of '%s' does not fit the TPU's 8 x 128 tiles",
                block_describe(arena, grid, index, sizes), ir_grid_block(grid, index)->name);
        explain_axis(checker, diagnostic, rule, sizes[axis]);
        legal[axis] = block_rule_nearest(rule, sizes[axis]);
        const char *param = grid->as.grid->bindings.items[index].block[axis].param;
        if (param)
            text_format(&flags, "%s-D %s=%" PRId64, flags.length ? " " : " (", param, legal[axis]);
    }
    if (diagnostic)
        diag_help(diagnostic, "use %s%s%s", block_describe(arena, grid, index, legal), text_string(&flags),
                  flags.length ? ")" : "");
}

static void check_mesh(Checker *checker, const Op *grid) {
    static const char *const NAMES[CORE_KIND_COUNT] = {"core", "SparseCore", "vector subcore", "mixed core"};
    CoreKind kind = tpu_core_kind(grid->as.grid);
    const Chip *chip = checker->chip;
    int available = chip_count_cores(chip, kind);
    Scalar size;
    if (!ir_constant(ir_operand(grid, 0), &size) || size.i <= available)
        return;
    Diagnostic *error = diag_error(checker->diagnostics, grid->span, "unsupported",
                                   "this mesh needs %" PRId64 " %s%s, and a %s has %d", size.i, NAMES[kind],
                                   size.i == 1 ? "" : "s", chip->name, available);
    const Chip *larger = NULL;
    for (int i = 0; chip_at(i); i++)
        if (chip_count_cores(chip_at(i), kind) >= size.i)
            larger = chip_at(i);
    if (larger)
        diag_help(error, "use --chip=%s", larger->name);
    else
        diag_help(error, "use a smaller mesh, or --target=cpu");
}

static void check_vmem_limit(Checker *checker, const Op *grid) {
    const Chip *chip = checker->chip;
    int64_t limit = grid->as.grid->tpu.vmem_limit;
    if (limit > chip->vmem_bytes)
        diag_help(diag_error(checker->diagnostics, grid->span, "vmem-limit",
                             "this kernel's VMEM limit is %" PRId64 ", and a core of a %s has %" PRId64
                             " bytes",
                             limit, chip->name, chip->vmem_bytes),
                  "lower it, or choose another --chip");
}

// The tiling that was asked for, if it is not the natural one.
static Tiling unusual_tiling(const Type *type) {
    return tiling_equal(type->tiling, tiling_natural(type)) ? NO_TILING : type->tiling;
}

// That of the tiles that are read from a ref and stored to it.
static Tiling access_tiling(const Value *ref) {
    const Value *whole = ref;
    while (ir_defined_by(whole, OP_VIEW))
        whole = ir_operand(whole->op, 0);
    const Type *root = whole->type;
    return (ref->type->rank < 2) == (root->rank < 2) ? unusual_tiling(root) : NO_TILING;
}

static bool is_rigid_tile(const Checker *checker, const Value *value) {
    return type_is_tile(value->type) && !map_get(&checker->computed_in_place, value);
}

// Brings the operands into a tiling; NO_TILING stands for each one's natural tiling.
static void relayout_operands(Checker *checker, Op *op, Tiling wanted) {
    for (int i = 0; i < op->operands.count; i++) {
        Value *operand = ir_operand(op, i);
        Type type = *operand->type;
        Tiling from = type.tiling;
        type.tiling = wanted.lanes ? wanted : tiling_natural(&type);
        if (!is_rigid_tile(checker, operand) || tiling_equal(from, type.tiling))
            continue;
        Builder builder = ir_builder_before(checker->arena, op);
        op->operands.items[i] =
            ir_result(IR_BUILD(&builder, OP_RELAYOUT, type_keep(checker->arena, &type), operand));
        Diagnostic *warning = diag_warning(checker->diagnostics, op->span, "relayout",
                                           "%s is tiled (%d, %d) and moves to (%d, %d) here",
                                           type_describe(checker->arena, &type), from.sublanes, from.lanes,
                                           type.tiling.sublanes, type.tiling.lanes);
        diag_help(warning, "give the operands that meet here the same @tiling");
    }
}

// Lanes meet lanes, so the operands need one tiling: the one that they share, else the natural one.
static void tile_elementwise(Checker *checker, Op *op) {
    Tiling shared = NO_TILING;
    bool any = false;
    for (int i = 0; i < op->operands.count; i++) {
        if (!is_rigid_tile(checker, ir_operand(op, i)))
            continue;
        Tiling tiling = unusual_tiling(ir_operand(op, i)->type);
        shared = !any || tiling_equal(shared, tiling) ? tiling : NO_TILING;
        any = true;
    }
    relayout_operands(checker, op, shared);
    if (shared.lanes)
        set_tiling(checker, ir_result(op), shared);
    if (!any)
        map_put(checker->arena, &checker->computed_in_place, ir_result(op), op);
}

// A reduction leaves its result where its input was, so `keepdims` moves nothing. A mean, or a reduction of
// a narrow type, has a few elementwise ops between.
static bool restores_reduced_axes(const Op *reshape) {
    const Op *source = ir_operand(reshape, 0)->op;
    for (int i = 0; i < 3 && source && source->opcode == OP_ELEMENTWISE; i++)
        source = ir_operand(source, 0)->op;
    return source &&
           (source->opcode == OP_REDUCE || source->opcode == OP_ARGMAX || source->opcode == OP_ARGMIN) &&
           type_differs_in_unit_axes(ir_operand(reshape, 0)->type, ir_result(reshape)->type);
}

// A reshape that moves data gives a tile with no tiling, which a relayout then lays out.
static void tile_reshape(Checker *checker, Op *op) {
    Value *result = ir_result(op);
    const Type *from = ir_operand(op, 0)->type;
    if (!is_rigid_tile(checker, ir_operand(op, 0)) || type_count(from) <= 1 || restores_reduced_axes(op) ||
        tiling_is_free_reshape(from, result->type))
        return;
    Type kept = *result->type;
    kept.tiling = unusual_tiling(from);
    if (kept.tiling.lanes && tiling_is_free_reshape(from, &kept)) {
        set_tiling(checker, result, kept.tiling);
        return;
    }
    Diagnostic *warning =
        diag_warning(checker->diagnostics, op->span, "relayout", "reshaping %s to %s moves its elements",
                     type_describe(checker->arena, from), type_describe(checker->arena, result->type));
    diag_note(warning,
              "a reshape is free if it keeps the last axis, and the one before it or its whole tiles of %d",
              from->tiling.sublanes);
    if (op->next->opcode != OP_RELAYOUT || ir_operand(op->next, 0) != result) {
        op->results.count = 0;
        Builder builder = {checker->arena, op->parent, op->next, op->span};
        Op *relayout = IR_BUILD(&builder, OP_RELAYOUT, NULL, ir_add_result(checker->arena, op, result->type));
        VEC_PUSH(checker->arena, &relayout->results, result);
        result->op = relayout;
    }
    set_tiling(checker, ir_result(op), NO_TILING);
}

static void tile_op(Checker *checker, Op *op) {
    Opcode opcode = op->opcode;
    if (opcode == OP_VIEW) {
        set_tiling(checker, ir_result(op), ir_operand(op, 0)->type->tiling);
    } else if (opcode == OP_LOAD || opcode == OP_STORE) {
        Tiling tiling = access_tiling(ir_operand(op, 0));
        relayout_operands(checker, op, tiling);
        if (opcode == OP_LOAD && tiling.lanes && type_is_tile(ir_result(op)->type))
            set_tiling(checker, ir_result(op), tiling);
    } else if (opcode == OP_IOTA || opcode == OP_BROADCAST) {
        map_put(checker->arena, &checker->computed_in_place, ir_result(op), op);
    } else if (opcode == OP_ELEMENTWISE && type_is_tile(ir_result(op)->type)) {
        tile_elementwise(checker, op);
    } else if (opcode == OP_RESHAPE) {
        tile_reshape(checker, op);
    } else if (opcode == OP_DOT || opcode == OP_CONCAT || opcode == OP_YIELD || opcode == OP_FOR ||
               opcode == OP_WHILE) {
        relayout_operands(checker, op, NO_TILING);
    }
}

static void check_sparse_op(Checker *checker, const Op *op) {
    if (!op->results.count || !type_is_tile(ir_result(op)->type))
        return;
    checker->in_sparse_mesh = false;
    Diagnostic *error = diag_error(checker->diagnostics, op->span, "unsupported",
                                   "this is a tile, %s, and SparseCore's scalar cores have no vector unit",
                                   type_describe(checker->arena, ir_result(op)->type));
    diag_help(error, "use scalars and copies, or drop 'core = sparse_scalar'");
}

static void check_region(Checker *checker, Region *region);

static void check_op(Checker *checker, Op *op) {
    const Grid *grid = op->opcode == OP_GRID ? op->as.grid : NULL;
    for (int i = 0; i < op->results.count; i++)
        assign(checker, op->results.items[i], op->span);
    for (int i = 0; grid && i < grid->bindings.count; i++) {
        assign(checker, ir_grid_block(op, i), grid->bindings.items[i].span);
        if (ir_binding_has_block(op, i))
            check_block(checker, op, i);
    }
    if (grid)
        check_vmem_limit(checker, op);
    if (checker->in_sparse_mesh)
        check_sparse_op(checker, op);
    bool is_mesh = grid && grid->kind != GRID_STEPS;
    if (is_mesh) {
        check_mesh(checker, op);
        checker->in_sparse_mesh = grid->kind == GRID_SPARSE_MESH;
    }
    tile_op(checker, op);
    for (int i = 0; i < op->regions.count; i++) {
        Region *region = op->regions.items[i];
        for (int j = 0; !grid && j < region->arguments.count; j++)
            assign(checker, region->arguments.items[j], op->span);
        check_region(checker, region);
    }
    if (is_mesh)
        checker->in_sparse_mesh = false;
}

static void check_region(Checker *checker, Region *region) {
    IR_FOR_EACH_OP (op, region)
        check_op(checker, op);
}

static void check_layout(Module *module, const PassOptions *options) {
    if (module->is_lowered && module->funcs.count) {
        Diagnostic *error = diag_error(&module->context->diagnostics, module->funcs.items[0]->span, "ir",
                                       "this IR has been lowered for another target");
        diag_help(error, "start from the source, or from what --emit=ir gives");
        return;
    }
    Checker checker = {.arena = module->context->arena,
                       .diagnostics = &module->context->diagnostics,
                       .options = &options->backend->tpu,
                       .chip = chip_find(options->backend->tpu.chip)};
    for (int i = 0; i < module->funcs.count; i++) {
        const Func *func = module->funcs.items[i];
        checker.reported_width = false;
        for (int j = 0; j < func->operands.count; j++)
            assign(&checker, func->body->arguments.items[j], func->operands.items[j].span);
        check_region(&checker, func->body);
    }
}

const Pass PASS_CHECK_LAYOUT = {"check-layout", "check block shapes, assign tilings and insert relayouts",
                                false, check_layout};
