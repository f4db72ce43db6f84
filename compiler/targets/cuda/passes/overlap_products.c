// overlap-products: frees each slot of a ring after its last use, and lets a loop's products run on into its
// next pass, so that the tensor cores do not wait between them.
//
//     for %k in 0..%n {                        for %k in 0..%n {
//         ring_take %ring                          ring_take %ring
//         store %acc, %acc + dot ...     =>        store %acc, %acc + dot ..., async = true
//     }                                            product_wait 1;  ring_free %ring, %k != 0
//                                              }
//                                              product_wait 0, %acc;  ring_free %ring, 0 < %n
//
// Where other work stands between a first product and a last, as the softmax does in attention, the last runs
// on into the next first. Two warpgroups then take turns at those, so that one's other work overlaps the
// other's products.
#include "targets/cuda/layout.h"
#include "targets/cuda/passes/gpu_passes.h"

// An op of a loop's body, and the refs that the nests in it touch.
typedef struct Statement {
    Op *op;
    NestUses nest; // its own
    Values refs;
    bool needs_barrier; // it writes memory, or reduces across warps
} Statement;

typedef VEC(Statement) Statements;

typedef struct Overlapper {
    Arena *arena;
    Op *grid;
    Map freed; // the rings that have their ring_free
} Overlapper;

static bool has_ref(const Values *refs, const Value *ref) {
    for (int i = 0; i < refs->count; i++)
        if (refs->items[i] == ref)
            return true;
    return false;
}

static bool is_in_registers(const Value *ref) {
    return ir_defined_by(ref, OP_SCRATCH) && ref->op->layout;
}

static void add_uses(Arena *arena, Statement *statement, const Op *op) {
    NestUses nest = nest_uses_of(arena, op);
    for (int i = 0; i < nest.uses.count; i++) {
        Value *ref = ir_view_root(nest.uses.items[i].ref);
        if (!has_ref(&statement->refs, ref))
            VEC_PUSH(arena, &statement->refs, ref);
        statement->needs_barrier |= nest.uses.items[i].is_write && !is_in_registers(ref);
    }
    statement->needs_barrier |= op->layout && layout_thread_bits(op->layout, nest.reduced) >= WARP_THREADS;
    for (int i = 0; i < op->regions.count; i++)
        IR_FOR_EACH_OP (inner, op->regions.items[i])
            add_uses(arena, statement, inner);
}

static Statements statements_of(Arena *arena, const Region *region) {
    Statements statements = {0};
    IR_FOR_EACH_OP (op, region) {
        Statement statement = {.op = op, .nest = nest_uses_of(arena, op)};
        add_uses(arena, &statement, op);
        VEC_PUSH(arena, &statements, statement);
    }
    return statements;
}

static bool is_product(const Statement *statement) {
    return statement->nest.root && statement->nest.root->opcode == OP_DOT;
}

static Value *sums_of(const Statement *product) {
    return ir_operand(product->op, 0);
}

static bool takes(const Statement *statement, const Value *ring) {
    return statement->op->opcode == OP_RING_TAKE && ir_operand(statement->op, 0) == ring;
}

// In each pass of the loop.
static int count_takes(const Statements *body, const Value *ring) {
    int count = 0;
    for (int i = 0; i < body->count; i++)
        count += takes(&body->items[i], ring);
    return count;
}

static bool is_used_by_others(const Statements *body, const Statement *product, const Value *ref, int first,
                              int end) {
    for (int i = first; i < end; i++)
        if (&body->items[i] != product && has_ref(&body->items[i].refs, ref))
            return true;
    return false;
}

// Whether all that follows from a product is in the tensor cores' registers.
static bool can_be_async(Arena *arena, const Statement *product) {
    const Op *dot = product->nest.root;
    return is_in_registers(sums_of(product)) &&
           (ir_operand(product->op, 1) == ir_result(dot) || addend_of(arena, product->op, dot));
}

// Whether it can still be running when the next pass has begun: the loop writes none of its panels, and a
// ring is taken once and has another slot for that pass.
static bool can_run_on(Arena *arena, const Statements *body, const Statement *product) {
    for (int i = 0; i < product->refs.count; i++) {
        const Value *ref = product->refs.items[i];
        if (!ir_defined_by(ref, OP_PANELS))
            continue;
        if (count_takes(body, ref) > (ir_operand(ref->op, 0)->op->as.constant.i > 1))
            return false;
        for (int at = 0; at < body->count; at++)
            if (body->items[at].needs_barrier && has_ref(&body->items[at].refs, ref))
                return false;
    }
    return can_be_async(arena, product) && !ir_is_inside(sums_of(product), product->op->parent->parent);
}

// Whether a product only adds, from shared memory, to sums that nothing else in the loop touches.
static bool only_accumulates(Arena *arena, const Statements *body, const Statement *product) {
    const Value *addend = addend_of(arena, product->op, product->nest.root);
    const Op *load = addend ? ir_defined_by(addend, OP_LOAD) : NULL;
    return load && !ir_mask(load) && ir_operand(load, 0) == sums_of(product) &&
           panels_operand(product->nest.root, 0) && can_run_on(arena, body, product) &&
           !is_used_by_others(body, product, sums_of(product), 0, body->count);
}

static void build_wait(Builder *builder, int pending, const Statement *products, int count) {
    Op *wait = IR_BUILD(builder, OP_PRODUCT_WAIT, NULL, ir_build_index(builder, pending));
    for (const Statement *product = products; product < products + count; product++)
        for (int i = 0; i < product->refs.count; i++) {
            Value *ref = product->refs.items[i];
            if ((ref == sums_of(product) || ir_defined_by(ref, OP_PANELS)) && !has_ref(&wait->operands, ref))
                ir_add_operand(builder->arena, wait, ref);
        }
}

