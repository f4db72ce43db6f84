// The BlockSpec of each binding, and what is done to its array outside the kernel so that the spec means what
// the @block does: padding it, and for a block that breaks the 8 x 128 rule, laying it out block by block.
#include "targets/pallas/python/printer.h"

typedef enum BlockForm { FORM_BLOCKED, FORM_WINDOWS, FORM_RESHAPED } BlockForm;

typedef struct BlockPlan {
    const Op *grid;
    int index;
    const Binding *binding;
    const Type *array, *seen;
    BlockForm form;
} BlockPlan;

static const char *size_text_of(PyPrinter *p, const BlockPlan *plan, int axis) {
    BlockAxis block = plan->binding->block[axis];
    return block_is_dropped(block)     ? "None"
           : block.kind == BLOCK_WHOLE ? py_extent(p, plan->array, axis)
                                       : py_format(p, "%" PRId64, block.size);
}

// As the helpers take it. Windows need no padding to whole blocks.
static const char *block_tuple(PyPrinter *p, const BlockPlan *plan) {
    Texts sizes = {0};
    for (int axis = 0; axis < plan->array->rank; axis++)
        py_add(p, &sizes,
               plan->binding->block[axis].kind == BLOCK_ELEMENT ? "1" : size_text_of(p, plan, axis));
    return py_tuple(p, sizes);
}

static const char *spec_shape(PyPrinter *p, const BlockPlan *plan) {
    Texts sizes = {0};
    int rank = plan->array->rank, kept = plan->seen->rank;
    for (int axis = 0; plan->form == FORM_RESHAPED && axis < rank + (kept < 2); axis++)
        py_add(p, &sizes, "None");
    if (plan->form == FORM_RESHAPED && kept == 0)
        py_add(p, &sizes, "1");
    for (int axis = 0; axis < rank; axis++) {
        const char *size = size_text_of(p, plan, axis);
        if (!block_is_dropped(plan->binding->block[axis]))
            py_add(p, &sizes, plan->form == FORM_WINDOWS ? py_format(p, "pl.Element(%s)", size) : size);
        else if (plan->form != FORM_RESHAPED)
            py_add(p, &sizes, size);
    }
    return py_tuple(p, sizes);
}

static int64_t margin(const PyPrinter *p, const BlockPlan *plan, int axis) {
    return mosaic_window_margin(p->chip, plan->grid, plan->index, axis);
}

// With one pl.Element, every axis that is kept counts elements.
static const char *index_text(PyPrinter *p, const BlockPlan *plan, int axis) {
    BlockAxis block = plan->binding->block[axis];
    PyExpression index = py_value(p, ir_operand(plan->binding->index_map->last, axis));
    if (plan->form == FORM_WINDOWS && block.kind == BLOCK_ELEMENT)
        return py_format(p, "%s + %" PRId64, py_within(p, index, PRECEDENCE_SUM), margin(p, plan, axis));
    if (plan->form == FORM_WINDOWS && block.kind == BLOCK_SIZED && strcmp(index.text, "0") != 0)
        return py_format(p, "%s * %" PRId64, py_within(p, index, PRECEDENCE_PRODUCT), block.size);
    return index.text;
}

// A lambda, unless it needs statements.
static const char *index_map(PyPrinter *p, const BlockPlan *plan, Texts prefetched) {
    const Region *map = plan->binding->index_map;
    int scope = p->scope.count;
    Texts parameters = {0}, indices = {0};
    for (int axis = 0; axis < map->arguments.count; axis++) {
        py_add(p, &parameters,
               py_name(p, map->arguments.items[axis]->name ? map->arguments.items[axis]->name : "i"));
        py_define(p, map->arguments.items[axis], py_atom(parameters.items[axis]));
    }
    if (!parameters.count)
        py_add(p, &parameters, "_");
    for (int i = 0; i < prefetched.count; i++)
        py_add(p, &parameters, prefetched.items[i]);
    Text *out = p->out, body = {.arena = p->arena};
    p->out = &body;
    p->depth++;
    p->in_index_map = true;
    py_region(p, map);
    for (int axis = 0; axis < plan->array->rank; axis++)
        py_add(p, &indices, index_text(p, plan, axis));
    for (int axis = 0; plan->form == FORM_RESHAPED && (axis < plan->seen->rank || axis < 2); axis++)
        py_add(p, &indices, "0");
    bool has_statements = body.length > 0;
    py_line(p, "return %s", py_tuple(p, indices));
    p->in_index_map = false;
    p->depth--;
    p->out = out;
    py_leave_scope(p, scope);
    if (!has_statements)
        return py_format(p, "lambda %s: %s", py_join(p, parameters), py_tuple(p, indices));
    const char *name = py_name(p, py_format(p, "%s_index", ir_grid_block(plan->grid, plan->index)->name));
    py_blank_line(p);
    py_line(p, "def %s(%s):", name, py_join(p, parameters));
    text_add(out, text_string(&body));
    py_blank_line(p);
    return name;
}

