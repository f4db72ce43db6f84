"""Prints the tree as source: drops what is unused, nests expressions, and picks the names."""

import bisect
import collections
import dataclasses
import re
from collections.abc import Iterable, Iterator

from .origin import Origin
from .syntax import Block, Node, Part, Precedence, Statement, Symbol

RESERVED = frozenset(
    """param dim const import fn kernel program pipeline scalar in inout out scratch ref let var if else for while
    return parallel true false None bool i8 i16 i32 i64 u8 u16 u32 u64 f16 bf16 f32 f64 sem dma_sem inf nan
    abs sign minimum maximum clip where cdiv bitcast sqrt rsqrt exp exp2 expm1 log log2 log1p tanh sigmoid erf sin
    cos floor ceil round isnan isinf isfinite pow sum prod mean max min any all argmax argmin cumsum dot zeros ones
    full arange iota reshape broadcast transpose concat roll sort argsort shape dtype program_id num_programs print
    assert ds elem load store copy copy_start copy_wait signal wait barrier embed vmap sparse_scalar sparse_vector
    f8e4m3 f8e5m2 f4e2m1 i4 u4 popcount clz take_along_axis break continue edge""".split()
)
_LONGEST_NESTED = 72  # characters of an expression that is nested in another
_LONGEST_HEADER = 100
_INDENT = "    "


@dataclasses.dataclass(frozen=True)
class Line:
    text: str
    origin: Origin | None = None

    def __str__(self) -> str:
        return f"{self.text}  // {self.origin.brief()}" if self.origin else self.text


@dataclasses.dataclass(frozen=True)
class _Text:
    text: str
    precedence: int = Precedence.ATOM

    def __format__(self, weakest: str) -> str:
        return f"({self.text})" if weakest and self.precedence < int(weakest) else self.text


def identifier(wanted: str) -> str:
    name = re.sub(r"[^A-Za-z0-9_]+", "_", wanted).strip("_") or "t"
    return f"t{name}" if name[0].isdigit() else f"{name}_" if name in RESERVED else name


def mentions(parts: Iterable[Part]) -> Iterator[Symbol | Node]:
    """The symbols and computed expressions among the parts, through phrases."""
    for part in parts:
        if isinstance(part, Node) and part.block is None:
            yield from mentions(part.parts)
        elif not isinstance(part, str):
            yield part


class _Survey:
    """Decides which items stay, and which expressions are nested in their users."""

    def __init__(self, root: Statement) -> None:
        self.kept: set[Statement | Node] = set()
        self.nested: set[Node] = set()
        self.symbols: set[Symbol] = set()
        self._starts: dict[Statement | Node, int] = {}
        self._ends: dict[Statement, int] = {}
        self._writes: dict[Symbol | None, list[int]] = collections.defaultdict(list)
        # Each use is a position, its block, and the loops around it.
        self._uses: dict[Node, list[tuple[int, Block, tuple[Statement, ...]]]] = collections.defaultdict(list)
        self.symbols.update(root.declares, root.keeps)
        self._number(root)
        self._visit(root, Block(), ())

    def _number(self, item: Statement | Node) -> None:
        self._starts[item] = len(self._starts)
        if isinstance(item, Statement):
            for symbol in [*item.writes, *[None] * item.synchronizes]:
                self._writes[symbol].append(self._starts[item])
            for block in filter(None, (item.body, item.otherwise)):
                for inner in block.items:
                    self._number(inner)
            self._ends[item] = len(self._starts)

    def _use(self, parts: Iterable[Part], use: tuple[int, Block, tuple[Statement, ...]]) -> None:
        for used in mentions(parts):
            if isinstance(used, Symbol):
                self.symbols.add(used)
            else:
                self._uses[used].append(use)

    def _is_unchanged(self, node: Node, position: int, loops: tuple[Statement, ...]) -> bool:
        if node.reads is None:
            return True
        start = self._starts[node]
        end = max([position, *(self._ends[loop] for loop in loops if self._starts[loop] > start)])
        causes = [node.reads] if node.reads.is_variable else [node.reads, None]
        return all(
            bisect.bisect(self._writes[c], start) == bisect.bisect_left(self._writes[c], end) for c in causes
        )

    def _visit_node(self, node: Node, block: Block, loops: tuple[Statement, ...]) -> None:
        uses = self._uses[node]
        if not uses:
            return
        self.kept.add(node)
        is_bare_name = node.template == "{}" and isinstance(node.parts[0], Symbol)
        is_used_once = len(uses) == 1 and uses[0][1] is block
        is_anonymous = node.name is None or (node.reads is not None and node.reads.name == node.name)
        if (
            is_anonymous
            and (is_bare_name or is_used_once)
            and all(self._is_unchanged(node, u[0], u[2]) for u in uses)
        ):
            self.nested.add(node)
        self._use(node.parts, uses[0] if node in self.nested else (self._starts[node], block, loops))

    def _is_wanted(self, statement: Statement) -> bool:
        return statement.is_wanted() and (statement.serves is None or statement.serves in self.symbols)

    def _visit(self, statement: Statement, block: Block, loops: tuple[Statement, ...]) -> None:
        if not self._is_wanted(statement):
            return
        inner_loops = (*loops, statement) if statement.repeats else loops
        blocks = list(filter(None, (statement.otherwise, statement.body)))
        for inner in blocks:
            for item in reversed(inner.items):
                if isinstance(item, Node):
                    self._visit_node(item, inner, inner_loops)
                else:
                    self._visit(item, inner, inner_loops)
        has_contents = any(item in self.kept for inner in blocks for item in inner.items)
        if (
            statement.is_optional
            and not has_contents
            and (blocks or self.symbols.isdisjoint(statement.declares))
        ):
            return
        operands = list(filter(self._is_wanted, statement.operands or ()))
        for item in [statement, *operands, *filter(None, [statement.annotation])]:
            self.kept.add(item)
            self._use(item.parts, (self._starts[statement], block, loops))


