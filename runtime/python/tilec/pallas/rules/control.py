"""Branches and loops. One that launches kernels is a statement of the program, and carries arrays in memory."""

import math
from collections.abc import Sequence
from typing import Any

from .. import elements, jax_internals, origin, primitives
from ..elements import BOOL, I32
from ..memory import Ref, Stored
from ..subscripts import along, select
from ..syntax import Symbol
from ..translate import Item, Operation, Translator, rule
from ..values import Value, literal, named_scalar

CONTROL = frozenset({"cond", "scan", "while"})


class Variables:
    """Arrays that a branch or a loop assigns."""

    def __init__(self, t: Translator, names: Sequence[str | None], initial: Sequence[Item]) -> None:
        self._t = t
        self._refs = [self._make(name or "carried", item) for name, item in zip(names, initial, strict=True)]

    def _make(self, name: str, initial: Item) -> Ref:
        t = self._t
        if t.is_in_program:
            return t.program.copy_of(initial, name)
        value = t.value(initial)
        return (
            t.variable(name, value)
            if math.prod(value.shape)
            else t.scratch(name, value.shape, value.dtype).storage
        ).ref()

    def read(self) -> list[Item]:
        return [Stored(ref) if self._t.is_in_program else self._t.load(ref) for ref in self._refs]

    def assign(self, items: Sequence[Item]) -> None:
        """All at once: an item may be another variable's old value."""
        t, own = self._t, {ref.storage for ref in self._refs}
        if not t.is_in_program:
            for ref, value in zip(self._refs, [t.value(item) for item in items], strict=True):
                t.store(ref, value)
            return
        items = [t.program.reach(item) if isinstance(item, Value) else item for item in items]
        items = [
            Stored(t.program.copy_of(i, "old")) if isinstance(i, Stored) and i.ref.storage in own else i
            for i in items
        ]
        for ref, item in zip(self._refs, items, strict=True):
            t.program.write(ref, item)


def _result_names(t: Translator, count: int) -> list[str | None]:
    names = list(t.origin.names) if t.origin and 0 <= count - len(t.origin.names) <= 2 else []
    return [*[None] * (count - len(names)), *names]


def branch_on(t: Translator, index: Value, branches: Sequence[Any], run: Any) -> None:
    """An index out of range picks the last branch."""
    if len(branches) == 1:
        run(branches[0])
        return
    is_truth = len(branches) == 2 and index.made[:1] == ("cast",) and index.made[1].dtype == BOOL
    last = len(branches) - 1
    condition = (
        index.made[1] if is_truth else t.binary("|", t.binary(">=", index, last), t.binary("<", index, 0))
    )
    with t.under(condition) as then:
        run(branches[-1])
    with t.under(None) as otherwise:
        branch_on(t, index, branches[:-1], run) if len(branches) > 2 else run(branches[0])
    t.statement("if {}", condition.node, body=then, otherwise=otherwise, is_optional=True)


@rule("cond", knows="branches branches_platforms", takes_items=True)
def cond(t: Translator, op: Operation, which: Item, *operands: Item) -> list[Item]:
    index, branches = t.value(which), op.params["branches"]
    if index.literal is not None:
        return t.evaluate(
            branches[index.literal if 0 <= index.literal < len(branches) else -1], operands, op.is_needed
        )
    wanted = [i for i, is_needed in enumerate(op.is_needed) if is_needed]
    names = _result_names(t, len(op.is_needed))
    zeros = [
        literal(0, dtype, shape) for shape, dtype in (elements.layout(op.result_types[i]) for i in wanted)
    ]
    results = Variables(t, [names[i] or "chosen" for i in wanted], zeros)

    def run(branch: Any) -> None:
        made = t.evaluate(branch, operands, op.is_needed)
        results.assign([made[i] for i in wanted])

    branch_on(t, index, branches, run)
    found = dict(zip(wanted, results.read(), strict=True))
    return [found.get(i, literal(0)) for i in range(len(op.is_needed))]


