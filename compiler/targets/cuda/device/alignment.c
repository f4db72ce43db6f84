// Divisibility of addresses and positions, which decides how wide an access may be. Remainders are followed
// too, since a window that starts one element early has slices that do not.
#include "targets/cuda/device/device.h"

enum { MOST_MULTIPLE = 4096, MOST_DEPTH = 64 };

// An integer is `remainder` more than a multiple of `modulus`, a power of two.
typedef struct Residue {
    int64_t modulus, remainder;
} Residue;

static const Residue UNKNOWN = {1, 0};

static int power_in(int64_t value) {
    return 1 << __builtin_ctzll((uint64_t)value | MOST_MULTIPLE);
}

static Residue residue(int64_t modulus, int64_t remainder) {
    return (Residue){power_in(modulus), remainder & (power_in(modulus) - 1)};
}

static int multiple_of(Residue known) {
    return power_in(known.modulus | known.remainder);
}

static void remember(Device *device, LlvmValue value, Residue known) {
    Arena *arena = device->emitter.arena;
    map_put(arena, &device->multiples, value, arena_copy(arena, &known, sizeof known));
}

void device_assume_multiple(Device *device, LlvmValue value, int64_t multiple) {
    if (!LLVMIsConstant(value))
        remember(device, value, residue(multiple, 0));
}

static Residue product(Residue a, Residue b) {
    return residue(a.modulus * b.modulus | a.modulus * b.remainder | a.remainder * b.modulus,
                   a.remainder * b.remainder);
}

static Residue residue_of(Device *device, LlvmValue value, int depth);

// A conversion keeps only the bits of the narrower type.
static Residue derive(Device *device, LlvmValue value, int depth) {
    LLVMOpcode opcode = LLVMGetInstructionOpcode(value);
    bool converts = opcode == LLVMSExt || opcode == LLVMZExt || opcode == LLVMTrunc;
    if (!converts && opcode != LLVMAdd && opcode != LLVMSub && opcode != LLVMMul && opcode != LLVMShl &&
        opcode != LLVMAnd && opcode != LLVMOr && opcode != LLVMSelect)
        return UNKNOWN;
    unsigned first = opcode == LLVMSelect;
    Residue a = residue_of(device, LLVMGetOperand(value, first), depth);
    int64_t count = 0;
    if (converts) {
        unsigned bits = LLVMGetIntTypeWidth(llvm_element_type(LLVMGetOperand(value, 0)));
        return residue(a.modulus | INT64_C(1) << least(bits, 32), a.remainder);
    }
    if (opcode == LLVMShl)
        return llvm_is_integer(LLVMGetOperand(value, 1), &count) && count >= 0 && count < 32
                   ? product(a, residue(0, INT64_C(1) << count))
                   : residue(multiple_of(a), 0);
    Residue b = residue_of(device, LLVMGetOperand(value, first + 1), depth);
    switch (opcode) {
    case LLVMAdd: return residue(a.modulus | b.modulus, a.remainder + b.remainder);
    case LLVMSub: return residue(a.modulus | b.modulus, a.remainder - b.remainder);
    case LLVMOr: return residue(a.modulus | b.modulus, a.remainder | b.remainder);
    case LLVMMul: return product(a, b);
    case LLVMAnd: return residue(greatest(multiple_of(a), multiple_of(b)), 0);
    default: return residue(a.modulus | b.modulus | (a.remainder ^ b.remainder), a.remainder);
    }
}

static Residue residue_of(Device *device, LlvmValue value, int depth) {
    int64_t constant = 0;
    if (llvm_is_integer(value, &constant))
        return residue(0, constant);
    if (!map_get(&device->multiples, value) && LLVMIsAInstruction(value) && depth)
        remember(device, value, derive(device, value, depth - 1));
    const Residue *known = map_get(&device->multiples, value);
    return known ? *known : UNKNOWN;
}

int device_multiple(Device *device, LlvmValue value) {
    return multiple_of(residue_of(device, value, MOST_DEPTH));
}

static LlvmValue assumed_multiple(Device *device, LlvmValue value, int multiple, LlvmValue *holds) {
    Emitter *e = &device->emitter;
    if (device_multiple(device, value) >= multiple)
        return value;
    *holds =
        ptx_both(e, *holds, llvm_compare_with(e, LLVMIntEQ, llvm_and_integer(e, value, multiple - 1), 0));
    LlvmValue copy = LLVMBuildFreeze(e->builder, value, "aligned");
    device_assume_multiple(device, copy, multiple);
    return copy;
}

DeviceRef device_assume_rows(Device *device, const DeviceRef *ref, int bytes, LlvmValue *holds) {
    DeviceRef rows = *ref;
    *holds = device_true(device);
    rows.address = assumed_multiple(device, ref->address, bytes, holds);
    for (int axis = 0; axis < ref->rank - 1; axis++)
        rows.strides[axis] = assumed_multiple(device, ref->strides[axis], bytes, holds);
    rows.guards.items =
        arena_copy(device->emitter.arena, ref->guards.items, (size_t)ref->guards.count * sizeof(Guard));
    rows.guards.capacity = rows.guards.count;
    for (Guard *guard = rows.guards.items; guard < rows.guards.items + rows.guards.count; guard++)
        if (guard->axis == ref->rank - 1) {
            guard->start = assumed_multiple(device, guard->start, bytes / dtype_size(ref->dtype), holds);
            guard->extent = assumed_multiple(device, guard->extent, bytes / dtype_size(ref->dtype), holds);
        }
    return rows;
}
