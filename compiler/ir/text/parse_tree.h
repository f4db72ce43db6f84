// The tree that grammar/tir.y builds, and the readers that turn its parts into IR.
#ifndef IR_TEXT_PARSE_TREE_H
#define IR_TEXT_PARSE_TREE_H

#include "ir/build.h"

#include <setjmp.h>

// Brackets inside one another: more than the front end's limits let it make.
enum { TIR_DEEPEST = 2 * LIMIT_DEPTH };

// Each kind's comment lists its parts; one in brackets may be NULL.
typedef enum TirKind {
    TIR_WORD,
    TIR_SYMBOL,
    TIR_VALUE,
    TIR_NUMBER,
    TIR_STRING,
    TIR_ANNOTATION,
    TIR_LIST,
    TIR_APPLY,      // name, items
    TIR_INDEX,      // value, items
    TIR_BINARY,     // left, right
    TIR_RANGE,      // [start], [stop], [step]
    TIR_NAMED,      // word, term
    TIR_TYPE,       // element type, extents, annotations
    TIR_REF_TYPE,   // the same
    TIR_DEFINITION, // value, [type]
    TIR_CARRIED,    // definition, [initial]
    TIR_AXIS,       // value, size, ["parallel"]
    TIR_BINDING,    // role, definition, [source], [@block], [index map], [@accumulate]
    TIR_STATEMENT,  // definitions, one of the next five
    TIR_PLAIN,      // word, items, block or NULL
    TIR_IF,         // condition, then, else
    TIR_FOR,        // value, "in", from, to, [step], carried, body
    TIR_WHILE,      // carried, test, carried, body
    TIR_GRID,       // kind, axes, bindings, body, annotations; also the leaf that is its kind
    TIR_GLOBAL,     // "global", name, type, contents
    TIR_FUNC,       // "entry" or "local", kind, name, dims, operands, body
} TirKind;

typedef struct TirNode {
    TirKind kind;
    SizeKind size; // of a TIR_BINARY
    Span span;
    const char *text;  // of a leaf: interned, without sigil, quotes or suffix; NULL for a numbered value
    const char *label; // of a value: all of its text
    struct TirNode *parts[7];
    VEC(struct TirNode *) items;
} TirNode;

typedef struct TirReader {
    Context *context;
    Arena *nodes;
    const SourceFile *file;
    uint32_t offset;
    char brackets[TIR_DEEPEST];
    int depth;
    TirNode *tree;
    TirNode *stage; // the word after the version, or NULL
    jmp_buf failed;
} TirReader;

// For the scanner and the grammar.
Span tir_advance(TirReader *reader, int length);
bool tir_open(TirReader *reader, Span bracket);
void tir_close(TirReader *reader);
bool tir_ends_line(const TirReader *reader);
TirNode *tir_leaf(TirReader *reader, TirKind kind, Span span);
TirNode *tir_node(TirReader *reader, TirNode node);
TirNode *tir_append(TirReader *reader, TirNode *list, TirNode *item);
TirNode *tir_negate(TirReader *reader, TirNode *number, Span span);
bool tir_accept_version(TirReader *reader, const TirNode *word, const TirNode *number);
void tir_refuse_token(TirReader *reader, Span span, const char *found, int count,
                      const char *const *expected);
// Sets the reader's tree, unless it reports an error.
void tir_read_tree(TirReader *reader);

// These report a node that is not what they read, and jump to `failed`.
_Noreturn void tir_fail(TirReader *reader, const TirNode *node, const char *format, ...) DIAG_PRINTF(3);
// The position of the word among `words`, which have spaces between.
int tir_read_choice(TirReader *reader, const TirNode *node, const char *words);
const char *tir_read_symbol(TirReader *reader, const TirNode *node);
const TirNode *tir_read_list(TirReader *reader, const TirNode *node, int fewest, int most);
int64_t tir_read_integer(TirReader *reader, const TirNode *node, int64_t least, int64_t greatest);
Scalar tir_read_number(TirReader *reader, const TirNode *node, Dtype dtype);
Scalar tir_read_constant(TirReader *reader, const TirNode *node, Dtype *dtype);
const Size *tir_read_size(TirReader *reader, const TirNode *node);
// i32 for NULL. An operand's annotations are allowed if `operand` is not NULL.
const Type *tir_read_type(TirReader *reader, const TirNode *node, Operand *operand);
Global *tir_read_global(TirReader *reader, const TirNode *node);

bool tir_is_word(const TirNode *node, const char *word);
// Whether the node is `name(...)`.
bool tir_applies(const TirNode *node, const char *name);

#endif
