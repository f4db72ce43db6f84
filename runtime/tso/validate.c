// Checks an object before it runs: that every number names something that exists, that buffers lie inside
// their memories, and that each instruction's windows agree in shape and type. What only registers can tell,
// such as where a window starts, the simulator checks as it goes.
#include "core/error.h"
#include "io/extent.h"
#include "numeric/elementwise.h"
#include "tso/object.h"

#include <string.h>

typedef struct Validator {
    Heap *heap;
    const Object *object;
    const Entry *entry;
    const char *part; // what is being checked, for the message
    int index;
} Validator;

static void require(const Validator *validator, bool condition, const char *problem) {
    if (!condition)
        heap_fail(validator->heap, TILE_ERROR_OBJECT, "the object is malformed: %s %d %s", validator->part,
                  validator->index, problem);
}

static bool within(int64_t value, int64_t count) {
    return value >= 0 && value < count;
}

static void require_position(const Validator *validator, int32_t position) {
    require(validator, within(position, validator->object->position_count), "has no such source position");
}

static void require_register(const Validator *validator, Register name) {
    const Entry *entry = validator->entry;
    require(validator, name < 0 ? ~name < entry->constant_count : name < entry->register_count,
            "names no such register");
}

static void require_extent(const Validator *validator, Register extent) {
    require_register(validator, extent);
    require(validator, extent >= 0 || within(entry_constant(validator->entry, extent), INT64_C(1) << 31),
            "has an extent that is out of range");
}

// The types that a TPU computes with.
static bool is_element_type(int32_t dtype) {
    return within(dtype, DTYPE_COUNT) && dtype_size(dtype) <= 4;
}

static void check_parameter(const Validator *validator, const Parameter *parameter,
                            const int64_t *unknown_dims) {
    const Entry *entry = validator->entry;
    require(validator, within(parameter->role, IO_ROLE_INOUT + 1), "has no such role");
    require(validator, is_element_type(parameter->dtype) && parameter->rank <= DTYPE_MAX_RANK,
            "has a bad type");
    for (int axis = 0; axis < parameter->rank; axis++) {
        int64_t extent;
        ExtentStatus status =
            extent_evaluate(parameter->extents[axis], entry->dim_count, entry->dims, unknown_dims, &extent);
        require(validator, status != EXTENT_MALFORMED, "has an extent that is no expression of the dims");
    }
}

// Sizes are compared only among buffers that are static.
static int64_t static_bytes(const Validator *validator, const Buffer *buffer) {
    require(validator, buffer_is_static(buffer), "needs constant extents");
    Layout layout = buffer_layout(validator->entry, buffer);
    return buffer_bytes(buffer, &layout);
}

static void check_source(const Validator *validator, const Buffer *buffer) {
    const Entry *entry = validator->entry;
    if (buffer->kind == BUFFER_OPERAND) {
        require(validator, within(buffer->source, entry->parameter_count), "is no operand");
        const Parameter *parameter = &entry->parameters[buffer->source];
        require(validator, parameter->dtype == buffer->dtype && parameter->rank == buffer->rank,
                "differs from its operand");
    } else if (buffer->kind == BUFFER_CONSTANT) {
        require(validator, within(buffer->source, validator->object->array_count), "is no constant");
        require(validator, static_bytes(validator, buffer) == validator->object->arrays[buffer->source].size,
                "differs from its constant");
    } else {
        require(validator, within(buffer->source, validator->index), "is the alias of no earlier buffer");
        const Buffer *source = &entry->buffers[buffer->source];
        require(validator,
                buffer_has_memory(source) && source->memory == MEMORY_VMEM &&
                    source->dtype == buffer->dtype &&
                    static_bytes(validator, buffer) <= static_bytes(validator, source) / source->slots,
                "does not fit the buffer that it is an alias of");
    }
    require(validator,
            buffer->slots == 1 && buffer->memory == (buffer->kind == BUFFER_ALIAS ? MEMORY_VMEM : MEMORY_HBM),
            "is in the wrong memory");
}

