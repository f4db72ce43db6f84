"""The TPU's primitives that pack several numbers into one, and that round at random."""

import functools
import math

import ml_dtypes
import numpy as np

from .. import elements, narrow
from ..elements import BOOL, F32, U32
from ..translate import Operation, Translator, rule
from ..values import Value

_BF16, _U16 = np.dtype(ml_dtypes.bfloat16), np.dtype(np.uint16)


@rule("pack_elementwise", knows="packed_dtype")
def pack(t: Translator, op: Operation, *sources: Value) -> Value:
    """The first source has the lowest bits. Integers lose their high bits, and floats are rounded."""
    width = elements.bits(np.dtype(op.params["packed_dtype"]))
    fields = []
    for number, x in enumerate(sources):
        bits = t.bitcast(t.cast(x, _BF16), _U16) if elements.is_float(x.dtype) else x
        field = t.binary("&", t.cast(bits, U32), 2**width - 1)
        fields.append(t.binary("<<", field, number * width) if number else field)
    return t.cast(functools.reduce(lambda a, b: t.binary("|", a, b), fields), op.dtype)


@rule("unpack_elementwise", knows="index packed_dtype unpacked_dtype")
def unpack(t: Translator, op: Operation, x: Value) -> Value:
    packed = np.dtype(op.params["packed_dtype"])
    width = elements.bits(packed)
    word = t.cast(t.bitcast(x, elements.integer_like(x.dtype, "u")), U32)
    top = t.binary("<<", word, 32 - (op.params["index"] + 1) * width)
    if elements.is_integer(packed):
        top = t.cast(top, elements.I32) if elements.limits(packed)[0] else top
        return t.cast(t.binary(">>", top, 32 - width), op.dtype)
    field = t.cast(t.binary(">>", top, 32 - width), elements.integer_like(packed, "u"))
    return t.cast(narrow.widen(t, t.bitcast(field, elements.stored(packed)), packed), op.dtype)


@rule("stochastic_round", knows="target_dtype")
def stochastic_round(t: Translator, op: Operation, x: Value, random: Value) -> Value:
    """Goes away from zero with a chance that is the fraction of a step dropped. Which of the random bits a TPU
    looks at is not published; this takes the high 24."""
    info = ml_dtypes.finfo(op.params["target_dtype"])
    x = t.cast(x, F32)
    size = t.builtin("abs", x)
    # Above the subnormal numbers of the result, a step is the power of two in `size`, scaled down.
    power = t.bitcast(t.binary("&", t.bitcast(size, U32), 0x7F800000), F32)
    step = t.binary("*", t.binary("maximum", power, float(info.smallest_normal)), float(info.eps))
    steps = t.binary("/", size, step)
    whole = t.builtin("floor", steps)
    chance = t.binary("*", t.cast(t.binary(">>", random, 8), F32), math.ldexp(1, -24))
    goes_up = t.cast(t.binary("<", chance, t.binary("-", steps, whole)), F32)
    rounded = t.helper("with_sign_of", t.binary("*", t.binary("+", whole, goes_up), step), x)
    return t.cast(t.where(t.builtin("isfinite", x, dtype=BOOL), rounded, x), op.dtype)
