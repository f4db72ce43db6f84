"""Turns a BlockSpec into `@block`, and proves what its index map allows."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

from . import elements, origin
from .elements import I32, Shape
from .memory import Ref, Storage
from .origin import Origin, Refusal
from .printer import mentions
from .syntax import Block, Node, Part, Statement, Symbol, listed, phrase
from .translate import Grid, Item, Translator
from .values import Value, literal, named_scalar

_MOST_INLINE_TERMS = 24  # a longer index becomes a fn


@dataclasses.dataclass(frozen=True)
class Axis:
    """An axis of a grid."""

    symbol: Symbol
    size: Value

    @property
    def index(self) -> Value:
        most = (self.size.bounds or elements.limits(I32))[1]
        return named_scalar(self.symbol, bounds=(0, max(most - 1, 0)))


def make_axes(mapping: Any, sizes: Sequence[Value]) -> list[Axis]:
    """Named as in the grid, or else as in the index map that names the most of them."""
    choices = [
        origin.argument_names(block.index_map_jaxpr.jaxpr)[: len(sizes)] for block in mapping.block_mappings
    ]
    choices = [
        [name if name and name.isidentifier() and name[0] != "_" else None for name in c] for c in choices
    ]
    names = max(choices, key=lambda choice: sum(map(bool, choice)), default=[None] * len(sizes))
    given, letters = iter(mapping.grid_names or ()), iter("ijklmn")
    axes = []
    for number, (name, size) in enumerate(zip(names, sizes, strict=True)):
        label = "batch" if number in mapping.vmapped_dims else next(given, None) or name or next(letters, "i")
        axes.append(Axis(Symbol(str(label)), size))
    return axes


def user_grid(mapping: Any, axes: Sequence[Axis], indices: Sequence[Value]) -> Grid:
    """The body does not see the axes that vmap added."""
    own = [number for number in range(len(axes)) if number not in mapping.vmapped_dims]
    named = dict(zip(mapping.grid_names or (), (indices[number] for number in own), strict=False))
    return Grid([indices[number] for number in own], [axes[number].size for number in own], named)


def spell_grid(axes: Sequence[Axis], parallel: int, place: Origin | None) -> Statement | None:
    items: list[Part] = [
        phrase("parallel " * (i < parallel) + "{}: {}", a.symbol, a.size.node) for i, a in enumerate(axes)
    ]
    return Statement("@grid({})", (listed(items),), place) if axes else None


def _holds_at_a_step(condition: Value | None, axes: Sequence[Axis], only_first: bool) -> set[Symbol] | None:
    """If the condition only picks one position along each of some of the axes, those axes."""
    if condition is None or not condition.made:
        return None
    operator, *operands = condition.made
    if operator == "&":
        left, right = (_holds_at_a_step(operand, axes, only_first) for operand in operands)
        return None if left is None or right is None or (left & right and not only_first) else left | right
    if operator != "==" or operands[1].literal is None:
        return None
    position = int(operands[1].literal)
    for axis in axes:
        if operands[0].made == ("symbol", axis.symbol):
            is_reached = position == 0 or (
                not only_first and position > 0 and axis.size.within(position + 1, math.inf)
            )
            return {axis.symbol} if is_reached else None
    return None


def is_set_along(storage: Storage, axes: Sequence[Axis], depth: int = 0) -> bool:
    """Whether the steps along the axes are sure to write all of it, and before they read any. The first `depth`
    conditions around its first use are around the grid too."""
    conditions = storage.first_conditions[depth:]
    tested = [_holds_at_a_step(condition, axes, storage.is_read) for condition in conditions]
    if not storage.is_defined or None in tested:
        return False
    symbols = [symbol for group in tested for symbol in group or ()]
    return storage.is_read or len(symbols) == len(set(symbols))


@dataclasses.dataclass(frozen=True)
class BlockAxis:
    extent: int  # the array's
    size: int
    spelling: str
    index: Part
    constant: int | None  # the index, if it never changes
    follows: Symbol | None  # the grid axis, if the index is just that, and blocks do not overlap

    @property
    def is_whole(self) -> bool:
        return self.constant == 0 and self.size >= self.extent

    @property
    def overhangs(self) -> bool:
        return self.spelling.startswith("elem") or self.extent % self.size != 0


@dataclasses.dataclass(frozen=True)
class Blocking:
    axes: tuple[BlockAxis, ...]
    origin: Origin | None
    buffers: int | None = None

    @property
    def is_trivial(self) -> bool:
        return all(axis.constant == 0 and axis.spelling == str(axis.extent) for axis in self.axes)

    def separates(self, axis: Axis) -> bool:
        """Whether steps that differ along the grid axis have different blocks."""
        return axis.size.within(0, 1) or any(own.follows is axis.symbol for own in self.axes)

    def mentions(self, axis: Axis) -> bool:
        return axis.size.within(0, 1) or axis.symbol in mentions([own.index for own in self.axes])

    def is_written_once(self, grid: Sequence[Axis]) -> bool:
        """Whether the blocks cover the array, and the grid never comes back to one that it has left."""
        moving = [axis for axis in grid if axis.size.literal != 1]
        sizes = {axis.symbol: axis.size.literal for axis in moving}
        followed = [own.follows for own in self.axes if not own.is_whole]
        if set(followed) != {axis.symbol for axis in moving[: len(followed)]} or len(followed) > len(moving):
            return False
        covers = all(
            own.is_whole or (own.follows and (sizes[own.follows] or 0) * own.size >= own.extent)
            for own in self.axes
        )
        return covers and all(axis.size.within(1, math.inf) for axis in moving)

    def defines(self, block: Storage, grid: Sequence[Axis], depth: int = 0) -> bool:
        """Whether the grid gives every element of the array a value before it reads any."""
        staying = [axis for axis in grid if not any(own.follows is axis.symbol for own in self.axes)]
        return self.is_written_once(grid) and is_set_along(block, staying, depth)

    def spell(self, block: Storage, always: bool = False) -> Part:
        if self.is_trivial and not (always and self.axes):
            return ""
        is_padded = (
            block.is_read and any(axis.overhangs for axis in self.axes) and block.dtype != elements.BOOL
        )
        pad = f", pad = {elements.spell_number(elements.unwritten(block.dtype))}" if is_padded else ""
        pad += f", buffers = {self.buffers}" if self.buffers else ""
        shape = elements.spell_shape(axis.spelling for axis in self.axes)
        return phrase(f" @block({shape}, [{{}}]{pad})", listed([axis.index for axis in self.axes]))


def _as_phrase(part: Part, block: Block, budget: list[int]) -> Part:
    """The expression with all that it uses of the block written out. The budget goes below 0 if that is long."""
    if not isinstance(part, Node) or (part.block is not None and part.block is not block) or budget[0] < 0:
        return part
    budget[0] -= part.block is block
    return Node(
        part.template, tuple(_as_phrase(inner, block, budget) for inner in part.parts), part.precedence
    )


class _IndexMap:
    def __init__(
        self,
        t: Translator,
        mapping: Any,
        grid: Sequence[Axis],
        grid_mapping: Any,
        offsets: Sequence[Value],
        extra: Sequence[Item],
        consts: Sequence[Item],
    ) -> None:
        self._t, self._jaxpr, self._grid_mapping = t, mapping.index_map_jaxpr, grid_mapping
        self._grid, self._offsets, self._extra, self._consts = grid, offsets, extra, consts
        self.origin = (
            None if origin.is_from_jax(self._jaxpr.jaxpr) else origin.function_of(self._jaxpr.jaxpr)[1]
        )

    def _evaluate(self, block: Block, number: int, shift: int) -> Value:
        t = self._t
        is_needed = [i == number for i in range(len(self._jaxpr.out_avals))]
        with t.in_kernel(block, Grid([], [], {})):
            indices = [
                t.binary("+", axis.index, offset)
                for axis, offset in zip(self._grid, self._offsets, strict=True)
            ]
            t.grid = user_grid(self._grid_mapping, self._grid, indices)
            result = t.evaluate(self._jaxpr, [*self._consts, *indices, *self._extra], is_needed)[number]
            return t.binary("-", t.index_value(t.value(result)), shift)

    def index(self, number: int, shift: int, name: str) -> tuple[Value, Part]:
        """One result of the map less `shift`, and its spelling in `@block`."""
        block, budget = Block(), [_MOST_INLINE_TERMS]
        value = self._evaluate(block, number, shift)
        spelling = _as_phrase(value.node, block, budget)
        if budget[0] >= 0 and all(isinstance(item, Node) for item in block.items):
            return value, spelling
        block.items.append(Statement("return {};", (value.node,), self.origin))
        given = [
            item.storage if isinstance(item, Ref) else item.node
            for item in (*self._offsets, *self._consts, *self._extra)
            if isinstance(item, Ref | Value)
        ]
        given += [axis.size.node for axis in self._grid]
        given += [index.node for index in self._t.mesh.position.values()] if self._t.mesh else []
        symbols = dict.fromkeys(
            s for s in mentions([*(axis.symbol for axis in self._grid), *given]) if isinstance(s, Symbol)
        )
        function = Symbol(f"{name}_index")
        parameters = [
            Statement("ref {}" if isinstance(s, Storage) and s.shape else "{}", (s,)) for s in symbols
        ]
        declaration = Statement(
            "fn {}", (function,), self.origin, block, declares=tuple(symbols), operands=parameters
        )
        self._t.module.declare(function, declaration)
        return value, phrase("{}({})", function, listed(list(symbols)))


def blocking(
    t: Translator,
    mapping: Any,
    shape: Shape,
    name: str,
    grid: Sequence[Axis],
    grid_mapping: Any,
    *,
    scalars: Sequence[Item] = (),
    offsets: Sequence[Value] | None = None,
    consts: Sequence[Item] = (),
) -> Blocking:
    """`offsets` are added to the grid's indices, and `consts` stand for those that the index map captured."""
    if getattr(mapping, "transforms", None):
        raise Refusal("a BlockSpec cannot have transforms")
    index_map = _IndexMap(
        t, mapping, grid, grid_mapping, offsets or [literal(0)] * len(grid), scalars, consts
    )
    axes = []
    for number, (kind, extent) in enumerate(zip(mapping.block_shape, shape, strict=False)):
        which, size = type(kind).__name__, getattr(kind, "block_size", 1)
        if which not in ("Blocked", "Squeezed", "Element"):
            raise Refusal(f"a block dimension of kind {which} is only for emit_pipeline")
        value, index = index_map.index(number, kind.padding[0] if which == "Element" else 0, name)
        spelling = {"Squeezed": "None", "Element": f"elem({size})"}.get(which, str(size))
        follows = (
            value.made[1] if value.made[:1] == ("symbol",) and (which != "Element" or size == 1) else None
        )
        constant = None if value.literal is None else int(value.literal)
        if value.within(0, 0):
            constant, index = 0, "0"
        axes.append(BlockAxis(extent, size, spelling, index, constant, follows))
    axes += [BlockAxis(extent, extent, str(extent), "0", 0, None) for extent in shape[len(axes) :]]
    return Blocking(tuple(axes), index_map.origin, getattr(mapping.pipeline_mode, "buffer_count", None))
