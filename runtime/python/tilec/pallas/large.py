"""Array operations of the program that are too large for one step of one kernel.

Those that only pick or place elements become views and copies. The others get an inline kernel with a grid,
whose blocks fit a TPU's VMEM and a processor's cache.
"""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence

from . import elements, jax_internals
from .blocks import Axis, spell_grid
from .elements import Shape
from .memory import Ref, Storage, Stored
from .rules.indexing import clamped_windows
from .rules.reductions import REDUCTIONS
from .rules.refs import resolve
from .rules.shapes import slice_windows
from .subscripts import along, window
from .syntax import Block, Part, Statement, Symbol, listed
from .translate import ELEMENTWISE, Grid, Item, Operation, Translator, is_ref
from .values import Value, literal

_LARGE = 1 << 16  # elements of an operand or a result
_BLOCK = 1 << 15  # elements of a block, where its shape allows
_MOST_BLOCKS = 24  # that one kernel reads or computes

# For each axis of an array: the axis of the grid that it follows, or None, and its elements for each unit of that.
Layout = list[tuple[int | None, int]]


@dataclasses.dataclass(frozen=True)
class _Plan:
    units: list[int]  # along each axis of the grid
    layouts: list[Layout]  # of the operands and then the result
    result_view: Shape | None = None  # the result's shape with more axes of 1


def _following(axes: Sequence[int | None]) -> Layout:
    return [(axis, 1) for axis in axes]


