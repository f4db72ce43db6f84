"""Elementwise primitives, with JAX's meaning where the language's differs."""

import functools
import math

import ml_dtypes

from .. import elements, jax_internals
from ..elements import BOOL, F32, I32
from ..origin import Refusal
from ..translate import ELEMENTWISE, RULES, Item, Operation, Translator, rule
from ..values import Value, literal

_OPERATORS = {"add": "+", "add_any": "+", "sub": "-", "mul": "*", "max": "maximum", "min": "minimum"}
_BIT_OPERATORS = {"and": "&", "or": "|", "xor": "^", "shift_left": "<<"}
_COMPARISONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_BUILTINS = {
    name: name for name in "sqrt rsqrt exp exp2 expm1 log log2 log1p tanh erf sin cos floor ceil".split()
}
_BUILTINS |= {"logistic": "sigmoid"}
_HELPERS = ("tan", "atan", "asin", "acos", "sinh", "cosh", "asinh", "acosh", "atanh", "cbrt")
_ON_BOOL = {"+": "|", "*": "&", "maximum": "|", "minimum": "&"}
_known_before = set(RULES)


def _at_least_f32(t: Translator, x: Value) -> Value:
    return t.cast(x, F32) if x.dtype.itemsize < 4 else x


def _as_kind(t: Translator, x: Value, kind: str) -> Value:
    return t.cast(x, elements.integer_like(x.dtype, kind))


@rule(*_OPERATORS, knows="out_dtype")
def arithmetic(t: Translator, op: Operation, a: Value, b: Value) -> Value:
    operator = _ON_BOOL[_OPERATORS[op.name]] if op.dtype == BOOL else _OPERATORS[op.name]
    return t.binary(operator, t.cast(a, op.dtype), t.cast(b, op.dtype))


@rule(*_BIT_OPERATORS, *_COMPARISONS)
def bits_or_comparison(t: Translator, op: Operation, a: Value, b: Value) -> Value:
    operator = (_BIT_OPERATORS | _COMPARISONS)[op.name]
    if a.dtype == BOOL and op.name in ("lt", "le", "gt", "ge"):
        a, b = t.cast(a, I32), t.cast(b, I32)
    if op.name == "ne" and b.literal == 0 and a.made[:1] == ("cast",) and a.made[1].dtype == BOOL:
        return a.made[1].broadcast(op.shape)  # type: ignore[no-any-return]
    if elements.is_narrow(op.operand_types[0].dtype) and op.name == "shift_left":
        return t.where(t.binary("<", b, 0), 0, t.binary("<<", a, b))
    return t.binary(operator, a, b)


def total_order_key(t: Translator, x: Value) -> Value:
    """Integers in the order of IEEE 754's totalOrder: -NaN first, -0 before 0, and NaN last."""
    if not elements.is_float(x.dtype):
        return x
    bits = t.bitcast(x, elements.integer_like(x.dtype, "i"))
    return t.where(t.binary("<", bits, 0), t.binary("^", bits, elements.limits(bits.dtype)[1]), bits)


@rule("eq_to", "lt_to", "le_to")
def total_order(t: Translator, op: Operation, a: Value, b: Value) -> Value:
    return t.binary(_COMPARISONS[op.name[:2]], total_order_key(t, a), total_order_key(t, b))


@rule("shift_right_logical", "shift_right_arithmetic")
def shift_right(t: Translator, op: Operation, a: Value, b: Value) -> Value:
    kind = "u" if op.name == "shift_right_logical" else "i"
    if elements.is_narrow(op.operand_types[0].dtype):
        spare = 8 - elements.bits(op.operand_types[0].dtype)
        top = _as_kind(t, t.binary("<<", a, spare), kind)
        a = t.cast(t.binary(">>", top, spare), a.dtype)
    if a.within(0, 2 ** (a.dtype.itemsize * 8 - 1) - 1):
        kind = a.dtype.kind
    return t.cast(t.binary(">>", _as_kind(t, a, kind), _as_kind(t, b, kind)), a.dtype)


@rule("div", "rem")
def divide(t: Translator, op: Operation, a: Value, b: Value) -> Value:
    if elements.is_float(a.dtype):
        return t.binary("/", a, b) if op.name == "div" else t.helper("fmod", a, b)
    if b.within(1, math.inf) and (a.dtype.kind == "u" or a.within(0, math.inf)):
        return t.binary("/" if op.name == "div" else "%", a, b)
    return t.helper(op.name, a, b)


