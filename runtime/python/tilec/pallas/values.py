"""Values, and a builder of the language's expressions on them.

A broadcast costs nothing until it is needed: a Value has the shape that JAX sees, and the shape that its
expression holds, which broadcasts to it. Integers carry bounds, so that JAX's guards against negative and
outlying indices drop out where they cannot matter.
"""

import contextlib
import dataclasses
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import elements
from .elements import BOOL, I32, DType, Shape, spell_shape
from .module import Module
from .origin import Origin
from .syntax import Block, Node, Part, Precedence, Statement, Symbol, listed, phrase

Bounds = tuple[int, int]


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    node: Node
    shape: Shape
    dtype: DType
    held: Shape
    literal: Any = None  # the NumPy scalar that every element is
    bounds: Bounds | None = None
    # How it was made, where a later rule can use that: ("cast", operand), ("==", left, right), ...
    made: tuple[Any, ...] = ()
    # If it holds one run of consecutive integers, the first of them.
    ramp: "Value | None" = None
    doubts: "tuple[tuple[Any, Value], ...]" = ()  # see speculation.py

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def padded(self) -> Shape:
        """`held`, with an axis for each of `shape`."""
        return (1,) * (self.rank - len(self.held)) + self.held

    def within(self, low: float, high: float) -> bool:
        return self.bounds is not None and low <= self.bounds[0] and self.bounds[1] <= high

    def broadcast(self, shape: Sequence[int]) -> "Value":
        return self if tuple(shape) == self.shape else dataclasses.replace(self, shape=tuple(shape), made=())

    def compact(self) -> "Value":
        """Without the broadcast, but with all its axes."""
        return self.broadcast(self.padded)


Operand = Value | int | float


def literal(number: Any, dtype: DType = I32, shape: Shape = ()) -> Value:
    number = np.asarray(number).astype(dtype)[()]
    text = elements.spell_number(number)
    node = Node(text, precedence=Precedence.UNARY if text[0] == "-" else Precedence.ATOM)
    bounds = None if elements.is_float(dtype) else (int(number), int(number))
    return Value(node, shape, dtype, (), number, bounds)


def named_scalar(symbol: Symbol, dtype: DType = I32, bounds: Bounds | None = None) -> Value:
    return Value(phrase("{}", symbol), (), dtype, (), bounds=bounds, made=("symbol", symbol))


def typed(value: Value) -> Part:
    """The expression, for a place where a weak literal would meet no type."""
    if value.literal is None or value.dtype == BOOL:
        return value.node
    return phrase(elements.name_of(value.dtype) + "({})", value.node)


def whole(value: Value) -> Part:
    """The expression, typed and with the value's full shape."""
    if value.held == value.shape:
        return typed(value)
    shape, name = spell_shape(value.shape), elements.name_of(value.dtype)
    if value.literal is None:
        return phrase("broadcast({}, {})", value.node, shape)
    if value.node.template in ("0", "0.0"):
        return phrase("zeros({}, {})", shape, name)
    return phrase("full({}, {}, {})", shape, value.node, name)


def _unify(operands: Sequence[Operand]) -> list[Value]:
    dtype = next((operand.dtype for operand in operands if isinstance(operand, Value)), I32)
    return [operand if isinstance(operand, Value) else literal(operand, dtype) for operand in operands]


def _alike(operands: Sequence[Value]) -> list[Part]:
    """The expressions of operands that share a type, at least one of which has it."""
    is_typed = any(operand.literal is None for operand in operands)
    return [operand.node if i or is_typed else typed(operand) for i, operand in enumerate(operands)]


_EXACT: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "minimum": min,
    "maximum": max,
}
_PRECEDENCES = {
    **dict.fromkeys(("+", "-"), Precedence.SUM),
    **dict.fromkeys(("*", "/", "%"), Precedence.PRODUCT),
    **dict.fromkeys(("&", "|", "^", "<<", ">>"), Precedence.BITS),
    **dict.fromkeys(("==", "!=", "<", "<=", ">", ">="), Precedence.COMPARISON),
}


