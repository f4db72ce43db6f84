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
from .rules.elementwise import ELEMENTWISE
from .rules.indexing import clamped_windows
from .rules.reductions import REDUCTIONS
from .rules.refs import resolve
from .rules.shapes import slice_windows
from .subscripts import along, window
from .syntax import Block, Part, Statement, Symbol, listed
from .translate import Grid, Item, Operation, Translator, is_ref
from .values import Value, literal

_LARGE = 1 << 16  # elements of an operand or a result
_BLOCK = 1 << 15  # elements of a block, where its shape allows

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


def _choose_units(plan: _Plan, shapes: Sequence[Shape]) -> list[int]:
    """Halves the block from the first axis on, keeping to the sizes that a TPU's tiles allow."""
    steps = [1] * len(plan.units)
    for layout in plan.layouts:
        for (axis, scale), multiple in zip(
            reversed(layout), (1024,) if len(layout) == 1 else (128, 8), strict=False
        ):
            if axis is not None:
                steps[axis] = max(steps[axis], multiple // math.gcd(scale, multiple))
    units = list(plan.units)
    for axis, step in enumerate(steps):
        while units[axis] > step and _BLOCK < max(
            math.prod(_block_shape(shape, layout, units))
            for shape, layout in zip(shapes, plan.layouts, strict=True)
        ):
            units[axis] = -(-units[axis] // (2 * step)) * step
    return units


def _in_blocks(
    t: Translator, op: Operation, operands: Sequence[Item], shapes: Sequence[Shape], plan: _Plan
) -> list[Item]:
    units = _choose_units(plan, [*shapes, plan.result_view or op.shape])
    counts = [-(-total // unit) for total, unit in zip(plan.units, units, strict=True)]
    axes = {
        i: Axis(Symbol(name), literal(n))
        for (i, n), name in zip(enumerate(counts), itertools.cycle("ijklmn"), strict=False)
        if n > 1
    }
    header: list[Statement] = []
    symbols: list[Symbol] = [axis.symbol for axis in axes.values()]

    def bind(role: str, ref: Ref, layout: Layout) -> Ref:
        block = Storage(
            f"{ref.storage.name}_block", shape=_block_shape(ref.shape, layout, units), dtype=ref.dtype
        )
        index: list[Part] = [axes[axis].symbol if axis in axes else "0" for axis, _ in layout]
        template = f"{role} {{}} = {{}}" + f" @block({elements.spell_shape(block.shape)}, [{{}}])" * bool(
            layout
        )
        header.append(Statement(template, (block, ref.node, listed(index))))
        symbols.append(block)
        return block.ref()

    seen: list[Item] = [
        item.broadcast(_block_shape(shape, layout, units))
        if isinstance(item, Value) and item.literal is not None
        else Stored(bind("in", t.program.ref_of(item), layout))
        for item, shape, layout in zip(operands, shapes, plan.layouts, strict=False)
    ]
    result = t.scratch("t", op.shape, op.stored)
    block, body = bind("out", t.reshape_ref(result, plan.result_view or op.shape), plan.layouts[-1]), Block()
    shape = tuple(
        n
        for n, (axis, _) in zip(block.shape, plan.layouts[-1], strict=True)
        if axis is not None or not plan.result_view
    )
    with t.in_kernel(body, Grid([], [], {})):
        (made,) = t.operate(dataclasses.replace(op, block_shape=shape), seen)
        t.store(block, t.reshape(t.value(made), block.shape))
    annotation = spell_grid(list(axes.values()), len(axes), None)
    t.statement(
        "kernel",
        body=body,
        declares=tuple(symbols),
        writes=(result.storage,),
        operands=header,
        annotation=annotation,
    )
    return [Stored(result)]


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
    return _in_blocks(t, op, operands, shapes, plan) if plan else None
