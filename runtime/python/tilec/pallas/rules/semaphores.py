"""Signals, waits and reads of semaphores."""

from typing import Any

from .. import cores, counters, deliveries
from ..elements import BOOL
from ..memory import Ref, Storage
from ..origin import Refusal
from ..peers import Peer, split_device_id
from ..translate import Operation, Translator, rule
from ..values import Value, literal
from .refs import current_grid, resolve


def peer_of(t: Translator, op: Operation, semaphore: Ref, device: Any, core: Value | None = None) -> Peer:
    """Whose semaphore a copy or a signal is for."""
    coordinates, indices = split_device_id(t, device, op.params.get("device_id_type"))
    for axis in indices.keys() - cores.axes(t):
        raise Refusal(f"its device_id names {axis!r}, which is no axis of the devices or of their cores")
    if indices or cores.is_foreign(t, semaphore.storage):
        core = cores.number(t, semaphore.storage, indices)
    elif core and current_grid(t).core is None:
        raise Refusal("only the cores of a mesh can signal one another; use core_map or pl.kernel")
    return Peer(core and t.index_value(core), coordinates)


def _signal(t: Translator, semaphore: Ref, count: Value) -> None:
    counters.add(t, semaphore, count)
    if not semaphore.storage.is_handed_on:
        t.note(semaphore, writes=True)
        t.statement("signal({}, {});", semaphore.node, count.node, synchronizes=True)


@rule("semaphore_signal", knows="args_tree device_id_type _unsafe_no_write_effect", moves=True)
def signal(t: Translator, op: Operation, *leaves: Value | Ref) -> None:
    ref, transforms, count, device, core = op.params["args_tree"].unflatten(leaves)
    semaphore = resolve(t, ref, transforms)
    peer = peer_of(t, op, semaphore, device, core)
    if peer.is_self:
        _signal(t, semaphore, count)
        return
    if semaphore.storage.is_handed_on:
        deliveries.owe(t, peer, semaphore, count)
        return
    counters.note_shared(semaphore)
    t.note(semaphore, writes=True)
    t.statement("signal({}, {}{});", semaphore.node, count.node, peer.spell(), synchronizes=True)


@rule("semaphore_wait", knows="args_tree decrement _unsafe_no_write_effect", moves=True)
def wait(t: Translator, op: Operation, *leaves: Value | Ref) -> None:
    ref, transforms, count, *rest = op.params["args_tree"].unflatten(leaves)
    decrements = rest[0] if rest else literal(op.params["decrement"], BOOL)
    semaphore = resolve(t, ref, transforms)
    if not semaphore.storage.is_handed_on:
        t.note(semaphore, writes=True)
        t.statement("wait({}, {});", semaphore.node, count.node, synchronizes=True)
    counters.take(t, semaphore, count)
    if not decrements.literal:
        _signal(t, semaphore, t.where(decrements, 0, count))


@rule("semaphore_read", knows="args_tree", moves=True)
def read(t: Translator, op: Operation, *leaves: Value | Ref) -> Value:
    """A copy counts from its start, as in Pallas's interpreter, but in bytes."""
    return counters.read(t, resolve(t, *op.params["args_tree"].unflatten(leaves)))


@rule("get_barrier_semaphore", moves=True)
def barrier_semaphore(t: Translator, op: Operation) -> Ref:
    space = "barrier" if t.mesh and t.mesh.stand_ins is not None else None
    return current_grid(t).own(Storage("barrier_semaphore", semaphore="sem", space=space))