def _bounds_of(operation: str, a: Value, b: Value) -> Bounds | None:
    """Each operation in _EXACT takes its extremes at the corners."""
    if operation == "%" and b.bounds and b.bounds[0] > 0:
        if a.literal is not None and b.literal is not None:
            return (int(a.literal) % int(b.literal),) * 2
        return 0, b.bounds[1] - 1
    if not a.bounds or not b.bounds or (operation == "/" and b.bounds[0] <= 0):
        return None
    if operation in ("==", "!=") and a.literal is not None and b.literal is not None:
        return (int((a.literal == b.literal) == (operation == "==")),) * 2
    if operation not in _EXACT:
        return None
    corners = [int(_EXACT[operation](x, y)) for x in a.bounds for y in b.bounds]
    low, high = elements.limits(BOOL if _PRECEDENCES.get(operation) == Precedence.COMPARISON else a.dtype)
    return (min(corners), max(corners)) if low <= min(corners) and max(corners) <= high else None


def _identity(operation: str, dtype: DType) -> int | None:
    if dtype == BOOL:
        return {"&": 1, "|": 0}.get(operation)
    return {"+": 0, "-": 0, "*": 1, "/": 1}.get(operation) if elements.is_integer(dtype) else None


class Builder:
    """Appends to the current block."""

    def __init__(self) -> None:
        self.module = Module()
        self.block = Block()
        self.open_blocks = [self.block]  # it and those around it
        self.origin: Origin | None = None

    @contextlib.contextmanager
    def inside(self, block: Block) -> Iterator[Block]:
        outer, self.block = self.block, block
        self.open_blocks.append(block)
        try:
            yield block
        finally:
            self.open_blocks.pop()
            self.block = outer

    def statement(self, template: str, *parts: Part, **details: Any) -> Statement:
        made = Statement(template, parts, self.origin, **details)
        self.block.items.append(made)
        return made

    def expression(
        self, template: str, *parts: Part, shape: Sequence[int], dtype: DType, **details: Any
    ) -> Value:
        node = Node(template, parts, block=self.block, origin=self.origin, **details)
        self.block.items.append(node)
        return Value(node, tuple(shape), dtype, tuple(shape))

    def _elementwise(
        self,
        template: str,
        parts: Sequence[Part],
        operands: Sequence[Value],
        dtype: DType,
        bounds: Bounds | None = None,
        made: tuple[Any, ...] = (),
        precedence: Precedence = Precedence.ATOM,
    ) -> Value:
        shape = np.broadcast_shapes(*(operand.shape for operand in operands))
        if bounds and bounds[0] == bounds[1]:
            return literal(bounds[0], dtype, shape)
        held = np.broadcast_shapes(*(operand.held for operand in operands))
        value = self.expression(template, *parts, shape=held, dtype=dtype, precedence=precedence)
        return dataclasses.replace(value, shape=shape, bounds=bounds, made=made)

    def unary(self, operation: str, x: Value) -> Value:
        return self._elementwise(operation + "{:6}", [typed(x)], [x], x.dtype, precedence=Precedence.UNARY)

    def binary(self, operation: str, left: Operand, right: Operand) -> Value:
        a, b = _unify([left, right])
        if (identity := _identity(operation, a.dtype)) is not None:
            if b.literal == identity:
                return a.broadcast(np.broadcast_shapes(a.shape, b.shape))
            if a.literal == identity and operation in "+*&|":
                return b.broadcast(np.broadcast_shapes(a.shape, b.shape))
        bounds = _bounds_of(operation, a, b)
        if operation not in _PRECEDENCES:
            return self._elementwise(operation + "({}, {})", _alike([a, b]), [a, b], a.dtype, bounds)
        precedence = _PRECEDENCES[operation]
        dtype = BOOL if precedence == Precedence.COMPARISON else a.dtype
        # Operators on bits are bracketed more than the grammar asks, for the reader.
        sides = {Precedence.COMPARISON: (3, 3), Precedence.BITS: (4, 4)}.get(
            precedence, (precedence, precedence + 1)
        )
        template = f"{{:{sides[0]:d}}} {operation} {{:{sides[1]:d}}}"
        value = self._elementwise(
            template, _alike([a, b]), [a, b], dtype, bounds, (operation, a, b), precedence
        )
        run, offset = (b, a) if operation == "+" and b.ramp else (a, b)
        if operation in ("+", "-") and run.ramp and not offset.held:
            return dataclasses.replace(value, ramp=self.binary(operation, run.ramp, offset.broadcast(())))
        return value

    def builtin(self, name: str, *operands: Operand, dtype: DType | None = None) -> Value:
        """An elementwise builtin."""
        values = _unify(operands)
        return self._elementwise(name + "({})", [listed(_alike(values))], values, dtype or values[0].dtype)

    def helper(self, name: str, *operands: Operand | str, dtype: DType | None = None) -> Value:
        """An elementwise fn of the prelude. Python numbers stay weak, and a string names a type."""
        values = [operand for operand in operands if isinstance(operand, Value)]
        parts = [typed(operand) if isinstance(operand, Value) else str(operand) for operand in operands]
        return self._elementwise(
            "{}({})", [self.module.function(name), listed(parts)], values, dtype or values[0].dtype
        )

    def where(self, condition: Value, then: Operand, otherwise: Operand) -> Value:
        a, b = _unify([then, otherwise])
        if condition.literal is not None:
            return (a if condition.literal else b).broadcast(
                np.broadcast_shapes(condition.shape, a.shape, b.shape)
            )
        bounds = (
            (min(a.bounds[0], b.bounds[0]), max(a.bounds[1], b.bounds[1])) if a.bounds and b.bounds else None
        )
        return self._elementwise(
            "where({}, {}, {})",
            [condition.node, *_alike([a, b])],
            [condition, a, b],
            a.dtype,
            bounds,
            ("where", condition, a, b),
        )

    def clip(self, x: Value, low: int, high: int) -> Value:
        """An integer index, as an i32 from `low` to `high`."""
        least, most = elements.limits(x.dtype)
        if not x.within(low, high):
            limits = max(low, least), min(high, most)
            start, stop = (min(max(end, limits[0]), limits[1]) for end in x.bounds or limits)
            x = self._elementwise(
                f"clip({{}}, {limits[0]}, {limits[1]})", [typed(x)], [x], x.dtype, (start, stop)
            )
        return self.cast(x, I32)

    def index_value(self, x: Value) -> Value:
        """A position or a count as an i32. One that does not fit saturates, and so stays out of bounds."""
        low, high = elements.limits(x.dtype)
        return self.cast(x, I32) if -(2**31) <= low and high < 2**31 else self.clip(x, *elements.limits(I32))

    def cast(self, x: Value, dtype: DType) -> Value:
        if x.dtype == dtype:
            return x
        is_to_integer = elements.is_integer(dtype)
        if x.literal is not None and not (is_to_integer and elements.is_float(x.dtype)):
            with np.errstate(over="ignore"):
                is_narrow = elements.is_narrow(x.dtype)
                return literal(
                    x.literal.astype(elements.widened(x.dtype)) if is_narrow else x.literal, dtype, x.shape
                )
        bounds = x.bounds or ((0, 1) if x.dtype == BOOL else None)
        fits = is_to_integer and (x.dtype == BOOL or x.within(*elements.limits(dtype)))
        template = elements.name_of(dtype) + "({})"
        return self._elementwise(template, [typed(x)], [x], dtype, bounds if fits else None, ("cast", x))

    def bitcast(self, x: Value, dtype: DType, axis: int = -1) -> Value:
        """Between widths, the axis grows or shrinks, and the low bits come first."""
        if elements.bits(x.dtype) != elements.bits(dtype):
            shape = list(x.shape)
            shape[axis] = shape[axis] * elements.bits(x.dtype) // elements.bits(dtype)
            template = f"bitcast({{}}, {elements.name_of(dtype)}, axis = {axis})"
            return self.expression(template, whole(x), shape=shape, dtype=dtype)
        if x.dtype == dtype or (x.dtype.kind in "iu" and dtype.kind in "iu"):
            return self.cast(x, dtype)
        return self._elementwise(f"bitcast({{}}, {elements.name_of(dtype)})", [typed(x)], [x], dtype)

    def iota(self, shape: Sequence[int], axis: int) -> Value:
        size = shape[axis]
        if size == 1:
            return literal(0, I32, tuple(shape))
        held = (size, *[1] * (len(shape) - axis - 1))
        template = f"arange({size})" if len(held) == 1 else f"iota({spell_shape(held)}, 0)"
        value = self.expression(template, shape=held, dtype=I32)
        return dataclasses.replace(value, shape=tuple(shape), bounds=(0, size - 1), ramp=literal(0))

    def moved(self, x: Value, template: str, *parts: Part, shape: Sequence[int]) -> Value:
        """An expression whose elements are all elements of `x`."""
        return dataclasses.replace(
            self.expression(template, *parts, shape=shape, dtype=x.dtype), bounds=x.bounds
        )

    def _regrouped(
        self, x: Value, template: str, *parts: Part, held: Sequence[int], shape: Sequence[int]
    ) -> Value:
        """An expression that holds what `x` does, in the same order."""
        value = self.moved(x, template, *parts, shape=held).broadcast(shape)
        is_run = x.ramp and max(held, default=1) == math.prod(x.held)
        is_reshape = math.prod(shape) == math.prod(x.shape)
        return dataclasses.replace(
            value, ramp=x.ramp if is_run else None, made=("reshape", x) if is_reshape else ()
        )

    def expand(self, x: Value, axes: Sequence[int], shape: Sequence[int]) -> Value:
        """Broadcasts to `shape`, in which the value's axes have the ascending positions given."""
        held = [1] * len(shape)
        for axis, size in zip(axes, x.padded, strict=True):
            held[axis] = size
        if not x.held or (1,) * (len(shape) - len(x.held)) + x.held == tuple(held):
            return x.broadcast(shape)
        new_axes = tuple(axis for axis in range(len(shape)) if axis not in axes)
        if x.made[:1] == ("reduce",) and x.made[3] == new_axes:
            return self.reduce(x.made[1], x.made[2], new_axes, keepdims=True).broadcast(shape)
        own = axes[len(axes) - len(x.held) :]
        subscripts = ", ".join(":" if axis in own else "None" for axis in range(own[0], len(shape)))
        return self._regrouped(x, f"{{:6}}[{subscripts}]", x.node, held=held[own[0] :], shape=shape)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        shape = tuple(shape)
        if shape == x.shape or not x.held:
            return x.broadcast(shape)
        if (
            x.made[:1] == ("reshape",)
            and x.made[1].node.block is x.node.block
            and math.prod(shape) == math.prod(x.shape)
        ):
            return self.reshape(x.made[1], shape)
        old, new = ([axis for axis, size in enumerate(s) if size != 1] for s in (x.shape, shape))
        if [x.shape[axis] for axis in old] != [shape[axis] for axis in new] and math.prod(x.held) > 1:
            return self._regrouped(
                x, "reshape({}, {})", whole(x), spell_shape(shape), held=shape, shape=shape
            )
        if len(old) == x.rank == len(new):
            return self.expand(x, new, shape)
        held = [1] * len(shape)
        for source, axis in zip(old, new, strict=False):
            held[axis] = x.padded[source]
        if math.prod(held) == 1:
            return self.moved(x, "{:6}[{}]", x.node, ", ".join("0" * len(x.held)), shape=()).broadcast(shape)
        if (1,) * (len(held) - len(x.held)) + x.held == tuple(held):
            return x.broadcast(shape)
        return self._regrouped(x, "reshape({}, {})", x.node, spell_shape(held), held=held, shape=shape)

    def transpose(self, x: Value, permutation: Sequence[int]) -> Value:
        shape = [x.shape[axis] for axis in permutation]
        moving = [axis for axis in permutation if x.padded[axis] != 1]
        held = [x.padded[axis] for axis in permutation]
        if moving == sorted(moving):
            return self.reshape(x.compact(), held).broadcast(shape)
        is_default = list(permutation) == [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        template = "transpose({})" if is_default else f"transpose({{}}, {spell_shape(permutation)})"
        return self.moved(x, template, whole(x.compact()), shape=held).broadcast(shape)

    def concat(self, pieces: Sequence[Value], axis: int) -> Value:
        pieces = [piece for piece in pieces if piece.shape[axis]]
        first = pieces[0]
        shape = [*first.shape[:axis], sum(piece.shape[axis] for piece in pieces), *first.shape[axis + 1 :]]
        if len(pieces) == 1 or (
            first.padded[axis] == 1 and all(piece.node is first.node for piece in pieces)
        ):
            return first.broadcast(shape)
        items = listed([whole(piece) for piece in pieces])
        return self.expression(f"concat([{{}}], axis = {axis})", items, shape=shape, dtype=first.dtype)

    def reduce(self, name: str, x: Value, axes: Sequence[int], keepdims: bool = False) -> Value:
        axes = tuple(sorted(axes))
        shape = [
            1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdims or axis not in axes
        ]
        which = "" if len(axes) == x.rank else f", axis = {axes[0] if len(axes) == 1 else spell_shape(axes)}"
        is_small = name in ("sum", "prod") and not elements.is_float(x.dtype) and x.dtype.itemsize < 4
        dtype = I32 if is_small or name.startswith("arg") else x.dtype
        template = f"{name}({{}}{which}{', keepdims = true' * keepdims})"
        value = self.expression(template, whole(x), shape=shape, dtype=dtype)
        return dataclasses.replace(value, made=() if keepdims else ("reduce", name, x, axes))
