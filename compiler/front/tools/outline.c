// Types come from the compilation itself, which notes each expression's. Scopes come from the syntax tree
// alone, so they work in a fn that nothing calls and in a source that is half typed.
#include "front/tools/outline.h"

#include "front/builtins/builtin.h"
#include "io/print.h"

#include <ctype.h>

// An unrolled loop or a fn meets one node many times. Only the first few are looked at, and fewer are shown.
enum { MOST_VISITS = 32, MOST_DESCRIPTIONS = 4 };

typedef struct Meaning {
    Span span;
    int visits;
    VEC(const char *) descriptions;
} Meaning;

static const char *describe(Lower *lower, Term term) {
    if (term_is_known(term)) {
        Dtype dtype = term.type->dtype;
        const char *type = !term.traits.is_weak || dtype == DTYPE_BOOL ? dtype_name(dtype)
                           : dtype_is_float(dtype)                     ? "float"
                                                                       : "integer";
        return arena_format(lower->arena, "%s = %s", type,
                            dtype == DTYPE_BOOL ? term.constant.i ? "true" : "false"
                                                : io_scalar_text(dtype, term.constant).text);
    }
    if (term.kind == TERM_VALUE || term.kind == TERM_REF)
        return arena_format(lower->arena, "%s%s", term.kind == TERM_REF ? "ref " : "",
                            type_describe(lower->arena, term.type));
    return term_describe(lower, term);
}

void lower_note_meaning(Lower *lower, const Node *node, Term term) {
    Outline *outline = lower->unit->outline;
    if (!outline || node->span.file != outline->syntax->file || term_failed(term) ||
        term.kind == TERM_FUNCTION || term.kind == TERM_BUILTIN || lower->is_signature)
        return;
    Meaning *meaning = map_get(&outline->by_node, node);
    if (!meaning) {
        meaning = ARENA_NEW(lower->arena, Meaning);
        meaning->span = node->span;
        map_put(lower->arena, &outline->by_node, node, meaning);
        VEC_PUSH(lower->arena, &outline->meanings, meaning);
    }
    if (meaning->visits++ >= MOST_VISITS || meaning->descriptions.count == MOST_DESCRIPTIONS)
        return;
    const char *description = context_name(lower->unit->context, describe(lower, term));
    for (int i = 0; i < meaning->descriptions.count; i++)
        if (meaning->descriptions.items[i] == description)
            return;
    VEC_PUSH(lower->arena, &meaning->descriptions, description);
}

static bool covers(Span span, uint32_t offset) {
    return span.begin <= offset && offset <= span.end;
}

const char *outline_describe(Context *context, const Outline *outline, uint32_t offset, Span *span) {
    const Meaning *best = NULL;
    for (int i = 0; i < outline->meanings.count; i++) {
        const Meaning *meaning = outline->meanings.items[i];
        if (covers(meaning->span, offset) && offset < meaning->span.end &&
            (!best || meaning->span.end - meaning->span.begin < best->span.end - best->span.begin))
            best = meaning;
    }
    if (!best)
        return NULL;
    Text text = {.arena = context->arena};
    for (int i = 0; i < best->descriptions.count; i++)
        text_format(&text, "%s%s", i ? "\n" : "", best->descriptions.items[i]);
    *span = best->span;
    return text_string(&text);
}

// ---- Scopes

// The whole ones, then the damaged ones, then NULL.
static const Node *declaration_at(const Outline *outline, int index) {
    const Syntax *syntax = outline->syntax;
    if (!syntax || index >= syntax->declarations.count + syntax->damaged.count)
        return NULL;
    return index < syntax->declarations.count ? syntax->declarations.items[index]
                                              : syntax->damaged.items[index - syntax->declarations.count];
}

typedef struct PlaceSearch {
    Context *context;
    const Outline *outline;
    uint32_t offset;
    OutlineNames names; // the outermost first
} PlaceSearch;

static void add_name(PlaceSearch *search, const Node *name, NameKind kind, const char *detail) {
    const Meaning *meaning = map_get(&search->outline->by_node, name);
    detail = !detail && meaning ? meaning->descriptions.items[0] : detail;
    VEC_PUSH(search->context->arena, &search->names, (OutlineName){name->text, kind, name->span, detail});
}

