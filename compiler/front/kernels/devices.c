// @devices: runs a kernel on each device of a mesh. The operands are written as one device sees them, and the
// caller's arrays have the mesh's axes as well.
//
//     @devices(x: 4)                        kernel k(in %a: &f32[4, 8]) {
//     kernel k(in a: f32[8]) { ... }   =>       for %x in 0..4 devices 1 { %own = view %a[%x, :];  grid ... }
#include "front/kernels/batch.h"

const Node *devices_annotation(const Node *kernel) {
    for (int i = 0; kernel->kind == NODE_KERNEL && i < node_count(kernel->annotations); i++)
        if (node_is_named(node_item(kernel->annotations, i), "devices"))
            return node_item(kernel->annotations, i);
    return NULL;
}

static bool add_axis(Lower *lower, DevicePlan *plan, const Node *setting) {
    int64_t size;
    if (setting->tag)
        return LOWER_REFUSE(lower, setting->span, "syntax", "devices always run at once: drop 'parallel'");
    if (plan->rank == LIMIT_RANK)
        return LOWER_REFUSE(lower, setting->span, "limit", "a mesh of devices has at most %d axes",
                            LIMIT_RANK);
    if (!term_to_extent(lower, lower_static(lower, setting->value), "a number of devices", 1, &size))
        return false;
    if (size * plan->count > LIMIT_MESH_CORES)
        return LOWER_REFUSE(lower, setting->span, "limit", "a mesh of more than %d devices",
                            LIMIT_MESH_CORES);
    plan->names[plan->rank] = setting->name;
    plan->sizes[plan->rank++] = (int)size;
    plan->count *= (int)size;
    return true;
}

bool devices_read(Lower *lower, DevicePlan *plan, const Node *kernel) {
    const Node *annotation = devices_annotation(kernel);
    *plan = (DevicePlan){.annotation = annotation, .count = 1};
    for (int i = 0; annotation && i < node_count(annotation->list); i++)
        if (node_item(annotation->list, i)->kind == NODE_AXIS &&
            !add_axis(lower, plan, node_item(annotation->list, i)))
            return false;
    return !annotation || plan->rank ||
           LOWER_REFUSE(lower, annotation->span, "syntax", "a mesh of devices is written @devices(x: COUNT)");
}

void devices_begin(Lower *lower, DevicePlan *plan) {
    for (int axis = 0; axis < plan->rank; axis++) {
        lower->builder.span = plan->annotation->span;
        Value *zero = ir_build_index(&lower->builder, 0),
              *end = ir_build_index(&lower->builder, plan->sizes[axis]);
        Op *loop = ir_build_for(&lower->builder, plan->names[axis]->text, zero, end, 1, 0, NULL);
        loop->as.is_device_axis = true;
        lower->builder.region = loop->regions.items[0];
        plan->indices[axis] = lower->builder.region->arguments.items[0];
        scope_declare(lower, plan->names[axis], SYMBOL_FIXED,
                      term_of(lower, plan->indices[axis], TRAITS_RUN_TIME));
    }
}

// As under vmap, each of the grid's regions takes its own view of a `scalar` operand.
static void narrow(Batch *batch, const DevicePlan *plan, Region *body) {
    const Op *grid = body->last->previous;
    for (int i = 0; i < grid->regions.count; i++)
        batch_narrow(batch, grid->regions.items[i], plan->indices);
    batch_narrow(batch, body, plan->indices);
}

void devices_finish(Lower *lower, const DevicePlan *plan, Func *func, bool is_sound) {
    Region *body = lower->builder.region;
    for (; lower->builder.region != func->body; lower->builder.region = lower->builder.region->parent->parent)
        ir_build_yield(&lower->builder, 0, NULL);
    Batch batch = {.lower = lower, .func = func, .rank = plan->rank, .element = "device"};
    for (int axis = 0; axis < plan->rank; axis++)
        batch.sizes[axis] = size_constant(lower->arena, plan->sizes[axis]);
    if (is_sound && plan->rank &&
        batch_widen_operands(&batch, plan->annotation->list, 0, plan->annotation->span) &&
        !lower->is_signature)
        narrow(&batch, plan, body);
}
