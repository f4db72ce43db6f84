"""The primitives that launch a kernel: pallas_call, core_map and pl.kernel's mpmd_map."""

import math
from collections.abc import Sequence
from typing import Any

from .. import blocks, elements, jax_internals, origin
from ..blocks import Axis, user_grid
from ..kernel import Kernel, Operand
from ..memory import Ref, Storage, Stored
from ..origin import Refusal
from ..syntax import Statement, Symbol
from ..translate import Grid, Item, Operation, Translator, is_ref, rule
from ..values import Value, literal, named_scalar
from .refs import storage_for

_CORE_KINDS = {"ScalarSubcoreMesh": ", core = sparse_scalar", "VectorSubcoreMesh": ", core = sparse_vector"}


def _shape(item: Item) -> elements.Shape:
    return item.ref.shape if isinstance(item, Stored) else item.shape


def _start(t: Translator, op: Operation, jaxpr: Any, axes: Sequence[Axis]) -> Kernel:
    if not t.is_in_program:
        raise Refusal("a kernel cannot launch a kernel")
    name, place = origin.function_of(jaxpr)
    name = op.params.get("name") or name
    kernel = Kernel(t, name if name.strip("_") and "<" not in name else "body", place, axes)
    kernel.vmem_limit = getattr(op.params["compiler_params"], "vmem_limit_bytes", None)
    return kernel


def _operand_storage(aval: Any, name: str | None) -> Storage:
    storage = storage_for(aval, name)
    if storage.semaphore:
        storage.semaphore, storage.space, storage.is_handed_on = None, "smem", True
    return storage


def _capture(kernel: Kernel, aval: Any, name: str | None, item: Item) -> Item:
    """What the body sees of a ref or an array that it uses without a BlockSpec."""
    storage = _operand_storage(aval, item.storage.name if isinstance(item, Ref) and not name else name)
    ref = kernel.add(Operand(storage, storage.shape, item, is_scalar=not is_ref(aval) and not storage.shape))
    return ref if is_ref(aval) else Stored(ref)


def _promised(op: Operation, mapping: Any) -> list[bool]:
    semantics = iter(getattr(op.params["compiler_params"], "dimension_semantics", None) or ())
    kinds = [
        "parallel" if axis in mapping.vmapped_dims else next(semantics, None)
        for axis in range(len(mapping.grid))
    ]
    return [str(getattr(kind, "value", kind)).endswith("parallel") for kind in kinds]


def _grid_sizes(t: Translator, mapping: Any, bounds: Sequence[Item]) -> tuple[list[Value], list[Operand]]:
    """A size that is not known becomes a scalar operand."""
    sizes, operands, given = [], [], iter(bounds)
    for size in mapping.grid:
        value = (
            t.index_value(t.value(next(given)))
            if isinstance(size, jax_internals.DynamicGridDim)
            else literal(size)
        )
        if value.literal is None:
            operands.append(Operand(Storage("steps"), (), value, is_scalar=True))
            value = named_scalar(operands[-1].storage)
        sizes.append(value)
    return sizes, operands


_LAUNCH = "compiler_params cost_estimate debug interpret metadata name "  # the parameters of every launch


@rule("pallas_call", knows=_LAUNCH + "grid_mapping input_output_aliases jaxpr out_avals", takes_items=True)
def pallas_call(t: Translator, op: Operation, *operands: Item) -> list[Item]:
    jaxpr, mapping = op.params["jaxpr"], op.params["grid_mapping"]
    # The operands start with what the kernel captures, which JAX has among the consts or the first arguments.
    parameters = list(zip([var.aval for var in jaxpr.invars], origin.argument_names(jaxpr), strict=True))
    parameters[:0] = [(var.aval, None) for var in jaxpr.constvars]
    own = mapping.num_index_operands + len(mapping.block_mappings) + len(mapping.scratch_avals)
    captured, dynamic = len(parameters) - own, mapping.num_dynamic_grid_bounds
    sizes, size_operands = _grid_sizes(t, mapping, operands[captured : captured + dynamic])
    kernel = _start(t, op, jaxpr, blocks.make_axes(mapping, sizes))
    kernel.operands += size_operands
    kernel.promised, kernel.batch_axes = _promised(op, mapping), mapping.vmapped_dims
    seen = [
        _capture(kernel, *parameter, item)
        for parameter, item in zip(parameters[:captured], operands, strict=False)
    ]

    inputs, parameters = operands[captured + dynamic :], parameters[captured:]
    scalar_count, blocked_count = mapping.num_index_operands, len(mapping.block_mappings)
    scalars = [
        kernel.add(Operand(_operand_storage(*parameter), _shape(item), item, is_scalar=True))
        for parameter, item in zip(parameters[:scalar_count], inputs, strict=False)
    ]
    aliases = {len(inputs) + result: given for given, result in op.params["input_output_aliases"]}
    refs = list(scalars)
    for number, block in enumerate(mapping.block_mappings, scalar_count):
        storage, shape = _operand_storage(*parameters[number]), elements.layout(block.array_aval)[0]
        is_result, source = number >= len(inputs), aliases.get(number, number)
        operand = Operand(
            storage, shape, inputs[source] if source < len(inputs) else None, is_result=is_result
        )
        if isinstance(operand.argument, Ref):
            raise Refusal("a Ref cannot be an argument; let the kernel capture it")
        operand.blocking = blocks.blocking(
            t, block, shape, storage.name, kernel.axes, mapping, scalars=scalars
        )
        refs.append(kernel.add(operand))
        # With no copy between the array and the body, an aliased input is the very memory of the output.
        if source != number and {storage.space, refs[source].storage.space} <= {"any", "hbm"}:
            refs[source] = refs[number]
    kernel.scratch += [storage_for(*parameter) for parameter in parameters[scalar_count + blocked_count :]]
    refs += [storage.ref() for storage in kernel.scratch]
    kernel.demote_unneeded(op.is_needed)

    grid = user_grid(mapping, kernel.axes, [axis.index for axis in kernel.axes])
    kernel.translate(grid, lambda: t.evaluate(jaxpr, [*seen, *refs]))
    return kernel.launch()


