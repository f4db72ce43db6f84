"""Copies. Each start and each wait becomes one or more of the language's, between plain views of fixed sizes."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

from .. import cores, counters, deliveries, jax_internals, transfers
from ..memory import Ref, Storage
from ..origin import Refusal
from ..peers import Peer, meet
from ..syntax import Symbol
from ..translate import Operation, Translator, rule
from ..values import Value, literal, named_scalar
from .control import branch_on
from .refs import current_grid, resolve
from .semaphores import peer_of

Act = Callable[[Ref, Ref], None]  # starts a copy from the first ref to the second


def _is_run_time_slice(index: Any) -> bool:
    return (
        isinstance(index, jax_internals.Slice)
        and isinstance(index.size, Value)
        and index.size.literal is None
    )


def _run_time_slices(ref: Any) -> list[Any]:
    indexers = [step for step in getattr(ref, "transforms", ()) if isinstance(step, jax_internals.Indexer)]
    return [index for indexer in indexers for index in indexer.indices if _is_run_time_slice(index)]


def _replaced(ref: Any, chosen: Any, start: Any, size: int) -> Any:
    """The ref with another slice in place of the chosen one."""
    other = jax_internals.Slice(start, size, chosen.stride)
    transforms = [
        dataclasses.replace(
            step, indices=tuple(other if index is chosen else index for index in step.indices)
        )
        if isinstance(step, jax_internals.Indexer)
        else step
        for step in ref.transforms
    ]
    return jax_internals.TransformedRef(ref.ref, tuple(transforms))


def _in_parts(t: Translator, size: Value, run: Callable[[Value, int], None]) -> None:
    """Covers a run-time size with calls of `run(offset, fixed size)`. A semaphore counts bytes, so a copy for each
    position of a slice has the effect of one for all of it."""
    if size.made[:1] == ("where",) and all(choice.literal is not None for choice in size.made[2:]):
        # It is one of two constants, as a ragged last block's is.
        _, condition, *sizes = size.made
        branches = []
        for choice, guard in zip(sizes, (condition, None), strict=True):
            with t.under(guard) as branch:
                run(literal(0), int(choice.literal))
            branches.append(branch)
        t.statement("if {}", condition.node, body=branches[0], otherwise=branches[1])
        return
    offset = Symbol("row")
    with t.under(None) as body:
        run(named_scalar(offset), 1)
    t.statement(
        "for {} in 0..{}", offset, t.index_value(size).node, body=body, repeats=True, declares=(offset,)
    )


def _part(t: Translator, ref: Any, chosen: Any, offset: Value, size: int) -> Any:
    start = t.index_value(chosen.start) if isinstance(chosen.start, Value) else literal(chosen.start)
    return _replaced(ref, chosen, t.binary("+", start, t.binary("*", offset, chosen.stride)), size)


def _at_fixed_sizes(t: Translator, source: Any, destination: Any, act: Act) -> None:
    sized = _run_time_slices(source), _run_time_slices(destination)
    if len(sized[0]) != len(sized[1]):
        raise Refusal("a slice of a run-time size must have one like it on the other side")
    if sized[0]:
        destination.ref.storage.is_ragged = True

        def run(offset: Value, size: int) -> None:
            ends = (
                _part(t, ref, own[0], offset, size)
                for ref, own in zip((source, destination), sized, strict=True)
            )
            _at_fixed_sizes(t, next(ends), next(ends), act)

        _in_parts(t, sized[0][0].size, run)
        return
    source, destination = resolve(t, source), resolve(t, destination)
    sizes = math.prod(destination.storage.shape), math.prod(destination.storage.shape[1:])
    destination.storage.is_ragged |= math.prod(destination.view().shape) not in sizes
    if math.prod(destination.shape):
        act(source, destination)


def _choices(ref: Any) -> tuple[Value, list[Any]] | None:
    """For a ref that `select_ref` chooses: the index, and what the ref is for each of its values."""
    if not isinstance(ref, jax_internals.TransformedRef):
        return None
    if isinstance(ref.ref, tuple | list):
        selection: Any = ref.transforms[0]
        return selection.idx, list(ref.ref)
    inner = _choices(ref.ref)
    return inner and (inner[0], [_transformed(choice, ref.transforms) for choice in inner[1]])


def _transformed(ref: Any, transforms: tuple[Any, ...]) -> Any:
    if isinstance(ref, jax_internals.TransformedRef) and isinstance(ref.ref, Ref):
        ref, transforms = ref.ref, (*ref.transforms, *transforms)
    return jax_internals.TransformedRef(ref, transforms)


def _for_each_choice(t: Translator, refs: Sequence[Any], run: Callable[..., None]) -> None:
    """Calls `run` with the refs, in a branch for each way that they may be chosen."""
    for at, ref in enumerate(refs):
        if found := _choices(ref):
            ways = [[*refs[:at], choice, *refs[at + 1 :]] for choice in found[1]]
            branch_on(t, t.index_value(found[0]), ways, lambda way: _for_each_choice(t, way, run))
            return
    run(*refs)


def _emit_start(t: Translator, semaphore: Ref, source: Ref, destination: Ref) -> None:
    if semaphore.storage.is_handed_on:
        t.copy(source, destination)
        return
    t.note_copy(source, destination)
    t.note(semaphore, writes=True)
    t.statement("copy_start({}, {}, {});", source.node, destination.node, semaphore.node, synchronizes=True)


def _note_in_flight(t: Translator, destination: Ref) -> None:
    if t.is_for_tpu and destination.is_whole and not t.conditions:
        t.in_flight.add(destination.storage)


def _start(t: Translator, semaphore: Ref, source: Ref, destination: Ref) -> None:
    emit = functools.partial(_emit_start, t, semaphore)
    if not transfers.in_pieces(t, source, destination, emit):
        # Halves of bytes are repacked at once. Only the source is then free before the wait.
        t.store(destination, t.reshape(transfers.fetch(t, source), destination.shape))
        transfers.in_place(t, destination, emit)
    counters.add(t, semaphore, counters.bytes_of(destination))
    if semaphore.storage.is_handed_on:
        _note_in_flight(t, destination)


def _start_adding(t: Translator, semaphore: Ref, source: Ref, destination: Ref) -> None:
    """The sum is made at once. A copy of this core's own end onto itself then holds that end until the wait."""
    group = current_grid(t).group
    is_contended = destination.storage.is_common and group is not None and group.count > 1
    with cores.taking_turns(t) if is_contended else contextlib.nullcontext():
        if not transfers.in_pieces(t, source, destination, functools.partial(transfers.accumulate, t)):
            raise Refusal("a copy cannot add halves of bytes")
    own = destination if destination.is_view and not is_contended else source
    _start(t, semaphore, own, own)


