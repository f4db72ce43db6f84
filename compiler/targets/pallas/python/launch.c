// A kernel's grid as a pl.pallas_call, and a pipeline as a pltpu.emit_pipeline.
//
// Pallas has inputs and outputs, and nothing that is both. An `inout` is one of each with the same array
// behind them: the body works on the output's ref, which it first fills from the input's.
#include "targets/pallas/python/printer.h"

static const char *const ANYWHERE = "pl.BlockSpec(memory_space=pl.ANY)";

// The arguments of one pallas_call, as they are gathered.
typedef struct PallasCall {
    const Op *op;
    const Grid *grid;
    Values captured; // from outside the grid: these are prefetched
    Texts prefetch_refs, input_refs, output_refs, scratch_refs;
    Texts arguments, in_specs, out_specs, out_shapes, scratch_shapes, aliases;
    Texts arrivals; // first statements: they fill the outputs of `inout` operands, and get the barrier
    Values results; // where the outputs go
    Texts forms;
    bool has_print, has_barrier;
} PallasCall;

static void find_captured(PyPrinter *p, PallasCall *call, const Region *region, Map *seen) {
    IR_FOR_EACH_OP (op, region) {
        call->has_print |= op->opcode == OP_PRINT;
        for (int i = 0; i < op->operands.count; i++) {
            Value *value = ir_operand(op, i);
            if (map_get(seen, value) || ir_is_inside(value, call->op) || ir_defined_by(value, OP_CONSTANT) ||
                (!value->type->is_ref && py_value(p, value).is_static))
                continue;
            map_put(p->arena, seen, value, value);
            VEC_PUSH(p->arena, &call->captured, value);
        }
        for (int i = 0; i < op->regions.count; i++)
            find_captured(p, call, op->regions.items[i], seen);
    }
}

static const char *ref_name(PyPrinter *p, const Value *value, const char *suffix) {
    const char *name = value->type->is_ref ? ir_view_root(value)->name : value->name;
    size_t length = name ? strlen(name) : 0;
    if (length > 4 && strcmp(name + length - 4, "_ref") == 0)
        length -= 4;
    return py_name(p, py_format(p, "%.*s%s", name ? (int)length : 6, name ? name : "scalar", suffix));
}

// Scalars and tables get to smem as words. Returns what they were outside.
static PyExpression *prefetch(PyPrinter *p, PallasCall *call) {
    Map seen = {0};
    for (int i = 0; i < call->op->regions.count; i++)
        find_captured(p, call, call->op->regions.items[i], &seen);
    PyExpression *outside = ARENA_ARRAY(p->arena, PyExpression, call->captured.count);
    for (int i = 0; i < call->captured.count; i++) {
        Value *value = call->captured.items[i];
        const Type *type = value->type;
        outside[i] = py_value(p, value);
        const char *array = type->is_ref ? host_read(p, value) : py_within(p, outside[i], PRECEDENCE_ATOM);
        if (type->dtype == DTYPE_BOOL || (type->is_ref && mosaic_is_narrow(type->dtype)))
            array = py_format(p, "%s.astype(%s)", array, py_dtype(dtype_widened(type->dtype)));
        py_add(p, &call->arguments, type->rank ? array : py_format(p, "%s.reshape(1)", array));
        py_add(p, &call->prefetch_refs, ref_name(p, value, "_ref"));
    }
    return outside;
}

static void enter_kernel(PyPrinter *p, const PallasCall *call) {
    p->launch = call->op;
    for (int i = 0; i < call->captured.count; i++) {
        const Value *value = call->captured.items[i];
        const char *ref = call->prefetch_refs.items[i];
        if (!value->type->is_ref && value->type->dtype == DTYPE_BOOL)
            py_define(p, value,
                      (PyExpression){py_format(p, "%s[0] != 0", ref), PRECEDENCE_COMPARISON, false});
        else
            py_define(p, value, py_atom(value->type->is_ref ? ref : py_format(p, "%s[0]", ref)));
    }
}

static const char *scratch_shape(PyPrinter *p, const Type *type) {
    if (dtype_is_semaphore(type->dtype))
        return py_format(p, "pltpu.SemaphoreType.%s%s", type->dtype == DTYPE_SEM ? "REGULAR" : "DMA",
                         type->rank ? py_format(p, "(%s)", py_shape(p, type)) : "");
    return py_format(p, "pltpu.%s(%s, %s)", type->space == SPACE_SMEM ? "SMEM" : "VMEM",
                     type->rank ? py_shape(p, type) : "(1,)", py_dtype(mosaic_carrier(type)));
}

