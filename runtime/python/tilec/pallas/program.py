"""The program around the kernels, where arrays live in memory.

A run of small array operations shares one inline kernel. Its values stay values, and one that is needed
elsewhere is stored when that need appears. Large operations are in large.py.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from . import elements, jax_internals, large, views
from .memory import Ref, Storage, Stored
from .module import Saver
from .origin import Origin, Refusal
from .printer import Line
from .rules.control import CONTROL
from .syntax import Block, Statement, Symbol, quoted
from .translate import RULES, Grid, Item, Operation, Translator, is_ref
from .values import Value, literal

_LARGEST_EMBEDDED = 4096  # elements of a constant, where larger ones can be operands


class Program:
    def __init__(self, passes_captures: bool, is_for_tpu: bool) -> None:
        self._t = Translator(is_for_tpu)
        self._t.program = self
        self._body = self._t.block
        self._passes_captures = passes_captures
        self._inputs: list[Storage] = []
        self._updated: list[Storage] = []
        self._homes: dict[Block, tuple[Block, Statement]] = {}  # where each inline kernel's body stands
        self._stored: dict[Value, Stored] = {}
        self._unawaited: dict[elements.Shape, tuple[Ref, Origin | None]] = {}
        self._viewed_outputs: list[Storage] = []  # scratch that has become a view of an output
        self.blocked: large.BlockedKernel | None = None  # the last one
        self.captured: list[Any] = []  # the values of the operands that follow the function's own
        self.input_types: list[Any] = []

    @property
    def translator(self) -> Translator:
        return self._t

    def input(self, name: str, aval: Any) -> Item:
        """An operand for an array, or for a ref of JAX's, which is `inout`."""
        shape, dtype = elements.layout(aval)
        storage = Storage(name, shape=shape, dtype=dtype)
        (self._updated if is_ref(aval) else self._inputs).append(storage)
        self.input_types.append(aval)
        return storage.ref() if is_ref(aval) else Stored(storage.ref())

    def capture(self, value: Any, aval: Any) -> Item:
        """What the function uses from outside it."""
        is_known = not is_ref(aval) and not isinstance(value, jax_internals.Tracer)
        if (
            self._passes_captures
            and self._t.is_in_program
            and not (is_known and aval.size <= _LARGEST_EMBEDDED)
        ):
            self.captured.append(value)
            return self.input("captured", aval)
        if not is_known:
            raise Refusal("it captures a Ref or a traced value; pass that as an argument")
        if jax_internals.is_key(aval.dtype):
            return self._t.constant(np.asarray(jax.random.key_data(value)))
        elements.stored(aval.dtype)
        return self._t.constant(np.asarray(value).astype(aval.dtype))

    @contextlib.contextmanager
    def inline_kernel(self) -> Iterator[None]:
        """Goes on with the last one if nothing has come after it."""
        t = self._t
        last = t.block.items[-1] if t.block.items else None
        if not isinstance(last, Statement) or last.body not in self._homes:
            last = t.statement("kernel", body=Block(), operands=[], is_optional=True)
        assert last.body is not None
        self._homes[last.body] = t.block, last
        with t.in_kernel(last.body, Grid([], [], {}, is_inline=True), t.conditions):
            yield

    def reach(self, value: Value) -> Value | Stored:
        """The value as the current block can have it: from memory, if another inline kernel computed it."""
        t, home = self._t, value.node.block
        if home is None or home not in self._homes or home in t.open_blocks:
            return value
        if value not in self._stored:
            outer, kernel = self._homes[home]
            origin, t.origin = t.origin, value.node.origin
            with t.inside(Block()) as declaration:
                ref = t.scratch(value.node.name or "t", value.shape, value.dtype)
            at = outer.items.index(kernel)
            outer.items[at:at] = declaration.items
            with t.inside(home):
                t.store(ref, value)
            t.origin, self._stored[value] = origin, Stored(ref)
        return self._stored[value]

    def write(self, target: Ref, item: Item) -> None:
        assert not isinstance(item, Ref)
        item = self.reach(item) if isinstance(item, Value) else item
        if isinstance(item, Stored):
            self._t.copy(item.ref, target)
        else:
            self._t.store(target, item)

    def copy_of(self, item: Item, name: str) -> Ref:
        like = item.ref if isinstance(item, Stored) else item
        ref = self._t.scratch(name, like.shape, like.dtype)
        self.write(ref, item)
        return ref

    def ref_of(self, item: Item) -> Ref:
        """The array in memory, to be read only."""
        item = self.reach(item) if isinstance(item, Value) else item
        return item.ref if isinstance(item, Stored) else self.copy_of(item, "t")

    def leaves_unset(self, item: Item) -> bool:
        return self._t.is_for_tpu and isinstance(item, Value) and item.made == ("empty",)

    def new_ref(self, storage: Storage, initial: Item | None) -> Ref:
        if storage.semaphore:
            storage.semaphore, initial = None, initial or literal(0, shape=storage.shape)
        ref = self._t.declare(storage)
        if initial is not None and not self.leaves_unset(initial):
            self.write(ref, initial)
        return ref

    def unawaited(self, devices: elements.Shape) -> Ref:
        """Between them, these totals have what all the semaphores that pass between kernels hold."""
        if devices not in self._unawaited:
            with self._t.inside(Block()) as start:
                self._unawaited[devices] = (
                    self._t.scratch_with("unawaited", literal(0, shape=devices)),
                    self._t.origin,
                )
            self._body.items[:0] = start.items
        return self._unawaited[devices][0]

    def _check_all_awaited(self) -> None:
        if self._unawaited:
            t, left = self._t, literal(0)
            message = quoted("every copy and signal on a semaphore that leaves its kernel is waited for")
            with self.inline_kernel():
                for total, t.origin in self._unawaited.values():
                    held = t.load(total)
                    left = t.binary("+", left, t.reduce("sum", held, range(held.rank)) if held.rank else held)
                t.statement("assert({}, {});", t.binary("==", left, 0).node, message)

    def operate(self, operation: Operation, operands: Sequence[Item]) -> list[Item]:
        t = self._t
        needs_kernel = operation.name == "check" or (operation.name in CONTROL and not operation.has_kernel)
        if RULES[operation.name].takes_items and not needs_kernel:
            return t.operate(operation, operands)
        if (results := large.operate(t, operation, operands)) is not None:
            return results
        with self.inline_kernel():
            return t.operate(operation, operands)

    def _output(self, item: Item, name: str) -> Storage:
        """Scratch that holds a result becomes the output itself, or a view of it if only its shape differs."""
        ref = self.ref_of(item)
        storage, is_all = (
            ref.storage,
            ref.is_whole and ref.dtype == ref.storage.dtype and views.is_dense(ref.shape, ref.strides),
        )
        for statement in self._body.items if is_all and not storage.spell_space() else ():
            if (
                isinstance(statement, Statement)
                and statement.declares == (storage,)
                and statement.template.startswith("scratch")
            ):
                if ref.shape == storage.shape:
                    self._body.items.remove(statement)
                    storage.name = name if storage.name == "t" else storage.name
                    return storage
                if math.prod(ref.shape):
                    output = Storage(name, shape=ref.shape, dtype=ref.dtype)
                    statement.template = f"ref {{}} = reshape({{}}, {elements.spell_shape(storage.shape)});"
                    statement.parts = storage, output
                    self._viewed_outputs.append(storage)
                    return output
        output = Storage(name, shape=ref.shape, dtype=ref.dtype)
        if math.prod(ref.shape):
            self._t.copy(ref, output.ref())
        return output

    def finish(
        self, name: str, place: Origin | None, results: Sequence[Item], save: Saver | None
    ) -> list[Line]:
        self._check_all_awaited()
        self._t.origin = place
        outputs = [self._output(item, "result") for item in results]
        groups = {"in": self._inputs, "out": outputs, "inout": self._updated}
        operands = [
            Statement(f"{role} {{}}: {s.spell_type()}", (s,)) for role, group in groups.items() for s in group
        ]
        symbol, declared = Symbol(name), (*self._inputs, *outputs, *self._updated)
        self._t.module.declare(
            symbol,
            Statement(
                "program {}",
                (symbol,),
                place,
                self._body,
                declares=declared,
                operands=operands,
                keeps=tuple(self._viewed_outputs),
            ),
        )
        return self._t.module.lines(save)
