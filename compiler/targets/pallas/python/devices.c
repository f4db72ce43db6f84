// A kernel's @devices as a jax.shard_map, and its copies and signals to other devices.
//
// A device's own view of an operand becomes a parameter of the mapped function, a result, or both. Whatever
// else the function uses it closes over, so that every device has all of it.
#include "targets/pallas/python/printer.h"

// If `op` takes the device's own part of an operand, where the mesh's axes are in that; else -1.
static int shard_axis(Arena *arena, const Devices *mesh, const Op *op) {
    const Value *operand = op->opcode == OP_VIEW ? ir_operand(op, 0) : NULL;
    if (!operand || operand->op || op->as.subscripts.count != operand->type->rank)
        return -1;
    int first = -1, found = 0;
    for (int axis = 0; axis < operand->type->rank; axis++) {
        Subscript item = op->as.subscripts.items[axis];
        if (item.kind == SUBSCRIPT_RANGE && item.step == 1 &&
            size_equal(type_extent(arena, ir_result(op)->type, axis - found),
                       type_extent(arena, operand->type, axis)))
            continue;
        first = found ? first : axis;
        if (item.kind != SUBSCRIPT_POINT || found == mesh->rank || axis != first + found ||
            ir_operand(op, 1 + axis) != ir_device_index(mesh, found++))
            return -1;
    }
    return found == mesh->rank ? first : -1;
}

// What goes into the mapped function, or comes out.
typedef struct Shards {
    Values views;
    Texts names, axes;
} Shards;

static void add_shard(PyPrinter *p, Shards *shards, Value *view, int axis) {
    VEC_PUSH(p->arena, &shards->views, view);
    py_add(p, &shards->names, py_value(p, view).text);
    py_add(p, &shards->axes, py_format(p, "%d", axis));
}

static void find_shards(PyPrinter *p, const Devices *mesh, Shards *ins, Shards *outs) {
    IR_FOR_EACH_OP (op, mesh->loops[mesh->rank - 1]->regions.items[0]) {
        if (op->opcode != OP_VIEW || ir_operand(op, 0)->op)
            continue;
        Value *view = ir_result(op), *operand = ir_operand(op, 0);
        bool is_written = role_is_written(p->func->operands.items[operand->index].role);
        int axis = shard_axis(p->arena, mesh, op);
        if (axis < 0 && is_written)
            py_refuse(p, op->span,
                      py_format(p, "a device writes more or less than its own part of '%s'", operand->name),
                      "give it whole tiles of 8 x 128");
        if (axis < 0)
            continue;
        py_define(p, view, py_atom(py_name(p, py_format(p, "own_%s", operand->name))));
        if (host_is_filled(p, operand)) {
            map_put(p->arena, &p->filled, view, view);
            add_shard(p, ins, view, axis);
        }
        if (is_written)
            add_shard(p, outs, view, axis);
        map_put(p->arena, &p->shards, view, view);
    }
}

// Prints the function's body, and returns the mesh as the items of a dict.
static Texts print_device(PyPrinter *p, const Devices *mesh, const Shards *outs) {
    Texts axes = {0}, results = {0};
    for (int axis = 0; axis < mesh->rank; axis++) {
        const Value *index = ir_device_index(mesh, axis);
        const char *name = py_name(p, index->name ? index->name : "device");
        p->device_axes[axis] = py_string(p, name);
        py_add(p, &axes, py_format(p, "%s: %d", p->device_axes[axis], mesh->sizes[axis]));
        py_define(p, index, py_atom(name));
        py_line(p, "%s = lax.axis_index(%s)", name, py_string(p, name));
    }
    py_region(p, mesh->loops[0]->regions.items[0]);
    for (int i = 0; i < outs->views.count; i++)
        py_add(p, &results, host_read(p, outs->views.items[i]));
    py_line(p, "return [%s]", py_join(p, results));
    return axes;
}

