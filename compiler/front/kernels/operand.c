// The types and annotations of operands and scratch.
#include "front/kernels/grid.h"

void operand_unknown_annotation(Lower *lower, const Node *annotation, const char *allowed) {
    diag_help(
        lower_error(lower, annotation->span, "syntax", "this @%s means nothing here", annotation->name->text),
        "%s", allowed);
}

static Tiling read_tiling(Lower *lower, const Node *annotation) {
    static const FormalParameter PARAMETERS[] = {{.name = "sublanes"}, {.name = "lanes"}};
    const Node **arguments = call_match(lower, annotation, "@tiling", 2, PARAMETERS);
    int64_t sizes[2];
    for (int i = 0; i < 2; i++)
        if (!arguments ||
            !term_to_extent(lower, lower_static(lower, arguments[i]), "a tiling's size", 1, &sizes[i]))
            return (Tiling){0};
    return (Tiling){(int)sizes[0], (int)sizes[1]};
}

static Space space_named(const Node *annotation) {
    for (Space space = SPACE_HBM; space <= SPACE_SMEM && !annotation->list; space++)
        if (node_is_named(annotation, space_name(space)))
            return space;
    return SPACE_UNKNOWN;
}

Placement operand_placement(Lower *lower, const Node *operand, bool is_of_entry) {
    Placement placement = {0};
    for (int i = 0; i < node_count(operand->annotations); i++) {
        const Node *annotation = node_item(operand->annotations, i);
        Space space = space_named(annotation);
        if (space && placement.space)
            lower_error(lower, annotation->span, "memory-space", "'%s' is already in %s", operand->name->text,
                        space_name(placement.space));
        else if (space)
            placement.space = space;
        else if (node_is_named(annotation, "pinned") && !annotation->list)
            placement.is_pinned = true;
        else if (node_is_named(annotation, "strided") && !annotation->list && !placement.strided)
            placement.strided = annotation;
        else if (node_is_named(annotation, "tiling") && !placement.tiling.lanes)
            placement.tiling = read_tiling(lower, annotation);
        else if (node_is_named(annotation, "block") && !placement.block)
            placement.block = annotation;
        else if (node_is_named(annotation, "barrier") && !annotation->list && !placement.barrier)
            placement.barrier = annotation;
        else
            operand_unknown_annotation(
                lower, annotation,
                "a ref takes @block(...), @hbm, @vmem, @smem, @tiling(...), @strided and @pinned, once each");
    }
    if (placement.strided && (!is_of_entry || operand->tag == ROLE_SCALAR || operand->tag == ROLE_SCRATCH)) {
        operand_unknown_annotation(
            lower, placement.strided,
            "only an in, out or inout of a named kernel or program has a caller to give strides");
        placement.strided = NULL;
    }
    if (placement.barrier &&
        (!is_of_entry || operand->tag != ROLE_SCRATCH || lower->place == PLACE_PROGRAM)) {
        operand_unknown_annotation(lower, placement.barrier, BARRIER_RULE);
        placement.barrier = NULL;
    }
    return placement;
}

static const Size *extent_of(Lower *lower, Term term, const char *what) {
    int64_t extent;
    if (term.kind == TERM_VALUE && term.size)
        return term.size;
    if (term_is_scalar(term) && term.traits.origin == ORIGIN_RUN_TIME) {
        diag_help(lower_error(lower, term.span, "shape", "%s may depend only on params and dims", what),
                  "declare a size that is known at run time with dim");
        return NULL;
    }
    if (term.traits.is_too_long) {
        lower_error(lower, term.span, "limit", "%s has more than %d terms", what, LIMIT_SIZE_TERMS);
        return NULL;
    }
    return term_to_extent(lower, term, what, 0, &extent) ? size_constant(lower->arena, extent) : NULL;
}

const Size *operand_extent(Lower *lower, const Node *node, const char *what) {
    Checkpoint checkpoint = lower_checkpoint(lower->unit);
    int dim_reads = lower->dim_reads;
    const Size *size = extent_of(lower, lower_static(lower, node), what);
    if (size || !lower->is_signature || lower->dim_reads == dim_reads || !lower->used_dims.count)
        return size;
    // It may be known once the dims are. Until then it stands as an expression from which none is inferred.
    lower_take_back(lower->unit, checkpoint);
    const Size *dim = size_dim(lower->arena, lower->used_dims.items[0]->node->name->text);
    return size_binary(lower->arena, SIZE_MAXIMUM, dim, dim);
}