class _Carry:
    """The state of a loop. Items that the body hands on unchanged need no variable, nor does a counter."""

    def __init__(
        self, t: Translator, body: Any, first: int, initial: Sequence[Item], counter: int | None
    ) -> None:
        self._initial, self._counter = list(initial), counter
        pairs = enumerate(zip(body.invars[first : first + len(initial)], body.outvars, strict=False))
        self._changing = [i for i, (given, made) in pairs if made is not given and i != counter]
        names = zip(_result_names(t, len(initial)), origin.argument_names(body)[first:], strict=False)
        chosen = [result or argument for result, argument in names]
        self._variables = Variables(
            t, [chosen[i] for i in self._changing], [initial[i] for i in self._changing]
        )

    def read(self, count: Value | None = None) -> list[Item]:
        current: dict[int | None, Any] = {self._counter: count}
        current.update(zip(self._changing, self._variables.read(), strict=True))
        return [current.get(i, item) for i, item in enumerate(self._initial)]

    def assign(self, items: Sequence[Item]) -> None:
        self._variables.assign([items[i] for i in self._changing])


def _counts(body: Any, first: int, position: int) -> bool:
    """Whether the body adds 1 to that item of its carry, an i32."""
    given, made = body.invars[first + position], body.outvars[position]
    if given.aval.shape or given.aval.dtype != I32:
        return False
    adds = (e.invars for e in body.eqns if primitives.name_of(e) == "add" and e.outvars[0] is made)
    return any(a is given and isinstance(b, jax_internals.Literal) and b.val == 1 for a, b in adds)


def _loop_index(low: Value, high: Value) -> tuple[Symbol, Value]:
    symbol = Symbol("n")
    limits = elements.limits(I32)
    first, last = (low.bounds or limits)[0], (high.bounds or limits)[1] - 1
    return symbol, named_scalar(symbol, bounds=(first, max(first, last)))


def _row(t: Translator, array: Item, index: Value) -> Item:
    if isinstance(array, Ref):
        return t.index(array, along(array.shape, 0, index))
    if t.is_in_program:
        array = Stored(t.program.ref_of(array))
    if isinstance(array, Stored):
        return Stored(t.index(array.ref, along(array.ref.shape, 0, index)))
    array = t.value(array)
    return select(t, array, along(array.shape, 0, index))


@rule("scan", knows="ft_in ft_out jaxpr length num_carry num_consts reverse unroll", takes_items=True)
def scan(t: Translator, op: Operation, *operands: Item) -> list[Item]:
    closed, length = op.params["jaxpr"], op.params["length"]
    first, count = jax_internals.scan_counts(op.params)
    consts, initial, inputs = operands[:first], operands[first : first + count], operands[first + count :]
    layouts = [elements.layout(type_) for type_ in op.result_types[count:]]
    if length == 0:
        return [*initial, *(literal(0, dtype, shape) for shape, dtype in layouts)]
    if length == 1 and not layouts:
        return t.evaluate(closed, [*consts, *initial, *(_row(t, array, literal(0)) for array in inputs)])
    start = initial[0] if count and _counts(closed.jaxpr, first, 0) and not op.params["reverse"] else None
    is_counted = isinstance(start, Value) and start.within(-(2**30), 2**30) and length < 2**30
    low = t.value(initial[0]) if is_counted else literal(0)
    high = t.binary("+", low, length)
    carry = _Carry(t, closed.jaxpr, first, initial, 0 if is_counted else None)
    outputs = [t.scratch("stacked", shape, dtype) for shape, dtype in layouts]
    symbol, index = _loop_index(low, high)
    with t.under(literal(True, BOOL)) as body:
        row = t.binary("-", length - 1, index) if op.params["reverse"] else t.binary("-", index, low)
        made = t.evaluate(closed, [*consts, *carry.read(index), *(_row(t, array, row) for array in inputs)])
        for output, item in zip(outputs, made[count:], strict=True):
            target = t.index(output, along(output.shape, 0, row))
            t.program.write(target, item) if t.is_in_program else t.store(target, t.value(item))
        carry.assign(made)
    t.statement("for {} in {}..{}", symbol, low.node, high.node, body=body, repeats=True, declares=(symbol,))
    return [*carry.read(high), *(Stored(ref) if t.is_in_program else t.load(ref) for ref in outputs)]


