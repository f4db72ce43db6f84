"""Strides, which say whether the language can reshape a view."""

import math
from collections.abc import Sequence

from .elements import Shape
from .subscripts import Subscript, Window


def dense_strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def is_dense(shape: Shape, strides: Shape) -> bool:
    return all(size == 1 or a == b for size, a, b in zip(shape, strides, dense_strides(shape), strict=True))


def strides_after(strides: Shape, subscripts: Sequence[Subscript]) -> Shape:
    """Of a view that gathers nothing."""
    result, following = [], iter(strides)
    for item in subscripts:
        stride = 0 if item is None else next(following)
        if item is None or isinstance(item, Window):
            result.append(stride * item.step if item else 0)
    return tuple(result)


def reshaped_strides(shape: Shape, strides: Shape, new: Shape) -> Shape | None:
    """None if axes would merge whose rows do not lie end to end."""
    axes = [(size, stride) for size, stride in zip(shape, strides, strict=True) if size != 1]
    result, left, step = [], 1, 1  # what is left of the run of memory in hand, and its stride
    for size in reversed(new):
        while size and left % size:
            more, stride = axes.pop()
            if left != 1 and stride != left * step:
                return None
            left, step = left * more, stride if left == 1 else step
        result.append(step)
        left, step = left // (size or 1), step * size
    return tuple(reversed(result))
