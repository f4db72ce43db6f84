// The instruction set: each instruction's name, unit and operands, and what it means.
//
// An instruction's signature has a letter for each operand. `*` repeats the last one any number of times.
//   d  a register that is set          r  a register or a constant       j  where to jump
//   i  a number                        e  an elementwise operation       t  an element type
//   b  a buffer                        m  a message                      g  a grid
//   w  a window that is read, of constant shape; it is a value, which a `read` has checked if it had to
//   x  a window that is read and checked, of any shape
//   W, X  the same, written and checked                                  s  a window on one semaphore
// An instruction reads all that it needs before it writes anything, so its windows may overlap.
#ifndef TSO_ISA_H
#define TSO_ISA_H

#include "tso/layout.h"

typedef enum Unit { UNIT_SCALAR, UNIT_VECTOR, UNIT_XLU, UNIT_MXU, UNIT_DMA } Unit;

enum { UNIT_COUNT = UNIT_DMA + 1 };

// X(NAME, spelling, unit, signature). Stored in .tso files: append only.
// clang-format off
#define ISA(X) \
    X(HALT, "halt", SCALAR, "") \
    X(MOVE, "move", SCALAR, "dr") \
    /* Address arithmetic: 64 bits, saturating. Division floors, and gives 0 for a divisor of 0. */ \
    X(ADD, "add", SCALAR, "drr") \
    X(SUB, "sub", SCALAR, "drr") \
    X(MUL, "mul", SCALAR, "drr") \
    X(DIV, "div", SCALAR, "drr") \
    X(MOD, "mod", SCALAR, "drr") \
    X(MIN, "min", SCALAR, "drr") \
    X(MAX, "max", SCALAR, "drr") \
    X(EQ, "eq", SCALAR, "drr") \
    X(NE, "ne", SCALAR, "drr") \
    X(LT, "lt", SCALAR, "drr") \
    X(LE, "le", SCALAR, "drr") \
    X(AND, "and", SCALAR, "drr") \
    X(OR, "or", SCALAR, "drr") \
    /* The language's arithmetic: (result, operation, the last operand's type, the result's, operands...). */ \
    X(SCALAR, "scalar", SCALAR, "dettr*") \
    X(LOAD, "load", SCALAR, "dx") \
    X(STORE, "store", SCALAR, "Xw") \
    X(JUMP, "jump", SCALAR, "j") \
    /* Both jump if the register is 0: over a branch, or out of a loop. */ \
    X(UNLESS, "unless", SCALAR, "rj") \
    X(WHILE, "while", SCALAR, "rj") \
    /* Until `commit`, a failed check or bounds is put off and jumps. `raise` then makes it a fault. */ \
    X(TRY, "try", SCALAR, "j") \
    X(COMMIT, "commit", SCALAR, "") \
    X(RAISE, "raise", SCALAR, "") \
    /* Faults if the register is 0. The windows are scalars for the message's holes. */ \
    X(CHECK, "check", SCALAR, "rmw*") \
    /* (starts, extent, reach, message [, mask]): faults unless 0 <= start and start + reach <= extent. */ \
    X(BOUNDS, "bounds", VECTOR, "wrimw*") \
    X(PRINT, "print", SCALAR, "mw*") \
    /* Checks that a window may be read. The instructions that follow take it as a value. */ \
    X(READ, "read", SCALAR, "x") \
    X(VMOVE, "vmove", VECTOR, "Ww") \
    X(FILL, "fill", VECTOR, "Xw") \
    X(VECTOR, "vector", VECTOR, "Wew*") \
    X(IOTA, "iota", VECTOR, "Wi") \
    /* (result, source, axis, count, `count` index tiles [, mask, other]). The tiles' shape replaces the \
       `count` axes that they pick from. With no tiles these are a masked load and store. */ \
    X(GATHER, "gather", VECTOR, "Wxiiw*") \
    /* (destination, values, axis, count, index tiles [, mask]) */ \
    X(SCATTER, "scatter", VECTOR, "Xwiiw*") \
    X(SCATTER_ADD, "scatter.add", VECTOR, "Xwiiw*") \
    /* A move whose source window has its axes in another order. */ \
    X(TRANSPOSE, "transpose", XLU, "Ww") \
    /* The same elements in row-major order, in another shape or tiling. */ \
    X(RELAYOUT, "relayout", XLU, "Ww") \
    /* These work along an axis, and need the cross-lane unit for the last. `reduce` has a bit for each axis. */ \
    X(ROLL, "roll", XLU, "Wwir") \
    X(REDUCE, "reduce", XLU, "Wwie") \
    X(ARGMAX, "argmax", XLU, "Wwi") \
    X(ARGMIN, "argmin", XLU, "Wwi") \
    X(CUMSUM, "cumsum", XLU, "Wwi") \
    X(SORT, "sort", XLU, "Wwi") \
    X(ARGSORT, "argsort", XLU, "Wwi") \
    /* (result, left, right [, what to add to their product]) */ \
    X(MATMUL, "matmul", MXU, "Wwww*") \
    /* Begin and end a buffer's life. It starts uninitialized. */ \
    X(ALLOCATE, "allocate", SCALAR, "b") \
    X(FREE, "free", SCALAR, "b") \
    /* (window [, the memory that it now stands for]): makes the window uninitialized. If a step with other \
       parallel indices has touched that memory, the next access to the window's buffer is a race. */ \
    X(CLAIM, "claim", SCALAR, "Xx*") \
    /* (destination, source, semaphore) and (semaphore, bytes). The copy happens when it is waited for. */ \
    X(DMA_START, "dma.start", SCALAR, "Xxs") \
    X(DMA_WAIT, "dma.wait", SCALAR, "sr") \
    /* (semaphore, count [, core [, device]]) and (semaphore, count) */ \
    X(SIGNAL, "signal", SCALAR, "srr*") \
    X(WAIT, "wait", SCALAR, "sr") \
    X(BARRIER, "barrier", SCALAR, "") \
    /* (the core's index, cores, 1 for SparseCores): each runs on to `join` with a copy of the registers. A \
       buffer allocated before the fork is shared; one allocated after it is the core's own. */ \
    X(FORK, "fork", SCALAR, "dii") \
    X(JOIN, "join", SCALAR, "") \
    /* Say which step of which grid the instructions that follow belong to. `retire` ends a step's body. */ \
    X(ENTER, "enter", SCALAR, "g") \
    X(STEP, "step", SCALAR, "r*") \
    X(RETIRE, "retire", SCALAR, "") \
    X(LEAVE, "leave", SCALAR, "") \
    /* A `matmul` that keeps all of its f32 operands, by several passes over their bf16 parts. */ \
    X(MATMUL_F32, "matmul.f32", MXU, "Wwww*") \
    /* Between widths, along an axis. */ \
    X(BITCAST, "bitcast", XLU, "Wwi") \
    /* (a grid that names the axes, the device's number, a size for each axis): as `fork`, for devices. Each \
       may then fork its own cores. */ \
    X(DEVICES, "devices", SCALAR, "gdi*") \
    /* ([a barrier semaphore]): every core of every device begins the kernel together. With a barrier semaphore \
       none may rely on that, and only that semaphore may be reached on a device that may not have begun. */ \
    X(BEGIN, "begin", SCALAR, "b*") \
    /* (destination, source, the receiver's semaphore, the sender's, core, device, buffer, axes): a `dma.start` to \
       another core. The destination is in the buffer or in a view of it. Its axes that have a bit in `axes` \
       choose a device's part, so their starts come from the receiver's registers. */ \
    X(DMA_SEND, "dma.send", SCALAR, "Xxssrrbi")
