"""Numbers the cores of a launch. The language's mesh has one axis, and Pallas may have several meshes of several."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from . import tracing
from .memory import Storage
from .origin import Refusal
from .translate import CoreGroup, Grid, Translator
from .values import Value, literal


def is_sparse(mesh: Any) -> bool:
    return type(mesh).__name__ in ("ScalarSubcoreMesh", "VectorSubcoreMesh")


def groups_of(meshes: Sequence[Any]) -> list[CoreGroup]:
    """A mixed mesh starts with all the chip's TensorCores, even if some have nothing to do."""
    groups, first = [], tracing.chip().num_cores if len(meshes) > 1 else 0
    for mesh in meshes:
        groups.append(CoreGroup(mesh, first if is_sparse(mesh) else 0, math.prod(mesh.shape.values())))
        first += groups[-1].count * is_sparse(mesh)
    return groups


def _stride(group: CoreGroup, axis: Any) -> int:
    names = list(group.mesh.shape)
    return math.prod(group.mesh.shape[name] for name in names[names.index(axis) + 1 :])


def coordinates(t: Translator, group: CoreGroup, core: Value) -> dict[Any, Value]:
    """Of a core that is in the group."""
    within, result = t.binary("-", core, group.first), {}
    for axis, size in group.mesh.shape.items():
        index = t.binary("/", within, _stride(group, axis))
        result[axis] = index if index.within(0, size - 1) else t.binary("%", index, size)
    return result


def _mesh_grid(t: Translator) -> tuple[Grid, CoreGroup]:
    if t.grid is None or t.grid.group is None:
        raise Refusal("only the cores of a mesh can reach one another; use core_map or pl.kernel")
    return t.grid, t.grid.group


def axes(t: Translator) -> set[Any]:
    """The names of the axes of cores, as against those of devices."""
    return {axis for group in (t.grid.groups if t.grid else ()) for axis in group.mesh.shape}


def is_foreign(t: Translator, storage: Storage) -> bool:
    """Whether it belongs to another kind of core than the one that runs this code."""
    group = t.grid.group if t.grid else None
    return storage.mesh is not None and group is not None and type(storage.mesh) is not type(group.mesh)


def number(t: Translator, storage: Storage, given: Mapping[Any, Value]) -> Value:
    """The core whose `storage` is meant. Where no coordinate is given, it is this core's own."""
    grid, group = _mesh_grid(t)
    if is_foreign(t, storage):
        owners = [other for other in grid.groups if type(other.mesh) is type(storage.mesh)]
        if not owners:
            raise Refusal(f"'{storage.name}' belongs to a kind of core that this launch does not run on")
        group = owners[0]
    core = literal(group.first)
    for axis, size in group.mesh.shape.items():
        at = given.get(axis, grid.named.get(axis, literal(0) if size == 1 else None))
        if at is None:
            raise Refusal(f"it does not say which core along {axis!r} it is for")
        core = t.binary("+", core, t.binary("*", t.index_value(at), _stride(group, axis)))
    return core


@contextlib.contextmanager
def taking_turns(t: Translator) -> Iterator[None]:
    """Makes what is inside atomic: a signal goes once round the cores that run this program."""
    grid, group = _mesh_grid(t)
    assert grid.core is not None
    if not all(condition and condition.literal for condition in t.conditions):
        raise Refusal("cores can add to memory that they share only outside branches and run-time loops")
    turn = grid.own(Storage("turn", semaphore="sem"))
    t.note(turn, writes=True)

    def wait_if(comparison: str) -> None:
        assert grid.core is not None
        condition = t.binary(comparison, grid.core, group.first)
        with t.under(condition) as body:
            t.statement("wait({});", turn.node, synchronizes=True)
        t.statement("if {}", condition.node, body=body)

    wait_if("!=")
    yield
    following = t.binary("%", t.binary("+", grid.core, 1 - group.first), group.count)
    t.statement(
        "signal({}, core = {});", turn.node, t.binary("+", following, group.first).node, synchronizes=True
    )
    wait_if("==")
