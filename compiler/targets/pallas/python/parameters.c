// What a pallas_call says of its whole kernel in pltpu.CompilerParams: which axes its cores may share, and
// how much VMEM it needs. A kernel that no setting would suit is refused.
#include "support/integer.h"
#include "targets/pallas/python/printer.h"
#include "targets/tpu/tiling.h"
#include "tso/layout.h"

// A binding that the cores would each write a copy of, or share though it is each one's own; or NULL.
static const Binding *unshareable_binding(const Op *grid) {
    for (int i = 0; i < grid->as.grid->bindings.count; i++) {
        const Binding *binding = &grid->as.grid->bindings.items[i];
        bool is_in_hbm = ir_grid_block(grid, i)->type->space == SPACE_HBM;
        if (binding->role == ROLE_SCRATCH
                ? is_in_hbm
                : role_is_written(binding->role) && !is_in_hbm && !binding->index_map)
            return binding;
    }
    return NULL;
}

void py_check_mesh(PyPrinter *p, const Op *grid) {
    const Binding *shared = unshareable_binding(grid);
    if (grid->as.grid->kind != GRID_MESH)
        py_refuse(p, grid->span, "SparseCores signal each other, and kernels are exported for TensorCores",
                  "drop the mesh's 'core =', on a chip with two cores");
    else if (shared)
        py_refuse(p, shared->span,
                  "cores that wait for each other write this, and it is neither an operand in hbm nor "
                  "scratch on the chip",
                  "keep it in hbm, and copy() each core's part to it");
}

// What Pallas keeps in VMEM beyond the simulator's count: an `inout` block's input, and wider types.
static int64_t extra_vmem(const Op *grid) {
    int64_t total = 0;
    for (int i = 0; i < grid->as.grid->bindings.count; i++) {
        const Binding *binding = &grid->as.grid->bindings.items[i];
        const Type *type = ir_grid_block(grid, i)->type;
        if (type->space != SPACE_VMEM || !type_is_static(type))
            continue;
        Tiling tiling = tiling_natural(type);
        Layout layout = {.rank = type->rank, .sublanes = tiling.sublanes, .lanes = tiling.lanes};
        memcpy(layout.shape, type->shape, sizeof layout.shape);
        int buffers = !binding->index_map ? 1 : binding->buffers ? binding->buffers : 2;
        int held = layout_element_bytes(mosaic_carrier(type)) *
                   (binding->role == ROLE_INOUT && binding->index_map ? 2 : 1);
        total = saturating_add(
            total, saturating_multiply(layout_storage(&layout),
                                       (int64_t)buffers * (held - layout_element_bytes(type->dtype))));
    }
    return total;
}

// 0 if the chip's default will do.
static int64_t vmem_limit(PyPrinter *p, const Op *grid) {
    TpuMemory memory = tpu_measure(p->module, p->func, p->options);
    int64_t needed = saturating_add(memory.vmem_bytes, extra_vmem(grid)),
            limit = tpu_vmem_limit(p->options, grid->as.grid->tpu);
    if (needed > p->chip->vmem_bytes)
        py_refuse(p, grid->span,
                  py_format(p,
                            "in the form that Mosaic takes, this kernel needs %" PRId64
                            " bytes of VMEM, and a %s has %" PRId64,
                            needed, p->chip->name, p->chip->vmem_bytes),
                  "use smaller blocks, and keep slices and copies to whole tiles of 8 x 128");
    else if (memory.smem_bytes > CHIP_SMEM_BYTES)
        py_refuse(p, grid->span, "in the form that Mosaic takes, this kernel's scalars do not fit in SMEM",
                  "put the largest of them in vmem");
    if (needed > limit)
        return least(round_up(needed + needed / 8, 1 << 20), p->chip->vmem_bytes);
    return limit == p->chip->default_vmem_limit ? 0 : limit;
}

const char *py_compiler_parameters(PyPrinter *p, const Op *grid, bool has_barrier, bool has_print) {
    Texts semantics = {0}, parameters = {0};
    int parallel = grid->as.grid->kind != GRID_STEPS ? 1
                   : unshareable_binding(grid)       ? 0
                                                     : grid->as.grid->parallel_count;
    for (int axis = 0; axis < grid->as.grid->axis_count; axis++)
        py_add(p, &semantics, axis < parallel ? "\"parallel\"" : "\"arbitrary\"");
    if (semantics.count)
        py_add(p, &parameters, py_format(p, "dimension_semantics=%s", py_tuple(p, semantics)));
    int64_t limit = vmem_limit(p, grid);
    if (limit)
        py_add(p, &parameters,
               limit % (1 << 20) ? py_format(p, "vmem_limit_bytes=%" PRId64, limit)
                                 : py_format(p, "vmem_limit_bytes=%" PRId64 " * 2**20", limit >> 20));
    if (has_barrier)
        py_add(p, &parameters, py_format(p, "collective_id=%d", p->barriers++));
    if (has_print)
        py_add(p, &parameters, "has_side_effects=True");
    return py_join(p, parameters);
}
