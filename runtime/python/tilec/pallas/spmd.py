"""Walks the body of a shard_map for all its devices. An equation runs in one of three ways:

- Once, if it only computes from shared arrays (see mesh.py).
- On each device in turn, in a loop of the program that it shares with its neighbours.
- On all devices together: a collective, a kernel that reaches other devices, and whatever holds one. For a TPU other
  kernels run so too, so that the simulator gives each device a chip.
"""

import math
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import elements, jax_internals, origin, primitives
from .memory import Stored
from .mesh import Mesh, Spread, axis_names
from .origin import Refusal
from .translate import (
    LAUNCHES,
    Function,
    Item,
    Translator,
    contains,
    contains_kernel,
    live_equations,
    variables,
)
from .values import Value, literal

_TOGETHER: dict[str, Callable[..., list[Spread]]] = {}
_NEVER_ALONE: set[str] = set()


def together(*names: str, only: bool = False) -> Callable[[Function], Function]:
    """Registers `function(translator, mesh, operation, *spreads)` as the way to run those primitives on all devices.
    `only` says that there is no other."""

    def register(function: Function) -> Function:
        _TOGETHER.update(dict.fromkeys(names, function))
        _NEVER_ALONE.update(names if only else ())
        return function

    return register


def equations_inside(equation: Any) -> Iterator[Any]:
    for jaxpr in jax_internals.sub_jaxprs(equation):
        for inner in jaxpr.eqns:
            yield inner
            yield from equations_inside(inner)


def is_remote(equation: Any, axes: Any) -> bool:
    """Whether it is a copy or a signal that may be for another device along those axes."""
    if primitives.name_of(equation) not in ("dma_start", "semaphore_signal"):
        return False
    device = jax_internals.device_id(equation)
    if isinstance(device, dict):
        return any(name in axes for key in device for name in axis_names(key))
    return device is not None


def _name(item: Item) -> str | None:
    return item.ref.storage.name if isinstance(item, Stored) else item.node.name


