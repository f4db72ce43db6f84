// Names what editors, shells and word processors put in a text file.
#include "support/encoding.h"

#include <ctype.h>

bool encoding_check(Diagnostics *diagnostics, const SourceFile *file) {
    size_t zero = strlen(file->text);
    bool is_marked = strncmp(file->text, "\xFF\xFE", 2) == 0 || strncmp(file->text, "\xFE\xFF", 2) == 0;
    if (zero == file->length && !is_marked)
        return true;
    Span span = {file, 0, 1};
    if (is_marked || (zero < 2 && zero + 2 < file->length && !file->text[zero + 2])) {
        diag_help(diag_error(diagnostics, span, "syntax", "this file is UTF-16"), "save it as UTF-8");
    } else {
        span = (Span){file, (uint32_t)zero, (uint32_t)zero + 1};
        diag_error(diagnostics, span, "syntax", "this file is not text: it holds a zero byte");
    }
    return false;
}

bool encoding_report_stray(Diagnostics *diagnostics, Span span) {
    static const struct {
        uint32_t first, last;
        const char *name, *help;
        bool is_blank;
    } KNOWN[] = {
        {0x00A0, 0x00A0, "a no-break space", "replace it with an ordinary space", true},
        {0x202F, 0x202F, "a no-break space", "replace it with an ordinary space", true},
        {0x2000, 0x200A, "a typographic space", "replace it with an ordinary space", true},
        {0x3000, 0x3000, "an ideographic space", "replace it with an ordinary space", true},
        {0x200B, 0x200F, "a zero-width character", "delete it", true},
        {0xFEFF, 0xFEFF, "a byte-order mark inside the file", "delete it", true},
        {0x2018, 0x201F, "a curly quote", "write the straight quote \"", false},
        {0x2010, 0x2015, "a typographic dash", "write -", false},
        {0x2212, 0x2212, "a typographic minus", "write -", false},
        {0x00D7, 0x00D7, "a multiplication sign", "write *", false},
        {0x2026, 0x2026, "an ellipsis character", "write three dots", false},
        {0x037E, 0x037E, "a Greek question mark", "write ;", false},
        {0xFF01, 0xFF5E, "a full-width character", "write its ASCII form", false},
        {0x0080, 0x10FFFF, "a character that is not ASCII", "only comments and strings may hold one", false},
    };
    const char *text = span.file->text + span.begin;
    uint32_t code;
    if (!source_decode(text, &code)) {
        diag_help(
            diag_error(diagnostics, span, "syntax", "the byte 0x%02X is not UTF-8", (unsigned char)*text),
            "save the file as UTF-8");
        return false;
    }
    for (int i = 0; i < COUNT_OF(KNOWN); i++)
        if (code >= KNOWN[i].first && code <= KNOWN[i].last) {
            diag_help(
                diag_error(diagnostics, span, "syntax", "this is %s (U+%04X)", KNOWN[i].name, (unsigned)code),
                "%s", KNOWN[i].help);
            return KNOWN[i].is_blank;
        }
    if (isprint((int)code))
        diag_error(diagnostics, span, "syntax", "'%c' has no meaning here", *text);
    else
        diag_error(diagnostics, span, "syntax", "this is a control character (U+%04X)", (unsigned)code);
    return false;
}