// The earlier buffers have been checked.
static void check_view(const Validator *validator, const Buffer *buffer) {
    const Entry *entry = validator->entry;
    require(validator,
            within(buffer->source, entry->window_count) &&
                within(entry->windows[buffer->source].buffer, validator->index),
            "is a view of no earlier buffer");
    const Buffer *source = buffer;
    for (int depth = 0; source->kind == BUFFER_VIEW; depth++) {
        source = &entry->buffers[entry->windows[source->source].buffer];
        require(validator, depth < OBJECT_MAX_VIEW_DEPTH, "is a view of too many views");
    }
    require(validator,
            source->kind < BUFFER_TEMPORARY && source->memory == buffer->memory &&
                buffer->memory != MEMORY_SEMAPHORE && buffer->slots == 1 &&
                (source->dtype == DTYPE_BOOL) == (buffer->dtype == DTYPE_BOOL),
            "does not fit the buffer that it is a view of");
}

static void check_buffer(const Validator *validator, const Buffer *buffer) {
    require_position(validator, buffer->position);
    require(validator, within(buffer->kind, BUFFER_KIND_COUNT) && within(buffer->memory, MEMORY_COUNT),
            "is of no known kind");
    bool is_fused = buffer->memory == MEMORY_REGISTERS;
    require(validator, !is_fused || buffer->kind == BUFFER_TEMPORARY, "cannot be in registers");
    bool is_semaphore = buffer->dtype == DTYPE_SEM || buffer->dtype == DTYPE_DMA_SEM;
    require(validator, buffer->memory == MEMORY_SEMAPHORE ? is_semaphore : is_element_type(buffer->dtype),
            "has a bad element type");
    require(validator,
            buffer->rank <= DTYPE_MAX_RANK && buffer->slots >= 1 && buffer->slots <= OBJECT_MAX_SLOTS,
            "has a bad shape");
    for (int axis = 0; axis < buffer->rank; axis++)
        require_extent(validator, buffer->extents[axis]);
    require(validator,
            (buffer->memory == MEMORY_VMEM || is_fused) && buffer->kind != BUFFER_VIEW
                ? layout_is_tiling(buffer->sublanes, buffer->lanes)
                : !buffer->sublanes && !buffer->lanes,
            "has a bad tiling");
    require(validator,
            buffer->kind != BUFFER_TEMPORARY ||
                ((buffer->memory == MEMORY_VMEM || is_fused) && buffer_is_static(buffer)),
            "cannot be a temporary");
    if (buffer->kind == BUFFER_VIEW) {
        check_view(validator, buffer);
    } else if (buffer->kind == BUFFER_OPERAND || buffer->kind == BUFFER_CONSTANT ||
               buffer->kind == BUFFER_ALIAS) {
        check_source(validator, buffer);
    } else if (buffer->memory == MEMORY_VMEM || buffer->memory == MEMORY_SMEM || is_fused) {
        int64_t room = is_fused                        ? OBJECT_MAX_FUSED_BYTES
                       : buffer->memory == MEMORY_VMEM ? validator->entry->vmem_bytes
                                                       : validator->entry->smem_bytes;
        int64_t bytes = buffer_is_static(buffer) ? static_bytes(validator, buffer) : 0;
        require(validator,
                buffer->address >= 0 && buffer->address % 4 == 0 && buffer->address <= room - bytes,
                "lies outside its memory");
    }
}

static void check_window(const Validator *validator, const Window *window) {
    const Entry *entry = validator->entry;
    require_position(validator, window->position);
    require_register(validator, window->slot);
    require(validator, window->rank <= DTYPE_MAX_RANK, "has too many axes");
    if (window->buffer == NO_BUFFER) {
        // Address arithmetic shows in messages, as i64.
        require(validator,
                window->start_count == 0 &&
                    (is_element_type(window->dtype) || (window->dtype == DTYPE_I64 && window->rank == 0)),
                "is a bad scalar");
    } else {
        require(validator, within(window->buffer, entry->buffer_count), "is on no buffer");
        const Buffer *buffer = &entry->buffers[window->buffer];
        require(validator, window->dtype == buffer->dtype && window->start_count == buffer->rank,
                "differs from its buffer");
    }
    for (int axis = 0; axis < window->start_count; axis++)
        require_register(validator, window->starts[axis]);
    unsigned used = 0;
    for (const WindowAxis *axis = window->axes; axis < window->axes + window->rank; axis++) {
        require_extent(validator, axis->extent);
        if (axis->along == -1)
            continue;
        require(validator,
                within(axis->along, window->start_count) && !(used >> axis->along & 1) && axis->step != 0,
                "has a bad axis");
        used |= 1u << axis->along;
    }
}