// Waits for `products` after the loop, and frees their slots a pass late: at `inside`, and after the loop.
static void finish_late(Overlapper *overlapper, const Statements *body, Builder *inside,
                        const Statement *products, int count) {
    Op *loop = products->op->parent->parent;
    Builder after = ir_builder_before(overlapper->arena, loop->next);
    build_wait(&after, 0, products, count);
    Value *has_run = ir_build_binary(&after, ELEMENTWISE_LT, ir_operand(loop, 0), ir_operand(loop, 1));
    Value *is_later = ir_build_binary(inside, ELEMENTWISE_NE, products->op->parent->arguments.items[0],
                                      ir_operand(loop, 0));
    for (const Statement *product = products; product < products + count; product++) {
        product->op->as.is_async = true;
        for (int i = 0; i < product->refs.count; i++) {
            Value *ring = product->refs.items[i];
            if (!count_takes(body, ring) || map_get(&overlapper->freed, ring))
                continue;
            map_put(overlapper->arena, &overlapper->freed, ring, ring);
            IR_BUILD(inside, OP_RING_FREE, NULL, ring, is_later);
            IR_BUILD(&after, OP_RING_FREE, NULL, ring, has_run);
        }
    }
}

static void build_turn(Arena *arena, Opcode opcode, Op *before) {
    Builder builder = ir_builder_before(arena, before);
    ir_build(&builder, opcode, NULL, 0, NULL);
}

// The last product of a pass runs on until the first of the next has been started.
static void overlap_ends(Overlapper *overlapper, const Statements *body, const Statement *first,
                         const Statement *last) {
    Arena *arena = overlapper->arena;
    Op *loop = first->op->parent->parent;
    int first_at = (int)(first - body->items), last_at = (int)(last - body->items);
    if (!can_be_async(arena, first) || !can_run_on(arena, body, last) ||
        is_used_by_others(body, last, sums_of(last), 0, first_at + 1) ||
        is_used_by_others(body, last, sums_of(last), last_at, body->count))
        return;
    Builder inside = ir_builder_before(arena, first->op->next);
    first->op->as.is_async = true;
    build_wait(&inside, 0, (Statement[]){*first, *last}, 2);
    finish_late(overlapper, body, &inside, last, 1);
    bool takes_turns = overlapper->grid->as.grid->gpu.warpgroups == 2;
    for (int i = 0; i < body->count; i++)
        takes_turns &= !body->items[i].needs_barrier;
    if (!takes_turns)
        return;
    build_turn(arena, OP_TURN_BEGIN, loop);
    build_turn(arena, OP_TURN_END, first->op->next);
    build_turn(arena, OP_TURN_BEGIN, last->op);
    build_turn(arena, OP_TURN_END, loop->next);
}

static void overlap_loop(Overlapper *overlapper, const Statements *body) {
    Statements products = {0};
    const Statement *first = NULL, *last = NULL;
    bool all_accumulate = true;
    for (const Statement *statement = body->items; statement < body->items + body->count; statement++) {
        if (statement->op->regions.count && holds_op(statement->op, OP_DOT))
            return;
        if (!is_product(statement))
            continue;
        VEC_PUSH(overlapper->arena, &products, *statement);
        all_accumulate &= only_accumulates(overlapper->arena, body, statement);
        first = first ? first : statement;
        last = statement;
    }
    if (last && all_accumulate) {
        Builder inside = ir_builder_before(overlapper->arena, last->op->next);
        build_wait(&inside, products.count, NULL, 0);
        finish_late(overlapper, body, &inside, products.items, products.count);
    } else if (first != last) {
        overlap_ends(overlapper, body, first, last);
    }
}

// After the last statement that reads the ring, and after any wait for that.
static void free_after_use(Overlapper *overlapper, const Statements *body, int take) {
    Value *ring = ir_operand(body->items[take].op, 0);
    int last = take;
    for (int at = take + 1; at < body->count && !takes(&body->items[at], ring); at++)
        last = has_ref(&body->items[at].refs, ring) ? at : last;
    Builder builder = ir_builder_before(overlapper->arena, body->items[last + 1].op);
    IR_BUILD(&builder, OP_RING_FREE, NULL, ring, ir_build_constant(&builder, DTYPE_BOOL, (Scalar){1}));
}

// Statements are listed before anything is added between them.
static void visit_region(Overlapper *overlapper, const Region *region) {
    Statements body = statements_of(overlapper->arena, region);
    for (int i = 0; i < body.count; i++)
        for (int j = 0; j < body.items[i].op->regions.count; j++)
            visit_region(overlapper, body.items[i].op->regions.items[j]);
    if (region->parent->opcode == OP_FOR && region->parent->as.step > 0)
        overlap_loop(overlapper, &body);
    for (int i = 0; i < body.count; i++)
        if (body.items[i].op->opcode == OP_RING_TAKE &&
            !map_get(&overlapper->freed, ir_operand(body.items[i].op, 0)))
            free_after_use(overlapper, &body, i);
}

static void overlap_products(Arena *arena, Func *func, const CudaOptions *options) {
    (void)options;
    Overlapper overlapper = {.arena = arena, .grid = hopper_grid_of(func)};
    if (overlapper.grid && !holds_op(overlapper.grid, OP_RING_FREE))
        visit_region(&overlapper, ir_grid_body(overlapper.grid));
}

static void run(Module *module, const PassOptions *options) {
    lower_for_gpu(module, options, overlap_products);
}

const Pass PASS_OVERLAP_PRODUCTS = {
    "overlap-products", "on Hopper, let a loop's products run on into its next pass, and free their operands",
    false, run};