class Printer:
    """Prints one declaration. `names` has those of the file's level."""

    def __init__(self, root: Statement, names: dict[Symbol, str]) -> None:
        self._survey = _Survey(root)
        self._root = root
        self._names: dict[Symbol | Node, str] = {**names}  # type: ignore[dict-item]
        self._taken = set(names.values())
        self._counts: collections.Counter[str] = collections.Counter()
        self._texts: dict[Node, _Text] = {}
        self._lines: list[Line] = []

    @property
    def symbols(self) -> set[Symbol]:
        """Those that the declaration uses."""
        return self._survey.symbols

    def lines(self) -> list[Line]:
        self._statement(self._root, "", [])
        return self._lines

    def _declare(self, thing: Symbol | Node, wanted: str | None, scope: list[str]) -> str:
        stem = name = identifier(wanted or "t")
        while name in self._taken:
            self._counts[stem] += 1
            name = f"{stem}{'_' if stem[-1].isdigit() else ''}{self._counts[stem]}"
        self._names[thing] = name
        self._taken.add(name)
        scope.append(name)
        return name

    def _text(self, part: Part) -> _Text:
        if isinstance(part, str):
            return _Text(part)
        if part in self._names:
            return _Text(self._names[part])
        assert isinstance(part, Node), f"'{part.name}' is used where it is not declared"
        return self._texts[part] if part.block else self._expand(part)

    def _expand(self, item: Node | Statement) -> _Text:
        texts = [self._text(part) for part in item.parts]
        if item.template == "{}":
            return texts[0]
        return _Text(item.template.format(*texts), getattr(item, "precedence", Precedence.ATOM))

    def _node(self, node: Node, indent: str, scope: list[str]) -> None:
        # A long expression can always stay where it was computed.
        text = self._expand(node)
        if node in self._survey.nested and len(text.text) <= _LONGEST_NESTED:
            self._texts[node] = text
        else:
            self._lines.append(
                Line(f"{indent}let {self._declare(node, node.name, scope)} = {text};", node.origin)
            )

    def _simple(self, statement: Statement) -> str:
        """Writes `a = a + b;` as `a += b;`."""
        value = statement.parts[-1] if statement.template == "{} = {};" else None
        if isinstance(value, Node) and value in self._texts and value.precedence < Precedence.UNARY:
            update = re.fullmatch(r"\{:\d\} ([-+*|&^]) \{:\d\}", value.template)
            target = self._text(statement.parts[0])
            if update and self._text(value.parts[0]) == target:
                return f"{target} {update[1]}= {self._text(value.parts[1])};"
        return self._expand(statement).text

    def _heading(self, statement: Statement, indent: str) -> None:
        if statement.annotation:
            self._lines.append(
                Line(indent + self._expand(statement.annotation).text, statement.annotation.origin)
            )
        start = indent + self._expand(statement).text
        if statement.operands is None:
            self._lines.append(Line(f"{start} {{", statement.origin))
            return
        kept = [operand for operand in statement.operands if operand in self._survey.kept]
        operands = [Line(self._expand(operand).text, operand.origin) for operand in kept]
        joined = f"{start}({', '.join(operand.text for operand in operands)}) {{"
        if len(joined) <= _LONGEST_HEADER and not any(operand.origin for operand in operands):
            self._lines.append(Line(joined, statement.origin))
            return
        self._lines.append(Line(f"{start}(", statement.origin))
        fallback = None if statement.template.startswith("program") else statement.origin
        self._lines += [Line(f"{indent}{_INDENT}{o.text},", o.origin or fallback) for o in operands]
        self._lines.append(Line(f"{indent}) {{"))

    def _block(self, block: Block, indent: str) -> None:
        scope: list[str] = []
        for item in block.items:
            if item not in self._survey.kept:
                continue
            if isinstance(item, Node):
                self._node(item, indent, scope)
            else:
                self._statement(item, indent, scope)
        self._taken.difference_update(scope)

    def _statement(self, statement: Statement, indent: str, scope: list[str]) -> None:
        own_scope = [] if statement.body else scope
        for symbol in statement.declares:
            if symbol in self._survey.symbols or not statement.body:
                self._declare(symbol, symbol.name, own_scope)
        if not statement.body:
            self._lines.append(Line(indent + self._simple(statement), statement.origin))
            return
        self._heading(statement, indent)
        self._block(statement.body, indent + _INDENT)
        if statement.otherwise and any(item in self._survey.kept for item in statement.otherwise.items):
            self._lines.append(Line(f"{indent}}} else {{"))
            self._block(statement.otherwise, indent + _INDENT)
        self._lines.append(Line(f"{indent}}}"))
        self._taken.difference_update(own_scope)