void py_device_loop(PyPrinter *p, const Op *loop) {
    if (loop->parent->parent) {
        py_region(p, loop->regions.items[0]);
        return;
    }
    Devices mesh = ir_devices_of(loop);
    Shards ins = {0}, outs = {0};
    const char *function = py_name(p, "on_device");
    find_shards(p, &mesh, &ins, &outs);
    py_blank_line(p);
    py_line(p, "def %s(%s):", function, py_join(p, ins.names));
    p->depth++;
    Texts axes = print_device(p, &mesh, &outs), arguments = {0};
    p->depth--;
    py_blank_line(p);
    for (int i = 0; i < ins.views.count; i++)
        py_add(p, &arguments, host_read(p, ir_view_root(ins.views.items[i])));
    const char *results = py_name(p, "results");
    py_line(p, "%s = %s(%s, {%s}, [%s], [%s])(%s)", results, py_helper(p, HELPER_ON_DEVICES), function,
            py_join(p, axes), py_join(p, ins.axes), py_join(p, outs.axes), py_join(p, arguments));
    for (int i = 0; i < outs.views.count; i++)
        host_write(p, ir_view_root(outs.views.items[i]), py_format(p, "%s[%d]", results, i));
}

// The coordinates of the device whose number is this operand. JAX gives a kernel the mesh only if it names an
// axis.
static const char *device_id(PyPrinter *p, const Op *op, int operand) {
    Devices mesh = ir_devices_of(op);
    PyExpression number = py_value(p, ir_operand(op, operand));
    Texts coordinates = {0};
    for (int axis = 0, stride = mesh.count; axis < mesh.rank; axis++) {
        const char *at = mesh.rank == 1 ? number.text : py_within(p, number, PRECEDENCE_PRODUCT);
        stride /= mesh.sizes[axis];
        at = stride > 1 ? py_format(p, "%s // %d", at, stride) : at;
        at = axis ? py_format(p, "%s %% %d", at, mesh.sizes[axis]) : at;
        py_add(p, &coordinates, py_format(p, "%s: %s", p->device_axes[axis], at));
    }
    return py_format(p, "{%s}", py_join(p, coordinates));
}

static bool check_remote_copy(PyPrinter *p, const Op *op) {
    const Value *root = ir_view_root(ir_operand(op, 1));
    const Binding *binding = ir_binding_of(root);
    if (p->launch->as.grid->kind != GRID_STEPS || !ir_devices_of(op).rank)
        py_refuse(p, op->span, "a pallas_call cannot say which core of a mesh a copy is for",
                  "drop the @mesh; or within a chip, copy() to hbm and then signal the other core");
    else if (mosaic_is_in_squeezed_block(ir_operand(op, 0)) || mosaic_is_in_squeezed_block(root))
        py_refuse(p, op->span, "JAX cannot lower a copy of a block that drops an axis, or is not whole tiles",
                  "send it from scratch, and to scratch or hbm");
    else if (!mosaic_can_copy(p->chip, op))
        py_refuse(p, op->span, "this copy to another device is not known to be of whole tiles",
                  "send whole tiles of 8 x 128, and fix the dims of its arrays with -D");
    else if (binding && binding->role == ROLE_INOUT && root->type->space != SPACE_HBM)
        py_refuse(p, op->span,
                  py_format(p,
                            "Pallas fetches '%s' once the kernel has begun, when this copy may have arrived",
                            root->name),
                  "keep it in hbm, or copy to scratch");
    else
        return true;
    return false;
}

void py_remote_copy(PyPrinter *p, const Op *op) {
    if (!check_remote_copy(p, op))
        return;
    const char *from = py_ref(p, ir_operand(op, 0)), *to = py_ref(p, ir_operand(op, 1));
    py_line(p, "pltpu.make_async_remote_copy(\n    %s, %s, %s, %s, device_id=%s\n).start()", from, to,
            py_ref(p, ir_operand(op, REMOTE_SENT)), py_ref(p, ir_operand(op, REMOTE_RECEIVED)),
            device_id(p, op, REMOTE_DEVICE));
}

const char *py_signal_target(PyPrinter *p, const Op *signal) {
    Text text = {.arena = p->arena};
    if (signal->operands.count > SIGNAL_DEVICE)
        text_format(&text, ", device_id=%s", device_id(p, signal, SIGNAL_DEVICE));
    if (signal->operands.count > SIGNAL_CORE && p->launch->as.grid->kind != GRID_STEPS)
        text_format(&text, ", core_index=%s", py_value(p, ir_operand(signal, SIGNAL_CORE)).text);
    return text_string(&text);
}
