"""Reductions, running reductions, sorting and products."""

import functools
import itertools
import math
from typing import Any

import numpy as np

from .. import elements
from ..elements import BOOL, F32, I32, DType
from ..origin import Refusal
from ..subscripts import select, window
from ..translate import Operation, Translator, rule
from ..values import Value, literal, whole
from .elementwise import total_order_key
from .shapes import pad_axis, part, reverse

_OPERATORS = {"sum": "+", "prod": "*", "max": "maximum", "min": "minimum", "and": "&", "or": "|", "xor": "^"}
_ON_BOOL = {"sum": "any", "max": "any", "or": "any", "prod": "all", "min": "all", "and": "all"}
REDUCTIONS = frozenset(f"reduce_{kind}" for kind in _OPERATORS)


def identity_of(kind: str, dtype: DType) -> Value:
    low, high = (-np.inf, np.inf) if elements.is_float(dtype) else elements.limits(dtype)
    return literal({"prod": 1, "max": low, "min": high, "and": -1, "logsumexp": low}.get(kind, 0), dtype)


def _fold_halves(t: Translator, operator: str, x: Value, axis: int) -> Value:
    """Reduces an axis to one element, for an operator that the language has no reduction of."""
    while (size := x.shape[axis]) > 1:
        half = size // 2
        folded = t.binary(operator, part(t, x, axis, 0, half), part(t, x, axis, half, half))
        x = t.concat([folded, part(t, x, axis, 2 * half, size % 2)], axis)
    return x


@rule(*REDUCTIONS, knows="axes out_sharding")
def reduce(t: Translator, op: Operation, x: Value) -> Value:
    kind, axes = op.name.removeprefix("reduce_"), op.params["axes"]
    if 0 in x.shape:
        return identity_of(kind, op.dtype).broadcast(op.shape)
    if not axes:
        return x
    if x.dtype == BOOL and kind in _ON_BOOL:
        return t.reduce(_ON_BOOL[kind], x, axes)
    if kind in ("and", "or", "xor"):
        return t.reshape(
            functools.reduce(functools.partial(_fold_halves, t, _OPERATORS[kind]), axes, x), op.shape
        )
    return t.cast(t.reduce(kind, x, axes), op.dtype)


@rule("argmax", "argmin", knows="axes index_dtype")
def find_extreme(t: Translator, op: Operation, x: Value) -> Value:
    return t.cast(t.reduce(op.name, t.cast(x, I32) if x.dtype == BOOL else x, op.params["axes"]), op.dtype)


def _log_add_exp(t: Translator, a: Value, b: Value) -> Value:
    top = t.binary("maximum", a, b)
    gap = t.binary("-", t.binary("minimum", a, b), top)
    return t.where(
        t.builtin("isfinite", top, dtype=BOOL),
        t.binary("+", top, t.builtin("log1p", t.builtin("exp", gap))),
        top,
    )


def running(t: Translator, kind: str, x: Value, axis: int) -> Value:
    if kind == "sum":
        wide = I32 if not elements.is_float(x.dtype) and x.dtype.itemsize < 4 else x.dtype
        sums = t.expression(f"cumsum({{}}, axis = {axis})", whole(x), shape=x.shape, dtype=wide)
        return t.cast(sums, x.dtype)
    for level in range((x.shape[axis] - 1).bit_length()):
        earlier = pad_axis(t, x, identity_of(kind, x.dtype), axis, 2**level, -(2**level))
        x = _log_add_exp(t, earlier, x) if kind == "logsumexp" else t.binary(_OPERATORS[kind], earlier, x)
    return x


@rule("cumsum", "cumprod", "cummax", "cummin", "cumlogsumexp", knows="axis reverse")
def accumulate(t: Translator, op: Operation, x: Value) -> Value:
    kind, axis = op.name.removeprefix("cum"), op.params["axis"]
    if op.params["reverse"]:
        return reverse(t, running(t, kind, reverse(t, x, axis), axis), axis)
    return running(t, kind, x, axis)


@rule(
    "reduce_window_sum",
    "reduce_window_max",
    "reduce_window_min",
    knows="base_dilation padding window_dilation window_dimensions window_strides",
)
def reduce_window(t: Translator, op: Operation, x: Value) -> Value:
    kind, p = op.name.removeprefix("reduce_window_"), op.params
    for axis, (low, high) in enumerate(p["padding"]):
        x = pad_axis(
            t, x, identity_of(kind, x.dtype), axis, int(low), int(high), p["base_dilation"][axis] - 1
        )
        windows = [window(0, size) for size in x.shape]
        pieces = []
        for offset in range(p["window_dimensions"][axis]):
            windows[axis] = window(
                offset * p["window_dilation"][axis], op.shape[axis], p["window_strides"][axis]
            )
            pieces.append(select(t, x, windows))
        x = functools.reduce(functools.partial(t.binary, _OPERATORS[kind]), pieces)
    return x


def order(t: Translator, keys: Value, axis: int) -> Value:
    keys = t.cast(keys, I32) if keys.dtype == BOOL else keys
    return t.expression(f"argsort({{}}, axis = {axis})", whole(keys), shape=keys.shape, dtype=I32)


