"""The primitives of SparseCore's vector subcores, which work on vectors of rank 1."""

from typing import Any

from .. import cores
from ..elements import I32
from ..memory import Ref, Storage
from ..origin import Refusal
from ..subscripts import along, select
from ..syntax import Symbol
from ..translate import Item, Operation, Translator, rule
from ..values import Value, literal, named_scalar
from .control import Variables
from .elementwise import total_order_key
from .reductions import identity_of, order, running, take
from .refs import current_grid, resolve


def _add(t: Translator, ref: Ref, value: Value, mask: Value | None) -> None:
    if mask is None or mask.literal:
        t.store(ref, value, operator="+=")
    else:
        t.update_each(ref, "+", value, mask)


def _compressed(
    t: Translator, op: Operation, ref: Ref, leaves: tuple[Value, ...]
) -> tuple[Ref, Value | None]:
    """The view and the mask. Under a mask, the nth true lane has the view's nth element."""
    if not op.params["has_mask"]:
        return resolve(t, ref, op.params["tree"].unflatten(leaves)), None
    view, mask = resolve(t, ref, op.params["tree"].unflatten(leaves[:-1])), leaves[-1]
    if not op.params.get("compress", True):
        return view, mask
    if mask.rank != 1:
        raise Refusal("a compressed access takes a vector")
    return t.index(view, [t.binary("-", running(t, "sum", t.cast(mask, I32), 0), 1)]), mask


@rule("sparsecore.load", knows="has_mask tree", moves=True)
def load(t: Translator, op: Operation, ref: Ref, *leaves: Value) -> Value:
    return t.load(*_compressed(t, op, ref, leaves))


@rule("sparsecore.swap", knows="add compress has_mask tree", moves=True)
def swap(t: Translator, op: Operation, ref: Ref, value: Value, *leaves: Value) -> Value:
    view, mask = _compressed(t, op, ref, leaves)
    old = t.load(view, mask) if op.is_needed[0] else value
    _add(t, view, value, mask) if op.params["add"] else t.store(view, value, mask)
    return old


@rule("sparsecore.gather", knows="tree", moves=True)
def gather(t: Translator, op: Operation, *leaves: Value | Ref) -> Value:
    ref, transforms, indices, mask = op.params["tree"].unflatten(leaves)
    return t.load(t.index(resolve(t, ref, transforms), indices), mask)


@rule("sparsecore.scatter", knows="add tree", moves=True)
def scatter(t: Translator, op: Operation, *leaves: Value | Ref) -> None:
    ref, transforms, indices, value, mask = op.params["tree"].unflatten(leaves)
    view = t.index(resolve(t, ref, transforms), indices)
    _add(t, view, value, mask) if op.params["add"] else t.store(view, value, mask)


@rule("sparsecore.masked_cumsum", "sparsecore.masked_cummax", "sparsecore.masked_cummin")
def masked_scan(t: Translator, op: Operation, x: Value, mask: Value) -> Value:
    """Lanes before the first true one keep their own value in a maximum or a minimum."""
    kind = op.name.removeprefix("sparsecore.masked_cum")
    result = running(t, kind, t.where(mask, x, identity_of(kind, x.dtype)), 0)
    if kind == "sum" or mask.literal:
        return result
    return t.where(t.binary(">", running(t, "sum", t.cast(mask, I32), 0), 0), result, x)


@rule("sparsecore.unique", "sparsecore.scan_count")
def count_duplicates(t: Translator, op: Operation, x: Value, mask: Value) -> list[Value]:
    """For each lane: how many counted lanes up to it have its value, and whether it is the last of them."""
    square = (*x.shape, *x.shape)
    same = t.binary("==", t.expand(x, [0], square), x.broadcast(square))
    counted = t.binary("&", same, mask.broadcast(square))
    is_later = t.binary(">", t.iota(square, 1), t.iota(square, 0))
    count = t.reduce("sum", t.binary("&", counted, t.unary("!", is_later)), [1])
    recurs = t.reduce("any", t.binary("&", counted, is_later), [1])
    return [count, t.binary("&", mask, t.unary("!", recurs))]


