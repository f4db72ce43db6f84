// Lines of text whose cells are padded to line up with those above and below.
#ifndef FRONT_TOOLS_TABLE_H
#define FRONT_TOOLS_TABLE_H

#include "support/text.h"
#include "support/vec.h"

typedef struct TableRow {
    int indent;
    VEC(Text) cells;     // none for a blank line
    const char *comment; // that ends the line, or NULL
} TableRow;

// Of a row as it stands, without padding or comment.
int table_row_width(const TableRow *row);
// A cell is padded to the widest in its run of rows that have a later cell. Comments line up likewise.
void table_print(Text *out, TableRow *rows, int count, const char *newline);

#endif
