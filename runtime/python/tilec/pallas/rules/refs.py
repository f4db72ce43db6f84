"""Primitives that make, read and write refs, and that ask about the grid."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from .. import elements, jax_internals, origin, speculation
from ..blocks import is_set_along
from ..memory import Ref, Storage, Stored
from ..origin import Refusal
from ..subscripts import Subscript, Window, along, everything, shape_after
from ..translate import Grid, Item, Operation, Translator, is_ref, rule
from ..values import Value, literal

_ATOMICS = {"add": "+", "max": "maximum", "min": "minimum", "and": "&", "or": "|", "xor": "^"}


def _is_unpacked(dtype: Any) -> bool:
    return elements.is_coded(dtype) and elements.bits(dtype) < 8


def storage_for(aval: Any, name: str | None) -> Storage:
    storage = Storage(
        name or "t", space=jax_internals.memory_space(aval), mesh=jax_internals.memory_mesh(aval)
    )
    storage.semaphore = jax_internals.semaphore_kind(aval.dtype)
    if storage.semaphore:
        storage.shape, storage.counts_bytes = tuple(aval.shape), storage.semaphore == "dma_sem"
    else:
        storage.shape, storage.dtype = elements.layout(aval)
        storage.is_unpacked = _is_unpacked(aval.dtype)
    if storage.space == "cmem":
        raise Refusal(f"the language has no memory space like {storage.space}")
    return storage


def common_scratch(t: Translator, storage: Storage) -> Ref:
    """Scratch that the cores of a mesh share, or for `VMEM_SHARED` those of one SparseCore. Only copies reach it."""
    grid = current_grid(t)
    if grid.group is None:
        raise Refusal("only the cores of a mesh can share scratch; use core_map or pl.kernel")
    axis, count = next(iter(grid.group.mesh.shape.items()))
    lead = (count,) * (storage.space == "vmem_shared")
    whole = dataclasses.replace(
        storage, shape=(*lead, *storage.shape), space="hbm", mesh=None, is_common=True
    )
    ref = grid.own(whole)
    return t.index(ref, along(ref.shape, 0, grid.named[axis])) if lead else ref


def _position(t: Translator, index: Any) -> Value:
    if isinstance(index, jax_internals.Indices):
        made = () if index.ignored_value is None else ("ignoring", index.ignored_value)
        return dataclasses.replace(_position(t, index.values), made=made, ramp=None)
    if isinstance(index, jax_internals.TransformedRef | Ref):
        return t.load(resolve(t, index))
    return t.value(index if isinstance(index, Value | Stored) else t.constant(np.asarray(index, np.int32)))


def _subscript(t: Translator, index: Any) -> Subscript:
    if not isinstance(index, jax_internals.Slice):
        return _position(t, index)
    size = _position(t, index.size).literal
    if size is None:
        raise Refusal("only a copy can take a slice of a run-time size")
    return Window(_position(t, index.start), int(size), index.stride)


def _transform(t: Translator, ref: Ref, transform: Any) -> Ref:
    if isinstance(transform, jax_internals.Indexer):
        items = [_subscript(t, index) for index in transform.indices]
        items += everything(ref.shape[len(items) :])
        # A stride of 0 repeats one element.
        once = [Window(i.start, 1) if isinstance(i, Window) and i.step == 0 else i for i in items]
        view, shape = t.index(ref, once), shape_after(items)
        return view if view.shape == shape else view.then("broadcast", shape, shape)
    if isinstance(transform, jax_internals.Reshape):
        return t.reshape_ref(ref, tuple(transform.shape))
    if isinstance(transform, jax_internals.Transpose):
        return ref.then(
            "transpose", transform.permutation, [ref.shape[axis] for axis in transform.permutation]
        )
    if not isinstance(transform, jax_internals.Bitcast):
        raise Refusal(f"a ref cannot take a {type(transform).__name__}")
    if _is_unpacked(np.dtype(transform.dtype)) or ref.storage.is_unpacked:
        raise Refusal("a ref of this type is not packed, so it cannot be bitcast")
    return t.bitcast_ref(ref, elements.stored(np.dtype(transform.dtype)))


def resolve(t: Translator, ref: Any, transforms: Sequence[Any] = ()) -> Ref:
    """The view that a ref has after JAX's transforms, in whose trees the leaves are Items."""
    if isinstance(ref, jax_internals.TransformedRef):
        if isinstance(ref.ref, tuple | list):
            raise Refusal("only a copy can take a ref that is chosen at run time")
        ref = resolve(t, ref.ref, ref.transforms)
    assert isinstance(ref, Ref)
    for transform in transforms or ():
        ref = _transform(t, ref, transform)
    return ref  # type: ignore[no-any-return]


