"""Walks a jaxpr, and hands each equation to the rule for its primitive."""

import contextlib
import dataclasses
import math
import re
from collections.abc import Callable, Container, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import jax

from . import elements, jax_internals, narrow, origin, primitives, speculation
from .elements import DType, Shape
from .memory import MemoryBuilder, Ref, Storage, Stored
from .origin import Origin, Refusal
from .syntax import Block
from .values import Value, literal

if TYPE_CHECKING:
    from .mesh import Mesh
    from .program import Program

Item = Value | Stored | Ref  # what a variable of a jaxpr stands for


@dataclasses.dataclass(frozen=True)
class Operation:
    """An equation, as a rule sees it."""

    name: str
    params: Any
    operand_types: tuple[Any, ...]
    result_types: tuple[Any, ...]
    is_needed: tuple[bool, ...]  # by result
    has_kernel: bool
    block_shape: Shape | None = None  # of the result, when it is computed a block at a time

    @property
    def shape(self) -> Shape:
        return elements.layout(self.result_types[0])[0] if self.block_shape is None else self.block_shape

    @property
    def dtype(self) -> DType:
        dtype = self.result_types[0].dtype
        return (
            elements.widened(dtype)
            if elements.is_narrow(dtype) and not RULES[self.name].moves
            else self.stored
        )

    @property
    def stored(self) -> DType:
        return elements.layout(self.result_types[0])[1]


@dataclasses.dataclass(frozen=True)
class Rule:
    """`function(translator, operation, *operands)` gives the result, or a list of them."""

    function: Callable[..., Any]
    knows: frozenset[str]  # the parameters that it obeys, or that cannot change a result
    moves: bool  # it never looks into an element, so narrow types need no widening
    takes_items: bool  # operands come as they are, in a kernel or in the program; else arrays come as Values


RULES: dict[str, Rule] = {}
ELEMENTWISE: set[str] = set()  # the names of the rules that are
LAUNCHES = frozenset({"pallas_call", "core_map", "mpmd_map"})
_INTO_VECTORS = frozenset({"broadcast_in_dim", "reshape", "stack"})  # what can make a lane of a scalar
Function = TypeVar("Function", bound=Callable[..., Any])


def rule(
    *names: str, knows: str = "", moves: bool = False, takes_items: bool = False
) -> Callable[[Function], Function]:
    """Registers a function for the primitives that primitives.py gives those names."""

    def register(function: Function) -> Function:
        made = Rule(function, frozenset(knows.split()), moves or takes_items, takes_items)
        RULES.update(dict.fromkeys(names, made))
        return function

    return register


@dataclasses.dataclass(frozen=True)
class CoreGroup:
    """The cores of one of Pallas's meshes, which run one program."""

    mesh: Any
    first: int  # its number in the language's mesh
    count: int


@dataclasses.dataclass
class Grid:
    """What the code in a kernel can ask about its place."""

    indices: list[Value]
    sizes: list[Value]
    named: dict[Any, Value]
    core: Value | None = None
    groups: Sequence[CoreGroup] = ()
    group: CoreGroup | None = None  # that of `core`
    scratch: list[Storage] = dataclasses.field(default_factory=list)  # the kernel's, to which rules may add
    unawaited: Ref | None = None  # the sum of the semaphores that pass between kernels
    precisions: set[str] = dataclasses.field(default_factory=set)  # that its products of f32 ask for
    is_unchecked: bool = False  # by disable_bounds_checks
    is_inline: bool = False  # it holds array operations of the program

    def own(self, wanted: Storage) -> Ref:
        """Scratch that a rule needs once in a kernel, which is known by its name."""
        found = next((storage for storage in self.scratch if storage.name == wanted.name), None)
        if found is None:
            self.scratch.append(wanted)
        return (found or wanted).ref()


def contains(equation: Any, names: Container[str]) -> bool:
    inner = (e for jaxpr in jax_internals.sub_jaxprs(equation) for e in jaxpr.eqns)
    return primitives.name_of(equation) in names or any(contains(e, names) for e in inner)


def contains_kernel(equation: Any) -> bool:
    return contains(equation, LAUNCHES)


def is_ref(aval: Any) -> bool:
    return isinstance(aval, jax_internals.AbstractRef)


def variables(atoms: Sequence[Any]) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, jax_internals.Literal)]