def _upper_bound(
    op: Operation, test_consts: Sequence[Item], initial: Sequence[Item]
) -> tuple[int, Any] | None:
    """For a loop like fori_loop's: which item of the carry counts, and the Item or the atom that it counts to."""
    test, body, first = (
        op.params["cond_jaxpr"].jaxpr,
        op.params["body_jaxpr"].jaxpr,
        op.params["body_nconsts"],
    )
    if (
        len(test.eqns) != 1
        or primitives.name_of(test.eqns[0]) != "lt"
        or test.outvars[0] is not test.eqns[0].outvars[0]
    ):
        return None
    places = {id(var): i - len(test_consts) for i, var in enumerate(test.invars)}
    counter, limit = (places.get(id(atom)) for atom in test.eqns[0].invars)
    if counter is None or counter < 0 or not _counts(body, first, counter):
        return None
    if limit is None:
        atom = test.eqns[0].invars[1]
        return (counter, literal(atom.val)) if isinstance(atom, jax_internals.Literal) else None
    if limit >= 0 and body.outvars[limit] is not body.invars[first + limit]:
        return None
    return counter, test_consts[limit] if limit < 0 else initial[limit]


def _any(t: Translator, item: Item) -> Value:
    if t.is_in_program and (item.ref if isinstance(item, Stored) else item).shape:
        with t.program.inline_kernel():
            item = _any(t, item)
    value = t.value(item)
    return t.reduce("any", value, range(value.rank)) if value.rank else value


def _where_running(t: Translator, is_running: Item, new: Sequence[Item], old: Sequence[Item]) -> list[Item]:
    """Under vmap, the elements of a batch whose loop has ended keep their state."""
    if t.is_in_program:
        with t.program.inline_kernel():
            return _where_running(t, is_running, new, old)
    mask = t.value(is_running)
    pairs = [(t.value(a), t.value(b)) for a, b in zip(new, old, strict=True)]
    return [
        a if a.node is b.node else t.where(t.expand(mask, range(mask.rank), a.shape), a, b) for a, b in pairs
    ]


@rule("while", knows="body_jaxpr body_nconsts cond_jaxpr cond_nconsts", takes_items=True)
def while_(t: Translator, op: Operation, *operands: Item) -> list[Item]:
    test, closed = op.params["cond_jaxpr"], op.params["body_jaxpr"]
    split, first = op.params["cond_nconsts"], op.params["body_nconsts"]
    test_consts, consts, initial = (
        operands[:split],
        operands[split : split + first],
        operands[split + first :],
    )
    counted = _upper_bound(op, test_consts, initial)
    if counted:
        low, high = t.value(initial[counted[0]]), t.value(counted[1])
        if t.binary("<", low, high).literal == 0:
            return list(initial)
        carry = _Carry(t, closed.jaxpr, first, initial, counted[0])
        symbol, index = _loop_index(low, high)
        with t.under(None) as body:
            carry.assign(t.evaluate(closed, [*consts, *carry.read(index)]))
        t.statement(
            "for {} in {}..{}", symbol, low.node, high.node, body=body, repeats=True, declares=(symbol,)
        )
        return carry.read(t.binary("maximum", low, high))

    carry = _Carry(t, closed.jaxpr, first, initial, None)
    (is_running,) = t.evaluate(test, [*test_consts, *carry.read()])
    is_batched = bool(test.out_avals[0].shape)
    running = Variables(t, ["running"] * is_batched, [is_running] * is_batched)
    going = t.variable("going", _any(t, is_running))
    with t.under(None) as body:
        old = carry.read()
        made = t.evaluate(closed, [*consts, *old])
        carry.assign(_where_running(t, running.read()[0], made, old) if is_batched else made)
        (is_running,) = t.evaluate(test, [*test_consts, *carry.read()])
        t.store(going.ref(), _any(t, is_running))
        running.assign([is_running] * is_batched)
    t.statement("while {}", going, body=body, repeats=True)
    return carry.read()
