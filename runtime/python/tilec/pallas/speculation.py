"""Scalar reads that may be outside their ref, and that fault only if the value is used.

A TPU does not check reads of SMEM, so kernels read past the end of a table and then discard what they got:

    where(i < n, table[i], 0)      let t = load(table[i], i < 7);  where(i < n, t, 0), and a check if i < n

The value of such a read, and every scalar computed from it, carries a *doubt*: the read, and the condition under which
the value depends on its being outside. Any other use settles the doubt, by repeating the read if the condition holds.
Where the read is used whatever happens, as most are, it becomes a plain one again.

A kernel that disables its bounds checks may also put such a value in a vector, whose lane then has no value.
"""

import dataclasses
import functools
from collections.abc import Callable, Sequence

from .elements import BOOL
from .memory import MemoryBuilder, Ref
from .syntax import Block, Node, Symbol
from .values import Value, literal


@dataclasses.dataclass(eq=False)
class Read:
    masked: Node
    element: Ref
    is_outside: Value
    is_plain: bool = False
    checks: list[tuple[Block, Value]] = dataclasses.field(
        default_factory=list
    )  # where, and on what condition


def read(b: MemoryBuilder, ref: Ref, position: Sequence[Value]) -> Value:
    is_inside, items = literal(True, BOOL), []
    for given, extent in zip(position, ref.shape, strict=True):
        at = b.index_value(given)
        if not at.within(-extent, -1) or at.literal is None:
            at = b.at_run_time(at) if at.literal is not None and not at.within(0, extent - 1) else at
            is_inside = b.binary(
                "&", is_inside, b.binary("&", b.binary(">=", at, 0), b.binary("<", at, extent))
            )
        items.append(at)
    element = b.index(ref, items)
    value = b.load(element, is_inside)
    if is_inside.literal or not element.is_view:
        return value
    made = Read(value.node, element, b.unary("!", is_inside))
    return dataclasses.replace(value, doubts=((made, made.is_outside),))


def settle(b: MemoryBuilder, value: Value) -> Value:
    for made, condition in value.doubts:
        if made.is_plain or any(c is condition and block in b.open_blocks for block, c in made.checks):
            continue
        if condition is made.is_outside and made.masked.block is b.block:
            made.masked.template, made.masked.parts = made.element.node.template, made.element.node.parts
            made.is_plain = True
            continue
        made.checks.append((b.block, condition))
        outer, b.origin, name = b.origin, made.masked.origin, Symbol("outside")
        with b.inside(Block()) as body:
            b.statement("let {} = {};", name, made.element.node, declares=(name,))
        b.statement("if {}", condition.node, body=body, is_wanted=functools.partial(_is_masked, made))
        b.origin = outer
    return dataclasses.replace(value, doubts=()) if value.doubts else value


def _is_masked(made: Read) -> bool:
    return not made.is_plain


def _relevance(b: MemoryBuilder, name: str, operands: Sequence[Value], number: int) -> Value:
    """The condition under which an operation's result depends on that operand."""
    first = operands[0]
    if name == "select_n" and first.dtype == BOOL and number and len(operands) == 3:
        return first if number == 2 else b.unary("!", first)
    if name in ("and", "or") and first.dtype == BOOL:
        other = operands[1 - number]
        # An operand in doubt decides nothing.
        passes = other if name == "and" else b.unary("!", other)
        return functools.reduce(lambda x, doubt: b.binary("|", x, doubt[1]), other.doubts, passes)
    return literal(True, BOOL)


def _either(b: MemoryBuilder, made: Read, left: Value, right: Value) -> Value:
    if made.is_outside in (left, right):
        return made.is_outside
    return left if left is right else b.binary("|", left, right)


def through(b: MemoryBuilder, name: str, operands: Sequence[Value], compute: Callable[..., Value]) -> Value:
    """Applies a pure operation to scalars, whose doubts pass to its result."""
    doubts: dict[Read, Value] = {}
    for number, operand in enumerate(operands):
        for made, condition in operand.doubts:
            if not made.is_plain:
                condition = b.binary("&", condition, _relevance(b, name, operands, number))
                doubts[made] = _either(b, made, doubts.get(made, condition), condition)
    result = compute(*(dataclasses.replace(operand, doubts=()) for operand in operands))
    return dataclasses.replace(result, doubts=tuple(doubts.items()))


def as_garbage(b: MemoryBuilder, value: Value, garbage: Value) -> Value:
    """The value without its doubts, and with `garbage` in its place where any of them holds."""
    conditions = [condition for made, condition in value.doubts if not made.is_plain]
    value = dataclasses.replace(value, doubts=())
    return functools.reduce(lambda x, condition: b.where(condition, garbage, x), conditions, value)
