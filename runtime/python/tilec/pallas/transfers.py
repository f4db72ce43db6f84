"""Cuts a copy between any two refs into copies between views, which are all that the language can copy.

A ref that is gathered, transposed or packed by rows (see memory.py) is no view, but each of its rows, or at worst each
element, is one. A semaphore counts bytes, so the pieces together have the effect of the whole, and the simulator sees
every one of them in flight.

    copy(x.T, o)                    for row in 0..8 { copy(x[:, row], o[row]); }
    copy(h.bitcast(u32), o)         copy(h[0::2], low halves of o); copy(h[1::2], high halves of o);
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from . import elements, subscripts
from .elements import DType, Shape
from .memory import Ref
from .origin import Refusal
from .subscripts import Subscript, Window
from .syntax import Symbol
from .translate import Translator
from .values import Value, literal, named_scalar

Parts = list[Ref]  # views of one shape that each hold some bits of every element, the lowest first
Emit = Callable[[Ref, Ref], None]  # copies from the first view to the second


def _within(t: Translator, outer: Window, item: Subscript) -> Subscript:
    """What an item picks of a window, as a subscript of the window's axis."""
    assert item is not None
    offset = item.start if isinstance(item, Window) else item
    start = t.binary("+", t.index_value(outer.start), t.binary("*", t.index_value(offset), outer.step))
    return Window(start, item.size, item.step * outer.step) if isinstance(item, Window) else start


def _before_index(
    t: Translator, outer: Sequence[Subscript], items: Sequence[Subscript]
) -> list[Subscript] | None:
    """`x[outer][items]` as one subscript that gathers nothing."""
    picked, at = subscripts.picked_axes(outer)
    position = items[at : at + len(picked)]
    if any(isinstance(item, Window) for item in position):
        return None
    rest = iter([*items[:at], *items[at + len(picked) :]])
    result: list[Subscript] = []
    for item in outer:
        if isinstance(item, Value):
            result.append(subscripts.select(t, item.broadcast(picked), position) if item.rank else item)
        elif item is not None:
            result.append(_within(t, item, next(rest)))
        elif isinstance(next(rest), Window):
            return None
    return result


def _before_reshape(
    t: Translator, old: Shape, new: Shape, items: Sequence[Subscript]
) -> list[Subscript] | None:
    """The last axes that the two shapes share keep their items, and the others need one position."""
    shared = 0
    while shared < min(len(old), len(new)) and old[-1 - shared] == new[-1 - shared]:
        shared += 1
    flat = literal(0)
    for item, extent in zip(items, new[: len(new) - shared], strict=False):
        if not isinstance(item, Value):
            return None
        flat = t.binary("+", t.binary("*", flat, extent), t.index_value(item))
    front = old[: len(old) - shared]
    position = [
        t.binary("%", t.binary("/", flat, math.prod(front[axis + 1 :])), extent)
        for axis, extent in enumerate(front)
    ]
    return [*position, *items[len(new) - shared :]]


def _part(t: Translator, view: Ref, dtype: DType, number: Value) -> Ref:
    """One narrower part of each element."""
    if elements.bits(dtype) == elements.bits(view.dtype):
        return t.bitcast_ref(view, dtype)
    return t.index(t.split_elements(view, dtype), [*subscripts.everything(view.shape), number])


def _locate(t: Translator, ref: Ref, items: Sequence[Subscript]) -> Parts | None:
    """Where `ref[items]` is, for items that are scalars and windows. None if that takes narrower windows."""
    inner: Sequence[Subscript] | None
    if not ref.pending:
        if ref.gathered is None:
            return [t.index(ref, items)]
        inner = _before_index(t, ref.gathered[1], items)
        return None if inner is None else [t.index(ref.gathered[0], inner)]
    step, before = ref.pending[-1], ref.before()
    if step.kind == "split":
        return _locate_split(t, before, ref.dtype, items)
    if step.kind == "join":
        rows = [_locate(t, before, [*items[:-1], literal(k), items[-1]]) for k in range(step.shape[-2])]
        return None if None in rows else [part for row in rows for part in row or ()]
    if step.kind == "index":
        inner = _before_index(t, step.argument, items)
    elif step.kind == "reshape":
        inner = _before_reshape(t, step.shape, ref.shape, items)
    elif step.kind == "transpose":
        order = [axis for axis, item in zip(step.argument, items, strict=True) if isinstance(item, Window)]
        inner = [items[axis] for axis in np.argsort(step.argument)] if order == sorted(order) else None
    else:
        inner = [
            item if old == new else literal(0)
            for item, old, new in zip(items, step.shape, ref.shape, strict=True)
        ]
    parts = None if inner is None else _locate(t, before, inner)
    return parts if parts and parts[0].shape == subscripts.shape_after(items) else None


def _locate_split(t: Translator, wide: Ref, dtype: DType, items: Sequence[Subscript]) -> Parts | None:
    count = elements.bits(wide.dtype) // elements.bits(dtype)
    if count == 1:
        return _locate(t, wide, items)
    row = items[-2]
    if not isinstance(row, Value) or elements.bits(dtype) < 8:
        return None
    row = t.index_value(row)
    parts = _locate(t, wide, [*items[:-2], t.binary("/", row, count), items[-1]])
    return [_part(t, parts[0], dtype, t.binary("%", row, count))] if parts and len(parts) == 1 else None


