"""The devices of a shard_map, and the arrays that they have.

One program does the work of all of them. An array that differs between devices is *stacked*: it has the mesh's axes
ahead of its own, which is how a kernel with @devices takes it. Any other is *shared*, and is stored once.
"""

import contextlib
import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from .elements import DType, Shape
from .memory import Ref, Storage, Stored
from .subscripts import everything
from .syntax import Part, Statement, Symbol, listed, phrase
from .values import Value, literal, named_scalar

if TYPE_CHECKING:
    from .translate import Item, Translator

Position = dict[Any, Value]  # of a device, by the name of each axis


@dataclasses.dataclass(frozen=True)
class Spread:
    """What a variable of a shard_map's body stands for. A Ref is always stacked."""

    item: "Item"
    is_stacked: bool = False


def axis_names(axes: Any) -> tuple[Any, ...]:
    return axes if isinstance(axes, tuple) else () if axes is None else (axes,)


def type_of(item: "Item") -> tuple[Shape, DType]:
    like = item.ref if isinstance(item, Stored) else item
    return like.shape, like.dtype


class Mesh:
    def __init__(self, t: "Translator", extents: Mapping[Any, int], axes: Sequence[Any]) -> None:
        """`extents` is JAX's whole mesh. Along any but the `axes`, device 0 stands for all."""
        self._t, self.extents = t, dict(extents)
        self.sizes = {name: size for name, size in extents.items() if name in axes}
        self.shape = tuple(self.sizes.values())
        self.position: Position = {}  # of the device whose code is being translated
        # While a kernel is launched on every device: what each stand-in for an operand or a result is.
        self.stand_ins: dict[Storage, Spread] | None = None
        self.is_in_lockstep = False  # that kernel asks for Pallas's plain interpreter; see peers.meet
        self.is_crossed = False  # the current kernel reaches another device

    def count(self, axes: Sequence[Any]) -> int:
        return math.prod(self.extents[name] for name in axes)

    def number(self, position: Position, axes: Sequence[Any]) -> Value:
        """A device's place among those along the axes, of which the first changes slowest."""
        number = literal(0)
        for name in axes:
            number = self._t.binary(
                "+", self._t.binary("*", number, self.extents[name]), position.get(name, 0)
            )
        return number

    def locate(self, number: Value, axes: Sequence[Any]) -> Position:
        """The inverse of `number`. One that is out of range stays so along the first axis."""
        position, kept = {}, [name for name in axes if name in self.sizes]
        for name in kept:
            index = self._t.binary("/", number, self.count(axes[list(axes).index(name) + 1 :]))
            position[name] = index if name == kept[0] else self._t.binary("%", index, self.sizes[name])
        return position

    @contextlib.contextmanager
    def each(self, axes: Sequence[Any] | None = None) -> Iterator[Position]:
        """Loops of the program, by default over every device."""
        names = [name for name in self.sizes if axes is None or name in axes]
        if not names:
            yield {}
            return
        t, symbol, size = self._t, Symbol(str(names[0])), self.sizes[names[0]]
        with t.under(None) as body, self.each(names[1:]) as rest:
            yield {names[0]: named_scalar(symbol, bounds=(0, size - 1)), **rest}
        t.statement(
            f"for {{}} in 0..{size}", symbol, body=body, repeats=True, declares=(symbol,), is_optional=True
        )

    def part(self, stack: Ref, position: Position) -> Ref:
        indices = [position.get(name, literal(0)) for name in self.sizes]
        return self._t.index(stack, [*indices, *everything(stack.shape[len(indices) :])])

    def own(self, x: Spread, position: Position) -> "Item":
        """What one device has."""
        if not x.is_stacked:
            return x.item
        if isinstance(x.item, Ref):
            return self.part(x.item, position)
        return Stored(self.part(self._t.program.ref_of(x.item), position))

    def own_type(self, x: Spread) -> tuple[Shape, DType]:
        shape, dtype = type_of(x.item)
        return shape[len(self.shape) * x.is_stacked :], dtype

    def new_stack(self, shape: Shape, dtype: DType) -> Ref:
        return self._t.scratch("t", self.shape + shape, dtype)

    def stacked(self, x: Spread) -> "Item":
        if x.is_stacked or not self.shape:
            return x.item
        if isinstance(x.item, Value) and x.item.literal is not None:
            return dataclasses.replace(x.item, shape=self.shape + x.item.shape)
        stack = self.new_stack(*type_of(x.item))
        with self.each() as position:
            self._t.program.write(self.part(stack, position), x.item)
        return Stored(stack)

    def stand_in(self, x: Spread) -> "Item":
        """For the rule that launches a kernel: an item of one device's type, which only Kernel can pass on."""
        assert self.stand_ins is not None
        if not x.is_stacked:
            return x.item
        stack = x.item if isinstance(x.item, Ref) else self._t.program.ref_of(x.item)
        shape, dtype = self.own_type(x)
        storage = Storage(stack.storage.name, shape=shape, dtype=dtype)
        self.stand_ins[storage] = x
        self._t.hand_over(stack.storage, storage.ref())
        return storage.ref() if isinstance(x.item, Ref) else Stored(storage.ref())

    def behind(self, item: "Item") -> Spread:
        """The inverse of `stand_in`."""
        assert self.stand_ins is not None
        storage = None if isinstance(item, Value) else (item if isinstance(item, Ref) else item.ref).storage
        return self.stand_ins[storage] if storage in self.stand_ins else Spread(item)