// A statement's names are in scope after it, and where they are declared.
static void add_statement_names(PlaceSearch *search, const Node *statement) {
    bool is_list = statement->kind == NODE_LET || statement->kind == NODE_VAR;
    int count = is_list ? node_count(statement->list)
                        : statement->kind == NODE_REF || statement->kind == NODE_SCRATCH;
    for (int i = 0; i < count; i++) {
        const Node *name = is_list ? node_item(statement->list, i) : statement->name;
        if (statement->span.end <= search->offset || covers(name->span, search->offset))
            add_name(search, name, NAME_VALUE, NULL);
    }
}

// In `in x = x`, the second is the x outside.
static void add_parameters(PlaceSearch *search, const Node *node) {
    for (int i = 0; i < node_count(node->list); i++)
        if (node_item(node->list, i)->value && covers(node_item(node->list, i)->value->span, search->offset))
            return;
    for (int i = 0; i < node_count(node->list); i++)
        add_name(search, node_item(node->list, i)->name, NAME_OPERAND, NULL);
    for (int i = 0; i < node_count(node->annotations); i++) {
        const Node *settings = node_item(node->annotations, i)->list;
        for (int j = 0; j < node_count(settings); j++)
            if (node_item(settings, j)->kind == NODE_AXIS)
                add_name(search, node_item(settings, j)->name, NAME_VALUE, NULL);
    }
}

static void add_locals(PlaceSearch *search, const Node *node) {
    if (!node || (node->kind != NODE_GROUP && !covers(node->span, search->offset)))
        return;
    if (node->kind == NODE_FN || node->kind == NODE_KERNEL || node->kind == NODE_PROGRAM ||
        node->kind == NODE_PIPELINE)
        add_parameters(search, node);
    if (node->kind == NODE_FOR &&
        (covers(node->body->span, search->offset) || covers(node->name->span, search->offset)))
        add_name(search, node->name, NAME_VALUE, NULL);
    for (int i = 0; i < node->items.count; i++) {
        if (node->kind == NODE_BLOCK)
            add_statement_names(search, node_item(node, i));
        add_locals(search, node_item(node, i));
    }
    for (int i = 0; i < NODE_CHILDREN; i++)
        add_locals(search, node->children[i]);
}

// Its text up to its body, and of a long constant only the start.
static const char *head_of(Arena *arena, const Node *node) {
    enum { LONGEST_VALUE = 100 };
    const char *text = node->span.file->text + node->span.begin;
    int length = (int)((node->body ? node->body->span.begin : node->span.end) - node->span.begin);
    bool is_cut = !node->body && length > LONGEST_VALUE;
    for (length = is_cut ? LONGEST_VALUE : length;
         isspace((unsigned char)text[length - 1]) || (text[length] & 0xC0) == 0x80;)
        length--;
    const char *keyword = node->kind == NODE_PARAM   ? "param "
                          : node->kind == NODE_DIM   ? "dim "
                          : node->kind == NODE_CONST ? "const "
                                                     : "";
    return arena_format(arena, "%s%.*s%s", keyword, length, text, is_cut ? " ..." : "");
}

static const char *signature_of(Arena *arena, const Builtin *builtin) {
    Text text = {.arena = arena};
    text_format(&text, "%s(", builtin->name);
    for (int i = 0; i < BUILTIN_PARAMETERS && builtin->parameters[i].name; i++) {
        const BuiltinParameter *parameter = &builtin->parameters[i];
        text_format(&text, "%s%s%s", i ? ", " : "", parameter->name,
                    parameter->passing == PASS_VARIADIC ? "..."
                    : parameter->is_optional            ? "?"
                                                        : "");
    }
    text_add(&text, ")");
    return text_string(&text);
}

static void add_own_name(PlaceSearch *search, const char *text, size_t length, NameKind kind,
                         const char *detail) {
    Context *context = search->context;
    VEC_PUSH(context->arena, &search->names,
             (OutlineName){names_intern(context->arena, &context->names, text, length), kind, {0}, detail});
}

