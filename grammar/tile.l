/* The tokens of the tile language. */
%option reentrant bison-bridge bison-locations prefix="tile_syntax_" extra-type="Parser *"
%option noyywrap nounput noinput nodefault never-interactive 8bit warn

%{
#include "tile.tab.h"

#define YYSTYPE TILE_SYNTAX_STYPE
#define YYLTYPE TILE_SYNTAX_LTYPE
#define YY_USER_ACTION *yylloc = parser_advance(yyextra, yyleng);
#define TOKEN(kind) return parser_accept_token(yyextra, *yylloc), (kind)
#define LITERAL(kind, read) TOKEN((*yylval = read(yyextra, *yylloc)) ? (kind) : TOKEN_TILE_SYNTAX_error)
#define REFUSE(message, help) diag_help(parser_error(yyextra, *yylloc, message), help)
%}

DIGITS   [0-9][0-9_]*
EXPONENT [eE][+-]?{DIGITS}
SUFFIX   [A-Za-z0-9_]*

%%
%{
    if (yyextra->stopped)
        return TOKEN_YYEOF;
%}

[ \t\r\n\f\v]+                      ;
"//"[^\r\n]*                        ;
"/*"([^*]|"*"+[^*/])*"*"+"/"        ;
"/*"([^*]|"*"+[^*/])*"*"*           { REFUSE("this comment never ends", "close it with */"); yyextra->stopped = true; }
"#"[^\r\n]*                         REFUSE("'#' does not start a comment", "write // for a comment");

"param"                             TOKEN(TOKEN_PARAM);
"dim"                               TOKEN(TOKEN_DIM);
"const"                             TOKEN(TOKEN_CONST);
"import"                            TOKEN(TOKEN_IMPORT);
"fn"                                TOKEN(TOKEN_FN);
"kernel"                            TOKEN(TOKEN_KERNEL);
"program"                           TOKEN(TOKEN_PROGRAM);
"pipeline"                          TOKEN(TOKEN_PIPELINE);
"scalar"                            TOKEN(TOKEN_SCALAR);
"in"                                TOKEN(TOKEN_IN);
"inout"                             TOKEN(TOKEN_INOUT);
"out"                               TOKEN(TOKEN_OUT);
"scratch"                           TOKEN(TOKEN_SCRATCH);
"ref"                               TOKEN(TOKEN_REF);
"let"                               TOKEN(TOKEN_LET);
"var"                               TOKEN(TOKEN_VAR);
"if"                                TOKEN(TOKEN_IF);
"else"                              TOKEN(TOKEN_ELSE);
"for"                               TOKEN(TOKEN_FOR);
"while"                             TOKEN(TOKEN_WHILE);
"return"                            TOKEN(TOKEN_RETURN);
"parallel"                          TOKEN(TOKEN_PARALLEL);
"true"                              TOKEN(TOKEN_TRUE);
"false"                             TOKEN(TOKEN_FALSE);
"None"                              TOKEN(TOKEN_NONE);
[A-Za-z_][A-Za-z0-9_]*              LITERAL(TOKEN_NAME, parser_name);

    /* A number takes the letters after it along, so that 1.0f is one mistake. In 0x1e-5 the - is a minus. */
{DIGITS}/".."                       LITERAL(TOKEN_NUMBER, parser_number);
({DIGITS}("."{DIGITS}?)?|"."{DIGITS}){EXPONENT}?{SUFFIX} LITERAL(TOKEN_NUMBER, parser_number);
\"([^"\\\r\n]|\\[^\r\n])*\"         LITERAL(TOKEN_STRING, parser_string);
\"([^"\\\r\n]|\\[^\r\n])*           { REFUSE("this string does not end on its line", "close it with \""); TOKEN(TOKEN_TILE_SYNTAX_error); }

"..."                               TOKEN(TOKEN_ELLIPSIS);
".."                                TOKEN(TOKEN_RANGE);
"<<"                                TOKEN(TOKEN_SHL);
">>"                                TOKEN(TOKEN_SHR);
"<="                                TOKEN(TOKEN_LE);
">="                                TOKEN(TOKEN_GE);
"=="                                TOKEN(TOKEN_EQ);
"!="                                TOKEN(TOKEN_NE);
"&&"                                TOKEN(TOKEN_AND);
"||"                                TOKEN(TOKEN_OR);
"+="                                TOKEN(TOKEN_ADD_TO);
"-="                                TOKEN(TOKEN_SUB_TO);
"*="                                TOKEN(TOKEN_MUL_TO);
"/="                                TOKEN(TOKEN_DIV_TO);
"%="                                TOKEN(TOKEN_MOD_TO);
"&="                                TOKEN(TOKEN_AND_TO);
"|="                                TOKEN(TOKEN_OR_TO);
"^="                                TOKEN(TOKEN_XOR_TO);
"<<="                               TOKEN(TOKEN_SHL_TO);
">>="                               TOKEN(TOKEN_SHR_TO);
[(\[{]                              { parser_bracket(yyextra, *yylloc, 1); TOKEN(yytext[0]); }
[)\]}]                              { parser_bracket(yyextra, *yylloc, -1); TOKEN(yytext[0]); }
[-+*/%&|^~!<>=,;:@]                 TOKEN(yytext[0]);

    /* Other languages' punctuation, which the parser explains. */
"**"|"++"|"->"|[.?']                TOKEN(TOKEN_FOREIGN);
[\xC0-\xFF][\x80-\xBF]*|.           if (!parser_stray_character(yyextra, *yylloc) || yyextra->stopped) TOKEN(TOKEN_TILE_SYNTAX_error);

<<EOF>>                             { *yylloc = parser_advance(yyextra, 0); TOKEN(TOKEN_YYEOF); }

%%

void parser_run(Parser *parser) {
    yyscan_t scanner;
    if (yylex_init_extra(parser, &scanner) != 0) {
        parser_error(parser, (Span){.file = parser->file}, "there is no memory to read this file");
        return;
    }
    yy_scan_bytes(parser->file->text, (int)parser->file->length, scanner);
    tile_syntax_parse(scanner, parser);
    yylex_destroy(scanner);
}