static bool read_extents(Lower *lower, const Node *list, const char *name, Type *type) {
    const char *what = arena_format(lower->arena, "an extent of '%s'", name);
    if (node_count(list) > LIMIT_RANK)
        return LOWER_REFUSE(lower, list->span, "limit", "'%s' has more than %d axes", name, LIMIT_RANK);
    bool is_sound = true;
    int64_t bytes = dtype_size(type->dtype);
    for (; type->rank < node_count(list); type->rank++) {
        const Size *size = operand_extent(lower, node_item(list, type->rank), what);
        is_sound &= size != NULL;
        if (size)
            type_set_extent(type, type->rank, size);
        if (size && size->value && __builtin_mul_overflow(bytes, size->value, &bytes))
            return LOWER_REFUSE(lower, list->span, "shape", "the size of '%s' overflows 64 bits", name);
    }
    return is_sound;
}

const Type *operand_type(Lower *lower, const Node *node, const char *name) {
    bool has_shape = node->kind == NODE_INDEX;
    Term element = lower_static(lower, has_shape ? node->left : node);
    if (element.kind != TERM_DTYPE) {
        if (!term_failed(element))
            lower_error(lower, element.span, "type", "expected a type such as f32[8, 128], found %s",
                        term_describe(lower, element));
        return NULL;
    }
    Type type = {.is_ref = true, .dtype = element.type->dtype};
    return read_extents(lower, has_shape ? node->list : NULL, name, &type) ? type_keep(lower->arena, &type)
                                                                           : NULL;
}

const Type *operand_place(Lower *lower, const Type *type, Space space, Tiling tiling) {
    Type placed = *type;
    placed.is_ref = true;
    placed.space = dtype_is_semaphore(type->dtype) ? SPACE_SEMAPHORE : space;
    placed.tiling = tiling;
    return type_keep(lower->arena, &placed);
}

const Type *operand_scratch_type(Lower *lower, const Node *node, Placement placement, bool is_in_program) {
    const char *name = node->name->text;
    if (!node->type)
        return lower_error(lower, node->span, "syntax", "scratch takes a type, as in scratch %s: f32[8, 128]",
                           name),
               NULL;
    const Type *type = operand_type(lower, node->type, name);
    if (!type || !view_check_packing(lower, type, node->type->span, arena_format(lower->arena, "'%s'", name)))
        return NULL;
    bool is_semaphore = dtype_is_semaphore(type->dtype);
    const char *what = arena_format(lower->arena, "the shape of the scratch '%s'", name);
    if (placement.block)
        lower_error(lower, placement.block->span, "index-map", "scratch takes no @block");
    else if (is_semaphore && (placement.space || placement.tiling.lanes))
        lower_error(lower, node->annotations->span, "memory-space", "a semaphore has a space of its own");
    else if (is_semaphore && is_in_program)
        diag_help(lower_error(lower, node->span, "unsupported", "a semaphore belongs to one kernel"),
                  "declare it in the kernel that uses it; in a program, copy() needs none");
    else if (!is_in_program && !(is_semaphore || lower->place == PLACE_CONSTANT
                                     ? lower_need_static
                                     : lower_allow_extents)(lower, type, node->type->span, what))
        return NULL;
    else if (!is_in_program && type_fixed_count(type) > LIMIT_TILE_ELEMENTS)
        lower_error(lower, node->type->span, "limit", "the scratch '%s' has more than %d elements", name,
                    LIMIT_TILE_ELEMENTS);
    else
        return operand_place(lower, type, placement.space, placement.tiling);
    return NULL;
}

Term operand_scratch(Lower *lower, const Node *node, Placement placement, bool is_in_program) {
    const Type *type = operand_scratch_type(lower, node, placement, is_in_program);
    if (!type || !lower_count_op(lower))
        return TERM_FAILED;
    Op *op = ir_build_scratch(&lower->builder, type, NULL)->op;
    op->span = node->span;
    op->as.pinned = placement.is_pinned;
    return view_of_scratch(lower, node->name, ir_result(op), placement.is_pinned);
}
