"""Cuts an array into the shards that a PartitionSpec gives the devices, and joins them again."""

from collections.abc import Sequence
from typing import Any

from .elements import Shape
from .memory import Ref, Stored
from .mesh import Mesh, Position, Spread, axis_names
from .subscripts import Window, everything
from .translate import Translator

Pieces = Sequence[
    Sequence[Any]
]  # for the first axes of an array, the axes of the mesh that each is cut along


def pieces(spec: Any, manual: Any) -> Pieces:
    entries = getattr(spec, "partitions", spec)
    return [[name for name in axis_names(entry) if name in manual] for entry in entries]


def _counts(mesh: Mesh, cuts: Pieces, rank: int) -> list[int]:
    return [*map(mesh.count, cuts), *[1] * (rank - len(cuts))]


def _lies_as_stacked(mesh: Mesh, cuts: Pieces, shard: Shape) -> bool:
    """Whether the whole array has its elements in the order of the stacked shards."""
    order: list[Any] = []
    for names, size in zip(cuts, shard, strict=False):
        order += [name for name in names if name in mesh.sizes] + [None] * (size != 1)
    return order[: len(mesh.sizes)] == list(mesh.sizes)


def _ref(t: Translator, x: Spread) -> Ref:
    return x.item if isinstance(x.item, Ref) else t.program.ref_of(x.item)


def _shard_of(t: Translator, mesh: Mesh, whole: Ref, cuts: Pieces, position: Position) -> Ref:
    sizes = [extent // mesh.count(names) for names, extent in zip(cuts, whole.shape, strict=False)]
    windows = [
        Window(t.binary("*", mesh.number(position, names), n), n)
        for names, n in zip(cuts, sizes, strict=True)
    ]
    return t.index(whole, [*windows, *everything(whole.shape[len(cuts) :])])


def split(t: Translator, mesh: Mesh, x: Spread, cuts: Pieces) -> Spread:
    """`x` is stacked already if this shard_map is inside another."""
    (shape, dtype), is_ref = mesh.own_type(x), isinstance(x.item, Ref)
    shard = tuple(n // count for n, count in zip(shape, _counts(mesh, cuts, len(shape)), strict=True))
    if shard == shape and (x.is_stacked or not is_ref or not mesh.shape):
        return x
    whole = _ref(t, x)
    is_in_order = not x.is_stacked and _lies_as_stacked(mesh, cuts, shard)
    if not is_in_order or not (stack := t.reshape_ref(whole, mesh.shape + shard)).is_view:
        stack = mesh.new_stack(shard, dtype)
        stack.storage.name = f"{whole.storage.name}_shards"
        with mesh.each() as position:
            own = mesh.part(whole, position) if x.is_stacked else whole
            t.copy(_shard_of(t, mesh, own, cuts, position), mesh.part(stack, position))
    return Spread(stack if is_ref else Stored(stack), is_stacked=True)


def _gather(t: Translator, mesh: Mesh, x: Spread, cuts: Pieces, whole: Ref, is_stacked: bool) -> None:
    """Along an axis of the mesh that cuts nothing, one device's shard stands for all."""
    with (
        mesh.each(None if is_stacked else ()) as own,
        mesh.each([name for names in cuts for name in names]) as other,
    ):
        item = mesh.own(x, own | other)
        target = _shard_of(t, mesh, mesh.part(whole, own) if is_stacked else whole, cuts, other)
        t.program.write(target, Stored(item) if isinstance(item, Ref) else item)


def write_back(t: Translator, mesh: Mesh, x: Spread, cuts: Pieces, whole: Spread) -> None:
    """If `split` had to copy a Ref."""
    if isinstance(whole.item, Ref) and _ref(t, x).storage is not whole.item.storage:
        _gather(t, mesh, x, cuts, whole.item, whole.is_stacked)


def join(t: Translator, mesh: Mesh, x: Spread, cuts: Pieces, is_nested: bool) -> Spread:
    """The result is stacked for the shard_map around this one, if there is any."""
    shard, dtype = mesh.own_type(x)
    shape = tuple(n * count for n, count in zip(shard, _counts(mesh, cuts, len(shard)), strict=True))
    is_stacked = is_nested and x.is_stacked
    if shape == shard:
        return x if is_nested else Spread(mesh.own(x, {}))
    if x.is_stacked and not is_nested and _lies_as_stacked(mesh, cuts, shard):
        if (view := t.reshape_ref(_ref(t, x), shape)).is_view:
            return Spread(Stored(view))
    whole = t.scratch("t", mesh.shape * is_stacked + shape, dtype)
    _gather(t, mesh, x, cuts, whole, is_stacked)
    return Spread(Stored(whole), is_stacked)