static bool is_writable(const Entry *entry, const Buffer *buffer) {
    if (buffer->kind == BUFFER_OPERAND)
        return entry->parameters[buffer->source].role >= IO_ROLE_OUT;
    return buffer->kind != BUFFER_CONSTANT && buffer->kind != BUFFER_ALIAS;
}

static void check_window_use(const Validator *validator, char kind, int32_t index) {
    const Entry *entry = validator->entry;
    require(validator, within(index, entry->window_count), "names no such window");
    const Window *window = &entry->windows[index];
    const Buffer *buffer = window->buffer == NO_BUFFER ? NULL : &entry->buffers[window->buffer];
    require(validator,
            dtype_is_semaphore(window->dtype) == (kind == 's') && (kind != 's' || window->rank == 0),
            "mixes up semaphores and data");
    if (kind == 'W' || kind == 'X')
        require(validator,
                buffer && is_writable(entry, &entry->buffers[entry_viewed_buffer(entry, window->buffer)]),
                "writes what is read-only");
    if (kind != 'w' && kind != 'W')
        return;
    for (int axis = 0; axis < window->rank; axis++)
        require(validator, window->axes[axis].extent < 0, "needs a window of constant shape");
    require(validator, window_fits_tile(window, entry->constants), "has a tile that is too large");
}

static void check_operand(const Validator *validator, char kind, int32_t operand) {
    const Entry *entry = validator->entry;
    int64_t count;
    switch (kind) {
    case 'r': require_register(validator, operand); return;
    case 'd': count = entry->register_count; break;
    case 'j': count = entry->instruction_count; break;
    case 'i': count = INT64_MAX; break;
    case 'e': count = ELEMENTWISE_COUNT; break;
    case 't':
        count = within(operand, DTYPE_COUNT) && dtype_is_semaphore((Dtype)operand) ? 0 : DTYPE_COUNT;
        break;
    case 'b': count = entry->buffer_count; break;
    case 'm': count = validator->object->notice_count; break;
    case 'g': count = entry->grid_count; break;
    case 0: count = 0; break;
    default: check_window_use(validator, kind, operand); return;
    }
    require(validator, within(operand, count), "has an operand that is out of range");
}

static bool same_shape(const Layout *a, const Layout *b) {
    return a->rank == b->rank && memcmp(a->shape, b->shape, (size_t)a->rank * sizeof a->shape[0]) == 0;
}

// The rules for one instruction, whose operands all exist.
typedef struct Operands {
    const Validator *validator;
    const Instruction *instruction;
} Operands;

static const Window *window_at(Operands operands, int index) {
    return instruction_window(operands.validator->entry, operands.instruction, index);
}

static Dtype dtype_at(Operands operands, int index) {
    return window_at(operands, index)->dtype;
}

static Layout shape_at(Operands operands, int index) {
    return window_shape(operands.validator->entry, window_at(operands, index));
}

static bool is_tile(Operands operands, int index, Dtype dtype, Layout shape) {
    Layout actual = shape_at(operands, index);
    return dtype_at(operands, index) == dtype && same_shape(&actual, &shape);
}

static bool is_operation(Elementwise operation, Dtype from, Dtype to, int count) {
    if (count != elementwise_info(operation)->operands || !elementwise_accepts(operation, from))
        return false;
    if (operation == ELEMENTWISE_BITCAST)
        return dtype_bits(from) == dtype_bits(to);
    return operation == ELEMENTWISE_CAST || to == (elementwise_is_comparison(operation) ? DTYPE_BOOL : from);
}