def _start_on_mesh(t: Translator, op: Operation, mesh: Any, jaxpr: Any) -> Kernel:
    cores = Axis(
        Symbol(str(next(iter(mesh.shape))) if len(mesh.shape) == 1 else "core"),
        literal(math.prod(mesh.shape.values())),
    )
    kernel = _start(t, op, jaxpr, [cores])
    kind = _CORE_KINDS.get(type(mesh).__name__, "")
    kernel.annotation = Statement(f"@mesh({{}}: {{}}{kind})", (cores.symbol, cores.size.node), t.origin)
    return kernel


def _run_on_mesh(t: Translator, kernel: Kernel, mesh: Any, jaxpr: Any, seen: Sequence[Item]) -> list[Item]:
    core, sizes = kernel.axes[0].index, list(mesh.shape.values())
    strides = {name: math.prod(sizes[number + 1 :]) for number, name in enumerate(mesh.shape)}

    def body() -> None:
        assert t.grid is not None
        for name, size in mesh.shape.items():
            index = t.binary("/", core, strides[name])
            t.grid.named[name] = index if index.within(0, size - 1) else t.binary("%", index, size)
        t.grid.indices = list(t.grid.named.values())
        t.evaluate(jaxpr, [*seen, *(storage.ref() for storage in kernel.scratch)])

    kernel.translate(Grid([], [literal(size) for size in sizes], {}, core, strides), body)
    return kernel.launch()


@rule("core_map", knows=_LAUNCH + "debug_info jaxpr mesh", takes_items=True)
def core_map(t: Translator, op: Operation, *consts: Item) -> list[Item]:
    jaxpr, mesh = op.params["jaxpr"], op.params["mesh"]
    kernel = _start_on_mesh(t, op, mesh, jaxpr)
    seen = [_capture(kernel, var.aval, None, item) for var, item in zip(jaxpr.constvars, consts, strict=True)]
    kernel.scratch += map(storage_for, [var.aval for var in jaxpr.invars], origin.argument_names(jaxpr))
    return _run_on_mesh(t, kernel, mesh, jaxpr, seen)


@rule(
    "mpmd_map",
    knows=_LAUNCH + "external_meshes input_output_aliases jaxprs meshes out_avals",
    takes_items=True,
)
def mpmd_map(t: Translator, op: Operation, *inputs: Item) -> list[Item]:
    if len(op.params["meshes"]) != 1:
        raise Refusal("a kernel runs on one mesh")
    (jaxpr,), (mesh,) = op.params["jaxprs"], op.params["meshes"]
    kernel = _start_on_mesh(t, op, mesh, jaxpr)
    parameters = list(zip([var.aval for var in jaxpr.invars], origin.argument_names(jaxpr), strict=True))
    seen = [_capture(kernel, *parameter, item) for parameter, item in zip(parameters, inputs, strict=False)]
    aliases = {result: given for given, result in op.params["input_output_aliases"].items()}
    for number in range(len(op.result_types)):
        storage = _operand_storage(*parameters[len(inputs) + number])
        initial = inputs[aliases[number]] if number in aliases else None
        seen.append(kernel.add(Operand(storage, storage.shape, initial, is_result=True)))
        if number in aliases:
            seen[aliases[number]] = seen[-1]
    kernel.scratch += [storage_for(*parameter) for parameter in parameters[len(seen) :]]
    return _run_on_mesh(t, kernel, mesh, jaxpr, seen)
