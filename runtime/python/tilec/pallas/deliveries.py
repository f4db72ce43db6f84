"""Copies and signals to another device, on a semaphore that outlives the kernel and so is only a counter (counters.py).

No kernel can write another device's counter. So the sender notes what it *owes* each device, and the program adds that
to their counters when the kernel has ended.

A copy must have arrived by then, although its receiver cannot know how many are coming. They all count on one plain
semaphore. At its end each device tops up what it has sent to every other to a fixed number, and waits for that many
from each.
"""

import dataclasses
from collections.abc import Sequence

from . import counters
from .blocks import Axis
from .elements import BOOL
from .memory import Ref, Storage
from .mesh import Mesh, Position
from .origin import Refusal
from .peers import Peer
from .translate import Grid, Translator
from .values import Value, literal

_MOST_COPIES = 1 << 22  # from one device to another in one kernel; 256 devices' worth fits an i32


def _context(t: Translator, peer: Peer) -> tuple[Grid, Mesh, Position]:
    assert t.grid is not None
    if t.mesh is None or peer.device is None or t.grid.core is not None:
        raise Refusal("a semaphore that another core signals cannot pass from one kernel to another")
    return t.grid, t.mesh, dict(zip(t.mesh.sizes, peer.device, strict=True))


def _arrivals(grid: Grid, mesh: Mesh) -> tuple[Ref, Ref]:
    """The semaphore, and how many copies this device has sent to each."""
    sent = Storage("copies_to", shape=mesh.shape, space="smem", starts_as=0)
    return grid.own(Storage("copies_arrived", semaphore="sem")), grid.own(sent)


def owe(t: Translator, peer: Peer, semaphore: Ref, amount: Value) -> None:
    (grid, mesh, position), storage = _context(t, peer), semaphore.storage
    counters.note_shared(semaphore)
    t.note(semaphore, writes=True)
    if storage.owed not in grid.scratch:
        shape = mesh.shape + storage.shape
        storage.owed = Storage(f"{storage.name}_owed", shape=shape, space="smem", starts_as=0, is_common=True)
        grid.scratch.append(storage.owed)
    assert storage.owed is not None
    t.store(counters.same_view(semaphore, mesh.part(storage.owed.ref(), position)), amount, operator="+=")


def count_copy(t: Translator, peer: Peer) -> Ref:
    """Gives the receiver's semaphore for a copy that is about to start."""
    grid, mesh, position = _context(t, peer)
    arrived, sent = _arrivals(grid, mesh)
    t.store(mesh.part(sent, position), literal(1), operator="+=")
    return arrived


def await_copies(t: Translator, axes: Sequence[Axis]) -> None:
    """Goes at the end of a kernel's body."""
    grid, mesh = t.grid, t.mesh
    if grid is None or mesh is None or not any(storage.name == "copies_arrived" for storage in grid.scratch):
        return
    for storage in grid.scratch:
        if (
            storage.space == "barrier"
        ):  # what follows reaches devices that the kernel's own barrier says nothing of
            storage.space = None
    (arrived, sent), is_last = _arrivals(grid, mesh), literal(True, BOOL)
    for axis in axes:
        is_last = t.binary("&", is_last, t.binary("==", axis.index, t.binary("-", axis.size, 1)))
    with t.under(is_last) as body:
        with mesh.each() as position:
            rest = t.binary("-", _MOST_COPIES, t.load(mesh.part(sent, position)))
            peer = Peer(None, list(position.values()))
            t.statement("signal({}, {}{});", arrived.node, rest.node, peer.spell(), synchronizes=True)
        t.statement(
            f"wait({{}}, {_MOST_COPIES * mesh.count(list(mesh.sizes))});", arrived.node, synchronizes=True
        )
    t.statement("if {}", is_last.node, body=body)


def deliver(t: Translator, owed: Ref, semaphore: Ref) -> None:
    """After the kernel. Both are stacked, so `owed` has the sender's axes and then the receiver's."""
    assert t.mesh is not None
    rank, total = len(t.mesh.shape), t.program.unawaited(t.mesh.shape)
    with t.program.inline_kernel():
        amounts = t.reduce("sum", t.load(owed), range(rank))
        t.store(semaphore, amounts, operator="+=")
        if amounts.rank > rank:
            amounts = t.reduce("sum", amounts, range(rank, amounts.rank))
        t.store(total, amounts, operator="+=")


def as_semaphore(storage: Storage) -> Storage:
    """A kernel that both signals another device's and waits for its own needs the language's semaphore, which then
    must begin and end at 0. This makes `storage` that, and gives the counter that takes its place as an operand."""
    counter = dataclasses.replace(storage, name=f"{storage.name}_count")
    storage.semaphore = "dma_sem" if storage.counts_bytes else "sem"
    storage.space, storage.is_handed_on = None, False
    return counter