def _start_counted_once(t: Translator, semaphore: Ref, source: Ref, destination: Ref) -> None:
    """A semaphore that is not a DMA's counts copies, so this one has to stay whole."""
    if not source.is_view or not destination.is_view or source.shape != destination.shape:
        raise Refusal("a copy on a regular semaphore takes two plain views")
    _emit_start(t, semaphore, source, destination)
    counters.add(t, semaphore, literal(1))


def _send(t: Translator, peer: Peer, received: Ref, sent: Ref, source: Ref, destination: Ref) -> None:
    """Starts a copy to another core or device."""
    if peer.is_self:
        raise Refusal("there is no other device outside shard_map; use a local copy")
    is_plain = source.is_view and destination.is_view
    if not is_plain and not (received.storage.counts_bytes and sent.storage.counts_bytes):
        raise Refusal("a copy on a regular semaphore takes two plain views")

    def emit(source: Ref, destination: Ref) -> None:
        there = deliveries.count_copy(t, peer) if received.storage.is_handed_on else received
        here = (
            current_grid(t).own(Storage("copy_sent", semaphore="sem")) if sent.storage.is_handed_on else sent
        )
        t.note_remote_copy(source, destination)
        t.note(there, writes=True)
        t.note(here, writes=True)
        parts = source.node, destination.node, there.node, here.node, peer.spell()
        t.statement("copy_start({}, {}, {}, sent = {}{});", *parts, synchronizes=True)
        if here is not sent:
            t.statement("wait({});", here.node, synchronizes=True)

    def amount(semaphore: Ref) -> Value:
        return counters.bytes_of(source) if semaphore.storage.counts_bytes else literal(1)

    if peer.device is not None:
        meet(t)
    if not transfers.in_pieces(t, source, destination, emit):
        raise Refusal("a copy cannot take halves of bytes; copy whole rows of the 4-bit array")
    counters.add(t, sent, amount(sent))
    if received.storage.is_handed_on:
        deliveries.owe(t, peer, received, amount(received))
        _note_in_flight(t, destination)
    else:
        counters.note_shared(received)


