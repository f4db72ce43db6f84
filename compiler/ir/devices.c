// Finds a kernel's mesh of devices.
#include "ir/devices.h"

#include "ir/access.h"

static const Op *device_loop_in(const Region *region) {
    IR_FOR_EACH_OP (op, region)
        if (ir_is_device_loop(op))
            return op;
    return NULL;
}

Devices ir_devices_of(const Op *op) {
    while (op->parent->parent)
        op = op->parent->parent;
    Devices mesh = {.count = 1};
    for (; ir_is_device_loop(op); op = device_loop_in(op->regions.items[0])) {
        Scalar size = {0};
        ir_constant(ir_operand(op, 1), &size);
        mesh.loops[mesh.rank] = op;
        mesh.sizes[mesh.rank++] = (int)size.i;
        mesh.count *= (int)size.i;
    }
    return mesh;
}

bool ir_has_fixed_address(const Value *ref, const Op *kernel) {
    int index = 0;
    const Op *grid = ir_grid_of_block(ref, &index);
    if (grid && (grid != kernel || ir_binding_of(ref)->index_map))
        return false;
    bool is_scratch = grid ? ir_binding_of(ref)->role == ROLE_SCRATCH : ref->op != NULL;
    return !is_scratch || type_is_static(ref->type);
}

bool ir_receives(const Region *scope, const Value *ref) {
    IR_FOR_EACH_OP (op, scope) {
        if (ir_is_remote_copy(op) && ir_view_root(ir_operand(op, 1)) == ref)
            return true;
        for (int i = 0; i < op->regions.count; i++)
            if (ir_receives(op->regions.items[i], ref))
                return true;
    }
    return false;
}
