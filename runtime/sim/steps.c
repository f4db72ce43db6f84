// The grid steps that cores are at.
#include "sim/machine.h"

Step *step_retain(Step *step) {
    if (step)
        step->references++;
    return step;
}

void step_release(Machine *machine, Step *step) {
    while (step && --step->references == 0) {
        Step *parent = step->parent;
        heap_release(&machine->heap, step);
        step = parent;
    }
}

static void enter_grid(Machine *machine, Core *core, const GridInfo *grid) {
    Step *step = HEAP_NEW(&machine->heap, Step);
    *step = (Step){.references = 1,
                   .parent = core->step,
                   .grid = grid,
                   .launch = ++machine->launches,
                   .depth = core->step ? core->step->depth + 1 : 0};
    if (step->depth > OBJECT_MAX_GRID_DEPTH)
        fault_malformed(machine, core, "enters too many grids");
    core->step = step;
}

static void move_to_step(Machine *machine, Core *core, const Instruction *instruction) {
    Step *step = core->step;
    if (instruction->count != step->grid->axis_count)
        fault_malformed(machine, core, "has the wrong number of indices");
    if (step->references > 1) {
        core->step = HEAP_NEW(&machine->heap, Step);
        *core->step = *step;
        core->step->references = 1;
        step_retain(step->parent);
        step_release(machine, step);
    }
    core->step->begun = true;
    for (int axis = 0; axis < instruction->count; axis++)
        core->step->index[axis] = (int32_t)core_value(core, instruction->operands[axis]).i;
}

void step_execute(Machine *machine, Core *core, const Instruction *instruction) {
    Step *step = core->step;
    if (instruction->mnemonic == ISA_ENTER) {
        enter_grid(machine, core, &machine->entry->grids[instruction->operands[0]]);
    } else if (!step || step->is_device) {
        fault_malformed(machine, core, "is in no grid");
    } else if (instruction->mnemonic == ISA_STEP) {
        move_to_step(machine, core, instruction);
    } else {
        core->step = step_retain(step->parent);
        step_release(machine, step);
    }
}

Step *step_of_device(Machine *machine, const Instruction *mesh, int number) {
    Step *step = HEAP_NEW(&machine->heap, Step);
    *step = (Step){.references = 1,
                   .grid = &machine->entry->grids[mesh->operands[0]],
                   .launch = ++machine->launches,
                   .is_device = true};
    for (int axis = step->grid->axis_count - 1; axis >= 0; number /= mesh->operands[2 + axis--])
        step->index[axis] = number % mesh->operands[2 + axis];
    return step;
}

const Step *step_rival(const Step *a, const Step *b, int *axis) {
    while (a && b && a != b) {
        if (a->launch == b->launch && a->begun && b->begun)
            for (*axis = 0; *axis < a->grid->parallel_count; ++*axis)
                if (a->index[*axis] != b->index[*axis])
                    return a;
        int difference = a->depth - b->depth;
        a = difference >= 0 ? a->parent : a;
        b = difference <= 0 ? b->parent : b;
    }
    return NULL;
}
