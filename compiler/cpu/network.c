// Keys are ordered lane by lane: row r of lane l has place l * rows + r. Most comparisons are then between
// whole rows, and need no shuffle. A pass over the rows does three stages of the network on eight rows in
// registers.
#include "cpu/network.h"

enum { PASS_STAGES = 3, PASS_ROWS = 1 << PASS_STAGES };

static int lanes_of(const Network *network) {
    return (int)LLVMGetVectorSize(network->type);
}

static Code row_address(Emitter *e, const Network *network, Code row) {
    int key_bytes = LLVMGetElementType(network->type) == e->i32 ? 4 : 8;
    return code_advance(e, network->keys, row, (int64_t)key_bytes * lanes_of(network));
}

Code network_load(Emitter *e, const Network *network, Code row) {
    return code_load(e, network->type, row_address(e, network, row));
}

void network_store(Emitter *e, const Network *network, Code row, Code keys) {
    code_store(e, keys, row_address(e, network, row));
}

static void order(Emitter *e, Code *low, Code *high) {
    Code a = *low, b = *high;
    bool is_real = code_element_type(a) == e->f64;
    *low = is_real ? code_select(e, code_fcompare(e, LLVMRealOLT, a, b), a, b) : code_minimum(e, a, b);
    *high = is_real ? code_select(e, code_fcompare(e, LLVMRealOGT, a, b), a, b) : code_maximum(e, a, b);
}

// Batcher's odd-even merge sort, which for eight needs the fewest comparisons there are.
static void sort_registers(Emitter *e, Code *rows, int count) {
    for (int run = 1; run < count; run *= 2)
        for (int distance = run; distance >= 1; distance /= 2)
            for (int i = 0; i + distance < count; i++)
                if (i / (2 * run) == (i + distance) / (2 * run) && !(i & distance) == (distance == run))
                    order(e, &rows[i], &rows[i + distance]);
}

// The first stage of a merge compares each row with its mirror image, so that every run can be ascending.
static void merge_registers(Emitter *e, Code *rows, int count, bool is_first) {
    for (int distance = count / 2; distance >= 1; distance /= 2, is_first = false)
        for (int i = 0; i < count; i++)
            if (!(i & distance))
                order(e, &rows[i], &rows[is_first ? count - 1 - i : i + distance]);
}

typedef enum Pass { PASS_SORTS, PASS_BEGINS_MERGE, PASS_CONTINUES_MERGE } Pass;

// Goes through all rows, in groups whose members lie 2^shift apart.
static void emit_pass(Emitter *e, const Network *network, Pass pass, Code shift) {
    int count = (int)least(network->rows, PASS_ROWS);
    Code stride = LLVMBuildShl(e->builder, code_i64(e, 1), shift, ""),
         within = code_add_integer(e, stride, -1);
    Loop group = loop_begin(e, code_i64(e, 0), code_i64(e, network->rows / count), 1);
    Code offset = code_and(e, group.index, within);
    Code first = code_add(e, code_mul(e, code_sub(e, group.index, offset), code_i64(e, count)), offset);
    Code mirrored = pass == PASS_BEGINS_MERGE ? code_xor(e, first, within) : first;
    Code addresses[PASS_ROWS], rows[PASS_ROWS];
    for (int i = 0; i < count; i++) {
        addresses[i] = row_address(e, network, i < count / 2 ? first : mirrored);
        addresses[i] = LLVMBuildGEP2(e->builder, network->type, addresses[i],
                                     (Code[]){code_mul(e, stride, code_i64(e, i))}, 1, "");
        rows[i] = code_load(e, network->type, addresses[i]);
    }
    if (pass == PASS_SORTS)
        sort_registers(e, rows, count);
    else
        merge_registers(e, rows, count, pass == PASS_BEGINS_MERGE);
    for (int i = 0; i < count; i++)
        code_store(e, rows[i], addresses[i]);
    loop_end(e, &group);
}

