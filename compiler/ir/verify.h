// Checks that a module keeps the rules of ir.h and ops.h.
#ifndef IR_VERIFY_H
#define IR_VERIFY_H

#include "ir/ir.h"

// Reports the first fault as an [ir] error. Holds before and after every pass.
bool ir_verify(const Module *module);

#endif
