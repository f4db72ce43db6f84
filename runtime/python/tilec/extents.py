"""Evaluates run-time extents in the text that the compiler gives them, such as "cdiv(M, 8) * 2"."""

import operator
import re
from collections.abc import Callable, Mapping

_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": lambda a, b: a // b if b else 0,
    "%": lambda a, b: a % b if b else 0,
    "cdiv": lambda a, b: -(-a // b) if b else 0,
    "minimum": min,
    "maximum": max,
}
_LEVELS = (("+", "-"), ("*", "/", "%"))


def evaluate(extent: int | str, dims: Mapping[str, int]) -> int:
    if isinstance(extent, int):
        return extent
    tokens = ["", *reversed(re.findall(r"\w+|\S", extent))]

    def chain(level: int) -> int:
        if level == len(_LEVELS):
            return atom()
        value = chain(level + 1)
        while tokens[-1] in _LEVELS[level]:
            value = _FUNCTIONS[tokens.pop()](value, chain(level + 1))
        return value

    def enclosed() -> int:
        value = chain(0)
        tokens.pop()
        return value

    def atom() -> int:
        token = tokens.pop()
        if token == "-":
            return -atom()
        if token == "(":
            return enclosed()
        if tokens[-1] == "(":
            tokens.pop()
            return _FUNCTIONS[token](enclosed(), enclosed())
        return int(token) if token.isdigit() else dims[token]

    return chain(0)