@contextlib.contextmanager
def _positions(t: Translator, shape: Shape) -> Iterator[list[Value]]:
    """Loops over the shape."""
    if not shape:
        yield []
        return
    symbol = Symbol("row")
    with t.under(None) as body, _positions(t, shape[1:]) as rest:
        yield [named_scalar(symbol, bounds=(0, shape[0] - 1)), *rest]
    t.statement(
        f"for {{}} in 0..{shape[0]}", symbol, body=body, repeats=True, declares=(symbol,), is_optional=True
    )


def _paired(t: Translator, sides: Sequence[Parts | None]) -> list[Parts] | None:
    """Both sides in the narrower type of the two. A copy takes whole bytes."""
    found = [parts for parts in sides if parts]
    if len(found) < len(sides):
        return None
    dtype = min((parts[0].dtype for parts in found), key=elements.bits)
    if elements.bits(dtype) < 8:
        is_bytes = all(
            parts[0].dtype == dtype and view.strides[-1:] == (1,) and view.shape[-1] % 2 == 0
            for parts in found
            for view in parts
        )
        return found if is_bytes else None
    return [
        [
            _part(t, view, dtype, literal(number))
            for view in parts
            for number in range(elements.bits(view.dtype) // elements.bits(dtype))
        ]
        for parts in found
    ]


def _filter(ref: Ref) -> Value | None:
    """The indices of an indirect copy, if those with some value are to be ignored."""
    picks = [step.argument for step in ref.pending if step.kind == "index"]
    picks += [ref.gathered[1]] if ref.gathered else []
    found = (item for items in picks for item in items if isinstance(item, Value))
    return next((item for item in found if item.made[:1] == ("ignoring",)), None)


def _unless_ignored(t: Translator, source: Ref, destination: Ref, indices: Value, emit: Emit) -> None:
    """A row that is ignored is copied onto itself, since it still counts on the semaphore."""
    with _positions(t, indices.shape) as position:
        items = [*position, *subscripts.everything(destination.shape[indices.rank :])]
        is_wanted = t.binary("!=", subscripts.select(t, indices, position), indices.made[1])
        with t.under(is_wanted) as then:
            rows = [_locate(t, ref, items) for ref in (source, destination)]
            if not rows[0] or not rows[1] or len(rows[0]) + len(rows[1]) != 2:
                raise Refusal("a copy that ignores indices must take whole rows")
            emit(rows[0][0], rows[1][0])
        with t.under(None) as otherwise:
            in_place(t, t.index(source if source.is_view else destination, items), emit)
        t.statement("if {}", is_wanted.node, body=then, otherwise=otherwise)


def in_pieces(t: Translator, source: Ref, destination: Ref, emit: Emit) -> bool:
    """Emits as few pieces as will do. False, with none emitted, if they would be halves of bytes."""
    shape = destination.shape
    if indices := _filter(source) or _filter(destination):
        _unless_ignored(t, source, destination, indices, emit)
        return True
    is_rearranged = all(step.kind not in ("index", "broadcast") for step in source.pending)
    if source.pending and is_rearranged and source.pending == destination.pending:
        return in_pieces(t, source.view(), destination.view(), emit)
    source = t.reshape_ref(source, shape) if source.shape != shape else source
    if source.is_view and destination.is_view:
        emit(source, destination)
        return True
    for looped in range(len(shape) + 1):
        with _positions(t, shape[:looped]) as position:
            items = [*position, *subscripts.everything(shape[looped:])]
            if paired := _paired(t, [_locate(t, ref, items) for ref in (source, destination)]):
                for pair in zip(*paired, strict=True):
                    emit(*pair)
        if paired:
            return True
    return False


def in_place(t: Translator, ref: Ref, emit: Emit) -> None:
    """Copies a ref onto itself, which changes nothing, but counts its bytes and holds it until the wait."""
    if not in_pieces(t, ref, ref, emit):
        raise Refusal("a copy cannot take halves of bytes; copy whole rows of the 4-bit array")


def accumulate(t: Translator, source: Ref, destination: Ref) -> None:
    """Adds one piece to another, unless the two are one, as for a row that is ignored."""
    if source is not destination:
        total, term = (t.scratch(name, source.shape, source.dtype) for name in ("total", "term"))
        t.copy(source, term)
        t.copy(destination, total)
        t.store(total, t.load(term), operator="+=")
        t.copy(total, destination)


def fetch(t: Translator, ref: Ref) -> Value:
    """Reads a ref that may be in HBM, which a kernel can only copy."""
    if ref.storage.space not in ("any", "hbm"):
        return t.load(ref)
    base = ref.view()
    staged = t.scratch("staged", base.shape, base.dtype)
    if not in_pieces(t, base, staged, t.copy):
        return t.load(ref)
    return t.load(staged.with_steps_of(ref))