static bool fits_vector(Operands operands) {
    int count = operands.instruction->count;
    if (count < 3)
        return false;
    Elementwise operation = operands.instruction->operands[1];
    Dtype from = dtype_at(operands, count - 1);
    for (int i = 2; i < count; i++)
        if (!is_tile(operands, i, operation == ELEMENTWISE_SELECT && i == 2 ? DTYPE_BOOL : from,
                     shape_at(operands, 0)))
            return false;
    return is_element_type(from) && is_operation(operation, from, dtype_at(operands, 0), count - 2);
}

static bool fits_indexed(Operands operands, bool is_gather) {
    const Instruction *instruction = operands.instruction;
    const Window *array = window_at(operands, is_gather);
    Layout values = shape_at(operands, !is_gather);
    int64_t axis = instruction->operands[2], count = instruction->operands[3];
    int64_t extra = instruction->count - 4 - count;
    if (axis + count > array->rank || (extra != 0 && extra != 1 + is_gather) ||
        dtype_at(operands, 0) != dtype_at(operands, 1))
        return false;
    Layout picks = count ? shape_at(operands, 4) : (Layout){0};
    if (values.rank != array->rank - count + picks.rank ||
        memcmp(values.shape + axis, picks.shape, (size_t)picks.rank * sizeof picks.shape[0]) != 0)
        return false;
    for (int i = 0; i < count; i++)
        if (!is_tile(operands, 4 + i, DTYPE_I32, picks))
            return false;
    return !extra || (is_tile(operands, 4 + (int)count, DTYPE_BOOL, values) &&
                      (!is_gather || is_tile(operands, 5 + (int)count, array->dtype, values)));
}

static Layout without_axes(Layout shape, int64_t axes) {
    Layout rest = {0};
    for (int axis = 0; axis < shape.rank; axis++)
        if (!(axes >> axis & 1))
            rest.shape[rest.rank++] = shape.shape[axis];
    return rest;
}

static bool fits_reduce(Operands operands) {
    Elementwise combine = operands.instruction->operands[3];
    Dtype dtype = dtype_at(operands, 1);
    return is_operation(combine, dtype, dtype, 2) &&
           is_tile(operands, 0, dtype,
                   without_axes(shape_at(operands, 1), operands.instruction->operands[2]));
}

static bool fits_along_axis(Operands operands) {
    Mnemonic mnemonic = operands.instruction->mnemonic;
    Layout shape = shape_at(operands, 1);
    int axis = operands.instruction->operands[2];
    if (axis >= shape.rank || (mnemonic == ISA_CUMSUM && dtype_at(operands, 1) == DTYPE_BOOL))
        return false;
    if (mnemonic == ISA_ARGMAX || mnemonic == ISA_ARGMIN)
        return is_tile(operands, 0, DTYPE_I32, without_axes(shape, 1 << axis));
    return is_tile(operands, 0, mnemonic == ISA_ARGSORT ? DTYPE_I32 : dtype_at(operands, 1), shape);
}

static bool fits_bitcast(Operands operands) {
    Layout shape = shape_at(operands, 1);
    Dtype from = dtype_at(operands, 1), to = dtype_at(operands, 0);
    int axis = operands.instruction->operands[2];
    if (axis >= shape.rank || from == DTYPE_BOOL || to == DTYPE_BOOL ||
        shape.shape[axis] * dtype_bits(from) % dtype_bits(to))
        return false;
    shape.shape[axis] = shape.shape[axis] * dtype_bits(from) / dtype_bits(to);
    return is_tile(operands, 0, to, shape);
}

static bool fits_matmul(Operands operands) {
    Layout result = shape_at(operands, 0), left = shape_at(operands, 1), right = result;
    int rank = result.rank;
    Dtype dtype = dtype_at(operands, 0);
    if (rank < 2 || left.rank != rank || operands.instruction->count > 4 ||
        (operands.instruction->count == 4 && !is_tile(operands, 3, dtype, result)))
        return false;
    right.shape[rank - 2] = left.shape[rank - 1];
    left.shape[rank - 1] = result.shape[rank - 1];
    return same_shape(&left, &result) && is_tile(operands, 2, dtype_at(operands, 2), right) &&
           (dtype == DTYPE_F32 || dtype == DTYPE_I32 || dtype == DTYPE_U32);
}

