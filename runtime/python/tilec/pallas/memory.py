"""Refs: storage, views of it, and reading and writing them.

Indexing, reshaping and a bitcast to the same width are the language's own views. What strides cannot express,
such as a transpose or a TPU's bitcast, which packs rows, stays *pending*: a read applies those steps to the value,
and a write undoes them. Later steps are moved ahead of a pending bitcast where they can be, so that an access touches
no more memory than it would on a TPU.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import elements, subscripts, views
from .elements import DType, Shape
from .origin import Refusal
from .subscripts import Subscript, Window
from .syntax import Block, Node, Symbol, phrase, quoted
from .values import Builder, Value, literal, named_scalar, typed, whole


@dataclasses.dataclass(eq=False)
class Storage(Symbol):
    """Named memory, with what has been done to it so far."""

    shape: Shape = ()
    dtype: DType = elements.I32
    semaphore: str | None = None
    space: str | None = None  # the one that Pallas names
    mesh: Any = None  # of the cores that have it, where Pallas says
    is_common: bool = False  # the cores of a mesh share it
    is_unpacked: bool = False  # its elements are coded, and smaller than their bytes
    is_read: bool = False
    is_contended: bool = False  # by atomics
    is_written: bool = False
    is_named: bool = False  # by a wait
    is_direct: bool = False  # read or written other than by copies and pipelines
    first_conditions: tuple[Value | None, ...] = ()  # around the first access, with None for a loop
    is_defined: bool = False  # the first access wrote all of it
    is_written_whole: bool = False  # some access did
    is_received: bool = False  # a copy from another core may write it at any time
    is_ragged: bool = False  # a copy may fill only a part of one of its blocks
    # A scratch whose last axis is believed to hold copies of one element is stored with an axis of 1.
    is_collapsed: bool = False
    must_not_collapse: bool = False
    starts_as: int | None = None  # of scratch that the importer adds to a kernel
    # Of a semaphore; see counters.py.
    counts_bytes: bool = False
    counter: "Storage | None" = None
    is_handed_on: bool = False  # from kernel to kernel
    is_polled: bool = False  # by semaphore_read
    is_awaited: bool = False
    owed: "Storage | None" = None  # see deliveries.py
    is_shared: bool = False  # another core or device adds to it

    def spell_type(self) -> str:
        shape = (*self.shape[:-1], 1) if self.is_collapsed else self.shape
        return elements.spell_type(self.semaphore or elements.name_of(self.dtype), shape)

    def spell_space(self) -> str:
        if self.space == "barrier":
            return " @barrier"
        if self.space in ("any", "hbm"):
            return " @hbm" * (self.space == "hbm" and not self.is_direct)
        return f" @{self.space}" if self.space in ("vmem", "smem") and not self.semaphore else ""

    @property
    def is_used(self) -> bool:
        return self.is_read or self.is_written or self.is_named

    def ref(self) -> "Ref":
        return Ref(self, phrase("{}", self), self.shape, self.dtype, views.dense_strides(self.shape))


@dataclasses.dataclass(frozen=True)
class Step:
    """A pending transform, with the shape and type that it starts from."""

    # "index", "reshape", "transpose", "broadcast"; "split", a bitcast that makes each row several; or "join", a
    # bitcast that makes the second-last axis one wider element, and drops it.
    kind: str
    argument: Any
    shape: Shape
    dtype: DType


@dataclasses.dataclass(frozen=True)
class Ref:
    storage: Storage
    node: Node
    shape: Shape  # after the pending steps
    dtype: DType
    strides: Shape  # of `node`
    pending: tuple[Step, ...] = ()
    gathered: "tuple[Ref, Sequence[Subscript]] | None" = None  # the view and its subscripts, if any is a tile

    @property
    def is_gather(self) -> bool:
        return self.gathered is not None

    def then(self, kind: str, argument: Any, shape: Sequence[int], dtype: DType | None = None) -> "Ref":
        self.storage.must_not_collapse = True
        pending = (*self.pending, Step(kind, argument, self.shape, self.dtype))
        return dataclasses.replace(self, shape=tuple(shape), dtype=dtype or self.dtype, pending=pending)

    def view(self) -> "Ref":
        """Without the pending steps."""
        first = self.pending[0] if self.pending else self
        return dataclasses.replace(self, shape=first.shape, dtype=first.dtype, pending=())

    def before(self) -> "Ref":
        """Without the last pending step."""
        last = self.pending[-1]
        return dataclasses.replace(self, shape=last.shape, dtype=last.dtype, pending=self.pending[:-1])

    def with_steps_of(self, other: "Ref") -> "Ref":
        return dataclasses.replace(self, shape=other.shape, dtype=other.dtype, pending=other.pending)

    @property
    def last_step(self) -> str | None:
        return self.pending[-1].kind if self.pending else None

    @property
    def is_view(self) -> bool:
        return not self.pending and not self.is_gather

    @property
    def is_whole(self) -> bool:
        return not self.is_gather and math.prod(self.view().shape) == math.prod(self.storage.shape)


@dataclasses.dataclass(frozen=True)
class Stored:
    """One of JAX's arrays, in memory that no longer changes."""

    ref: Ref


