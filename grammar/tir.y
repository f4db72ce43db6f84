/* The grammar of textual IR. Actions only build the nodes of ir/parse_tree.h. */
%require "3.6"
%define api.pure full
%define api.prefix {tir_syntax_}
%define api.token.prefix {TIR_TOKEN_}
%define api.value.type {TirNode *}
%define api.location.type {Span}
%define parse.error custom
%locations
%param {void *scanner}
%parse-param {TirReader *reader}
%expect 0

%code requires {
#include "ir/text/parse_tree.h"
}

%code {
int tir_syntax_lex(TirNode **value, Span *span, void *scanner);

static void tir_syntax_error(const Span *span, void *scanner, TirReader *reader, const char *message) {
    diag_error(&reader->context->diagnostics, *span, "syntax", "%s", message);
}

#define YYMAXDEPTH (16 * TIR_DEEPEST)
#define YYLLOC_DEFAULT(span, rule, count) \
    ((span) = (Span){reader->file, (count) ? YYRHSLOC(rule, 1).begin : YYRHSLOC(rule, 0).end, YYRHSLOC(rule, count).end})

#define NODE(KIND, ...) tir_node(reader, (TirNode){.kind = TIR_##KIND, .span = yyloc, .parts = {__VA_ARGS__}})
#define EMPTY NODE(LIST, NULL)
#define APPEND(list, item) tir_append(reader, list, item)
#define BINARY(KIND, left, right) tir_node(reader, (TirNode){.kind = TIR_BINARY, .span = yyloc, .size = SIZE_##KIND, .parts = {left, right}})
}

%token WORD "a word" SYMBOL "a name" VALUE "a value" NUMBER "a number" STRING "a string" ANNOTATION "an annotation"
%token IF "'if'" ELSE "'else'" FOR "'for'" WHILE "'while'" DO "'do'" CARRY "'carry'" GRID "'grid'"
%token YYEOF 0 "the file's end"
%token DOTS "'..'" NEWLINE "the line's end"

%left '+' '-'
%left '*' '/' '%'

%%

file: blank version stage declarations { reader->stage = $3; reader->tree = $4; }
blank: %empty { $$ = NULL; } | blank NEWLINE
version: WORD NUMBER { if (!tir_accept_version(reader, $1, $2)) YYABORT; }
stage: %empty { $$ = NULL; } | WORD

declarations
    : %empty                           { $$ = EMPTY; }
    | declarations NEWLINE
    | declarations NEWLINE declaration { $$ = APPEND($1, $3); }

declaration
    : WORD symbol ':' type '=' term                { $$ = NODE(GLOBAL, $1, $2, $4, $6); }
    | WORD WORD symbol shape '(' bindings ')' block { $$ = NODE(FUNC, $1, $2, $3, $4, $6, $8); }

symbol: WORD | SYMBOL

bindings: %empty { $$ = EMPTY; } | some_bindings | some_bindings ','
some_bindings: binding { $$ = APPEND(EMPTY, $1); } | some_bindings ',' binding { $$ = APPEND($1, $3); }
binding: plain_binding | annotation plain_binding { $$ = $2; $$->parts[5] = $1; }
plain_binding
    : WORD definition                            { $$ = NODE(BINDING, $1, $2); }
    | WORD definition '=' term                   { $$ = NODE(BINDING, $1, $2, $4); }
    | WORD definition '=' term annotation        { $$ = NODE(BINDING, $1, $2, $4, $5); }
    | WORD definition '=' term annotation block  { $$ = NODE(BINDING, $1, $2, $4, $5, $6); }

definitions: definition { $$ = APPEND(EMPTY, $1); } | definitions ',' definition { $$ = APPEND($1, $3); }
definition: VALUE { $$ = NODE(DEFINITION, $1); } | VALUE ':' type { $$ = NODE(DEFINITION, $1, $3); }

type
    : WORD shape annotations     { $$ = NODE(TYPE, $1, $2, $3); }
    | '&' WORD shape annotations { $$ = NODE(REF_TYPE, $2, $3, $4); }