static void add_arrival(PyPrinter *p, PallasCall *call, int index, const char *input, const char *output) {
    Text condition = {.arena = p->arena};
    int first = mosaic_block_axes(p->arena, call->op, index), count = call->grid->axis_count;
    for (int axis = first; axis < count; axis++)
        text_format(&condition,
                    count - first == 1 ? "%spl.program_id(%d) == 0" : "%s(pl.program_id(%d) == 0)",
                    axis > first ? " & " : "", axis);
    const char *all = ir_grid_block(call->op, index)->type->rank ? "..." : "0";
    const char *fill = call->grid->bindings.items[index].index_map
                           ? py_format(p, "%s[%s] = %s[%s]", output, all, input, all)
                           : py_format(p, "pltpu.sync_copy(%s, %s)", input, output);
    py_add(p, &call->arrivals,
           condition.length ? py_format(p, "@pl.when(%s)\ndef _():\n    %s", text_string(&condition), fill)
                            : fill);
}

// The array as the call takes it. An operand that nothing else needs gives up its variable.
static const char *prepared(PyPrinter *p, const PallasCall *call, int index, const char *source,
                            const Passage *passage) {
    if (strcmp(passage->before, "$") == 0)
        return source;
    const Value *array = ir_grid_source(call->op, index);
    bool is_last_use = array->region == call->op->parent && ir_use_count(&p->users, array) == 1 &&
                       call->grid->bindings.items[index].role != ROLE_CONST && host_is_filled(p, array);
    const char *name = is_last_use ? source : ref_name(p, ir_grid_block(call->op, index), "_blocks");
    py_line(p, "%s = %s", name, py_substitute(p, passage->before, source));
    return name;
}

static void add_output(PyPrinter *p, PallasCall *call, int index, const char *source, const Passage *passage,
                       bool has_contents) {
    const Binding *binding = &call->grid->bindings.items[index];
    const Value *seen = ir_grid_block(call->op, index);
    const Type *array = ir_grid_source(call->op, index)->type;
    const char *ref = py_value(p, seen).text;
    const char *shape = array->rank ? py_shape(p, array) : "(1,)";
    if (has_contents || passage->is_reshaped) {
        const char *contents = prepared(p, call, index, source, passage), *input = ref_name(p, seen, "_in");
        shape = strcmp(passage->before, "$") == 0 ? shape : py_format(p, "%s.shape", contents);
        py_add(p, &call->aliases, py_format(p, "%d: %d", call->arguments.count, call->out_specs.count));
        py_add(p, &call->arguments, contents);
        py_add(p, &call->input_refs, input);
        py_add(p, &call->in_specs,
               binding->role == ROLE_INOUT && binding->index_map ? passage->spec : ANYWHERE);
        if (binding->role == ROLE_INOUT && seen->type->space != SPACE_HBM)
            add_arrival(p, call, index, input, ref);
    }
    py_add(p, &call->output_refs, ref);
    py_add(p, &call->out_specs, passage->spec);
    py_add(p, &call->out_shapes,
           py_format(p, "jax.ShapeDtypeStruct(%s, %s)", shape, py_dtype(mosaic_carrier(seen->type))));
    VEC_PUSH(p->arena, &call->results,
             binding->role == ROLE_SCRATCH ? NULL : ir_grid_source(call->op, index));
    py_add(p, &call->forms, passage->after);
}