static void add_own_names(PlaceSearch *search) {
    for (const char *at = SYNTAX_KEYWORDS " " SYNTAX_OTHER_WORDS " "; *at; at += strcspn(at, " ") + 1)
        add_own_name(search, at, strcspn(at, " "), NAME_KEYWORD, NULL);
    for (int i = 0; i < DTYPE_COUNT; i++)
        add_own_name(search, dtype_name((Dtype)i), strlen(dtype_name((Dtype)i)), NAME_TYPE, NULL);
    const Builtin *builtin = NULL;
    for (int i = 0; (builtin = builtin_at(i)); i++)
        add_own_name(search, builtin->name, strlen(builtin->name), NAME_FUNCTION,
                     signature_of(search->context->arena, builtin));
}

OutlineNames outline_names_at(Context *context, const Outline *outline, uint32_t offset) {
    PlaceSearch search = {context, outline, offset, {0}};
    add_own_names(&search);
    const Node *around = NULL;
    for (int i = 0; declaration_at(outline, i); i++) {
        const Node *node = declaration_at(outline, i);
        bool is_here = node->span.file == outline->syntax->file,
             is_entry = node->kind != NODE_FN && (node->body || node->kind == NODE_VMAP);
        around = is_here && covers(node->span, offset) ? node : around;
        // A later declaration hides no builtin, and in a kernel neither does an entry point.
        bool is_named_here = is_here && covers(node->name->span, offset);
        if (!is_named_here && builtin_find(node->name->text) &&
            (is_entry || (is_here && node->span.begin > offset)))
            continue;
        add_name(&search, node->name, node->body || is_entry ? NAME_FUNCTION : NAME_CONSTANT,
                 head_of(context->arena, node));
    }
    add_locals(&search, around);
    OutlineNames visible = {0};
    Map is_seen = {0};
    for (int i = search.names.count - 1; i >= 0; i--)
        if (!map_get(&is_seen, search.names.items[i].text)) {
            map_put(context->arena, &is_seen, search.names.items[i].text, outline);
            VEC_PUSH(context->arena, &visible, search.names.items[i]);
        }
    return visible;
}

// The names of annotations and of arguments are in no scope.
static const Node *name_written_at(const Node *node, uint32_t offset) {
    if (!node || (node->kind != NODE_GROUP && !covers(node->span, offset)))
        return NULL;
    const Node *found = node->kind == NODE_NAME ? node : NULL;
    for (int i = 0; !found && i < node->items.count; i++)
        found = name_written_at(node_item(node, i), offset);
    for (int i = 0; !found && i < NODE_CHILDREN; i++)
        if (node->children[i] != node->name || (node->kind != NODE_KEYWORD && node->kind != NODE_ANNOTATION))
            found = name_written_at(node->children[i], offset);
    return found;
}

OutlineName outline_find_name(Context *context, const Outline *outline, uint32_t offset, Span *use) {
    const Node *name = NULL;
    for (int i = 0; !name && declaration_at(outline, i); i++)
        if (declaration_at(outline, i)->span.file == outline->syntax->file)
            name = name_written_at(declaration_at(outline, i), offset);
    OutlineNames names = name ? outline_names_at(context, outline, name->span.begin) : (OutlineNames){0};
    for (int i = 0; i < names.count; i++)
        if (names.items[i].text == name->text) {
            *use = name->span;
            return names.items[i];
        }
    return (OutlineName){0};
}

const char *outline_comment_above(Context *context, const Outline *outline, Span name) {
    const char *comment = "";
    for (int i = 0; declaration_at(outline, i); i++) {
        const Node *node = declaration_at(outline, i);
        if (node->name->span.file != name.file || node->name->span.begin != name.begin)
            continue;
        for (int line = source_position(node->span).line - 2; line >= 0; line--) {
            const char *text = name.file->text + name.file->line_starts.items[line];
            if (strncmp(text, "//", 2) != 0)
                break;
            text += strspn(text, "/ ");
            comment = arena_format(context->arena, "%.*s\n%s", (int)strcspn(text, "\r\n"), text, comment);
        }
    }
    return comment;
}
