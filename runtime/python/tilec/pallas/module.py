"""The file being written: its consts, its fns and its entry points."""

import functools
import importlib.resources
import re
import textwrap

import numpy as np

from ..arrays import Array
from . import elements
from .printer import Line, Printer, identifier
from .syntax import Statement, Symbol


@functools.cache
def _prelude() -> dict[str, str]:
    """Each fn of prelude.tile with its comment, in order."""
    text = importlib.resources.files(__package__).joinpath("prelude.tile").read_text(encoding="utf-8")
    found = [
        (re.search(r"^fn (\w+)", paragraph, re.MULTILINE), paragraph) for paragraph in text.split("\n\n")
    ]
    return {name[1]: paragraph.strip() for name, paragraph in found if name}


def _spell_array(array: Array) -> str:
    if array.ndim == 1:
        return f"[{', '.join(map(elements.spell_number, array))}]"
    return f"[{', '.join(map(_spell_array, array))}]"


class Module:
    def __init__(self) -> None:
        self._functions: dict[str, Symbol] = {}
        self._constants: dict[object, tuple[Symbol, Array]] = {}
        self._declarations: list[tuple[Symbol, Statement]] = []

    def function(self, name: str) -> Symbol:
        """A fn of the prelude."""
        assert name in _prelude(), name
        return self._functions.setdefault(name, Symbol(name))

    def constant(self, array: Array, symbol: Symbol) -> Symbol:
        """Declares the array as `symbol`, unless an equal one has a symbol already."""
        key = (array.dtype, array.shape, array.tobytes())
        return self._constants.setdefault(key, (symbol, np.array(array)))[0]

    def declare(self, symbol: Symbol, declaration: Statement) -> None:
        self._declarations.append((symbol, declaration))

    def _used(self) -> set[Symbol]:
        """What the last declaration needs, and itself."""
        used = {self._declarations[-1][0]}
        for symbol, declaration in reversed(self._declarations):
            if symbol in used:
                used |= Printer(declaration, {}).symbols
        for name, text in reversed(_prelude().items()):
            if self._functions.get(name) in used:
                used |= {self.function(word) for word in re.findall(r"(\w+)\(", text) if word in _prelude()}
        return used

    def _names(self, used: set[Symbol]) -> dict[Symbol, str]:
        names = {symbol: name for name, symbol in self._functions.items() if symbol in used}
        taken = set(names.values())
        last, *others = [self._declarations[-1], *self._declarations[:-1], *self._constants.values()]
        for symbol, _ in [last, *others]:
            if symbol in used:
                stem = name = identifier(symbol.name)
                count = 0
                while name in taken:
                    count += 1
                    name = f"{stem}_{count}"
                taken.add(name)
                names[symbol] = name
        return names

    def lines(self) -> list[Line]:
        used = self._used()
        names = self._names(used)
        paragraphs = [text for name, text in _prelude().items() if self._functions.get(name) in used]
        for symbol, array in self._constants.values():
            if symbol in used:
                type_ = elements.spell_type(elements.name_of(array.dtype), array.shape)
                text = f"const {names[symbol]}: {type_} = {_spell_array(array)};"
                paragraphs.append(textwrap.fill(text, 110, subsequent_indent="    ", break_on_hyphens=False))
        lines = [Line(text) for paragraph in paragraphs for text in ["", *paragraph.split("\n")]]
        for symbol, declaration in self._declarations:
            if symbol in used:
                lines += [Line(""), *Printer(declaration, names).lines()]
        return lines