class KernelDevices:
    """What a kernel under shard_map has besides. If it is launched on every device, that is @devices. If the program
    calls it for each in turn, it is a scalar operand for each axis. Outside shard_map it is nothing."""

    def __init__(self, t: "Translator") -> None:
        mesh = t.mesh or Mesh(t, {}, ())
        self._t, self._mesh, self._outer = t, mesh, mesh.position
        self._indices = {name: Storage(str(name)) for name in mesh.sizes}
        self._is_on_all = mesh.stand_ins is not None and bool(mesh.sizes)
        self.shape = mesh.shape if self._is_on_all else ()  # what its operands gain
        self.indices_declared = tuple(self._indices.values()) if self._is_on_all else ()
        self.indices_passed = [
            (s, self._outer[name]) for name, s in self._indices.items() if not self._is_on_all
        ]
        mesh.position = {
            name: named_scalar(s, bounds=(0, mesh.sizes[name] - 1)) for name, s in self._indices.items()
        }
        mesh.is_crossed = False

    @property
    def is_crossed(self) -> bool:
        return self._mesh.is_crossed

    def one_of(self, stack: Ref) -> Ref:
        """An argument that gives each device its own part of memory that has `shape` in front."""
        part = self._mesh.stand_in(Spread(stack, is_stacked=True)) if self._is_on_all else stack
        assert isinstance(part, Ref)
        return part

    def annotate(
        self, annotation: Statement | None, inputs: "dict[Storage, Item | None]"
    ) -> Statement | None:
        if not self._is_on_all:
            return annotation
        settings: list[Part] = [
            phrase(f"{{}}: {self._mesh.sizes[name]}", s) for name, s in self._indices.items()
        ]
        settings += [
            phrase("{} = None", s)
            for s, item in inputs.items()
            if item and not self._mesh.behind(item).is_stacked
        ]
        if annotation is None:
            return Statement("@devices({})", (listed(settings),), self._t.origin)
        return Statement(
            f"@devices({{}}) {annotation.template}", (listed(settings), *annotation.parts), annotation.origin
        )

    def widened(self, shape: Shape, argument: "Item | None", is_input: bool) -> "tuple[Shape, Item | None]":
        """An operand's shape and argument, as the caller has them."""
        if not self._is_on_all:
            return shape, argument
        x = self._mesh.behind(argument) if argument else None
        if x and is_input and not x.is_stacked:
            return shape, argument
        if x and isinstance(argument, Ref):
            assert x.is_stacked
            return self.shape + shape, x.item.ref if isinstance(x.item, Stored) else x.item
        return self.shape + shape, self._mesh.stacked(x) if x else None

    def finish(self, results: "list[Item]") -> "list[Item]":
        self._mesh.position = self._outer
        if not self._is_on_all:
            return results
        return [self._mesh.stand_in(Spread(item, is_stacked=isinstance(item, Stored))) for item in results]
