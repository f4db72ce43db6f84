// A simulator object in memory: what the back end builds, and what a .tso file holds. docs/tso.md has the
// format. Enumerations are stored as numbers: append only.
#ifndef TSO_OBJECT_H
#define TSO_OBJECT_H

#include "io/call.h"
#include "tilert.h"
#include "tso/chip.h"
#include "tso/heap.h"
#include "tso/isa.h"

enum {
    OBJECT_VERSION = 1,
    OBJECT_MAX_TILE = 1 << 28,    // elements of a window of constant shape
    OBJECT_MAX_PAYLOAD = 1 << 30, // bytes, once inflated
    OBJECT_MAX_REGISTERS = 1 << 24,
    OBJECT_MAX_GRID_DEPTH = 1024,
    OBJECT_MAX_FUSED_BYTES = 1 << 30, // in MEMORY_REGISTERS at once
    OBJECT_MAX_SLOTS = 16,
    OBJECT_MAX_VIEW_DEPTH = 1024,
    NO_BUFFER = -1,
};

// A scalar register, or if it is negative the constant ~n.
typedef int32_t Register;

typedef struct SourcePosition {
    int32_t file;         // among the object's files
    int32_t line, column; // 0 if there is no position
    const char *excerpt;  // the line and the caret, as a diagnostic shows them
} SourcePosition;

// "{}" is a hole; "{{" and "}}" are braces.
typedef struct Notice {
    const char *code; // "" for a print
    const char *format;
} Notice;

typedef enum MemoryKind {
    MEMORY_HBM,
    MEMORY_VMEM,
    MEMORY_SMEM,
    MEMORY_SEMAPHORE,
    // Of values that a chip makes and uses a register at a time, and so never holds whole. Only the simulator
    // does.
    MEMORY_REGISTERS,
} MemoryKind;

enum { MEMORY_COUNT = MEMORY_REGISTERS + 1 };

typedef enum BufferKind {
    BUFFER_OPERAND,  // the caller's array number `source`
    BUFFER_CONSTANT, // the object's array number `source`
    BUFFER_SCRATCH,
    BUFFER_BLOCK,     // holds an operand or its blocks while a kernel runs
    BUFFER_OUT_BLOCK, // the same, with nothing fetched
    BUFFER_TEMPORARY, // a value: always there, and never checked
    BUFFER_ALIAS,     // the bytes of buffer `source` in another shape
    BUFFER_VIEW,      // the bits of window `source`, in row-major order, as a dense array
} BufferKind;

enum { BUFFER_KIND_COUNT = BUFFER_VIEW + 1 };

typedef struct Buffer {
    const char *name;
    int32_t position;
    int32_t kind, memory, dtype;
    int32_t source;
    int32_t rank;
    Register *extents;       // read when it is allocated; an operand has its caller's
    int32_t sublanes, lanes; // 0 if it is dense, as it is everywhere but in VMEM
    int32_t slots;           // 2 if it is double-buffered
    // In VMEM and SMEM. One with run-time extents is stacked on top of this, and on others of its kind.
    int64_t address;
} Buffer;

typedef struct WindowAxis {
    int32_t along; // the buffer's axis; -1 repeats an element
    int32_t step;
    Register extent;
} WindowAxis;

// A strided part of a buffer or, with NO_BUFFER, one scalar repeated.
typedef struct Window {
    int32_t buffer;
    int32_t dtype;
    int32_t position;   // of the access
    int32_t is_staging; // the pipeline's own use of its buffer, which belongs to no step
    Register slot;      // or the scalar
    int32_t start_count, rank;
    Register *starts; // one for each of the buffer's axes
    WindowAxis *axes;
} Window;

typedef struct GridInfo {
    int32_t position;
    int32_t axis_count, parallel_count;
    int32_t is_innermost; // it holds no other grid
    const char **names;
} GridInfo;

typedef struct Instruction {
    int32_t mnemonic;
    int32_t position;
    int32_t count;
    int32_t *operands;
} Instruction;

typedef struct Parameter {
    const char *name;
    int32_t role; // an IoRole
    int32_t dtype;
    int32_t rank;
    const char **extents;
} Parameter;

typedef struct Entry {
    TileEntry public; // first, so that one converts to the other. Set on loading, as the next two are.
    const struct Object *object;
    IoSignature signature;

    const char *name;
    int32_t dim_count, parameter_count; // the dims arrive in the first registers
    const char **dims;
    Parameter *parameters;
    int32_t register_count;
    int64_t vmem_bytes, smem_bytes; // taken by the buffers whose size is constant
    int32_t constant_count, buffer_count, window_count, grid_count, instruction_count;
    int64_t *constants; // a Scalar's bits
    Buffer *buffers;
    Window *windows;
    GridInfo *grids;
    Instruction *instructions;
} Entry;

typedef struct ConstantArray {
    int64_t size;
    const void *bytes;
} ConstantArray;

typedef struct Object {
    const char *chip_name;
    const Chip *chip; // set on loading
    int64_t vmem_limit;
    int32_t mxu_bf16;
    int32_t file_count, position_count, notice_count, array_count, entry_count;
    const char **files;
    SourcePosition *positions;
    Notice *notices;
    ConstantArray *arrays;
    Entry *entries;
} Object;

struct TileObject {
    Heap heap;
    Object object;
};

// The IoLength of an object.
uint64_t object_file_length(const void *start, size_t size);

// These three fail through the heap. Decoding checks the container; validating checks what it holds.
void *object_encode(Heap *heap, const Object *object, size_t *size);
void object_decode(Heap *heap, const void *bytes, size_t size, Object *object);
void object_validate(Heap *heap, const Object *object);

const char *memory_name(MemoryKind memory);
const char *buffer_kind_name(BufferKind kind);
const char *parameter_role_name(IoRole role);

static inline int64_t entry_constant(const Entry *entry, Register constant) {
    return entry->constants[~constant];
}

// Whether a window of constant shape may be a value. An extent of 0 counts as 1, so that no part of the shape
// is too large either.
bool window_fits_tile(const Window *window, const int64_t *constants);

static inline bool buffer_has_memory(const Buffer *buffer) {
    return buffer->kind != BUFFER_ALIAS && buffer->kind != BUFFER_VIEW;
}

// The buffer under a view, or under a view of a view; any other buffer itself.
static inline int entry_viewed_buffer(const Entry *entry, int buffer) {
    while (buffer != NO_BUFFER && entry->buffers[buffer].kind == BUFFER_VIEW)
        buffer = entry->windows[entry->buffers[buffer].source].buffer;
    return buffer;
}

bool buffer_is_static(const Buffer *buffer);
// Of a buffer that is static.
Layout buffer_layout(const Entry *entry, const Buffer *buffer);
// What it takes of its memory, with every slot.
int64_t buffer_bytes(const Buffer *buffer, const Layout *layout);
// The shape of a window whose extents are constant, as a dense layout.
Layout window_shape(const Entry *entry, const Window *window);

// How many a `devices` starts.
static inline int64_t instruction_devices(const Instruction *instruction) {
    int64_t count = 1;
    for (int i = 2; i < instruction->count; i++)
        count = saturating_multiply(count, instruction->operands[i]);
    return count;
}

static inline const Window *instruction_window(const Entry *entry, const Instruction *instruction,
                                               int index) {
    return &entry->windows[instruction->operands[index]];
}

#endif