// `source` is its array, outside the kernel.
static void add_binding(PyPrinter *p, PallasCall *call, int index, const char *source) {
    Role role = call->grid->bindings.items[index].role;
    const Value *seen = ir_grid_block(call->op, index);
    const char *ref = ref_name(p, seen, dtype_is_semaphore(seen->type->dtype) ? "" : "_ref");
    py_define(p, seen, py_atom(ref));
    if (call->grid->bindings.items[index].is_barrier) {
        call->has_barrier = true;
        py_add(p, &call->arrivals, py_format(p, "%s = pltpu.get_barrier_semaphore()", ref));
        return;
    }
    if (role == ROLE_SCRATCH && seen->type->space != SPACE_HBM) {
        py_add(p, &call->scratch_refs, ref);
        py_add(p, &call->scratch_shapes, scratch_shape(p, seen->type));
        return;
    }
    // Pallas lets a grid come back only to the blocks of an output that has an input behind it.
    bool has_contents = role == ROLE_OUT ? host_is_filled(p, ir_grid_source(call->op, index)) ||
                                               mosaic_block_axes(p->arena, call->op, index) < 0
                                         : role != ROLE_SCRATCH;
    Passage passage = passage_of(p, call->op, index, has_contents, call->prefetch_refs);
    if (role_is_written(role)) {
        add_output(p, call, index, source, &passage, has_contents);
        return;
    }
    py_add(p, &call->arguments, prepared(p, call, index, source, &passage));
    py_add(p, &call->input_refs, ref);
    py_add(p, &call->in_specs, passage.spec);
}

static void print_kernel(PyPrinter *p, const char *name, const Op *grid, Texts refs, Texts arrivals) {
    const Region *body = ir_grid_body(grid);
    int scope = p->scope.count;
    py_blank_line(p);
    py_line(p, "def %s(%s):", name, py_join(p, refs));
    p->depth++;
    Texts names = {0}, indices = {0};
    for (int axis = 0; axis < grid->as.grid->axis_count; axis++) {
        const Value *index = body->arguments.items[axis];
        if (!ir_use_count(&p->users, index))
            continue;
        py_add(p, &names, py_name(p, index->name ? index->name : "i"));
        py_add(p, &indices, py_format(p, "pl.program_id(%d)", axis));
        py_define(p, index, py_atom(names.items[names.count - 1]));
    }
    if (names.count)
        py_line(p, "%s = %s", py_join(p, names), py_join(p, indices));
    for (int i = 0; i < arrivals.count; i++) {
        py_blank_line(p);
        py_line(p, "%s", arrivals.items[i]);
        py_blank_line(p);
    }
    py_body(p, body);
    p->depth--;
    py_blank_line(p);
    py_leave_scope(p, scope);
}

// One argument, on a line of its own, or a line for each item if there are several.
static void add_list(Text *out, int indent, const char *name, Texts items, bool unwraps_one) {
    if (items.count <= 1) {
        const char *only = items.count ? items.items[0] : "";
        text_format(out, items.count && unwraps_one ? "%*s%s=%s,\n" : "%*s%s=[%s],\n", indent, "", name,
                    only);
        return;
    }
    text_format(out, "%*s%s=[\n", indent, "", name);
    for (int i = 0; i < items.count; i++)
        text_format(out, "%*s%s,\n", indent + 4, "", items.items[i]);
    text_format(out, "%*s],\n", indent, "");
}

// Blocks need a grid, if only of one step.
static const char *grid_sizes(PyPrinter *p, const Op *grid) {
    Texts sizes = {0};
    for (int axis = 0; axis < grid->as.grid->axis_count; axis++)
        py_add(p, &sizes, py_value(p, ir_operand(grid, axis)).text);
    return sizes.count || grid->regions.count == 1 ? py_tuple(p, sizes) : "(1,)";
}

static const char *call_text(PyPrinter *p, const PallasCall *call, const char *kernel) {
    Text text = {.arena = p->arena};
    text_format(&text, "pl.pallas_call(\n    %s,\n", kernel);
    add_list(&text, 4, "out_shape", call->out_shapes, true);
    int indent = call->captured.count ? 8 : 4;
    if (call->captured.count)
        text_format(&text, "    grid_spec=pltpu.PrefetchScalarGridSpec(\n        num_scalar_prefetch=%d,\n",
                    call->captured.count);
    text_format(&text, "%*sgrid=%s,\n", indent, "", grid_sizes(p, call->op));
    add_list(&text, indent, "in_specs", call->in_specs, false);
    add_list(&text, indent, "out_specs", call->out_specs, true);
    if (call->scratch_shapes.count)
        add_list(&text, indent, "scratch_shapes", call->scratch_shapes, false);
    text_add(&text, call->captured.count ? "    ),\n" : "");
    if (call->aliases.count)
        text_format(&text, "    input_output_aliases={%s},\n", py_join(p, call->aliases));
    const char *parameters = py_compiler_parameters(p, call->op, call->has_barrier, call->has_print);
    if (*parameters)
        text_format(&text, "    compiler_params=pltpu.CompilerParams(%s),\n", parameters);
    bool is_mesh = call->grid->kind != GRID_STEPS;
    const char *interpret = !is_mesh && !ir_devices_of(call->op).rank
                                ? "interpret"
                                : py_format(p, "%s(interpret, %s)", py_helper(p, HELPER_ON_CORES),
                                            is_mesh ? py_value(p, ir_operand(call->op, 0)).text : "1");
    text_format(&text, "    name=%s,\n    interpret=%s,\n)(%s)", py_string(p, p->func->name), interpret,
                py_join(p, call->arguments));
    return text_string(&text);
}

