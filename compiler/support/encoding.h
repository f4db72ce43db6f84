// Errors for sources that are not the UTF-8 text that they should be.
#ifndef SUPPORT_ENCODING_H
#define SUPPORT_ENCODING_H

#include "support/diag.h"

// Refuses UTF-16 and binary files.
bool encoding_check(Diagnostics *diagnostics, const SourceFile *file);
// Reports a character that starts no token. Returns whether it looks like a blank, and may be read as one.
bool encoding_report_stray(Diagnostics *diagnostics, Span span);

#endif