def _unless_all_true(mask: Value | None) -> Value | None:
    return None if mask is None or mask.literal else mask


class MemoryBuilder(Builder):
    def __init__(self) -> None:
        super().__init__()
        self.conditions: tuple[Value | None, ...] = ()  # around the current block, with None for a loop
        self.prints = 0
        self.in_flight: set[Storage] = set()  # whole destinations of copies that a later kernel must wait for

    def declare(self, storage: Storage) -> Ref:
        """Makes it local scratch."""
        space = storage.spell_space()
        self.statement(
            f"scratch {{}}: {storage.spell_type()}{space};", storage, declares=(storage,), is_optional=True
        )
        return storage.ref()

    def scratch(self, name: str, shape: Shape, dtype: DType) -> Ref:
        return self.declare(Storage(name, shape=shape, dtype=dtype))

    def scratch_with(self, name: str, value: Value) -> Ref:
        ref = self.scratch(name, value.shape, value.dtype)
        self.store(ref, value)
        return ref

    def constant(self, array: Any, name: str = "table") -> Value | Stored:
        array = np.asarray(array)
        array = array.view(elements.stored(array.dtype))
        if array.size == 0 or array.tobytes() == array.flat[:1].tobytes() * array.size:
            return literal(array.flat[0] if array.size else 0, array.dtype, array.shape)
        storage = self.module.constant(array, Storage(name, shape=array.shape, dtype=array.dtype))
        assert isinstance(storage, Storage)
        return Stored(storage.ref())

    def at_run_time(self, constant: Value) -> Value:
        return named_scalar(self.variable("at", constant), constant.dtype)

    def _checked_late(self, item: Window | Value, extent: int) -> Window | Value:
        """A constant index outside its ref is a compile error, but this code may never run."""
        if isinstance(item, Window):
            start = self._checked_late(item.start, extent - (item.size - 1) * item.step)
            assert isinstance(start, Value)
            return dataclasses.replace(item, start=start)
        is_outside = not item.shape and item.literal is not None and item.literal >= extent
        return self.at_run_time(item) if is_outside else item

    def index(self, ref: Ref, items: Sequence[Subscript]) -> Ref:
        items = subscripts.as_windows(items)
        if self.conditions:
            extents = iter(ref.shape)
            items = [item and self._checked_late(item, next(extents)) for item in items]
        shape = subscripts.shape_after(items)
        if shape == ref.shape and all(
            isinstance(i, Window) and i.covers(n) for i, n in zip(items, shape, strict=True)
        ):
            return ref
        if not ref.is_view:
            return self._index_ahead(ref, items) or ref.then("index", items, shape)
        is_gather = subscripts.gathers(items)
        if ref.storage.is_collapsed:
            keeps_lanes = (
                bool(ref.shape) and isinstance(items[-1], Window) and items[-1].covers(ref.shape[-1])
            )
            ref.storage.must_not_collapse |= is_gather or not keeps_lanes
        node = subscripts.spell(self, ref.node, ref.shape, items)
        if is_gather:
            return Ref(ref.storage, node, shape, ref.dtype, (), gathered=(ref, items))
        return Ref(ref.storage, node, shape, ref.dtype, views.strides_after(ref.strides, items))

    def _index_ahead(self, ref: Ref, items: Sequence[Subscript]) -> Ref | None:
        """Indexes what a pending bitcast starts from; None if that cannot be done."""
        if ref.last_step not in ("join", "split") or subscripts.gathers(items) or None in items:
            return None
        before = ref.before()
        if ref.last_step == "join" and isinstance(items[-1], Window):
            view = self.index(before, [*items[:-1], subscripts.window(0, before.shape[-2]), items[-1]])
            return view.then("join", ref.dtype, subscripts.shape_after(items), ref.dtype)
        if ref.last_step == "split" and (wide := self._whole_words(ref, items)):
            return self.index(before, wide).then("split", ref.dtype, subscripts.shape_after(items), ref.dtype)
        rest = 1 if ref.last_step == "join" else 2
        view = self.index(before, [*items[:-rest], *subscripts.everything(before.shape[-2:])])
        view = view.then(ref.last_step, ref.dtype, (*view.shape[:-2], *ref.shape[-rest:]), ref.dtype)
        inner = [*subscripts.everything(view.shape[:-rest]), *items[-rest:]]
        shape = subscripts.shape_after(inner)
        return view if shape == view.shape else view.then("index", inner, shape)

    def _whole_words(self, split: Ref, items: Sequence[Subscript]) -> list[Subscript] | None:
        """The subscripts for the wider elements, if a window of rows takes all the parts of each."""
        count = elements.bits(split.before().dtype) // elements.bits(split.dtype)
        if len(items) < 2 or not isinstance(rows := items[-2], Window) or not isinstance(items[-1], Window):
            return None
        if rows.step != 1 or rows.start.literal is None or rows.start.literal % count or rows.size % count:
            return None
        return [
            *items[:-2],
            subscripts.window(int(rows.start.literal) // count, rows.size // count),
            items[-1],
        ]

    def _named_view(self, ref: Ref, builtin: str, argument: str) -> Node:
        """In an expression, `reshape(x, shape)[0]` would read all of `x`."""
        name = Symbol(f"{ref.storage.name}_view")
        self.statement(
            f"ref {{}} = {builtin}({{}}, {argument});", name, ref.node, declares=(name,), is_optional=True
        )
        return phrase("{}", name)

    def bitcast_ref(self, ref: Ref, dtype: DType) -> Ref:
        """As on a TPU, where neighbours along the second-last axis share a wider element."""
        old, new = elements.bits(ref.dtype), elements.bits(dtype)
        ref.storage.must_not_collapse = True
        if old == new and ref.is_view:
            if dtype == ref.dtype:
                return ref
            node = self._named_view(ref, "bitcast", elements.name_of(dtype))
            return dataclasses.replace(ref, node=node, dtype=dtype)
        if old >= new:
            last = (ref.shape[-2] * old // new, ref.shape[-1]) if old > new else ref.shape[-2:]
            return ref.then("split", dtype, (*ref.shape[:-2], *last), dtype)
        *leading, rows, lanes = ref.shape
        groups = self.reshape_ref(ref, (*leading, rows * old // new, new // old, lanes))
        return groups.then("join", dtype, (*leading, rows * old // new, lanes), dtype)

    def split_elements(self, view: Ref, dtype: DType) -> Ref:
        """A view of the narrower parts of each element, along a new last axis."""
        count = elements.bits(view.dtype) // elements.bits(dtype)
        column = self.index(view, [*subscripts.everything(view.shape), None])
        node = self._named_view(column, "bitcast", elements.name_of(dtype))
        strides = (*(stride * count for stride in view.strides), 1)
        return Ref(view.storage, node, (*view.shape, count), dtype, strides)

    def reshape_ref(self, ref: Ref, shape: Shape) -> Ref:
        if ref.last_step == "join" and shape[-1:] == ref.shape[-1:]:
            groups = self.reshape_ref(ref.before(), (*shape[:-1], *ref.before().shape[-2:]))
            return groups.then("join", ref.dtype, shape, ref.dtype)
        if ref.is_view and [n for n in ref.shape if n != 1] == [n for n in shape if n != 1]:
            return self._add_and_drop_ones(ref, shape)
        is_plain = ref.is_view and math.prod(shape) == math.prod(ref.shape) > 0
        strides = views.reshaped_strides(ref.shape, ref.strides, shape) if is_plain else None
        if strides is None or (elements.bits(ref.dtype) == 4 and shape[-1] % 2):
            return ref.then("reshape", shape, shape)
        ref.storage.must_not_collapse = True
        node = self._named_view(ref, "reshape", elements.spell_shape(shape))
        return Ref(ref.storage, node, shape, ref.dtype, strides)

    def _add_and_drop_ones(self, ref: Ref, shape: Shape) -> Ref:
        items: list[Subscript] = []
        old, new = list(ref.shape), list(shape)
        while old or new:
            if old[:1] == new[:1]:
                items.append(subscripts.window(0, old.pop(0)))
                new.pop(0)
            elif old[:1] == [1]:
                items.append(literal(old.pop(0) - 1))
            else:
                items.append(None)
                new.pop(0)
        return self.index(ref, items)

    def note(self, ref: Ref, *, reads: bool = False, writes: bool = False, is_whole: bool = False) -> None:
        """Records an access. `is_whole` says that a write leaves nothing of the view as it was."""
        storage = ref.storage
        if not storage.is_read and not storage.is_written:
            storage.first_conditions = self.conditions
            storage.is_defined = writes and not reads and is_whole and ref.is_whole
        storage.is_read |= reads
        storage.is_written |= writes
        storage.is_written_whole |= writes and is_whole and ref.is_whole

    def _apply(self, value: Value, step: Step) -> Value:
        if step.kind == "index":
            return subscripts.select(self, value, step.argument)
        if step.kind == "reshape":
            return self.reshape(value, step.argument)
        if step.kind == "broadcast":
            return value.broadcast(step.argument)
        if step.kind == "split":
            return self.bitcast(value, step.argument, -2)
        if step.kind == "join":
            return self.reshape(self.bitcast(value, step.argument, -2), (*value.shape[:-2], value.shape[-1]))
        return self.transpose(value, step.argument)

    def load(self, ref: Ref, mask: Value | None = None, other: Value | None = None) -> Value:
        storage, mask = ref.storage, _unless_all_true(mask)
        if not math.prod(ref.shape):
            return literal(0, ref.dtype, ref.shape)
        if storage.semaphore:
            raise Refusal("a semaphore cannot be read")
        if storage in self.in_flight and not self.conditions:
            raise Refusal("this reads the destination of a copy that no kernel has waited for", "race")
        if ref.pending:
            value = self.load(ref.view())
            for step in ref.pending[: -1 if mask else None]:
                value = self._apply(value, step)
            if mask and ref.pending[-1].kind == "index":
                return self.load(
                    self.index(self.scratch_with("held", value), ref.pending[-1].argument), mask, other
                )
            return self.where(mask, self._apply(value, ref.pending[-1]), other or 0) if mask else value
        self.note(ref, reads=True)
        storage.is_direct = True
        if mask is None:
            held = (*ref.shape[:-1], 1) if storage.is_collapsed and ref.shape else ref.shape
            value = self.expression(
                ref.node.template, *ref.node.parts, shape=held, dtype=ref.dtype, reads=storage
            )
            return value.broadcast(ref.shape)
        storage.must_not_collapse = True
        parts = [ref.node, mask.node, *([other.node] if other else [])]
        template = "load({}, {}, other = {})" if other else "load({}, {})"
        return self.expression(template, *parts, shape=ref.shape, dtype=ref.dtype, reads=storage)

    def _narrow_row(self, ref: Ref) -> Ref | None:
        """One row of a ref whose rows are split is a view: a part of each of the wider elements."""
        if (
            [step.kind for step in ref.pending] != ["split", "index"]
            or ref.is_gather
            or elements.bits(ref.dtype) < 8
        ):
            return None
        wide, items = ref.view(), ref.pending[-1].argument
        if (
            subscripts.gathers(items)
            or None in items
            or (isinstance(items[-2], Window) and items[-2].size > 1)
        ):
            return None
        row = self.index_value(items[-2].start if isinstance(items[-2], Window) else items[-2])
        count = elements.bits(wide.dtype) // elements.bits(ref.dtype)
        words = self.index(wide, [*items[:-2], self.binary("/", row, count), items[-1]])
        parts = self.split_elements(words, ref.dtype)
        return self.reshape_ref(
            self.index(parts, [*subscripts.everything(words.shape), self.binary("%", row, count)]), ref.shape
        )

    def _store_through_steps(self, ref: Ref, value: Value, mask: Value | None) -> None:
        kinds = {step.kind for step in ref.pending}
        if "broadcast" in kinds:
            raise Refusal("a slice with a stride of 0 cannot be written")
        if "index" in kinds and kinds.isdisjoint(("split", "join")) and not ref.is_gather:
            # The steps move the view's own indices to where the value's elements are.
            indices = [self.iota(ref.view().shape, axis) for axis in range(len(ref.view().shape))]
            tiles = [functools.reduce(self._apply, ref.pending, index) for index in indices]
            self.store(self.index(ref.view(), tiles), value, mask)
            return
        step, before = ref.pending[-1], ref.before()
        value = value.broadcast(ref.shape)
        if row := self._narrow_row(ref):
            self.store(row, value, mask)
            return
        if step.kind == "index":
            held = self.scratch_with("held", self.load(before))
            self.store(self.index(held, step.argument), value, mask)
            self.store(before, self.load(held))
            return
        if mask:
            value = self.where(mask, value, self.load(ref))
        if step.kind == "join":
            rows = self.reshape(value, (*ref.shape[:-1], 1, ref.shape[-1]))
            self.store(before, self.bitcast(rows, step.dtype, -2))
            return
        inverse = {"reshape": step.shape, "split": step.dtype}.get(step.kind)
        argument = tuple(np.argsort(step.argument)) if inverse is None else inverse
        self.store(before, self._apply(value, dataclasses.replace(step, argument=argument)))

    def store(self, ref: Ref, value: Value, mask: Value | None = None, operator: str = "=") -> None:
        storage, mask = ref.storage, _unless_all_true(mask)
        if not math.prod(ref.shape):
            return
        if ref.pending:
            assert operator == "="
            self._store_through_steps(ref, value, mask)
            return
        self.note(ref, reads=operator != "=", writes=True, is_whole=mask is None)
        storage.is_direct = True
        storage.must_not_collapse |= mask is not None or value.held[-1:] not in ((), (1,))
        if mask is None:
            self.statement(f"{{}} {operator} {{}};", ref.node, value.node, writes=(storage,))
        else:
            self.statement("store({}, {}, {});", ref.node, value.node, mask.node, writes=(storage,))

    def update_each(self, ref: Ref, operator: str, updates: Value, mask: Value | None) -> None:
        """Combines one element at a time, so that every one of several updates to a position counts."""
        if ref.gathered is None or ref.pending:
            self.store(ref, self.binary(operator, self.load(ref), updates), mask)
            return
        view, items = ref.gathered
        count, step = math.prod(ref.shape), Symbol("n")
        tiles = [updates, mask or literal(True, elements.BOOL), *subscripts.as_tiles(self, items)]
        flat = [
            self.reshape(tile.broadcast(ref.shape), (count,)) for tile in tiles if isinstance(tile, Value)
        ]
        with self.inside(Block()) as body:
            update, is_wanted, *position = (
                subscripts.select(self, tile, [named_scalar(step)]) for tile in flat
            )
            element, guard = self.index(view, position), mask and is_wanted
            self.store(element, self.binary(operator, self.load(element, guard), update), guard)
        self.statement(f"for {{}} in 0..{count}", step, body=body, repeats=True, declares=(step,))

    def copy(self, source: Ref, destination: Ref) -> None:
        self.note_copy(source, destination)
        self.hand_over(source.storage, destination)
        if math.prod(source.shape):
            self.statement("copy({}, {});", source.node, destination.node, writes=(destination.storage,))

    def hand_over(self, source: Storage, destination: Ref) -> None:
        """The destination stands for the source from now on, also in being not yet waited for."""
        if source in self.in_flight and destination.is_whole and not self.conditions:
            self.in_flight.add(destination.storage)
        else:
            self.in_flight.discard(destination.storage)

    def note_copy(self, source: Ref, destination: Ref) -> None:
        self.note(source, reads=True)
        self.note(destination, writes=True, is_whole=True)
        source.storage.must_not_collapse = destination.storage.must_not_collapse = True

    def note_remote_copy(self, source: Ref, destination: Ref) -> None:
        """It writes another core's destination, so nothing is known of what is written here."""
        self.note(source, reads=True)
        self.note(destination, writes=True)
        source.storage.must_not_collapse = destination.storage.must_not_collapse = True
        destination.storage.is_received = True

    def note_wait(self, *ends: Ref) -> None:
        """A wait names its views, and touches neither."""
        for end in ends:
            end.storage.is_named = end.storage.must_not_collapse = True

    def variable(self, name: str, initial: Value) -> Storage:
        made = Storage(name, is_variable=True, shape=initial.shape, dtype=initial.dtype)
        is_plain = (
            initial.literal is not None
            and not initial.shape
            and initial.dtype in (elements.I32, elements.F32)
        )
        self.statement("var {} = {};", made, initial.node if is_plain else whole(initial), declares=(made,))
        return made

    def print_line(self, pieces: Sequence[str | Value]) -> None:
        self.prints += 1
        parts = [quoted(p) if isinstance(p, str) else whole(p) if p.shape else typed(p) for p in pieces]
        self.statement(f"print({', '.join(['{}'] * len(parts))});", *parts)