@rule("sparsecore.masked_sort", knows="descending")
def sort(t: Translator, op: Operation, keys: Value, values: Value, *mask: Value) -> list[Value]:
    key = total_order_key(t, keys)
    key = t.unary("~", key) if op.params["descending"] else key
    # Lanes that are masked out come last, in the order that they had.
    positions = order(t, t.where(mask[0], key, 0) if mask else key, 0)
    for valid in mask:
        positions = take(t, positions, order(t, t.unary("!", take(t, valid, positions, 0)), 0), 0)
    return [take(t, array, positions, 0) for array in (keys, values, *mask)]


@rule("sparsecore.all_reduce_population_count", "sparsecore.all_reduce_ffs", knows="reduce")
def all_reduce(t: Translator, op: Operation, mask: Value) -> Value:
    if op.name.endswith("count"):
        return t.reduce("sum", mask, [0]).broadcast(op.shape)
    return t.reduce("min", t.where(mask, t.iota(mask.shape, 0), mask.shape[0]), [0]).broadcast(op.shape)


def _pair_axis(op: Operation) -> int:
    """Two vectors are packed as the columns of a matrix, or as its rows, and that is read row by row."""
    return 1 if op.params["format"].name == "INTERLEAVED" else 0


@rule("sparsecore.pack", knows="format preferred_element_type")
def pack(t: Translator, op: Operation, a: Value, b: Value) -> Value:
    axis = _pair_axis(op)
    halves = [t.reshape(t.cast(x, op.dtype), (*x.shape, 1) if axis else (1, *x.shape)) for x in (a, b)]
    return t.reshape(t.concat(halves, axis), op.shape)


@rule("sparsecore.unpack", knows="format preferred_element_type")
def unpack(t: Translator, op: Operation, both: Value) -> list[Value]:
    axis = _pair_axis(op)
    pairs = t.reshape(both, (*op.shape, 2) if axis else (2, *op.shape))
    return [t.cast(select(t, pairs, along(pairs.shape, axis, literal(i))), op.dtype) for i in (0, 1)]


@rule("sparsecore.barrier")
def subcore_barrier(t: Translator, op: Operation) -> None:
    """Only the subcores of one SparseCore meet, so each signals all of those and waits for as many signals."""
    grid, peer = current_grid(t), Symbol("peer")
    if grid.group is None:
        raise Refusal("only the subcores of a mesh can meet")
    *_, (axis, count) = grid.group.mesh.shape.items()
    semaphore = grid.own(Storage("subcores_met", semaphore="sem")).storage
    t.note(semaphore.ref(), writes=True)
    with t.under(None) as body:
        target = cores.number(t, semaphore, {axis: named_scalar(peer)})
        t.statement("signal({}, 1, core = {});", semaphore, target.node, synchronizes=True)
    t.statement(f"for {{}} in 0..{count}", peer, body=body, repeats=True, declares=(peer,))
    t.statement(f"wait({{}}, {count});", semaphore, synchronizes=True)


@rule("sparsecore.parallel_loop", knows="jaxpr tree unroll", takes_items=True)
def parallel_loop(t: Translator, op: Operation, *leaves: Any) -> list[Item]:
    """Its passes may run in any order, of which this is one."""
    *limits, consts, initial = op.params["tree"].unflatten(leaves)
    low, high, step = (t.index_value(t.value(limit)) for limit in limits)
    carry, number = Variables(t, [None] * len(initial), initial), Symbol("n")
    with t.under(None) as body:
        index = t.binary("+", low, t.binary("*", named_scalar(number), step))
        carry.assign(t.evaluate(op.params["jaxpr"], [*consts, index, *carry.read()]))
    count = t.binary("/", t.binary("+", t.binary("-", high, low), t.binary("-", step, 1)), step)
    t.statement("for {} in 0..{}", number, count.node, body=body, repeats=True, declares=(number,))
    return carry.read()