// The last `stages` stages of a merge. The last pass may repeat a stage, which changes nothing.
static void finish_merge(Emitter *e, const Network *network, Code stages) {
    Loop done = loop_begin(e, code_i64(e, 0), stages, PASS_STAGES);
    Code left = code_add_integer(e, code_sub(e, stages, done.index), -PASS_STAGES);
    emit_pass(e, network, PASS_CONTINUES_MERGE, code_maximum(e, left, code_i64(e, 0)));
    loop_end(e, &done);
}

void network_sort_lanes(Emitter *e, const Network *network) {
    emit_pass(e, network, PASS_SORTS, code_i64(e, 0));
    if (network->rows <= PASS_ROWS)
        return;
    Loop shift =
        loop_begin(e, code_i64(e, 1), code_i64(e, __builtin_ctzll(network->rows / PASS_ROWS) + 1), 1);
    emit_pass(e, network, PASS_BEGINS_MERGE, shift.index);
    finish_merge(e, network, shift.index);
    loop_end(e, &shift);
}

// Lane l goes to lane l ^ bits.
static Code exchange_lanes(Emitter *e, Code row, int bits) {
    int lanes = code_lanes(row), picks[MAX_SQUARE];
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = lane ^ bits;
    return code_shuffle(e, row, NULL, picks, lanes);
}

// The lanes whose number has `bit` come from `set`.
static Code blend_lanes(Emitter *e, Code clear, Code set, int bit) {
    int lanes = code_lanes(clear), picks[MAX_SQUARE];
    for (int lane = 0; lane < lanes; lane++)
        picks[lane] = lane & bit ? lanes + lane : lane;
    return code_shuffle(e, clear, set, picks, lanes);
}

static Code merge_within_row(Emitter *e, Code row, int distance) {
    for (; distance >= 1; distance /= 2) {
        Code other = exchange_lanes(e, row, distance);
        order(e, &row, &other);
        row = blend_lanes(e, row, other, distance);
    }
    return row;
}

// Of a merge of runs that are `run` lanes long, the stages that compare different lanes.
static void begin_merge_of_lanes(Emitter *e, const Network *network, int run) {
    Loop upper = loop_begin(e, code_i64(e, 0), code_i64(e, network->rows / 2), 1);
    Code lower = code_sub(e, code_i64(e, network->rows - 1), upper.index);
    Code low = network_load(e, network, upper.index);
    Code high = exchange_lanes(e, network_load(e, network, lower), 2 * run - 1);
    order(e, &low, &high);
    Code mirrored = exchange_lanes(e, blend_lanes(e, high, low, run), 2 * run - 1);
    network_store(e, network, upper.index, merge_within_row(e, blend_lanes(e, low, high, run), run / 2));
    network_store(e, network, lower, merge_within_row(e, mirrored, run / 2));
    loop_end(e, &upper);
}

static void transpose_squares(Emitter *e, const Network *network) {
    int lanes = lanes_of(network);
    Code rows[MAX_SQUARE];
    Loop square = loop_begin(e, code_i64(e, 0), code_i64(e, network->rows), lanes);
    for (int i = 0; i < lanes; i++)
        rows[i] = network_load(e, network, code_add_integer(e, square.index, i));
    code_transpose(e, rows, lanes);
    for (int i = 0; i < lanes; i++)
        network_store(e, network, code_add_integer(e, square.index, i), rows[i]);
    loop_end(e, &square);
}

void network_merge_lanes(Emitter *e, const Network *network) {
    for (int run = 1; run < lanes_of(network); run *= 2) {
        begin_merge_of_lanes(e, network, run);
        finish_merge(e, network, code_i64(e, __builtin_ctzll(network->rows)));
    }
    transpose_squares(e, network);
}

Code network_merged_row(Emitter *e, const Network *network, Code position) {
    Code rows = code_i64(e, network->rows);
    return code_add(e, code_urem(e, position, rows), code_udiv(e, position, rows));
}
