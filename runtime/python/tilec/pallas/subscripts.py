"""Subscripts, which are spelt alike for refs and for values."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from .elements import Shape
from .syntax import Node, Part, listed, phrase
from .values import Builder, Value, literal, whole


@dataclasses.dataclass(frozen=True)
class Window:
    start: Value
    size: int
    step: int = 1

    def covers(self, extent: int) -> bool:
        return self.start.literal == 0 and self.size == extent and (self.step == 1 or extent == 1)


# A scalar picks one position, a tile gathers, and None is a new axis.
Subscript = Window | Value | None


def window(start: int, size: int, step: int = 1) -> Window:
    return Window(literal(start), size, step)


def everything(shape: Shape) -> list[Subscript]:
    return [window(0, extent) for extent in shape]


def along(shape: Shape, axis: int, subscript: Subscript) -> list[Subscript]:
    return [subscript if i == axis else window(0, extent) for i, extent in enumerate(shape)]


def gathers(subscripts: Sequence[Subscript]) -> bool:
    return any(isinstance(item, Value) and item.rank for item in subscripts)


def _picks(subscripts: Sequence[Subscript]) -> tuple[list[int], Shape]:
    """Which subscripts are not windows, and the shape that they broadcast to."""
    found = {i: item for i, item in enumerate(subscripts) if isinstance(item, Value)}
    return list(found), np.broadcast_shapes(*(item.shape for item in found.values()))


def _are_adjacent(positions: list[int]) -> bool:
    return not positions or positions[-1] - positions[0] == len(positions) - 1


def picked_axes(subscripts: Sequence[Subscript]) -> tuple[Shape, int]:
    """The axes that index tiles give the result, and where NumPy puts them."""
    positions, picked = _picks(subscripts)
    return picked, positions[0] if positions and _are_adjacent(positions) else 0


def shape_after(subscripts: Sequence[Subscript]) -> Shape:
    picked, at = picked_axes(subscripts)
    sizes = [item.size if item else 1 for item in subscripts if not isinstance(item, Value)]
    return (*sizes[:at], *picked, *sizes[at:])


def as_windows(subscripts: Sequence[Subscript]) -> Sequence[Subscript]:
    """Where index tiles such as `start + arange(n)` pick a plain block, the subscripts that say so."""
    positions, picked = _picks(subscripts)
    result, axis = list(subscripts), 0
    for i in positions:
        item = subscripts[i]
        assert isinstance(item, Value)
        run = (*picked[axis : axis + 1], *[1] * (len(picked) - axis - 1))
        if not item.held:
            result[i] = item.broadcast(())
        elif (
            item.ramp
            and not item.ramp.within(-math.inf, -1)
            and item.broadcast(picked).padded == (1,) * axis + run
        ):
            result[i] = Window(item.ramp, picked[axis])
            axis += 1
        else:
            return subscripts
    return result if axis == len(picked) and _are_adjacent(positions) else subscripts


def as_tiles(b: Builder, subscripts: Sequence[Subscript]) -> list[Subscript]:
    """The same elements in the same shape, by an index tile for every axis."""
    picked, at = picked_axes(subscripts)
    shape = shape_after(subscripts)
    window_axes = iter([*range(at), *range(at + len(picked), len(shape))])
    tiles: list[Subscript] = []
    for item in subscripts:
        if isinstance(item, Value):
            tiles.append(b.expand(item.broadcast(picked), range(at, at + len(picked)), shape))
        elif item:
            offsets = b.binary("*", b.iota(shape, next(window_axes)), item.step)
            tiles.append(b.binary("+", b.index_value(item.start), offsets))
    return tiles


def _spell_window(item: Window, extent: int) -> Part:
    reach = (item.size - 1) * item.step + 1
    start = item.start.literal
    if start is None or not 0 <= start <= extent - reach:
        return phrase(f"ds({{}}, {reach})", item.start.node)
    step = f":{item.step}" if item.step > 1 and item.size > 1 else ""
    is_to_end = start + item.size * item.step >= extent if step else start + reach == extent
    return f"{start or ''}:{'' if is_to_end else start + reach}{step}"


def _index_parts(subscripts: Sequence[Subscript]) -> dict[int, Part]:
    """Tiles are broadcast only as far as it takes to give the shape."""
    positions, picked = _picks(subscripts)
    values = {i: item for i, item in enumerate(subscripts) if isinstance(item, Value)}
    parts: dict[int, Part] = {i: item.node for i, item in values.items()}
    if np.broadcast_shapes(*(item.held for item in values.values())) != picked:
        parts[positions[0]] = whole(values[positions[0]].broadcast(picked))
    return parts


def spell(b: Builder, base: Part, shape: Shape, subscripts: Sequence[Subscript]) -> Node:
    """`base`, which has that shape, with the subscripts after it."""
    if gathers(subscripts):
        is_strided = any(isinstance(item, Window) and item.step > 1 for item in subscripts)
        if is_strided or not _are_adjacent(_picks(subscripts)[0]):
            subscripts = as_tiles(b, subscripts)
    subscripts = [b.index_value(item) if isinstance(item, Value) else item for item in subscripts]
    indices, extents = _index_parts(subscripts), iter(shape)
    parts: list[Part] = []
    strides: list[Part] = []  # ds() has no step, so a second subscript takes it
    for i, item in enumerate(subscripts):
        if isinstance(item, Value):
            parts.append(indices[i])
            next(extents)
            continue
        item = item and dataclasses.replace(item, start=b.index_value(item.start))
        parts.append(_spell_window(item, next(extents)) if item else "None")
        strides.append(f"::{item.step}" if item and item.step > 1 and not isinstance(parts[-1], str) else ":")
    node = base if isinstance(base, Node) else phrase("{}", base)
    for group in (parts, strides):
        while group and group[-1] == ":":
            group.pop()
        node = phrase("{:6}[{}]", node, listed(group)) if group else node
    return node


def select(b: Builder, x: Value, subscripts: Sequence[Subscript]) -> Value:
    """Indexes a value, whose broadcast axes stay so. The subscripts add no axis, and are in range."""
    shape = shape_after(subscripts)
    if not x.held:
        return x.broadcast(shape)
    if not gathers(subscripts):
        subscripts = [
            item if held == size else window(0, 1) if isinstance(item, Window) else literal(0)
            for item, held, size in zip(subscripts, x.padded, x.shape, strict=True)
        ]
        x = x.compact()
    if all(
        isinstance(item, Window) and item.covers(size) for item, size in zip(subscripts, x.shape, strict=True)
    ):
        return x.broadcast(shape)
    node = spell(b, whole(x), x.shape, subscripts)
    value = b.moved(x, node.template, *node.parts, shape=shape_after(subscripts)).broadcast(shape)
    return dataclasses.replace(value, made=("select", x, subscripts)) if value.held == shape else value