def live_equations(jaxpr: Any, results: Sequence[Any]) -> tuple[list[Any], set[Any]]:
    """The equations that matter, and the variables that they and the results use."""
    needed, equations = set(variables(results)), []
    for equation in reversed(jaxpr.eqns):
        touches_refs = any(is_ref(atom.aval) for atom in equation.invars)
        has_effect = primitives.name_of(equation) != "get" and (
            equation.effects or touches_refs or not equation.outvars
        )
        if has_effect or not needed.isdisjoint(equation.outvars):
            equations.append(equation)
            needed.update(variables(equation.invars))
    return equations[::-1], needed


def _check_known(operation: Operation) -> None:
    """A parameter that is None was not given."""
    if operation.name not in RULES:
        raise Refusal("this primitive has no translation")
    for name, value in operation.params.items():
        if value is not None and name not in RULES[operation.name].knows:
            raise Refusal(f"its parameter '{name}' has no translation")


def _give_names(results: Sequence[Item], names: Sequence[str | None]) -> None:
    """A loop's counter comes before the results that the user sees."""
    for result, name in zip(reversed(results), reversed(names), strict=False):
        if name and isinstance(result, Value) and result.node.block and not result.node.name:
            result.node.name = name
        elif name and isinstance(result, Stored) and result.ref.storage.name in ("t", "table"):
            result.ref.storage.name = name


def _name_subject(operands: Sequence[Item], name: str) -> None:
    """JAX knows a ref that came in *args only by its position."""
    ref = operands[0] if operands else None
    if isinstance(ref, Ref) and ref.shape == ref.storage.shape and re.search(r"\[|^t?$", ref.storage.name):
        ref.storage.name = name