def _wait(t: Translator, semaphore: Ref, source: Ref, destination: Ref) -> None:
    """A wait only counts the destination's bytes, so any view of that size will do."""

    def emit(source: Ref, destination: Ref) -> None:
        if not semaphore.storage.is_handed_on:
            t.note_wait(source, destination)
            t.note(semaphore, writes=True)
            parts = source.node, destination.node, semaphore.node
            t.statement("copy_wait({}, {}, {});", *parts, synchronizes=True)

    is_alike = (source.shape, source.dtype) == (destination.shape, destination.dtype)
    views = [end for end in ([source, destination] if is_alike else [destination]) if end.is_view]
    if views:
        emit(views[0], views[-1])
    else:
        transfers.in_place(t, destination, emit)
    counters.take(t, semaphore, counters.bytes_of(destination))


def _wait_for_size(t: Translator, semaphore: Ref, source: Any, destination: Any) -> None:
    """A slice of a run-time size is only a count here, and is often longer than its ref."""
    if not (sized := _run_time_slices(destination)):
        ends = resolve(t, destination if _run_time_slices(source) else source), resolve(t, destination)
        if math.prod(ends[1].shape):
            _wait(t, semaphore, *ends)
        return

    def run(offset: Value, size: int) -> None:
        part = _replaced(destination, sized[0], 0, size)
        _wait_for_size(t, semaphore, part, part)

    _in_parts(t, sized[0].size, run)


@rule("dma_start", knows="add device_id_type priority tree _unsafe_no_write_effect", moves=True)
def start(t: Translator, op: Operation, *leaves: Value | Ref) -> None:
    *refs, device = op.params["tree"].unflatten(leaves)

    def run(source: Any, destination: Any, written: Any, read: Any) -> None:
        if device is not None:
            if op.params.get("add"):
                raise Refusal("a copy to another core or device cannot add")
            received = resolve(t, written)
            peer = peer_of(t, op, received, device)
            _at_fixed_sizes(
                t, source, destination, functools.partial(_send, t, peer, received, resolve(t, read))
            )
            return
        if (written is None) == (read is None):
            raise Refusal("a copy on one core takes one semaphore")
        semaphore = resolve(t, read if written is None else written)
        for end in source, destination:
            if cores.is_foreign(t, (storage := getattr(end, "ref", end).storage)):
                raise Refusal(f"'{storage.name}' belongs to another kind of core; use a remote copy")
        if semaphore.storage.counts_bytes:
            act = _start_adding if op.params.get("add") else _start
            _at_fixed_sizes(t, source, destination, functools.partial(act, t, semaphore))
        elif op.params.get("add"):
            raise Refusal("a copy that adds takes a DMA semaphore")
        else:
            _start_counted_once(t, semaphore, resolve(t, source), resolve(t, destination))

    _for_each_choice(t, refs, run)


@rule(
    "dma_wait",
    knows="device_id_type insert_dummy_device is_wait_send tree _unsafe_no_write_effect",
    moves=True,
)
def wait(t: Translator, op: Operation, *leaves: Value | Ref) -> None:
    def run(source: Any, destination: Any, semaphore: Any) -> None:
        _wait_for_size(t, resolve(t, semaphore), source, destination)

    _for_each_choice(t, op.params["tree"].unflatten(leaves)[:3], run)
