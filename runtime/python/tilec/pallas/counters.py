"""Counts what a semaphore holds, where the language's own semaphore will not do.

The language cannot read a semaphore, so in a function that reads any, each has a counter beside it.

Nor does its semaphore outlive a kernel. One that Pallas hands from kernel to kernel is only a counter, and a copy on
it is complete when it starts. Its faults are found in other ways: a wait asserts that the count is there, the program
asserts that nothing is left, and a destination that is plainly read before any wait is a race at import.
"""

import dataclasses
import math

from . import elements
from .memory import Ref, Storage
from .origin import Refusal
from .syntax import Node, Part, quoted
from .translate import Translator
from .values import Value, literal


def bytes_of(ref: Ref) -> Value:
    return literal(
        math.prod(ref.shape) * (8 if ref.dtype == elements.BOOL else elements.bits(ref.dtype)) // 8
    )


def _rebased(part: Part, old: Storage, new: Part) -> Part:
    if isinstance(part, Node) and part.block is None:
        return dataclasses.replace(part, parts=tuple(_rebased(inner, old, new) for inner in part.parts))
    return new if part is old else part


def same_view(semaphore: Ref, of: Ref) -> Ref:
    """`of` has the shape of the semaphore's whole array."""
    node = _rebased(semaphore.node, semaphore.storage, of.node)
    assert isinstance(node, Node)
    return dataclasses.replace(semaphore, storage=of.storage, node=node)


def _counter(t: Translator, semaphore: Ref) -> Ref:
    """The same view of its counter. A semaphore ends at 0, so one counter serves all its lives."""
    storage = semaphore.storage
    if storage.is_handed_on:
        return semaphore
    assert t.grid is not None
    if storage.counter not in t.grid.scratch:
        storage.counter = Storage(f"{storage.name}_count", shape=storage.shape, space="smem", starts_as=0)
        t.grid.scratch.append(storage.counter)
    assert storage.counter is not None
    return same_view(semaphore, storage.counter.ref())


def _change(t: Translator, semaphore: Ref, operator: str, amount: Value) -> None:
    if semaphore.storage.is_handed_on or t.reads_semaphores:
        t.store(_counter(t, semaphore), amount, operator=operator)
    if semaphore.storage.is_handed_on:
        assert t.grid is not None and t.grid.unawaited is not None
        t.store(t.grid.unawaited, amount, operator=operator)


def add(t: Translator, semaphore: Ref, amount: Value) -> None:
    _change(t, semaphore, "+=", amount)


def take(t: Translator, semaphore: Ref, amount: Value) -> None:
    if semaphore.storage.is_handed_on:
        semaphore.storage.is_awaited = True
        is_there = t.binary(">=", t.load(semaphore), amount)
        t.statement("assert({}, {});", is_there.node, quoted("this wait can end; it would be a deadlock"))
        t.in_flight.clear()
    _change(t, semaphore, "-=", amount)


def require_empty(t: Translator, counter: Ref) -> None:
    held = t.binary("==", t.load(counter), 0)
    message = "a semaphore that devices both signal and wait for in one kernel holds nothing as that begins"
    t.statement(
        "assert({}, {});",
        (t.reduce("all", held, range(held.rank)) if held.rank else held).node,
        quoted(message),
    )


def read(t: Translator, semaphore: Ref) -> Value:
    semaphore.storage.is_polled = True
    _check_private(semaphore.storage)
    return t.load(_counter(t, semaphore))


def note_shared(semaphore: Ref) -> None:
    """Another core or device adds to it, which no counter can follow."""
    semaphore.storage.is_shared = True
    _check_private(semaphore.storage)


def _check_private(storage: Storage) -> None:
    if storage.is_shared and storage.is_polled:
        raise Refusal("a semaphore that another core or device signals cannot be read")