class Translator(MemoryBuilder):
    program: "Program"

    def __init__(self, is_for_tpu: bool) -> None:
        super().__init__()
        # For a TPU a kernel stays as it is written, so that the simulator finds its faults. Otherwise it gets
        # what Pallas's interpreter gives it: filled memory, outputs that can be read back, and steps in order.
        self.is_for_tpu = is_for_tpu
        self.grid: Grid | None = None  # None in the program, outside its kernels
        self.mesh: Mesh | None = None  # under shard_map
        self.reads_semaphores = False
        self._keeps_origin = False

    @property
    def is_in_program(self) -> bool:
        return self.grid is None

    @contextlib.contextmanager
    def in_kernel(
        self, block: Block, grid: Grid, conditions: tuple[Value | None, ...] = ()
    ) -> Iterator[None]:
        outer = self.grid, self.conditions, self._keeps_origin
        self.grid, self.conditions, self._keeps_origin = grid, conditions, False
        try:
            with self.inside(block):
                yield
        finally:
            self.grid, self.conditions, self._keeps_origin = outer

    @contextlib.contextmanager
    def under(self, condition: Value | None) -> Iterator[Block]:
        """A new block that runs if the condition holds. A loop has None, or true if its length is fixed."""
        outer = self.conditions
        self.conditions = (*outer, condition)
        try:
            with self.inside(Block()) as block:
                yield block
        finally:
            self.conditions = outer

    def value(self, item: Item) -> Value:
        """An array as a value that the current block can use."""
        if isinstance(item, Value):
            item = self.program.reach(speculation.settle(self, item))
        assert not isinstance(item, Ref)
        return self.load(item.ref) if isinstance(item, Stored) else item

    def evaluate(
        self, jaxpr: Any, arguments: Sequence[Item], is_needed: Sequence[bool] | None = None
    ) -> list[Item]:
        """The arguments may start with the jaxpr's consts, in place of any that it holds. A result that is not
        needed is unspecified."""
        closed, jaxpr = jaxpr, getattr(jaxpr, "jaxpr", jaxpr)
        if jaxpr.constvars and len(arguments) == len(jaxpr.invars):
            consts = zip(closed.consts, jaxpr.constvars, strict=True)
            arguments = [*(self.program.capture(const, var.aval) for const, var in consts), *arguments]
        bound = dict(zip([*jaxpr.constvars, *jaxpr.invars], arguments, strict=True))
        wanted = is_needed or [True] * len(jaxpr.outvars)
        equations, needed = live_equations(
            jaxpr, [atom for atom, keep in zip(jaxpr.outvars, wanted, strict=True) if keep]
        )

        def read(atom: Any) -> Item:
            return (
                self.program.capture(atom.val, atom.aval)
                if isinstance(atom, jax_internals.Literal)
                else bound[atom]
            )

        outer = self.origin
        origins: list[Origin | None] = [
            None if self._keeps_origin else origin.of_equation(e) for e in equations
        ]
        for equation, here, following in zip(equations, origins, [*origins[1:], None], strict=False):
            self.origin = here or outer
            try:
                operands = [read(atom) for atom in equation.invars]
                if here and here.subject:
                    _name_subject(operands, here.subject)
                results = self._equation(equation, operands, needed)
            except Exception as error:
                raise origin.explained(error, self.origin, f"'{equation.primitive.name}'") from origin.cause(
                    error
                )
            if here and here != following:
                _give_names(results, here.names)
            bound.update(zip(equation.outvars, results, strict=True))
        self.origin = outer
        return [read(atom) if keep else literal(0) for atom, keep in zip(jaxpr.outvars, wanted, strict=True)]

    def evaluate_in_place(
        self, jaxpr: Any, arguments: Sequence[Item], is_needed: Sequence[bool] | None = None
    ) -> list[Item]:
        """For code that is not the user's: all of it is put down to the current Python line."""
        outer, self._keeps_origin = self._keeps_origin, True
        try:
            return self.evaluate(jaxpr, arguments, is_needed)
        finally:
            self._keeps_origin = outer

    def call(
        self, function: Callable[..., Any], types: Sequence[Any], arguments: Sequence[Item]
    ) -> list[Item]:
        """Imports a function of JAX's own, on arrays of the types given."""
        examples = [jax.ShapeDtypeStruct(type_.shape, type_.dtype) for type_ in types]
        return self.evaluate_in_place(jax.make_jaxpr(function)(*examples), arguments)

    def operation_of(self, equation: Any, needed: set[Any]) -> Operation:
        operation = Operation(
            primitives.name_of(equation),
            equation.params,
            tuple(atom.aval for atom in equation.invars),
            tuple(var.aval for var in equation.outvars),
            tuple(var in needed for var in equation.outvars),
            self.is_in_program and contains(equation, LAUNCHES | {"shard_map"}),
        )
        _check_known(operation)
        return operation

    def _equation(self, equation: Any, operands: list[Item], needed: set[Any]) -> list[Item]:
        operation = self.operation_of(equation, needed)
        types = operation.operand_types + operation.result_types
        is_pure = (
            operation.result_types and not RULES[operation.name].takes_items and not any(map(is_ref, types))
        )
        if is_pure and not any(math.prod(type_.shape) for type_ in operation.result_types):
            return [literal(0, dtype, shape) for shape, dtype in map(elements.layout, operation.result_types)]
        if self.is_in_program:
            return self.program.operate(operation, operands)
        return self.operate(operation, operands)

    def _as_lane(self, value: Value) -> Value:
        """A scalar that may have been read from outside its ref is then as good as unset memory."""
        assert self.grid is not None
        garbage = literal(elements.unwritten(value.dtype), value.dtype)
        if self.is_for_tpu:
            name = f"{elements.name_of(value.dtype)}_outside_its_ref"
            garbage = self.load(self.grid.own(Storage(name, dtype=value.dtype, space="smem")))
        return speculation.as_garbage(self, value, garbage)

    def operate(self, operation: Operation, operands: Sequence[Item]) -> list[Item]:
        """Applies the rule in the current block."""
        found = RULES[operation.name]
        given: list[Any] = list(operands)
        is_scalar = operation.name in ELEMENTWISE and not operation.shape
        if is_scalar and any(isinstance(item, Value) and item.doubts for item in operands):
            values = [item if isinstance(item, Value) else self.value(item) for item in operands]
            return [
                speculation.through(
                    self, operation.name, values, lambda *x: self.value(self.operate(operation, x)[0])
                )
            ]
        if self.grid and self.grid.is_unchecked and operation.name in _INTO_VECTORS and operation.shape:
            given = [
                self._as_lane(item) if isinstance(item, Value) and item.doubts else item for item in given
            ]
        if not found.takes_items:
            given = [item if isinstance(item, Ref) else self.value(item) for item in given]
        if not found.moves:
            given = [
                narrow.widen(self, x, type_.dtype)
                for x, type_ in zip(given, operation.operand_types, strict=True)
            ]
        made = found.function(self, operation, *given)
        results = [] if made is None else list(made) if isinstance(made, list | tuple) else [made]
        if not found.moves:
            results = [
                narrow.narrow(self, x, type_.dtype)
                for x, type_ in zip(results, operation.result_types, strict=True)
            ]
        for result, type_, is_needed in zip(
            results, operation.result_types, operation.is_needed, strict=True
        ):
            if isinstance(result, Value) and is_needed:
                shape, dtype = elements.layout(type_)
                wanted = shape if operation.block_shape is None else operation.block_shape, dtype
                assert (result.shape, result.dtype) == wanted, (
                    f"{operation.name} gave {result.dtype}{result.shape} for {type_}"
                )
        return results