static const char *padded(PyPrinter *p, const BlockPlan *plan, const char *form) {
    const char *pad = py_number(p, plan->array->dtype, plan->binding->pad).text;
    form = py_format(p, "%s(%s, %s%s%s)", py_helper(p, HELPER_PAD_TO_BLOCKS), form, block_tuple(p, plan),
                     plan->binding->pad.i ? ", " : "", plan->binding->pad.i ? pad : "");
    if (plan->form != FORM_WINDOWS)
        return form;
    Texts widths = {0};
    for (int axis = 0; axis < plan->array->rank; axis++) {
        BlockAxis block = plan->binding->block[axis];
        py_add(p, &widths,
               block.kind != BLOCK_ELEMENT
                   ? "(0, 0)"
                   : py_format(p, "(%" PRId64 ", %" PRId64 ")", margin(p, plan, axis), block.size - 1));
    }
    return py_format(p, "jnp.pad(%s, %s, constant_values=%s)", form, py_tuple(p, widths), pad);
}

static const char *cropped(PyPrinter *p, const Type *array, const char *form) {
    Texts slices = {0};
    for (int axis = 0; axis < array->rank; axis++)
        py_add(p, &slices, py_format(p, ":%s", py_extent(p, array, axis)));
    return py_format(p, "%s[%s]", form, py_join(p, slices));
}

static void pass_in_blocks(PyPrinter *p, const BlockPlan *plan, bool has_contents, Texts prefetched,
                           Passage *passage) {
    passage->is_reshaped = plan->form == FORM_RESHAPED;
    bool pads = (mosaic_block_may_cross(plan->grid, plan->index) || plan->form == FORM_WINDOWS) &&
                (has_contents || passage->is_reshaped);
    if (pads)
        passage->before = padded(p, plan, passage->before);
    if (passage->is_reshaped) {
        passage->before =
            py_format(p, "%s(%s, %s)", py_helper(p, HELPER_TO_BLOCKS), passage->before, block_tuple(p, plan));
        if (role_is_written(plan->binding->role))
            passage->after =
                py_format(p, "%s($, %s)", py_helper(p, HELPER_FROM_BLOCKS), block_tuple(p, plan));
    }
    if (pads)
        passage->after = cropped(p, plan->array, passage->after);
    // A pipeline inside a kernel has no more than two for an output.
    int buffers = plan->binding->buffers > 2 && plan->binding->role != ROLE_IN ? 0 : plan->binding->buffers;
    passage->spec =
        py_format(p, "pl.BlockSpec(%s, %s%s%s)", spec_shape(p, plan), index_map(p, plan, prefetched),
                  plan->seen->space == SPACE_SMEM ? ", memory_space=pltpu.SMEM" : "",
                  buffers ? py_format(p, ", pipeline_mode=pl.Buffered(%d)", buffers) : "");
}

Passage passage_of(PyPrinter *p, const Op *grid, int index, bool has_contents, Texts prefetched) {
    BlockPlan plan = {grid,
                      index,
                      &grid->as.grid->bindings.items[index],
                      ir_grid_source(grid, index)->type,
                      ir_grid_block(grid, index)->type,
                      FORM_BLOCKED};
    Dtype held = mosaic_carrier(plan.seen);
    Passage passage = {.before =
                           held == plan.array->dtype ? "$" : py_format(p, "$.astype(%s)", py_dtype(held)),
                       .after = "$"};
    if (plan.binding->index_map && plan.array->rank > 0) {
        plan.form = mosaic_block_has_windows(grid, index)   ? FORM_WINDOWS
                    : mosaic_block_is_reshaped(grid, index) ? FORM_RESHAPED
                                                            : FORM_BLOCKED;
        pass_in_blocks(p, &plan, has_contents, prefetched, &passage);
    } else {
        Space space = plan.seen->space;
        passage.spec = py_format(p, "pl.BlockSpec(memory_space=%s)",
                                 space == SPACE_HBM    ? "pl.ANY"
                                 : space == SPACE_SMEM ? "pltpu.SMEM"
                                                       : "pltpu.VMEM");
        if (plan.array->rank == 0) {
            passage.before = py_format(p, "%s.reshape(1)", passage.before);
            passage.after = "$.reshape(())";
        }
    }
    if (held != plan.array->dtype)
        passage.after = py_format(p, "%s.astype(%s)", passage.after, py_dtype(plan.array->dtype));
    return passage;
}
