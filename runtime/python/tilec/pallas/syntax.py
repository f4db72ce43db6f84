"""The tree that the importer builds and the printer turns into source.

Each computed expression has a place in a block, as if by `let`. The printer later nests those that it can.
Templates are format strings, and a field's format is the weakest precedence that needs no parentheses there.
"""

import dataclasses
import enum
from collections.abc import Callable
from typing import Union

from .origin import Origin


class Precedence(enum.IntEnum):
    COMPARISON = 1
    BITS = 2
    SUM = 3
    PRODUCT = 4
    UNARY = 5
    ATOM = 6


@dataclasses.dataclass(eq=False)
class Symbol:
    """Something with a name. The printer makes `name` legal and unique."""

    name: str
    is_variable: bool = False  # a `var`, which only an assignment to it can change


Part = Union[str, Symbol, "Node"]


@dataclasses.dataclass(eq=False)
class Node:
    """An expression. One that is in no block is a phrase, which is written out wherever it is used."""

    template: str
    parts: tuple[Part, ...] = ()
    precedence: Precedence = Precedence.ATOM
    block: "Block | None" = None
    reads: Symbol | None = None
    name: str | None = None  # the user's
    origin: Origin | None = None


@dataclasses.dataclass(eq=False)
class Statement:
    template: str
    parts: tuple[Part, ...] = ()
    origin: Origin | None = None
    body: "Block | None" = None
    otherwise: "Block | None" = None
    repeats: bool = False  # the body may run many times
    declares: tuple[Symbol, ...] = ()  # for the body if there is one, else for the rest of the block
    is_optional: bool = False  # it only declares, and can go if its names are never used
    serves: Symbol | None = None  # it can go unless something after it uses this
    keeps: tuple[Symbol, ...] = ()  # what counts as used after its body
    is_wanted: Callable[[], bool] = lambda: True  # asked when all is built
    writes: tuple[Symbol, ...] = ()
    synchronizes: bool = False  # any ref may change here
    operands: "list[Statement] | None" = None  # of a kernel, a program or a pipeline
    annotation: "Statement | None" = None


@dataclasses.dataclass(eq=False)
class Block:
    items: list[Statement | Node] = dataclasses.field(default_factory=list)


def phrase(template: str, *parts: Part) -> Node:
    return Node(template, parts)


def listed(parts: list[Part]) -> Node:
    """The parts with commas between."""
    return Node(", ".join(["{}"] * len(parts)), tuple(parts))


def quoted(text: str) -> str:
    escapes = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t"}
    return '"' + "".join(escapes.get(c, c if c.isprintable() else "?") for c in text) + '"'
