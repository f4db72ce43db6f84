// Lines cells up, as elastic tab stops do.
#include "front/tools/table.h"

#include "support/integer.h"

#include <stdbool.h>

// The columns that UTF-8 text takes, counting one for each character.
static int text_width(const Text *text) {
    int width = 0;
    for (size_t i = 0; i < text->length; i++)
        width = text->data[i] == '\n' ? 0 : width + (((unsigned char)text->data[i] & 0xC0) != 0x80);
    return width;
}

int table_row_width(const TableRow *row) {
    int width = row->indent;
    for (int i = 0; i < row->cells.count; i++)
        width += (i > 0) + text_width(&row->cells.items[i]);
    return width;
}

// Column -1 is the whole row, ahead of its comment.
static bool is_padded(const TableRow *row, int column) {
    return column < 0 ? row->comment && row->cells.count : column + 1 < row->cells.count;
}

static int width_of(const TableRow *row, int column) {
    return column < 0 ? table_row_width(row) : text_width(&row->cells.items[column]);
}

// Returns whether any row has this column to pad.
static bool pad_column(TableRow *rows, int count, int column) {
    bool has_any = false;
    for (int first = 0, end; first < count; first = end + (end == first)) {
        int64_t widest = 0;
        for (end = first;
             end < count && is_padded(&rows[end], column) && rows[end].indent == rows[first].indent; end++)
            widest = greatest(widest, width_of(&rows[end], column));
        for (TableRow *row = rows + first; row < rows + end; row++) {
            Text *cell = &row->cells.items[column < 0 ? row->cells.count - 1 : column];
            text_format(cell, "%*s", (int)widest - width_of(row, column), "");
        }
        has_any |= end > first;
    }
    return has_any;
}

void table_print(Text *out, TableRow *rows, int count, const char *newline) {
    for (int column = 0; pad_column(rows, count, column);)
        column++;
    pad_column(rows, count, -1);
    for (const TableRow *row = rows; row < rows + count; row++) {
        text_format(out, "%*s", row->cells.count || row->comment ? row->indent : 0, "");
        for (int i = 0; i < row->cells.count; i++)
            text_format(out, "%s%s", i ? " " : "", text_string(&row->cells.items[i]));
        text_format(out, "%s%s%s", row->comment && row->cells.count ? " " : "",
                    row->comment ? row->comment : "", newline);
    }
}
