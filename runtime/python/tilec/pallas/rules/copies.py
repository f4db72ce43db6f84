"""Copies and semaphores."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from .. import jax_internals, transfers
from ..elements import BOOL
from ..memory import Ref, Storage
from ..origin import Refusal
from ..syntax import Symbol
from ..translate import Operation, Translator, rule
from ..values import Value, literal, named_scalar
from .refs import current_grid, resolve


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


def _copy_either_size(t: Translator, name: str, ends: Sequence[tuple[Any, Any]], semaphore: Ref) -> None:
    """For a size that is one of two constants, as a ragged last block's is. An end is a ref and its slice."""
    _, condition, *sizes = ends[0][1].size.made
    branches = []
    for size, guard in zip(sizes, (condition, None), strict=True):
        with t.under(guard) as branch:
            source, destination = (_replaced(ref, part, part.start, int(size.literal)) for ref, part in ends)
            _copy(t, name, source, destination, semaphore)
        branches.append(branch)
    t.statement("if {}", condition.node, body=branches[0], otherwise=branches[1])


def _copy_each_position(t: Translator, name: str, ends: Sequence[tuple[Any, Any]], semaphore: Ref) -> None:
    """A semaphore counts bytes, so a copy for each position of a slice has the effect of one for all of it."""
    offset = Symbol("row")

    def position(part: Any) -> Value:
        start = t.index_value(part.start) if isinstance(part.start, Value) else literal(part.start)
        return t.binary("+", start, t.binary("*", named_scalar(offset), part.stride))

    with t.under(None) as body:
        source, destination = (_replaced(ref, part, position(part), 1) for ref, part in ends)
        _copy(t, name, source, destination, semaphore)
    count = t.index_value(ends[0][1].size)
    t.statement("for {} in 0..{}", offset, count.node, body=body, repeats=True, declares=(offset,))


def _copy(t: Translator, name: str, source: Any, destination: Any, semaphore: Ref) -> None:
    sized = _run_time_slices(source), _run_time_slices(destination)
    if len(sized[0]) != len(sized[1]):
        raise Refusal("a slice of a run-time size must have one like it on the other side")
    if sized[0]:
        destination.ref.storage.is_ragged = True
        ends, made = [(source, sized[0][0]), (destination, sized[1][0])], sized[0][0].size.made
        is_choice = made[:1] == ("where",) and all(size.literal is not None for size in made[2:])
        (_copy_either_size if is_choice else _copy_each_position)(t, name, ends, semaphore)
        return
    source, destination = resolve(t, source), resolve(t, destination)

    def emit(source: Ref, destination: Ref) -> None:
        if name == "copy_start":
            t.note_copy(source, destination)
        else:
            t.note_wait(source, destination)
        t.note(semaphore, writes=True)
        t.statement(name + "({}, {}, {});", source.node, destination.node, semaphore.node, synchronizes=True)

    if not math.prod(destination.shape):
        return
    if name == "copy_wait":
        _wait(t, source, destination, emit)
    elif not transfers.in_pieces(t, source, destination, emit):
        # Halves of bytes are repacked at once. Only the source is then free before the wait.
        t.store(destination, t.reshape(transfers.fetch(t, source), destination.shape))
        transfers.in_place(t, destination, emit)


def _wait(t: Translator, source: Ref, destination: Ref, emit: transfers.Emit) -> None:
    """A wait only counts the destination's bytes, so any view of that size will do."""
    is_alike = (source.shape, source.dtype) == (destination.shape, destination.dtype)
    views = [end for end in ([source, destination] if is_alike else [destination]) if end.is_view]
    if views:
        emit(views[0], views[-1])
    else:
        transfers.in_place(t, destination, emit)


@rule(
    "dma_start",
    "dma_wait",
    knows="add device_id_type insert_dummy_device is_wait_send priority tree _unsafe_no_write_effect",
    moves=True,
)
def copy(t: Translator, op: Operation, *leaves: Value | Ref) -> None:
    source, destination, semaphore, _, device = op.params["tree"].unflatten(leaves)
    if device is not None:
        raise Refusal("a kernel cannot copy to another device")
    if op.params.get("add") or semaphore is None:
        raise Refusal("a copy must have a semaphore, and cannot add")
    _copy(
        t, "copy_start" if op.name == "dma_start" else "copy_wait", source, destination, resolve(t, semaphore)
    )


def _core(t: Translator, device: Any, core: Value | None) -> Value | None:
    """The core that a signal is for, which Pallas may give by its place in the mesh."""
    grid = current_grid(t)
    if device is not None:
        if not isinstance(device, dict) or not all(axis in grid.core_strides for axis in device):
            raise Refusal("a kernel cannot signal another device")
        core = literal(0)
        for axis, stride in grid.core_strides.items():
            core = t.binary(
                "+", core, t.binary("*", t.index_value(device.get(axis, grid.named[axis])), stride)
            )
    if core and grid.core is None:
        raise Refusal("only the cores of a mesh can signal one another; use core_map or pl.kernel")
    return core


def _semaphore(t: Translator, ref: Any, transforms: Any) -> Ref:
    semaphore = resolve(t, ref, transforms)
    t.note(semaphore, writes=True)
    return semaphore


@rule("semaphore_signal", knows="args_tree device_id_type _unsafe_no_write_effect", moves=True)
def signal(t: Translator, op: Operation, *leaves: Value | Ref) -> None:
    ref, transforms, count, device, core = op.params["args_tree"].unflatten(leaves)
    core = _core(t, device, core)
    template = "signal({}, {}, core = {});" if core else "signal({}, {});"
    parts = [_semaphore(t, ref, transforms).node, count.node, *([t.index_value(core).node] if core else [])]
    t.statement(template, *parts, synchronizes=True)


@rule("semaphore_wait", knows="args_tree decrement _unsafe_no_write_effect", moves=True)
def wait(t: Translator, op: Operation, *leaves: Value | Ref) -> None:
    ref, transforms, count, *rest = op.params["args_tree"].unflatten(leaves)
    decrements = rest[0] if rest else literal(op.params["decrement"], BOOL)
    semaphore = _semaphore(t, ref, transforms)
    t.statement("wait({}, {});", semaphore.node, count.node, synchronizes=True)
    if not decrements.literal:
        t.statement("signal({}, {});", semaphore.node, t.where(decrements, 0, count).node, synchronizes=True)


@rule("get_barrier_semaphore", moves=True)
def barrier_semaphore(t: Translator, op: Operation) -> Ref:
    grid = current_grid(t)
    if grid.barrier is None:
        grid.barrier = Storage("barrier_semaphore", semaphore="sem")
        grid.scratch.append(grid.barrier)
    return grid.barrier.ref()
