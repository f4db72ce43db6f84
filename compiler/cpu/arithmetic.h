// Elementwise operations on scalars or vectors. Operands all have the same number of lanes.
// This is the second, independent version of what runtime/numeric says they mean.
#ifndef CPU_ARITHMETIC_H
#define CPU_ARITHMETIC_H

#include "cpu/code.h"

// `from` is the type of the last operand.
Code emit_elementwise(Emitter *e, Elementwise operation, Dtype from, Dtype to, const Code *operands);
Code emit_binary(Emitter *e, Elementwise operation, Dtype dtype, Code a, Code b);
// Of f32 or f64. A NaN in either gives a NaN.
Code emit_float_extremum(Emitter *e, bool is_maximum, Code a, Code b);

// convert.c
Code emit_convert(Emitter *e, Code code, Dtype from, Dtype to);

// maths.c: of f32 or f64.
Code emit_maths(Emitter *e, Elementwise operation, Code x);
Code emit_pow(Emitter *e, Code x, Code y);
Code emit_float_mod(Emitter *e, Code a, Code b);

static inline bool dtype_is_half(Dtype dtype) {
    return dtype == DTYPE_F16 || dtype == DTYPE_BF16;
}

#endif