// A message has a value for each hole, and its braces pair up.
static bool fits_notice(Operands operands, int at, int values, bool is_fault) {
    const Notice *notice = &operands.validator->object->notices[operands.instruction->operands[at]];
    for (const char *brace = strpbrk(notice->format, "{}"); brace; brace = strpbrk(brace + 2, "{}")) {
        if (brace[1] != brace[0] && brace[1] != '}')
            return false;
        values -= brace[1] != brace[0];
    }
    return values >= 0 && (!is_fault || fault_status(notice->code) != TILE_OK);
}

static bool fits_check(Operands operands) {
    for (int i = 2; i < operands.instruction->count; i++)
        if (window_at(operands, i)->buffer != NO_BUFFER)
            return false;
    return fits_notice(operands, 1, operands.instruction->count - 2, true);
}

static bool fits_copy(Operands operands) {
    return window_at(operands, 1)->buffer != NO_BUFFER && dtype_at(operands, 0) == dtype_at(operands, 1) &&
           window_at(operands, 0)->rank == window_at(operands, 1)->rank;
}

static bool fits_devices(Operands operands) {
    const Instruction *instruction = operands.instruction;
    int64_t count = instruction_devices(instruction);
    return count >= 1 && count <= CHIP_MAX_DEVICES &&
           operands.validator->entry->grids[instruction->operands[0]].axis_count == instruction->count - 2;
}

static bool fits(Operands operands) {
    const Entry *entry = operands.validator->entry;
    const Chip *chip = operands.validator->object->chip;
    const int32_t *at = operands.instruction->operands;
    int count = operands.instruction->count;
    Mnemonic mnemonic = operands.instruction->mnemonic;
    switch (mnemonic) {
    case ISA_SCALAR: return is_operation(at[1], at[2], at[3], count - 4);
    case ISA_LOAD: return window_at(operands, 1)->rank == 0;
    case ISA_STORE:
        return window_at(operands, 0)->rank == 0 && is_tile(operands, 1, dtype_at(operands, 0), (Layout){0});
    case ISA_FILL: return is_tile(operands, 1, dtype_at(operands, 0), (Layout){0});
    case ISA_CHECK: return fits_check(operands);
    case ISA_BOUNDS:
        return fits_notice(operands, 3, 2, true) && dtype_is_integer(dtype_at(operands, 0)) &&
               (count == 4 || (count == 5 && is_tile(operands, 4, DTYPE_BOOL, shape_at(operands, 0))));
    case ISA_PRINT: return fits_notice(operands, 0, count - 1, false);
    case ISA_VMOVE:
    case ISA_TRANSPOSE: return is_tile(operands, 1, dtype_at(operands, 0), shape_at(operands, 0));
    case ISA_RELAYOUT: {
        Layout to = shape_at(operands, 0), from = shape_at(operands, 1);
        return dtype_at(operands, 0) == dtype_at(operands, 1) && layout_count(&to) == layout_count(&from);
    }
    case ISA_VECTOR: return fits_vector(operands);
    case ISA_IOTA: return dtype_at(operands, 0) == DTYPE_I32 && at[1] < window_at(operands, 0)->rank;
    case ISA_GATHER: return fits_indexed(operands, true);
    case ISA_SCATTER: return fits_indexed(operands, false);
    case ISA_SCATTER_ADD:
        return fits_indexed(operands, false) && elementwise_accepts(ELEMENTWISE_ADD, dtype_at(operands, 0));
    case ISA_BITCAST: return fits_bitcast(operands);
    case ISA_REDUCE: return fits_reduce(operands);
    case ISA_ROLL:
    case ISA_ARGMAX:
    case ISA_ARGMIN:
    case ISA_CUMSUM:
    case ISA_SORT:
    case ISA_ARGSORT: return fits_along_axis(operands);
    case ISA_MATMUL_F32:
    case ISA_MATMUL: return fits_matmul(operands);
    case ISA_ALLOCATE:
    case ISA_FREE:
        return entry->buffers[at[0]].kind >= BUFFER_SCRATCH && entry->buffers[at[0]].kind <= BUFFER_OUT_BLOCK;
    case ISA_CLAIM: return count <= 2;
    case ISA_DMA_START:
    case ISA_DMA_SEND: return fits_copy(operands);
    case ISA_DEVICES: return fits_devices(operands);
    case ISA_BEGIN: return count <= 1;
    case ISA_DMA_WAIT: return dtype_at(operands, 0) == DTYPE_DMA_SEM;
    case ISA_SIGNAL:
    case ISA_WAIT: return dtype_at(operands, 0) == DTYPE_SEM && count <= 4;
    case ISA_FORK:
        return within(at[2], CORE_KIND_COUNT) && at[1] >= 1 &&
               at[1] <= chip_count_cores(chip, (CoreKind)at[2]);
    default: return true;
    }
}