static void append_all(PyPrinter *p, Texts *texts, Texts more) {
    for (int i = 0; i < more.count; i++)
        py_add(p, texts, more.items[i]);
}

void py_launch(PyPrinter *p, const Op *grid) {
    PallasCall call = {.op = grid, .grid = grid->as.grid};
    if (call.grid->kind != GRID_STEPS)
        py_check_mesh(p, grid);
    Texts sources = {0}, refs = {0};
    for (int i = 0; i < call.grid->bindings.count; i++)
        py_add(p, &sources, host_read(p, ir_grid_source(grid, i)));
    const PyExpression *outside = prefetch(p, &call);
    enter_kernel(p, &call);
    for (int i = 0; i < call.grid->bindings.count; i++)
        add_binding(p, &call, i, sources.items[i]);
    append_all(p, &refs, call.prefetch_refs);
    append_all(p, &refs, call.input_refs);
    append_all(p, &refs, call.output_refs);
    append_all(p, &refs, call.scratch_refs);
    const char *kernel = py_name(p, py_format(p, "%s_kernel", p->func->name));
    print_kernel(p, kernel, grid, refs, call.arrivals);
    p->launch = NULL;
    for (int i = 0; i < call.captured.count; i++)
        py_define(p, call.captured.items[i], outside[i]);
    host_assign(p, call.results, call.forms, call_text(p, &call, kernel));
}

void py_pipeline(PyPrinter *p, const Op *grid) {
    const Grid *settings = grid->as.grid;
    Texts refs = {0}, sources = {0}, specs[2] = {{0}};
    for (int is_output = 0; is_output < 2; is_output++) {
        for (int i = 0; i < settings->bindings.count; i++) {
            const Value *seen = ir_grid_block(grid, i);
            if (role_is_written(settings->bindings.items[i].role) != is_output)
                continue;
            if (!type_is_static(seen->type))
                py_refuse(p, settings->bindings.items[i].span,
                          "a pipeline takes the whole of a ref whose extents are not known",
                          "fix the dims of its array with -D");
            py_add(p, &specs[is_output], passage_of(p, grid, i, false, (Texts){0}).spec);
            py_add(p, &sources, py_ref(p, ir_grid_source(grid, i)));
            py_add(p, &refs, ref_name(p, seen, "_ref"));
            py_define(p, seen, py_atom(refs.items[refs.count - 1]));
        }
    }
    const char *body = py_name(p, "step");
    print_kernel(p, body, grid, refs, (Texts){0});
    Text text = {.arena = p->arena}, has_steps = {.arena = p->arena};
    text_format(&text, "pltpu.emit_pipeline(\n    %s,\n    grid=%s,\n", body, grid_sizes(p, grid));
    add_list(&text, 4, "in_specs", specs[0], false);
    add_list(&text, 4, "out_specs", specs[1], false);
    text_format(&text, ")(%s)", py_join(p, sources));
    // It starts to fetch its first blocks before it looks at how many there are.
    for (int axis = 0; axis < settings->axis_count; axis++) {
        Scalar size;
        if (!ir_constant(ir_operand(grid, axis), &size) || size.i == 0)
            text_format(&has_steps, settings->axis_count == 1 ? "%s%s > 0" : "%s(%s > 0)",
                        has_steps.length ? " & " : "", py_value(p, ir_operand(grid, axis)).text);
    }
    if (has_steps.length)
        py_line(p, "@pl.when(%s)\ndef _():", text_string(&has_steps));
    p->depth += has_steps.length > 0;
    py_line(p, "%s", text_string(&text));
    p->depth -= has_steps.length > 0;
    py_blank_line(p);
}