def take(t: Translator, x: Value, positions: Value, axis: int) -> Value:
    return select(t, x, [positions if i == axis else t.iota(positions.shape, i) for i in range(x.rank)])


@rule("sort", knows="dimension is_stable num_keys")
def sort(t: Translator, op: Operation, *operands: Value) -> list[Value]:
    axis, arrays = op.params["dimension"], list(operands)
    if len(arrays) == 1 and arrays[0].dtype != BOOL:
        return [t.moved(arrays[0], f"sort({{}}, axis = {axis})", whole(arrays[0]), shape=op.shape)]
    for key in reversed(range(op.params["num_keys"])):
        positions = order(t, arrays[key], axis)
        arrays = [take(t, array, positions, axis) for array in arrays]
    return arrays


@rule("top_k", knows="axis is_stable k")
def top_k(t: Translator, op: Operation, x: Value) -> list[Value]:
    """XLA compares in the total order, where a NaN's sign decides its end, and puts the earlier of two equal
    elements first."""
    axis = op.params.get("axis", -1) % x.rank
    key = total_order_key(t, t.cast(x, I32) if x.dtype == BOOL else x)
    indices = part(t, order(t, t.unary("~", key), axis), axis, 0, op.params["k"])
    return [take(t, x, indices, axis), t.cast(indices, op.result_types[1].dtype)]


@rule(
    "approx_top_k",
    knows="aggregate_to_topk is_max_k k recall_target reduction_dimension reduction_input_size_override",
)
def approximate_top_k(t: Translator, op: Operation, x: Value) -> list[Value]:
    """It is exact, which meets any recall."""
    axis, key = op.params["reduction_dimension"] % x.rank, total_order_key(t, x)
    ranked = order(t, t.unary("~", key) if op.params["is_max_k"] else key, axis)
    indices = part(t, ranked, axis, 0, op.shape[axis])
    return [take(t, x, indices, axis), indices]


def _product_type(a: DType, b: DType, result: DType) -> DType:
    """The type to multiply in, which must lose nothing that the result would show."""
    if a == b != BOOL and elements.is_float(a) == elements.is_float(result):
        return result if result.itemsize > max(a.itemsize, 4) or (result != I32 and a.kind in "iu") else a
    if any(map(elements.is_float, (a, b, result))):
        return np.dtype(np.float64) if 8 in (a.itemsize, b.itemsize, result.itemsize) else F32
    return I32 if result == BOOL else result


def _unwidened(x: Value) -> Value:
    """`dot` takes narrow types as they are."""
    source: Value = x.made[1] if x.made[:1] == ("cast",) else x
    return source if elements.is_narrow(source.dtype) and elements.widened(source.dtype) == x.dtype else x


def _needs_f32(precision: Any) -> bool:
    """Whether a TPU may not round the operands to bf16."""
    choices = precision if isinstance(precision, tuple) else (precision,)
    return any(
        getattr(choice, "name", None) not in ("DEFAULT", "BF16_BF16_F32", "BF16_BF16_BF16")
        for choice in choices
        if choice is not None
    )


def _as_matrices(t: Translator, x: Value, groups: list[Any]) -> Value:
    """Orders the axes by group, keeps those of the first, and merges each of the others into one."""
    sizes = [[x.shape[axis] for axis in group] for group in groups]
    ordered = t.transpose(x, list(itertools.chain(*groups)))
    return t.reshape(ordered, [*sizes[0], *map(math.prod, sizes[1:])])


@rule("dot_general", knows="dimension_numbers out_sharding precision preferred_element_type")
def dot_general(t: Translator, op: Operation, a: Value, b: Value) -> Value:
    (a_summed, b_summed), (a_batch, b_batch) = op.params["dimension_numbers"]
    if 0 in a.shape:
        return literal(0, op.dtype, op.shape)
    a_free = [axis for axis in range(a.rank) if axis not in (*a_summed, *a_batch)]
    b_free = [axis for axis in range(b.rank) if axis not in (*b_summed, *b_batch)]
    if elements.is_float(a.dtype) and not elements.is_float(op.dtype):
        raise Refusal("a product of floats must give floats")
    dtype = _product_type(a.dtype, b.dtype, op.dtype)
    # A vector stays one where NumPy's matmul takes it.
    a_groups = [a_batch, *([a_free] if a_free or a_batch else []), a_summed]
    b_groups = [b_batch, b_summed, *([b_free] if b_free or b_batch else [])]
    a, b = (_unwidened(t.cast(x, dtype)) for x in (a, b))
    if F32 in (a.dtype, b.dtype) and t.grid:
        t.grid.precisions.add("f32" if _needs_f32(op.params["precision"]) else "bf16")
    a, b = _as_matrices(t, a, a_groups), _as_matrices(t, b, b_groups)
    accumulator = dtype if dtype.itemsize >= 4 else F32 if elements.is_float(dtype) else I32
    shape = (*a.shape[:-1], *b.shape[len(b_batch) + 1 :])
    product = t.expression("dot({}, {})", whole(a), whole(b), shape=shape, dtype=accumulator)
    return t.reshape(t.cast(product, op.dtype), op.shape)