shape: %empty { $$ = EMPTY; } | '[' items ']' { $$ = $2; }
annotations: %empty { $$ = EMPTY; } | annotations annotation { $$ = APPEND($1, $2); }
annotation: ANNOTATION { $$ = NODE(APPLY, $1, EMPTY); } | ANNOTATION '(' items ')' { $$ = NODE(APPLY, $1, $3); }

block: '{' lines '}' { $$ = $2; } | '{' lines statement '}' { $$ = APPEND($2, $3); }
lines: %empty { $$ = EMPTY; } | lines NEWLINE | lines statement NEWLINE { $$ = APPEND($1, $2); }
statement: operation { $$ = NODE(STATEMENT, EMPTY, $1); } | definitions '=' operation { $$ = NODE(STATEMENT, $1, $3); }

operation
    : WORD items                                     { $$ = NODE(PLAIN, $1, $2); }
    | WORD block                                     { $$ = NODE(PLAIN, $1, EMPTY, $2); }
    | IF term block                                  { $$ = NODE(IF, $2, $3, EMPTY); }
    | IF term block ELSE block                       { $$ = NODE(IF, $2, $3, $5); }
    | FOR VALUE WORD term DOTS term step carry block { $$ = NODE(FOR, $2, $3, $4, $6, $7, $8, $9); }
    | WHILE carry block DO carry block               { $$ = NODE(WHILE, $2, $3, $5, $6); }
    | GRID '[' axes ']' '(' bindings ')' annotations block { $$ = NODE(GRID, $1, $3, $6, $9, $8); }

step: %empty { $$ = NULL; } | WORD term { $$ = NODE(NAMED, $1, $2); }
carry: %empty { $$ = EMPTY; } | CARRY '(' carried ')' { $$ = $3; }
carried: one_carried { $$ = APPEND(EMPTY, $1); } | carried ',' one_carried { $$ = APPEND($1, $3); }
one_carried: definition { $$ = NODE(CARRIED, $1); } | definition '=' term { $$ = NODE(CARRIED, $1, $3); }
axes: %empty { $$ = EMPTY; } | some_axes
some_axes: axis { $$ = APPEND(EMPTY, $1); } | some_axes ',' axis { $$ = APPEND($1, $3); }
axis: VALUE ':' term { $$ = NODE(AXIS, $1, $3); } | WORD VALUE ':' term { $$ = NODE(AXIS, $2, $4, $1); }

items: %empty { $$ = EMPTY; } | some_items
some_items: item { $$ = APPEND(EMPTY, $1); } | some_items ',' item { $$ = APPEND($1, $3); }
item
    : term
    | WORD '=' term          { $$ = NODE(NAMED, $1, $3); }
    | ':'                    { $$ = NODE(RANGE, NULL); }
    | term ':' term          { $$ = NODE(RANGE, $1, $3); }
    | term ':' term ':' term { $$ = NODE(RANGE, $1, $3, $5); }

term
    : VALUE | NUMBER | STRING | symbol
    | '-' NUMBER           { $$ = tir_negate(reader, $2, @$); }
    | symbol '(' items ')' { $$ = NODE(APPLY, $1, $3); }
    | VALUE '[' items ']'  { $$ = NODE(INDEX, $1, $3); }
    | '[' items ']'        { $$ = $2; $$->span = @$; }
    | '(' term ')'         { $$ = $2; }
    | term '+' term        { $$ = BINARY(ADD, $1, $3); }
    | term '-' term        { $$ = BINARY(SUB, $1, $3); }
    | term '*' term        { $$ = BINARY(MUL, $1, $3); }
    | term '/' term        { $$ = BINARY(DIV, $1, $3); }
    | term '%' term        { $$ = BINARY(MOD, $1, $3); }

%%

static int yyreport_syntax_error(const yypcontext_t *context, void *scanner, TirReader *reader) {
    enum { MOST_LISTED = 4 };
    yysymbol_kind_t kinds[MOST_LISTED];
    const char *expected[MOST_LISTED];
    int count = yypcontext_expected_tokens(context, kinds, MOST_LISTED);
    for (int i = 0; i < count; i++)
        expected[i] = yysymbol_name(kinds[i]);
    tir_refuse_token(reader, *yypcontext_location(context), yysymbol_name(yypcontext_token(context)), count, expected);
    return 0;
}
