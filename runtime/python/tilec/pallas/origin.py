"""Where in the user's Python an equation came from, and what they called its result."""

import ast
import contextlib
import dataclasses
import functools
import itertools
import linecache
import os
import re
from typing import Any

from ..errors import Error
from . import jax_internals
from .jax_internals import Position

_OWN_FOLDER = os.path.dirname(__file__) + os.sep
_WRAPPERS = (contextlib.__file__, functools.__file__)


@dataclasses.dataclass(frozen=True)
class Origin:
    path: str
    line: int
    position: Position | None = None
    names: tuple[str | None, ...] = ()  # what the expression is assigned to

    def __str__(self) -> str:
        return f"{self.path}:{self.line}"

    def brief(self) -> str:
        """Safe inside a comment."""
        return "".join(c if c.isprintable() else "?" for c in f"{os.path.basename(self.path)}:{self.line}")

    def excerpt(self) -> str:
        """The line as the compiler shows one, after a newline; nothing if the file is gone."""
        text = linecache.getline(self.path, self.line).rstrip()
        return f"\n{self.line:5} | {text}" if text else ""


class UnsupportedError(Error, NotImplementedError):
    """The function uses something that cannot be imported."""


class Refusal(Exception):
    """Says why an equation cannot be imported. It becomes an UnsupportedError once its place is known."""

    def at(self, origin: Origin | None, what: str) -> UnsupportedError:
        place, excerpt = (f"{origin}: ", origin.excerpt()) if origin else ("", "")
        return UnsupportedError(f"{place}error: cannot import {what}: {self} [unsupported]{excerpt}")


def _is_users(path: str) -> bool:
    return not (jax_internals.is_part_of_jax(path) or path.startswith(_OWN_FOLDER) or path in _WRAPPERS)


def _target_names(target: ast.expr) -> tuple[str | None, ...]:
    items = target.elts if isinstance(target, ast.Tuple | ast.List) else [target]
    return tuple(item.id if isinstance(item, ast.Name) and item.id != "_" else None for item in items)


def _position(node: ast.expr | ast.stmt) -> Position:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


@functools.lru_cache(maxsize=32)
def _destinations(path: str) -> dict[tuple[int, int], tuple[str | None, ...] | None]:
    """By where an expression ends, the names that it is assigned to, or None if it is returned."""
    try:
        tree = ast.parse("".join(linecache.getlines(path)))
    except (SyntaxError, ValueError):
        return {}
    found: dict[tuple[int, int], tuple[str | None, ...] | None] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Return) and node.value:
            found[_position(node.value)[2:]] = None
        elif isinstance(node, ast.AugAssign | ast.AnnAssign) and node.value:
            found[_position(node.value)[2:]] = _target_names(node.target)
        elif isinstance(node, ast.Assign):
            names = _target_names(node.targets[0])
            if isinstance(node.value, ast.Tuple) and len(node.value.elts) == len(names):
                found |= {
                    _position(item)[2:]: (name,) for item, name in zip(node.value.elts, names, strict=True)
                }
            else:
                found[_position(node.value)[2:]] = names
    return found


def of_equation(equation: Any) -> Origin | None:
    """In `y = a + b` both `b` and the sum end where the assignment does, so their positions are cut down to
    that end: the last of a run of equations with one position is the one that gets the name."""
    frames = list(itertools.islice(jax_internals.frames(equation, _is_users), 3))
    if not frames:
        return None
    names = None
    for path, position in frames:
        if (names := _destinations(path).get(position[2:], ())) is not None:
            break
    path, position = frames[0]
    return Origin(path, position[0], (0, 0, *position[2:]), names or ())


def function_of(jaxpr: Any) -> tuple[str, Origin | None]:
    """The name of the Python function that was traced, and where it is defined."""
    found = re.fullmatch(r"(\S+) at (.*):(\d+)", jaxpr.debug_info.func_src_info or "")
    if not found:
        return jaxpr.debug_info.func_name, None
    return found[1], Origin(found[2], int(found[3]))


def is_from_jax(jaxpr: Any) -> bool:
    origin = function_of(jaxpr)[1]
    return origin is not None and jax_internals.is_part_of_jax(origin.path)


def argument_names(jaxpr: Any) -> list[str | None]:
    names = list(jaxpr.debug_info.arg_names or ())
    return [name or None for name in names] if len(names) == len(jaxpr.invars) else [None] * len(jaxpr.invars)