// clang-format on

typedef enum Mnemonic {
#define X(NAME, spelling, unit, signature) ISA_##NAME,
    ISA(X)
#undef X
} Mnemonic;

enum { ISA_COUNT = 0 ISA(COUNT_ROW) };

typedef struct MnemonicInfo {
    const char *spelling;
    Unit unit;
    const char *signature;
} MnemonicInfo;

const MnemonicInfo *isa_info(Mnemonic mnemonic);
// The letter of an operand; 0 if the instruction cannot have that many.
char isa_operand_kind(Mnemonic mnemonic, int index);
int isa_required_operands(Mnemonic mnemonic);

// ISA_ADD to ISA_OR, for the simulator and for the compiler's folding.
static inline int64_t isa_arithmetic(Mnemonic mnemonic, int64_t a, int64_t b) {
    switch (mnemonic) {
    case ISA_ADD: return saturating_add(a, b);
    case ISA_SUB: return saturating_add(a, saturating_multiply(b, -1));
    case ISA_MUL: return saturating_multiply(a, b);
    case ISA_DIV:
        return b == 0 || b == -1 ? saturating_multiply(a, b) : a / b - (a % b && (a < 0) != (b < 0));
    case ISA_MOD: return b == 0 || b == -1 ? 0 : a % b + (a % b && (a < 0) != (b < 0) ? b : 0);
    case ISA_MIN: return a < b ? a : b;
    case ISA_MAX: return a > b ? a : b;
    case ISA_EQ: return a == b;
    case ISA_NE: return a != b;
    case ISA_LT: return a < b;
    case ISA_LE: return a <= b;
    case ISA_AND: return a & b;
    default: return a | b;
    }
}

// Whether a letter of a signature is for a window on elements, and not on a semaphore.
static inline bool isa_is_data_window(char kind) {
    return kind == 'w' || kind == 'W' || kind == 'x' || kind == 'X';
}

#endif
