// The table of diagnostic codes. The tests run every example.
#include "driver/explain.h"

#include "support/vec.h"

typedef struct Explanation {
    const char *code, *meaning;
    const char *command; // that shows it; NULL if no source can
    const char *wrong, *right;
} Explanation;

// clang-format off
#define KERNEL(body) "kernel k(in x: f32[8, 128], out o: f32[8, 128]) {\n" body "}\n"
#define BLOCKED(grid, block) grid "\nkernel k(out o: f32[16, 128] " block ") {\n    o = 1;\n}\n"
#define ON_DEVICES(start) \
    "@devices(x: 2)\nkernel k(scratch ready: sem @barrier, scratch s: sem) {\n" start "    signal(s, device = 1 - x);\n    wait(s);\n}\n"
#define COPYING(body) "kernel k(in x: f32[8, 128], out o: f32[8, 128], scratch t: f32[8, 128], scratch s: dma_sem) {\n" body "}\n"
#define CALLING(body) "kernel halve(in a: f32[8], out b: f32[8]) { b = a / 2; }\nprogram p(inout x: f32[16]) {\n" body "}\n"
#define ON_TPU " --target=tpu-sim"

static const Explanation EXPLANATIONS[] = {
    {"alias", "Two arguments of one call overlap, and the kernel writes one of them.", "check",
     CALLING("    halve(x[:8], x[4:12]);\n"), CALLING("    halve(x[:8], x[8:]);\n")},
    {"assert", "The condition of an assert is false: at compile time if it is a constant, else at run time.", "check",
     "param B = 12;\nkernel k() { assert(B % 8 == 0, \"B is a multiple of 8\"); }\n",
     "param B = 16;\nkernel k() { assert(B % 8 == 0, \"B is a multiple of 8\"); }\n"},
    {"block-shape", "A block's last two sizes are neither whole 8 x 128 tiles nor the array's own.", "check" ON_TPU,
     BLOCKED("@grid(i: 8)", "@block([2, 128], [i, 0])"), BLOCKED("@grid(i: 2)", "@block([8, 128], [i, 0])")},
    {"bounds", "An index, a slice or a whole block lies outside what it indexes. Nothing is clamped.", "check",
     KERNEL("    o = x[8];\n"), KERNEL("    o = x[7];\n")},
    {"captured-const", "A kernel uses a constant array, and --consts=forbid is on.", "check --consts=forbid",
     "const t = [1, 2];\nkernel k(out o: i32[2]) { o = t; }\n", "kernel k(in t: i32[2], out o: i32[2]) { o = t; }\n"},
    {"deadlock", "A core waits for something that nothing will do.", "run x=ones",
     COPYING("    copy_wait(x, o, s);\n"), COPYING("    copy_start(x, o, s);\n    copy_wait(x, o, s);\n")},
    {"device", "There is no CUDA driver or GPU, the object has no code for the GPU, or the driver failed.", NULL, NULL, NULL},
    {"early-access", "A kernel with a @barrier semaphore reaches a device that may not have begun it. A warning.", "run" ON_TPU,
     ON_DEVICES(""), ON_DEVICES("    signal(ready, device = 1 - x);\n    wait(ready);\n")},
    {"host-tile", "A program computes with a tile. Only kernels do.", "check",
     "program p(inout x: f32[8]) {\n    x += 1;\n}\n", "program p(inout x: f32[8]) {\n    kernel() { x += 1; }\n}\n"},
    {"import", "An imported file cannot be found or read, or files import each other.", "check",
     "import \"softmax.tile\";\n", "import \"std/softmax.tile\";\n"},
    {"index-map", "A @block lacks an item for each axis, reads what it may not, or is where none can be.", "check",
     BLOCKED("@grid(i: 2)", "@block([8, 128], [i])"), BLOCKED("@grid(i: 2)", "@block([8, 128], [i, 0])")},
    {"internal", "A fault in tilec itself, not in the source. Please report it with the source.", NULL, NULL, NULL},
    {"io", "A file cannot be read or written, or is not what it should be.", "check",
     "const t = embed(\"missing.npy\");\n", "const t = [1.0, 2.0];\n"},
    {"ir", "A .tir file breaks a rule of the IR. The message names the op and the rule.", NULL, NULL, NULL},
    {"limit", "The source goes past one of the limits that the language manual lists.", "check",
     KERNEL("    @unroll for i in 0..1000000 { o = x; }\n"), KERNEL("    for i in 0..1000000 { o = x; }\n")},
    {"memory-space", "A kernel computes directly on hbm, or a ref is placed where it cannot be.", "check",
     "kernel k(in x: f32[8, 128] @hbm, out o: f32[8, 128]) { o = x; }\n",
     "kernel k(in x: f32[8, 128] @hbm, out o: f32[8, 128]) { copy(x, o); }\n"},
    {"mosaic", "A kernel runs on tpu-sim, but cannot be exported for a real TPU. A warning in check, and an error in --emit=pallas.", "check -Werror=mosaic" ON_TPU,
     "dim N;\nkernel k(scalar at: i32, in x: f32[N], out o: f32[8]) { o = x[ds(at, 8)]; }\n",
     "param N = 1024;\nkernel k(scalar at: i32, in x: f32[N], out o: f32[8]) { o = x[ds(at, 8)]; }\n"},
    {"name", "A name is not declared, is used before its declaration, or is declared twice in one scope.", "check",
     KERNEL("    let y = x;\n    let y = y + 1;\n    o = y;\n"), KERNEL("    var y = x;\n    y = y + 1;\n    o = y;\n")},
    {"parallel", "A parallel axis follows one that is not, or parallel steps share memory other than by accumulating.", "check",
     BLOCKED("@grid(parallel i: 2)", "@block([8, 128], [0, 0])"), BLOCKED("@grid(parallel i: 2)", "@block([8, 128], [i, 0])")},
    {"pinned", "A @pinned buffer is passed other than as inout.", "check",
     "kernel set(out b: f32[8]) { b = 1; }\nprogram p() {\n    scratch t: f32[8] @pinned;\n    set(t);\n}\n",
     "kernel set(inout b: f32[8]) { b = 1; }\nprogram p() {\n    scratch t: f32[8] @pinned;\n    set(t);\n}\n"},
    {"race", "Two accesses to an element, one a write, that no semaphore or barrier orders.", "run x=ones" ON_TPU,
     COPYING("    t = 0;\n    copy_start(x, t, s);\n    o = t;\n    copy_wait(x, t, s);\n"),
     COPYING("    copy_start(x, t, s);\n    copy_wait(x, t, s);\n    o = t;\n")},
    {"read-only", "An assignment to an in or scalar operand, a const, a let, or part of a var.", "check",
     "kernel k(in x: f32[8]) { x += 1; }\n", "kernel k(inout x: f32[8]) { x += 1; }\n"},
    {"recursion", "A fn or a program calls itself, directly or through others.", "check",
     "fn halve(v, n) { return halve(v / 2, n - 1); }\n" KERNEL("    o = halve(x, 3);\n"),
     "fn halve(v, n) {\n    var r = v;\n    for i in 0..n { r /= 2; }\n    return r;\n}\n" KERNEL("    o = halve(x, 3);\n")},
    {"relayout", "Data has to move between tilings. A warning, on with -Wrelayout.", "check -Wrelayout" ON_TPU,
     "kernel k(in x: f32[4, 6, 128], out o: f32[24, 128]) { o = reshape(x, [24, 128]); }\n",
     "kernel k(in x: f32[3, 8, 128], out o: f32[24, 128]) { o = reshape(x, [24, 128]); }\n"},
    {"semaphore-leak", "A semaphore goes out of scope while it is not 0, or a copy is in flight on it.", "run x=ones",
     COPYING("    copy_start(x, o, s);\n"), COPYING("    copy_start(x, o, s);\n    copy_wait(x, o, s);\n")},
    {"shape", "Shapes do not agree, or a size is negative, overflows, or is needed before it is known.", "check",
     KERNEL("    o = x - max(x, axis = 1);\n"), KERNEL("    o = x - max(x, axis = 1, keepdims = true);\n")},
    {"smem-limit", "A kernel's scalar buffers do not fit the chip's SMEM.", "check" ON_TPU,
     "kernel k(scalar t: i32[300000], out o: i32) { o = t[5]; }\n", "kernel k(in t: i32[300000], out o: i32) { o = t[5]; }\n"},
    {"syntax", "The text is not the tile language.", "check",
     KERNEL("    o = x ** 2;\n"), KERNEL("    o = pow(x, 2);\n")},
    {"type", "Element types differ, a number does not fit its type, or a call has the wrong arguments.", "check",
     KERNEL("    o = x * arange(128);\n"), KERNEL("    o = x * f32(arange(128));\n")},
    {"uninitialized", "A kernel uses memory that was never written: at compile time if that is certain, else on tpu-sim.", "check",
     KERNEL("    o += x;\n"), KERNEL("    o = 0;\n    o += x;\n")},
    {"unsupported", "The target, the kind of core, or this place in the source cannot do it.", "check" ON_TPU,
     "kernel k(out o: f64[8, 128]) { o = 1; }\n", "kernel k(out o: f32[8, 128]) { o = 1; }\n"},
    {"unwritten-output", "No step writes some elements of an out array. A warning.", "run" ON_TPU,
     BLOCKED("@grid(i: 1)", "@block([8, 128], [i, 0])"), BLOCKED("@grid(i: 2)", "@block([8, 128], [i, 0])")},
    {"vmem-limit", "A kernel's blocks and scratch, padded and double-buffered, do not fit the chip's VMEM.", "check" ON_TPU,
     "kernel k(out o: f32[8192, 8192]) { o = 1; }\n",
     "@grid(i: 64)\nkernel k(out o: f32[8192, 8192] @block([128, 8192], [i, 0])) { o = 1; }\n"},
};
// clang-format on

static void print_example(FILE *stream, const char *title, const char *source) {
    fprintf(stream, "\n%s:\n\n", title);
    for (const char *end; (end = strchr(source, '\n')); source = end + 1)
        fprintf(stream, "    %.*s\n", (int)(end - source), source);
}

bool explain_print(FILE *stream, const char *code) {
    bool lists = strcmp(code, "all") == 0;
    for (const Explanation *entry = EXPLANATIONS; entry < EXPLANATIONS + COUNT_OF(EXPLANATIONS); entry++) {
        if (lists)
            fprintf(stream, "%-17s %s\n", entry->code, entry->meaning);
        if (strcmp(entry->code, code) != 0)
            continue;
        fprintf(stream, "[%s] %s\n", code, entry->meaning);
        if (entry->command) {
            fprintf(stream, "\nShown by: tilec %s FILE\n", entry->command);
            print_example(stream, "Wrong", entry->wrong);
            print_example(stream, "Right", entry->right);
        }
        return true;
    }
    return lists;
}