class _Body:
    def __init__(self, t: Translator, mesh: Mesh, bound: dict[Any, Spread]) -> None:
        self._t, self._mesh, self._bound = t, mesh, bound
        self._waiting: list[Any] = []  # the equations of the next loop over the devices

    def read(self, atom: Any) -> Spread:
        if isinstance(atom, jax_internals.Literal):
            return Spread(self._t.program.capture(atom.val, atom.aval))
        return self._bound[atom]

    def _are_shared(self, atoms: Sequence[Any]) -> bool:
        return all(var in self._bound and not self._bound[var].is_stacked for var in variables(atoms))

    def _is_together(self, equation: Any) -> bool:
        name, mesh = primitives.name_of(equation), self._mesh
        if contains(equation, _NEVER_ALONE):
            return True
        if not mesh.shape:
            return False
        if name in ("new_ref", "empty_ref", "freeze"):
            return True
        if any(is_remote(inner, mesh.extents) for inner in equations_inside(equation)):
            return True
        may_diverge = name == "while" or (name == "cond" and not self._are_shared(equation.invars[:1]))
        return self._t.is_for_tpu and name in _TOGETHER and contains_kernel(equation) and not may_diverge

    def _is_once(self, equation: Any) -> bool:
        is_pure = not equation.effects and not contains(equation, {"axis_index", *LAUNCHES})
        return not self._mesh.shape or (is_pure and self._are_shared(equation.invars))

    def _as_view(self, equation: Any) -> Spread | None:
        """A stacked array that only changes its shape can stay where it is."""
        name = primitives.name_of(equation)
        is_reshape = name == "reshape" and equation.params["dimensions"] is None
        if not is_reshape and name not in ("squeeze", "broadcast_in_dim", "pvary"):
            return None
        x = next(map(self._bound.get, variables(equation.invars)), None)
        if x is None or not x.is_stacked or not isinstance(x.item, Stored):
            return None
        shape = self._mesh.shape + elements.layout(equation.outvars[0].aval)[0]
        if math.prod(shape) != math.prod(x.item.ref.shape):
            return None
        view = self._t.reshape_ref(x.item.ref, shape)
        return Spread(Stored(view), is_stacked=True) if view.is_view else None

    def _on_one_device(self, equations: Sequence[Any], wanted: Sequence[Any]) -> list[Item]:
        used = dict.fromkeys(var for e in equations for var in variables(e.invars) if var in self._bound)
        part = types.SimpleNamespace(constvars=[], invars=list(used), eqns=equations, outvars=wanted)
        return self._t.evaluate(part, [self._mesh.own(self._bound[var], self._mesh.position) for var in used])

    def _run_once(self, equation: Any, needed: set[Any]) -> None:
        wanted = [var for var in equation.outvars if var in needed]
        self._bound.update(zip(wanted, map(Spread, self._on_one_device([equation], wanted)), strict=True))

    def _run_in_turn(self, later: Sequence[Any]) -> None:
        """`later` has the atoms that are still to be used."""
        mesh, equations, needed, self._waiting = self._mesh, self._waiting, set(variables(later)), []
        wanted = [var for e in equations for var in e.outvars if var in needed]
        stacks = [mesh.new_stack(*elements.layout(var.aval)) for var in wanted]
        with mesh.each() as mesh.position:
            for var, stack, item in zip(wanted, stacks, self._on_one_device(equations, wanted), strict=True):
                if isinstance(item, Value) and item.literal is not None:
                    self._bound[var] = Spread(item)
                    continue
                stack.storage.name = _name(item) or "t"
                self._t.program.write(mesh.part(stack, mesh.position), item)
                self._bound[var] = Spread(Stored(stack), is_stacked=True)

    def _run_together(self, equation: Any, needed: set[Any]) -> None:
        t, outer = self._t, self._t.origin
        t.origin = origin.of_equation(equation) or outer
        try:
            op = t.operation_of(equation, needed)
            if op.name not in _TOGETHER:
                raise Refusal("it cannot hold a collective, or a kernel that reaches another device")
            results = _TOGETHER[op.name](t, self._mesh, op, *map(self.read, equation.invars))
        except Exception as error:
            raise origin.explained(error, t.origin, f"'{equation.primitive.name}'") from origin.cause(error)
        self._bound.update(zip(equation.outvars, results, strict=True))
        t.origin = outer

    def run(self, jaxpr: Any, results: Sequence[Any]) -> None:
        equations, needed = live_equations(jaxpr, results)
        for number, equation in enumerate(equations):
            if self._is_together(equation):
                self._run_in_turn([*results, *(atom for e in equations[number:] for atom in e.invars)])
                self._run_together(equation, needed)
            elif self._is_once(equation):
                self._run_once(equation, needed)
            elif view := self._as_view(equation):
                self._bound[equation.outvars[0]] = view
            else:
                self._waiting.append(equation)
        self._run_in_turn(results)


def evaluate(
    t: Translator,
    mesh: Mesh,
    closed: Any,
    arguments: Sequence[Spread],
    is_needed: Sequence[bool] | None = None,
) -> list[Spread]:
    """As Translator.evaluate."""
    jaxpr = getattr(closed, "jaxpr", closed)
    if jaxpr.constvars and len(arguments) == len(jaxpr.invars):
        consts = zip(closed.consts, jaxpr.constvars, strict=True)
        arguments = [*(Spread(t.program.capture(const, var.aval)) for const, var in consts), *arguments]
    body = _Body(t, mesh, dict(zip([*jaxpr.constvars, *jaxpr.invars], arguments, strict=True)))
    results = list(zip(jaxpr.outvars, is_needed or [True] * len(jaxpr.outvars), strict=True))
    body.run(jaxpr, [atom for atom, keep in results if keep])
    return [body.read(atom) if keep else Spread(literal(0)) for atom, keep in results]