static void check_instruction(const Validator *validator, const Instruction *instruction) {
    require(validator, within(instruction->mnemonic, ISA_COUNT), "is not in the instruction set");
    require_position(validator, instruction->position);
    require(validator, instruction->count >= isa_required_operands(instruction->mnemonic), "lacks operands");
    for (int i = 0; i < instruction->count; i++)
        check_operand(validator, isa_operand_kind(instruction->mnemonic, i), instruction->operands[i]);
    require(validator, fits((Operands){validator, instruction}),
            "has operands that do not fit it or each other");
}

static void check_grid(const Validator *validator, const GridInfo *grid) {
    require_position(validator, grid->position);
    require(validator,
            grid->axis_count <= DTYPE_MAX_RANK && within(grid->parallel_count, grid->axis_count + 1),
            "has bad axes");
}

// Makes the validator name each of `count` parts in turn.
#define FOR_EACH_PART(validator, name, count)                                                                \
    for ((validator).part = (name), (validator).index = 0; (validator).index < (count); (validator).index++)

static void check_entry(Validator validator) {
    const Entry *entry = validator.entry;
    require(&validator,
            entry->register_count >= entry->dim_count && entry->register_count <= OBJECT_MAX_REGISTERS,
            "has a bad number of registers");
    require(&validator,
            within(entry->vmem_bytes, validator.object->vmem_limit + 1) &&
                within(entry->smem_bytes, CHIP_SMEM_BYTES + 1),
            "needs more memory than its limit");
    require(&validator,
            entry->instruction_count > 0 &&
                entry->instructions[entry->instruction_count - 1].mnemonic == ISA_HALT,
            "does not end in a halt");
    int64_t *unknown_dims = HEAP_ARRAY(validator.heap, int64_t, entry->dim_count);
    memset(unknown_dims, -1, (size_t)entry->dim_count * sizeof *unknown_dims);
    FOR_EACH_PART (validator, "operand", entry->parameter_count)
        check_parameter(&validator, &entry->parameters[validator.index], unknown_dims);
    heap_release(validator.heap, unknown_dims);
    FOR_EACH_PART (validator, "buffer", entry->buffer_count)
        check_buffer(&validator, &entry->buffers[validator.index]);
    FOR_EACH_PART (validator, "window", entry->window_count)
        check_window(&validator, &entry->windows[validator.index]);
    FOR_EACH_PART (validator, "grid", entry->grid_count)
        check_grid(&validator, &entry->grids[validator.index]);
    FOR_EACH_PART (validator, "instruction", entry->instruction_count)
        check_instruction(&validator, &entry->instructions[validator.index]);
}

void object_validate(Heap *heap, const Object *object) {
    if (!object->chip)
        heap_fail(heap, TILE_ERROR_OBJECT,
                  "the object is for the chip '%.40s', which this simulator does not have",
                  object->chip_name);
    if (!within(object->vmem_limit, object->chip->vmem_bytes + 1))
        heap_fail(heap, TILE_ERROR_OBJECT, "the object is malformed: its chip has less VMEM than its limit");
    Validator validator = {.heap = heap, .object = object};
    FOR_EACH_PART (validator, "position", object->position_count)
        require(&validator, within(object->positions[validator.index].file, object->file_count),
                "is in no file");
    FOR_EACH_PART (validator, "entry", object->entry_count) {
        validator.entry = &object->entries[validator.index];
        check_entry(validator);
    }
}