def _exchange(t: Translator, op: Operation, ref: Ref, value: Value, mask: Value | None = None) -> Value:
    old = t.load(ref, mask, value if mask else None) if op.is_needed[0] else value
    t.store(ref, value, mask)
    return old


@rule("get", knows="tree", moves=True)
def get(t: Translator, op: Operation, ref: Ref, *indices: Value) -> Value:
    transforms = op.params["tree"].unflatten(indices)
    if (
        ref.storage.space == "smem"
        and not op.shape
        and transforms
        and isinstance(transforms[-1], jax_internals.Indexer)
    ):
        table = resolve(t, ref, transforms[:-1])
        if table.is_view:
            return speculation.read(t, table, [_position(t, index) for index in transforms[-1].indices])
    return t.load(resolve(t, ref, transforms))


@rule("swap", knows="tree", moves=True)
def swap(t: Translator, op: Operation, ref: Ref, value: Value, *indices: Value) -> Value:
    return _exchange(t, op, resolve(t, ref, op.params["tree"].unflatten(indices)), value)


@rule("addupdate", knows="tree", moves=True)
def addupdate(t: Translator, op: Operation, ref: Ref, value: Value, *indices: Value) -> None:
    if elements.is_narrow(op.operand_types[1].dtype):
        raise Refusal(f"it does not take {op.operand_types[1].dtype}")
    ref = resolve(t, ref, op.params["tree"].unflatten(indices))
    if ref.pending:
        t.store(ref, t.binary("+", t.load(ref), value))
    else:
        t.store(ref, value, operator="+=")


@rule("masked_load", knows="args_tree cache_modifier eviction_policy is_volatile", moves=True)
def masked_load(t: Translator, op: Operation, *leaves: Value | Ref) -> Value:
    ref, transforms, mask, other = op.params["args_tree"].unflatten(leaves)
    ref = resolve(t, ref, transforms)
    return t.load(ref, mask, mask and other and t.cast(other, ref.dtype))


@rule("masked_swap", knows="args_tree eviction_policy", moves=True)
def masked_swap(t: Translator, op: Operation, *leaves: Value | Ref) -> Value:
    ref, transforms, value, mask = op.params["args_tree"].unflatten(leaves)
    ref = resolve(t, ref, transforms)
    return _exchange(t, op, ref, value.broadcast(ref.shape), mask)


@rule("atomic_rmw", knows="args_tree atomic_type", moves=True)
def atomic_update(t: Translator, op: Operation, *leaves: Value | Ref) -> Value:
    """Steps that share an output run in order, so an update needs no lock."""
    ref, transforms, value, mask = op.params["args_tree"].unflatten(leaves)
    ref, kind = resolve(t, ref, transforms), op.params["atomic_type"].value
    ref.storage.is_contended = True
    old, value = t.load(ref, mask), t.cast(value, ref.dtype)
    if ref.is_gather and kind == "add" and not mask and not ref.pending:
        t.store(ref, value, operator="+=")
    elif ref.is_gather and kind != "xchg":
        t.update_each(ref, _ATOMICS[kind], value.broadcast(ref.shape), mask)
    else:
        t.store(ref, value if kind == "xchg" else t.binary(_ATOMICS[kind], old, value), mask)
    return old


@rule("atomic_cas", moves=True)
def compare_and_swap(t: Translator, op: Operation, ref: Ref, expected: Value, value: Value) -> Value:
    ref.storage.is_contended = True
    old = t.load(ref)
    t.store(ref, t.where(t.binary("==", old, expected), value, old))
    return old