def _plan_reshape(old: Shape, new: Shape) -> _Plan:
    """Leading axes that are equal follow the grid, and so do the first that differ, by a common divisor."""
    layouts: list[Layout] = [[(None, 1)] * len(shape) for shape in (old, new)]
    units = []
    for a, b in zip(
        *([axis for axis, size in enumerate(shape) if size != 1] for shape in (old, new)), strict=False
    ):
        units.append(math.gcd(old[a], new[b]))
        layouts[0][a], layouts[1][b] = (
            (len(units) - 1, old[a] // units[-1]),
            (len(units) - 1, new[b] // units[-1]),
        )
        if old[a] != new[b]:
            break
    return _Plan(units, layouts)


def _plan(op: Operation, shapes: Sequence[Shape]) -> _Plan | None:
    result, axes = op.shape, list(range(len(op.shape)))
    mapped: list[list[int | None]]
    if op.name == "reshape" and op.params["dimensions"] is None:
        return _plan_reshape(shapes[0], result)
    if op.name in ELEMENTWISE or op.name == "broadcast_in_dim":
        targets = op.params.get("broadcast_dimensions", axes)
        mapped = [
            [axis if size == result[axis] else None for axis, size in zip(targets, shape, strict=False)]
            for shape in shapes
        ]
    elif op.name == "transpose":
        mapped = [[op.params["permutation"].index(axis) for axis in axes]]
    elif op.name in REDUCTIONS or op.name in ("argmax", "argmin"):
        # The result is seen with an axis of 1 for each that is reduced, so that its blocks tile as the operand's do.
        layout = _following([None if axis in op.params["axes"] else axis for axis in range(len(shapes[0]))])
        kept = tuple(1 if axis is None else size for size, (axis, _) in zip(shapes[0], layout, strict=True))
        return _Plan(list(kept), [layout, layout], kept)
    else:
        return None
    return _Plan(list(result), [*map(_following, mapped), _following(axes)])


def _block_shape(shape: Shape, layout: Layout, units: Sequence[int]) -> Shape:
    return tuple(
        size if axis is None else units[axis] * scale
        for size, (axis, scale) in zip(shape, layout, strict=True)
    )


def _steps(plan: _Plan) -> list[int]:
    """For each axis of the grid, the multiple of units that a TPU's tiles allow in a block."""
    steps = [1] * len(plan.units)
    for layout in plan.layouts:
        multiples = (1024,) if len(layout) == 1 else (128, 8)
        for (axis, scale), multiple in zip(reversed(layout), multiples, strict=False):
            if axis is not None:
                steps[axis] = max(steps[axis], multiple // math.gcd(scale, multiple))
    return steps


def _choose_units(plan: _Plan, shapes: Sequence[Shape]) -> list[int]:
    """Halves the block, from the first axis on."""
    units = list(plan.units)
    for axis, step in enumerate(_steps(plan)):
        while units[axis] > step and _BLOCK < max(
            math.prod(_block_shape(shape, layout, units))
            for shape, layout in zip(shapes, plan.layouts, strict=True)
        ):
            units[axis] = -(-units[axis] // (2 * step)) * step
    return units


class BlockedKernel:
    """An inline kernel with a grid. Operations that follow one another share it where they can, and a result
    that only they use never reaches memory."""

    def __init__(self, t: Translator, plan: _Plan, shapes: Sequence[Shape]) -> None:
        self._t, self._totals, self._units = t, plan.units, _choose_units(plan, shapes)
        counts = [-(-total // unit) for total, unit in zip(plan.units, self._units, strict=True)]
        moving = [axis for axis, count in enumerate(counts) if count > 1]
        names = itertools.cycle("ijklmn")
        self._axes = {axis: Axis(Symbol(next(names)), literal(counts[axis])) for axis in moving}
        self._body = Block()
        self._operands: list[Statement] = []
        self._blocks: dict[tuple[Ref, tuple[tuple[int | None, int], ...]], Item] = {}
        self._statement = t.statement("kernel", body=self._body, operands=self._operands, is_optional=True)
        self._statement.annotation = spell_grid(list(self._axes.values()), len(self._axes), None)
        self._statement.declares = tuple(axis.symbol for axis in self._axes.values())

    def can_take(self, plan: _Plan, operands: Sequence[Item]) -> bool:
        if self._t.block.items[-1:] != [self._statement] or plan.units != self._totals:
            return False
        sizes = zip(self._units, self._totals, _steps(plan), strict=True)
        is_legal = all(unit == total or unit % step == 0 for unit, total, step in sizes)
        is_same_size = plan.layouts[-1] == _following(range(len(plan.units)))
        is_ready = all(
            (item.ref, tuple(layout)) in self._blocks
            for item, layout in zip(operands, plan.layouts, strict=False)
            if isinstance(item, Stored) and item.ref.storage in self._statement.writes
        )
        return is_legal and is_same_size and is_ready and len(self._blocks) < _MOST_BLOCKS

    def _bind(self, role: str, ref: Ref, layout: Layout) -> Ref:
        shape = _block_shape(ref.shape, layout, self._units)
        block = Storage(f"{ref.storage.name}_block", shape=shape, dtype=ref.dtype)
        index: list[Part] = [self._axes[axis].symbol if axis in self._axes else "0" for axis, _ in layout]
        template = f"{role} {{}} = {{}}" + f" @block({elements.spell_shape(shape)}, [{{}}])" * bool(layout)
        self._operands.append(Statement(template, (block, ref.node, listed(index)), serves=block))
        self._statement.declares += (block,)
        return block.ref()

    def _block_of(self, item: Item, layout: Layout) -> Item:
        if not isinstance(item, Stored):
            assert isinstance(item, Value)
            return item.broadcast(_block_shape(item.shape, layout, self._units))
        key = item.ref, tuple(layout)
        if key not in self._blocks:
            self._blocks[key] = Stored(self._bind("in", item.ref, layout))
        return self._blocks[key]

    def add(self, op: Operation, plan: _Plan, operands: Sequence[Item]) -> Stored:
        t, layout = self._t, plan.layouts[-1]
        seen = list(map(self._block_of, operands, plan.layouts))
        with t.inside(Block()) as declaration:
            result = t.scratch("t", op.shape, op.stored)
        t.block.items[-1:-1] = declaration.items
        self._statement.writes += (result.storage,)
        block = self._bind("out", t.reshape_ref(result, plan.result_view or op.shape), layout)
        shape = tuple(
            n
            for n, (axis, _) in zip(block.shape, layout, strict=True)
            if axis is not None or not plan.result_view
        )
        with t.in_kernel(self._body, Grid([], [], {})):
            value = t.value(t.operate(dataclasses.replace(op, block_shape=shape), seen)[0])
            stored = t.reshape(value, block.shape)
            t.statement("{} = {};", block.node, stored.node, writes=(block.storage,), serves=result.storage)
        if not plan.result_view:
            self._blocks[result, tuple(layout)] = value
        return Stored(result)


def _in_blocks(t: Translator, op: Operation, operands: Sequence[Item], plan: _Plan) -> list[Item]:
    program = t.program
    given = [
        x if isinstance(x, Value) and x.literal is not None else Stored(program.ref_of(x)) for x in operands
    ]
    if program.blocked is None or not program.blocked.can_take(plan, given):
        shapes = [*(tuple(type_.shape) for type_ in op.operand_types), plan.result_view or op.shape]
        program.blocked = BlockedKernel(t, plan, shapes)
    return [program.blocked.add(op, plan, given)]


def _slice(t: Translator, op: Operation, x: Item) -> Ref | None:
    return t.index(t.program.ref_of(x), slice_windows(op))


def _reshape(t: Translator, op: Operation, x: Item) -> Ref | None:
    view = t.reshape_ref(t.program.ref_of(x), op.shape)
    is_same = math.prod(op.shape) == math.prod(op.operand_types[0].shape)
    return (
        view
        if view.is_view and is_same and (op.name != "reshape" or op.params["dimensions"] is None)
        else None
    )


def _dynamic_slice(t: Translator, op: Operation, x: Item, *starts: Item) -> Ref | None:
    ref = t.program.ref_of(x)
    return t.index(ref, clamped_windows(t, ref.shape, op.shape, [t.value(start) for start in starts]))


def _dynamic_update_slice(t: Translator, op: Operation, x: Item, update: Item, *starts: Item) -> Ref | None:
    result, sizes = t.program.copy_of(x, "t"), op.operand_types[1].shape
    t.program.write(
        t.index(result, clamped_windows(t, op.shape, sizes, [t.value(start) for start in starts])), update
    )
    return result


def _pad(t: Translator, op: Operation, x: Item, filler: Item) -> Ref | None:
    widths, sizes = op.params["padding_config"], op.operand_types[0].shape
    if any(low < 0 or high < 0 for low, high, _ in widths):
        return None
    result = t.program.copy_of(t.value(filler).broadcast(op.shape), "t")
    places = [
        window(int(low), size, int(interior) + 1)
        for (low, _, interior), size in zip(widths, sizes, strict=True)
    ]
    t.program.write(t.index(result, places), x)
    return result


def _join(t: Translator, op: Operation, *pieces: Item) -> Ref | None:
    result, start = t.scratch("t", op.shape, op.stored), 0
    axis = op.params["axis" if op.name == "stack" else "dimension"]
    for piece, type_ in zip(pieces, op.operand_types, strict=True):
        size = 1 if op.name == "stack" else type_.shape[axis]
        place = window(start, size)
        t.program.write(
            t.index(result, along(op.shape, axis, place.start if op.name == "stack" else place)), piece
        )
        start += size
    return result


_MOVES: dict[str, Callable[..., Ref | None]] = {
    "slice": _slice,
    "reshape": _reshape,
    "squeeze": _reshape,
    "broadcast_in_dim": _reshape,
    "dynamic_slice": _dynamic_slice,
    "dynamic_update_slice": _dynamic_update_slice,
    "pad": _pad,
    "concatenate": _join,
    "stack": _join,
}


def _access(t: Translator, op: Operation, ref: Ref, value: Item | None = None) -> list[Item]:
    """Reads or swaps a view."""
    old: Item = Stored(t.program.copy_of(Stored(ref), "t")) if op.is_needed[0] else ref
    if value is not None:
        t.program.write(ref, value)
    return [old]


def operate(t: Translator, op: Operation, operands: Sequence[Item]) -> list[Item] | None:
    """None if the operation is small, or cannot be divided."""
    types = (*op.operand_types, *op.result_types)
    if len(op.result_types) != 1 or max(math.prod(type_.shape) for type_ in types) <= _LARGE:
        return None
    if (
        op.name in ("get", "swap")
        and isinstance(operands[0], Ref)
        and len(operands) == 1 + (op.name == "swap")
    ):
        view = resolve(t, operands[0], op.params["tree"].unflatten([]))
        return _access(t, op, view, *operands[1:]) if view.is_view else None
    if any(is_ref(type_) or jax_internals.is_key(type_.dtype) for type_ in types):
        return None
    is_uniform = all(isinstance(item, Value) and item.literal is not None for item in operands)
    if is_uniform and op.name in ("broadcast_in_dim", "reshape", "convert_element_type"):
        return None
    if op.name in _MOVES and (ref := _MOVES[op.name](t, op, *operands)):
        return [Stored(ref)]
    shapes = [tuple(type_.shape) for type_ in op.operand_types]
    plan = _plan(op, shapes)
    return _in_blocks(t, op, operands, plan) if plan else None
