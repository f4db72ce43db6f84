"""The collectives of `lax`, between the kernels of a shard_map. Each device reads what it needs of the others' arrays."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import elements, jax_internals
from ..memory import Stored
from ..mesh import Mesh, Position, Spread, axis_names
from ..origin import Refusal
from ..spmd import together
from ..translate import Item, Operation, Translator, rule
from ..values import Value, literal

# What a device gets, from the arrays of its group, its place in the group, and the parameters.
Combine = Callable[[Sequence[Any], Any, Any], Any]


def _piece(x: Any, number: Any, count: int, axis: int, is_tiled: bool = True) -> Any:
    size = x.shape[axis] // count
    piece = jax.lax.dynamic_slice_in_dim(x, number * size, size, axis, allow_negative_indices=False)
    return piece if is_tiled else jnp.squeeze(piece, axis)


def _reducing(operator: Any) -> Combine:
    return lambda xs, own, params: functools.reduce(operator, xs)


def _scattering(operator: Any) -> Combine:
    return lambda xs, own, params: functools.reduce(
        operator, (_piece(x, own, len(xs), params["scatter_dimension"], params["tiled"]) for x in xs)
    )


def _gather(xs: Sequence[Any], own: Any, params: Any) -> Any:
    return (jnp.concatenate if params["tiled"] else jnp.stack)(xs, params["all_gather_dimension"])


def _exchange(xs: Sequence[Any], own: Any, params: Any) -> Any:
    return jnp.concatenate([_piece(x, own, len(xs), params["split_axis"]) for x in xs], params["concat_axis"])


_ALIKE: dict[str, Combine] = {  # for every device of a group
    "psum": _reducing(jnp.add),
    "psum_invariant": _reducing(jnp.add),
    "pmax": _reducing(jnp.maximum),
    "pmin": _reducing(jnp.minimum),
    "pxor": _reducing(jnp.bitwise_xor),
    "pbroadcast": lambda xs, own, params: xs[params["source"]],
    "all_gather": _gather,
    "all_gather_invariant": _gather,
}
_COMBINED: dict[str, Combine] = _ALIKE | {
    "reduce_scatter": _scattering(jnp.add),
    "pmax_scatter": _scattering(jnp.maximum),
    "pmin_scatter": _scattering(jnp.minimum),
    "all_to_all": _exchange,
}
_COLLECTIVES = [*_COMBINED, "ppermute"]


@rule(
    *_COLLECTIVES,
    knows="""all_gather_dimension axes axis_index_groups axis_name axis_size concat_axis perm scatter_dimension source
    split_axis tiled""",
    takes_items=True,
)
def misplaced(t: Translator, op: Operation, *operands: Item) -> None:
    raise Refusal("a collective must be under shard_map, and outside its kernels")


def _look_up(t: Translator, table: Any, number: Value) -> Value:
    numbers = np.asarray(table, np.int32)
    found = t.constant(numbers, "devices")
    if not isinstance(found, Stored):
        return literal(numbers[0])
    return t.load(t.index(found.ref, [number]))


def _group(
    t: Translator, mesh: Mesh, position: Position, axes: Sequence[Any], groups: Any
) -> tuple[list[Position], Value]:
    """The devices that this one meets, and its place among them."""
    own = mesh.number(position, axes)
    members = [literal(number) for number in range(mesh.count(axes))]
    if groups is not None:
        of_device = [next(group for group in groups if number in group) for number in range(len(members))]
        members = [_look_up(t, column, own) for column in zip(*of_device, strict=True)]
        own = _look_up(t, [list(group).index(number) for number, group in enumerate(of_device)], own)
    return [position | mesh.locate(member, axes) for member in members], own


def _combine(t: Translator, mesh: Mesh, op: Operation, axes: Sequence[Any], number: int, x: Spread) -> Spread:
    groups = op.params.get("axis_index_groups")

    def result(position: Position) -> Item:
        members, own = _group(t, mesh, position, axes, groups)
        return t.call(
            lambda own, *xs: _COMBINED[op.name](xs, own, op.params),
            [jax.ShapeDtypeStruct((), np.int32), *[op.operand_types[number]] * len(members)],
            [own, *(mesh.own(x, member) for member in members)],
        )[0]

    if not mesh.shape or (op.name in _ALIKE and groups is None and set(axes) >= set(mesh.sizes)):
        return Spread(result({}))
    stack = mesh.new_stack(*elements.layout(op.result_types[number]))
    with mesh.each() as position:
        t.program.write(mesh.part(stack, position), result(position))
    return Spread(Stored(stack), is_stacked=True)


def _permute(t: Translator, mesh: Mesh, op: Operation, axes: Sequence[Any], x: Spread) -> Spread:
    """A device that nothing is sent to gets zeros."""
    axes = [name for name in mesh.extents if name in axes] if jax_internals.PERMUTES_IN_MESH_ORDER else axes
    pairs = np.array(op.params["perm"], np.int32).reshape(-1, 2) % mesh.count(axes)
    if not len(set(pairs[:, 0])) == len(set(pairs[:, 1])) == len(pairs):
        raise Refusal("its sources and its destinations must each be unique")
    stack = mesh.new_stack(*mesh.own_type(x))
    if len(pairs) < mesh.count(axes):
        t.program.write(stack, literal(0, stack.dtype, stack.shape))
    with mesh.each([name for name in mesh.sizes if name not in axes]) as rest:
        for pair in pairs:
            source, destination = (rest | mesh.locate(literal(number), axes) for number in pair)
            t.program.write(mesh.part(stack, destination), mesh.own(x, source))
    return Spread(Stored(stack), is_stacked=bool(mesh.shape))


@together(*_COLLECTIVES, only=True)
def collective(t: Translator, mesh: Mesh, op: Operation, *operands: Spread) -> list[Spread]:
    axes = axis_names(op.params.get("axes", op.params.get("axis_name")))
    if not all(name in mesh.extents for name in axes):
        raise Refusal("it is not over axes of the mesh")
    if op.name == "ppermute":
        return [_permute(t, mesh, op, axes, x) for x in operands]
    return [_combine(t, mesh, op, axes, number, x) for number, x in enumerate(operands)]