def _new_ref(t: Translator, aval: Any, name: str | None, initial: Item | None, is_jaxs: bool = False) -> Ref:
    """Pallas's interpreter starts memory with a marker. For a TPU that is only the padding of the blocks that
    JAX's own pipelines allocate."""
    storage = storage_for(aval, name)
    if t.is_in_program:
        return t.program.new_ref(storage, initial)
    if storage.space == "vmem_shared" and initial is None:
        storage.name += f"_{len(current_grid(t).scratch)}"
        return common_scratch(t, storage)

    def needs_marker(depth: int = len(t.conditions)) -> bool:
        if t.is_for_tpu:
            return is_jaxs and storage.is_ragged
        return storage.is_read and not storage.is_received and not is_set_along(storage, (), depth)

    ref = t.declare(storage)
    if initial is not None:
        t.store(ref, t.value(initial))
    elif not storage.semaphore:
        marker = literal(elements.unwritten(storage.dtype), storage.dtype)
        t.statement("{} = {};", storage, marker.node, writes=(storage,), is_wanted=needs_marker)
    return ref


def _contents(t: Translator, ref: Ref) -> Item:
    return Stored(ref) if t.is_in_program else t.load(ref)


@rule("run_scoped", knows="collective_axes jaxpr ref_transforms", takes_items=True)
def run_scoped(t: Translator, op: Operation, *consts: Item) -> list[Item]:
    jaxpr = op.params["jaxpr"]
    if op.params["collective_axes"] and any(
        jax_internals.memory_space(v.aval) != "vmem_shared" for v in jaxpr.invars
    ):
        raise Refusal("of the scratch that cores allocate together, only VMEM_SHARED can be imported")
    if any(op.params.get("ref_transforms") or ()):
        raise Refusal("scratch cannot have transforms")
    names, is_jaxs = origin.argument_names(jaxpr), origin.is_from_jax(jaxpr)
    refs = [_new_ref(t, var.aval, name, None, is_jaxs) for var, name in zip(jaxpr.invars, names, strict=True)]
    return t.evaluate(jaxpr, [*consts, *refs])


@rule("run_state", knows="is_initialized jaxpr which_linear", takes_items=True)
def run_state(t: Translator, op: Operation, *initial: Item) -> list[Item]:
    jaxpr, values = op.params["jaxpr"], iter(initial)
    refs = []
    for var, name, is_set in zip(
        jaxpr.invars, origin.argument_names(jaxpr), op.params["is_initialized"], strict=True
    ):
        value = next(values) if is_set else None
        refs.append(value if isinstance(value, Ref) else _new_ref(t, var.aval, name, value))
    t.evaluate(jaxpr, refs)
    results = zip(refs, op.result_types, op.is_needed, strict=True)
    return [ref if is_ref(type_) or not is_needed else _contents(t, ref) for ref, type_, is_needed in results]


@rule("new_ref", "empty_ref", knows="kind memory_space pin ty", takes_items=True)
def new_ref(t: Translator, op: Operation, initial: Item | None = None) -> Ref:
    return _new_ref(
        t, op.result_types[0], t.origin.names[0] if t.origin and t.origin.names else None, initial
    )


@rule("empty", "empty2", "create_linear", knows="dtype memory_space out_sharding shape ty", takes_items=True)
def empty(t: Translator, op: Operation) -> Item:
    """Zeros, since JAX's own loops fill such an array a part at a time. On a TPU it leaves a kernel's ref unset."""
    return dataclasses.replace(literal(0, op.dtype, op.shape), made=("empty",))


@rule("freeze", takes_items=True)
def freeze(t: Translator, op: Operation, ref: Ref) -> Item:
    return _contents(t, ref)


@rule("has_memory_space", knows="memory_space", moves=True)
def has_memory_space(t: Translator, op: Operation, ref: Ref) -> Value:
    """It is asked of a ref in `pl.ANY`, which is taken to be in HBM."""
    return literal(op.params["memory_space"].name == "HBM", elements.BOOL)


def current_grid(t: Translator) -> Grid:
    assert t.grid is not None
    return t.grid


@rule("program_id", "num_programs", knows="axis")
def ask_grid(t: Translator, op: Operation) -> Value:
    answers = current_grid(t).indices if op.name == "program_id" else current_grid(t).sizes
    if op.params["axis"] >= len(answers):
        raise Refusal(f"the grid has no axis {op.params['axis']}")
    return t.cast(answers[op.params["axis"]], op.dtype)


@rule("axis_index", knows="axis_name")
def axis_index(t: Translator, op: Operation) -> Value:
    name = op.params["axis_name"]
    if name not in current_grid(t).named:
        if t.mesh and name in t.mesh.extents:
            return t.mesh.position.get(name, literal(0))
        raise Refusal(f"{name!r} is no axis of the grid or of its cores")
    return current_grid(t).named[name]
