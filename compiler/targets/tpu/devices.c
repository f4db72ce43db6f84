// Lowers a kernel's @devices: its loops become one fork.
#include "ir/devices.h"
#include "targets/tpu/select.h"

static void fork_devices(Selector *selector, const Devices *mesh) {
    TsoBuilder *builder = selector->builder;
    GridInfo info = {.position = builder->position,
                     .axis_count = mesh->rank,
                     .names = ARENA_ARRAY(builder->arena, const char *, mesh->rank)};
    Register number = tso_register(builder);
    int32_t operands[2 + LIMIT_RANK] = {builder->grids.count, number};
    for (int axis = 0; axis < mesh->rank; axis++) {
        const char *name = ir_device_index(mesh, axis)->name;
        info.names[axis] = name ? name : "index";
        operands[2 + axis] = mesh->sizes[axis];
    }
    VEC_PUSH(builder->arena, &builder->grids, info);
    tso_emit(builder, ISA_DEVICES, 2 + mesh->rank, operands);
    for (int axis = mesh->rank - 1; axis > 0; axis--) {
        Register index = tso_with_constant(builder, ISA_MOD, number, mesh->sizes[axis]);
        select_define(selector, ir_device_index(mesh, axis), place_scalar(DTYPE_I32, index));
        number = tso_with_constant(builder, ISA_DIV, number, mesh->sizes[axis]);
    }
    select_define(selector, ir_device_index(mesh, 0), place_scalar(DTYPE_I32, number));
}

void select_device_loop(Selector *selector, const Op *loop) {
    bool is_outermost = !loop->parent->parent;
    Devices mesh = ir_devices_of(loop);
    if (is_outermost)
        fork_devices(selector, &mesh);
    select_region(selector, loop->regions.items[0], NULL);
    if (is_outermost)
        tso_emit(selector->builder, ISA_JOIN, 0, NULL);
}
