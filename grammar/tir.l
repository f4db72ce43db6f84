/* The tokens of textual IR. A line's end is one, unless the innermost bracket is ( or [. */
%option reentrant bison-bridge bison-locations prefix="tir_syntax_" extra-type="TirReader *"
%option noyywrap nounput noinput nodefault never-interactive 8bit warn

%{
#include "support/encoding.h"
#include "tir.tab.h"

#define YYSTYPE TIR_SYNTAX_STYPE
#define YYLTYPE TIR_SYNTAX_LTYPE
#define YY_USER_ACTION *yylloc = tir_advance(yyextra, yyleng);
#define LEAF(KIND) return *yylval = tir_leaf(yyextra, TIR_##KIND, *yylloc), TIR_TOKEN_##KIND
%}

WORD   [A-Za-z_][A-Za-z0-9_]*
STRING \"([^"\\\n\0]|\\["\\]|\\x[0-9a-f]{2})*\"

%%

[ \t]+|"//"[^\r\n]*                           ;
\r\n?|\n                                      if (tir_ends_line(yyextra)) return TIR_TOKEN_NEWLINE;
"if"                                          return TIR_TOKEN_IF;
"else"                                        return TIR_TOKEN_ELSE;
"for"                                         return TIR_TOKEN_FOR;
"while"                                       return TIR_TOKEN_WHILE;
"do"                                          return TIR_TOKEN_DO;
"carry"                                       return TIR_TOKEN_CARRY;
"grid"|"mesh"|"sparse_mesh"|"subcore_mesh"|"mixed_mesh" LEAF(GRID);
[0-9]+("."[0-9]+)?([eE][+-]?[0-9]+)?|"inf"    LEAF(NUMBER);
{WORD}                                        LEAF(WORD);
"$"({WORD}|{STRING})                          LEAF(SYMBOL);
"%"([0-9]+|({WORD}|{STRING})("."[0-9]+)?)     LEAF(VALUE);
"@"{WORD}                                     LEAF(ANNOTATION);
{STRING}                                      LEAF(STRING);
".."                                          return TIR_TOKEN_DOTS;
[(\[{]                                        return tir_open(yyextra, *yylloc) ? yytext[0] : TIR_TOKEN_TIR_SYNTAX_error;
[)\]}]                                        return tir_close(yyextra), yytext[0];
[-+*/%&:,=]                                   return yytext[0];
[\xC0-\xFF][\x80-\xBF]*|.                     return encoding_report_stray(&yyextra->context->diagnostics, *yylloc), TIR_TOKEN_TIR_SYNTAX_error;
<<EOF>>                                       return *yylloc = tir_advance(yyextra, 0), TIR_TOKEN_YYEOF;