@rule("neg")
def negate(t: Translator, op: Operation, x: Value) -> Value:
    return t.binary("-", 0, x) if x.bounds else t.unary("-", x)


@rule("not")
def invert(t: Translator, op: Operation, x: Value) -> Value:
    if x.literal is not None:
        return literal(~x.literal, x.dtype, x.shape)
    return t.unary("!" if x.dtype == BOOL else "~", x)


@rule("abs")
def absolute(t: Translator, op: Operation, x: Value) -> Value:
    return x if x.within(0, math.inf) else t.builtin("abs", x)


@rule("sign")
def sign(t: Translator, op: Operation, x: Value) -> Value:
    signs = t.builtin("sign", x)
    return t.where(t.binary("==", x, 0), x, signs) if elements.is_float(x.dtype) else signs


@rule(*_BUILTINS, knows="accuracy")
def builtin(t: Translator, op: Operation, x: Value) -> Value:
    return t.builtin(_BUILTINS[op.name], x)


@rule(*_HELPERS, knows="accuracy")
def helper(t: Translator, op: Operation, *operands: Value) -> Value:
    return t.cast(t.helper(op.name, *(_at_least_f32(t, x) for x in operands)), op.dtype)


@rule("atan2")
def atan2(t: Translator, op: Operation, y: Value, x: Value) -> Value:
    return t.builtin("atan2", y, x)


@rule("fmuladd")
def multiply_add(t: Translator, op: Operation, a: Value, b: Value, c: Value) -> Value:
    return t.binary("+", t.binary("*", a, b), c)


@rule("one_minus_square")
def one_minus_square(t: Translator, op: Operation, x: Value) -> Value:
    return t.binary("*", t.binary("+", 1, x), t.binary("-", 1, x))


@rule("polynomial", knows="unroll")
def polynomial(t: Translator, op: Operation, x: Value, *coefficients: Value) -> Value:
    horner = functools.reduce(
        lambda total, c: t.binary("+", t.binary("*", total, x), c), reversed(coefficients)
    )
    return horner.broadcast(op.shape)


@rule("erfc", knows="accuracy")
def erfc(t: Translator, op: Operation, x: Value) -> Value:
    return t.cast(t.helper("erfc", _at_least_f32(t, x), 400 if x.dtype.itemsize == 8 else 60), op.dtype)


@rule("erf_inv")
def erf_inv(t: Translator, op: Operation, x: Value) -> Value:
    x = _at_least_f32(t, x)
    return t.cast(t.value(t.call(jax_internals.erf_inv, [x], [x])[0]), op.dtype)


@rule("is_finite")
def is_finite(t: Translator, op: Operation, x: Value) -> Value:
    return t.builtin("isfinite", x, dtype=BOOL)


@rule("round", knows="rounding_method")
def round_(t: Translator, op: Operation, x: Value) -> Value:
    is_to_even = op.params["rounding_method"].name == "TO_NEAREST_EVEN"
    return t.builtin("round", x) if is_to_even else t.helper("round_away", x)


@rule("square")
def square(t: Translator, op: Operation, x: Value) -> Value:
    return t.binary("*", x, x)


@rule("reciprocal", knows="approx full_range")
def reciprocal(t: Translator, op: Operation, x: Value) -> Value:
    return t.binary("/", 1, x)


@rule("pow")
def power(t: Translator, op: Operation, a: Value, b: Value) -> Value:
    if not elements.is_float(a.dtype):
        raise Refusal("the base must be a float")
    a = a if a.dtype == b.dtype else _at_least_f32(t, a)
    return t.cast(t.builtin("pow", a, t.cast(b, a.dtype)), op.dtype)


@rule("integer_pow", knows="y")
def integer_power(t: Translator, op: Operation, x: Value) -> Value:
    factors, exponent = [], abs(op.params["y"])
    while exponent:
        factors += [x] * (exponent & 1)
        exponent >>= 1
        x = t.binary("*", x, x)
    if not factors:
        return literal(1, op.dtype, op.shape)
    product = functools.reduce(lambda a, b: t.binary("*", a, b), factors)
    return t.binary("/", 1, product) if op.params["y"] < 0 else product


@rule("nextafter")
def nextafter(t: Translator, op: Operation, a: Value, b: Value) -> Value:
    if elements.is_narrow(op.operand_types[0].dtype):
        raise Refusal(f"it does not take {op.operand_types[0].dtype}")
    return t.helper("nextafter", a, b, elements.name_of(elements.integer_like(a.dtype, "i")))


