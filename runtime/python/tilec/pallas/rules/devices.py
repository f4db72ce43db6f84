"""shard_map, and the calls, branches, loops and refs in its body that all its devices go through together."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from .. import elements, jax_internals, origin, primitives, shards
from ..memory import Ref, Stored
from ..mesh import Mesh, Spread
from ..origin import Refusal
from ..spmd import equations_inside, evaluate, is_remote, together
from ..subscripts import along
from ..syntax import Symbol, quoted
from ..translate import LAUNCHES, Item, Operation, Translator, is_ref, rule
from ..values import Value, literal, named_scalar
from .calls import CALLS, called_jaxpr
from .control import Variables, branch_on
from .refs import storage_for


def _stacks(mesh: Mesh, items: Sequence[Item]) -> list[Spread]:
    return [Spread(item, is_stacked=bool(mesh.shape)) for item in items]


@together(*CALLS)
def _call(t: Translator, mesh: Mesh, op: Operation, *operands: Spread) -> list[Spread]:
    return evaluate(t, mesh, called_jaxpr(op.params), operands, op.is_needed)


@together(*LAUNCHES)
def _launch(t: Translator, mesh: Mesh, op: Operation, *operands: Spread) -> list[Spread]:
    mesh.stand_ins, mesh.is_in_lockstep = {}, op.params["interpret"] is True and not t.is_for_tpu
    results = [mesh.behind(item) for item in t.operate(op, [mesh.stand_in(x) for x in operands])]
    mesh.stand_ins = None
    return results


def _agreed(t: Translator, mesh: Mesh, x: Spread) -> Value:
    """A scalar that steers all the devices at once."""
    first = mesh.own(x, {})
    if x.is_stacked:
        with t.program.inline_kernel():
            is_same = t.reduce("all", t.binary("==", t.value(x.item), t.value(first)), range(len(mesh.shape)))
            message = "every device takes the same way here, since they go on to communicate"
            t.statement("assert({}, {});", is_same.node, quoted(message))
    return t.value(first)


@together("cond")
def _cond(t: Translator, mesh: Mesh, op: Operation, which: Spread, *operands: Spread) -> list[Spread]:
    zeros = [literal(0, dtype, mesh.shape + shape) for shape, dtype in map(elements.layout, op.result_types)]
    results = Variables(t, ["chosen"] * len(zeros), zeros)

    def run(branch: Any) -> None:
        results.assign([mesh.stacked(x) for x in evaluate(t, mesh, branch, operands)])

    branch_on(t, _agreed(t, mesh, which), op.params["branches"], run)
    return _stacks(mesh, results.read())


def _carry(t: Translator, mesh: Mesh, initial: Sequence[Spread]) -> Variables:
    return Variables(t, [None] * len(initial), [mesh.stacked(x) for x in initial])


def _row(t: Translator, mesh: Mesh, x: Spread, index: Value) -> Spread:
    ref = x.item if isinstance(x.item, Ref) else t.program.ref_of(x.item)
    row = t.index(ref, along(ref.shape, len(mesh.shape) * x.is_stacked, index))
    return Spread(row if isinstance(x.item, Ref) else Stored(row), x.is_stacked)


@together("scan")
def _scan(t: Translator, mesh: Mesh, op: Operation, *operands: Spread) -> list[Spread]:
    (first, count), length = jax_internals.scan_counts(op.params), op.params["length"]
    consts, inputs, symbol = operands[:first], operands[first + count :], Symbol("n")
    carry = _carry(t, mesh, operands[first : first + count])
    outputs = [mesh.new_stack(*elements.layout(type_)) for type_ in op.result_types[count:]]
    if length:
        with t.under(None) as body:
            index = named_scalar(symbol, bounds=(0, length - 1))
            index = t.binary("-", length - 1, index) if op.params["reverse"] else index
            arguments = [*consts, *_stacks(mesh, carry.read()), *(_row(t, mesh, x, index) for x in inputs)]
            made = [mesh.stacked(x) for x in evaluate(t, mesh, op.params["jaxpr"], arguments)]
            for output, item in zip(outputs, made[count:], strict=True):
                t.program.write(t.index(output, along(output.shape, len(mesh.shape), index)), item)
            carry.assign(made[:count])
        t.statement(f"for {{}} in 0..{length}", symbol, body=body, repeats=True, declares=(symbol,))
    return _stacks(mesh, [*carry.read(), *map(Stored, outputs)])


@together("while")
def _while(t: Translator, mesh: Mesh, op: Operation, *operands: Spread) -> list[Spread]:
    split, first = op.params["cond_nconsts"], op.params["body_nconsts"]
    if op.params["cond_jaxpr"].out_avals[0].shape:
        raise Refusal("under vmap, a loop that communicates must run as often for the whole batch")
    carry = _carry(t, mesh, operands[split + first :])

    def run(name: str, consts: Sequence[Spread]) -> list[Spread]:
        return evaluate(t, mesh, op.params[name], [*consts, *_stacks(mesh, carry.read())])

    going = t.variable("going", _agreed(t, mesh, *run("cond_jaxpr", operands[:split])))
    with t.under(None) as body:
        carry.assign([mesh.stacked(x) for x in run("body_jaxpr", operands[split : split + first])])
        t.store(going.ref(), _agreed(t, mesh, *run("cond_jaxpr", operands[:split])))
    t.statement("while {}", going, body=body, repeats=True)
    return _stacks(mesh, carry.read())


def _stacked_ref(t: Translator, mesh: Mesh, aval: Any, name: str | None, initial: Spread | None) -> Spread:
    """It is in HBM, whatever its space: no one core's memory could hold every device's part."""
    storage = storage_for(aval, name)
    storage = dataclasses.replace(storage, shape=mesh.shape + storage.shape, space=None)
    return _stacks(mesh, [t.program.new_ref(storage, mesh.stacked(initial) if initial else None)])[0]


@together("new_ref", "empty_ref")
def _new_ref(t: Translator, mesh: Mesh, op: Operation, initial: Spread | None = None) -> list[Spread]:
    name = t.origin.names[0] if t.origin and t.origin.names else None
    return [_stacked_ref(t, mesh, op.result_types[0], name, initial)]


def _frozen(ref: Spread) -> Spread:
    assert isinstance(ref.item, Ref)
    return Spread(Stored(ref.item), ref.is_stacked)


@together("freeze")
def _freeze(t: Translator, mesh: Mesh, op: Operation, ref: Spread) -> list[Spread]:
    return [_frozen(ref)]


@together("run_state")
def _run_state(t: Translator, mesh: Mesh, op: Operation, *initial: Spread) -> list[Spread]:
    jaxpr, values, refs = op.params["jaxpr"], iter(initial), []
    for var, name, is_set in zip(
        jaxpr.invars, origin.argument_names(jaxpr), op.params["is_initialized"], strict=True
    ):
        x = next(values) if is_set else None
        refs.append(x if x and isinstance(x.item, Ref) else _stacked_ref(t, mesh, var.aval, name, x))
    evaluate(t, mesh, jaxpr, refs)
    return [ref if is_ref(type_) else _frozen(ref) for ref, type_ in zip(refs, op.result_types, strict=True)]


def _manual_axes(params: Any) -> Any:
    return params.get("newly_manual_axes", params.get("manual_axes"))


@together("shard_map", only=True)
def _shard_map(
    t: Translator, mesh: Mesh, op: Operation, *operands: Spread, is_nested: bool = True
) -> list[Spread]:
    manual = _manual_axes(op.params)
    inputs = [shards.pieces(spec, manual) for spec in op.params["in_specs"]]
    given = [shards.split(t, mesh, x, pieces) for x, pieces in zip(operands, inputs, strict=True)]
    made = evaluate(t, mesh, op.params["jaxpr"], given)
    for whole, part, pieces in zip(operands, given, inputs, strict=True):
        shards.write_back(t, mesh, part, pieces, whole)
    return [
        shards.join(t, mesh, x, shards.pieces(spec, manual), is_nested)
        for x, spec in zip(made, op.params["out_specs"], strict=True)
    ]


@rule(
    "shard_map",
    knows="check_vma in_specs jaxpr manual_axes mesh newly_manual_axes out_specs",
    takes_items=True,
)
def shard_map(t: Translator, op: Operation, *operands: Item) -> list[Item]:
    """The mesh has the axes of the shard_maps inside it too. It leaves out those of size 1, but one if that is all
    that a kernel could copy along."""
    if not t.is_in_program:
        raise Refusal("it cannot be inside a kernel")
    extents, inside = op.params["mesh"].shape, list(equations_inside(op))
    maps = [op, *(e for e in inside if primitives.name_of(e) == "shard_map")]
    axes = [
        name for name in extents if extents[name] > 1 and any(name in _manual_axes(m.params) for m in maps)
    ]
    if not axes and any(is_remote(e, extents) for e in inside):
        axes = [name for name in extents if name in _manual_axes(op.params)][:1]
    t.mesh = Mesh(t, extents, axes)
    results = _shard_map(t, t.mesh, op, *map(Spread, operands), is_nested=False)
    t.mesh = None
    return [x.item for x in results]