@rule("population_count", "clz")
def count_bits(t: Translator, op: Operation, x: Value) -> Value:
    if elements.is_narrow(op.operand_types[0].dtype):
        raise Refusal(f"it does not take {op.operand_types[0].dtype}")
    return t.builtin("clz" if op.name == "clz" else "popcount", x)


@rule("mulhi")
def multiply_high(t: Translator, op: Operation, a: Value, b: Value) -> Value:
    if elements.is_narrow(op.operand_types[0].dtype):
        raise Refusal(f"it does not take {op.operand_types[0].dtype}")
    high = t.cast(
        t.helper("multiply_high", _as_kind(t, a, "u"), _as_kind(t, b, "u"), a.dtype.itemsize * 4), a.dtype
    )
    # Read as unsigned, a negative factor adds the other one to the high half.
    for x, other in ((a, b), (b, a)) if a.dtype.kind == "i" else ():
        high = t.binary("-", high, t.where(t.binary("<", x, 0), other, 0))
    return high


@rule("clamp")
def clamp(t: Translator, op: Operation, low: Value, x: Value, high: Value) -> Value:
    return t.binary("minimum", t.binary("maximum", x, low), high)


@rule("select_n", moves=True)
def select(t: Translator, op: Operation, which: Value, *cases: Value) -> Value:
    which = t.expand(which, range(which.rank), op.shape) if which.rank else which
    if which.dtype == BOOL:
        return t.where(which, cases[-1], cases[0])
    result = cases[-1]
    for number in reversed(range(len(cases) - 1)):
        result = t.where(t.binary("<=", which, number), cases[number], result)
    return result


@rule("convert_element_type", knows="new_dtype sharding weak_type")
def convert(t: Translator, op: Operation, x: Value) -> Value:
    target = op.result_types[0].dtype
    if elements.is_narrow(target) and elements.is_integer(op.dtype) and elements.is_float(x.dtype):
        return t.cast(t.clip(t.cast(x, I32), *elements.limits(target)), op.dtype)
    # XLA rounds an integer twice on its way to bf16.
    if elements.name_of(op.dtype) == "bf16" and elements.is_integer(x.dtype) and x.dtype.itemsize > 2:
        x = t.cast(x, F32)
    return t.cast(x, op.dtype)


@rule("reduce_precision", knows="exponent_bits mantissa_bits")
def reduce_precision(t: Translator, op: Operation, x: Value) -> Value:
    info, unsigned = ml_dtypes.finfo(x.dtype), elements.integer_like(x.dtype, "u")
    dropped, result = info.nmant - op.params["mantissa_bits"], x
    if dropped > 0:
        bits = t.bitcast(x, unsigned)
        half = t.binary("+", t.binary("&", t.binary(">>", bits, dropped), 1), 2 ** (dropped - 1) - 1)
        result = t.bitcast(
            t.binary("<<", t.binary(">>", t.binary("+", bits, half), dropped), dropped), x.dtype
        )
    if op.params["exponent_bits"] < info.nexp:
        bias, size = 2 ** (op.params["exponent_bits"] - 1) - 1, t.builtin("abs", result)
        result = t.where(t.binary(">=", size, 2.0 ** (bias + 1)), t.binary("*", result, math.inf), result)
        result = t.where(t.binary("<", size, 2.0 ** (1 - bias)), t.binary("*", result, 0), result)
    return t.where(t.builtin("isnan", x, dtype=BOOL), x, result)


ELEMENTWISE.update(set(RULES) - _known_before)


@rule("bitcast_convert_type", "bitcast", "sparsecore.bitcast", knows="dim dtype new_dtype ty", moves=True)
def bitcast(t: Translator, op: Operation, x: Value) -> Item:
    """Between widths, lax's adds or drops a last axis, a TPU's packs rows, and SparseCore's packs lanes."""
    types = [type_.dtype for type_ in (op.operand_types[0], op.result_types[0])]
    widths = list(map(elements.bits, types))
    if any(elements.bits(type_) != elements.bits(elements.stored(type_)) for type_ in types) and (
        widths[0] != widths[1] or not all(map(elements.is_coded, types))
    ):
        raise Refusal(f"{types[0]} and {types[1]} are not packed alike")
    if op.name == "bitcast_convert_type" and widths[0] > widths[1]:
        x = t.reshape(x, (*x.shape, 1))
    axis = op.params.get("dim", -2) if op.name == "bitcast" else -1
    return t.reshape(t.bitcast(x, op.dtype, axis), op.shape)
