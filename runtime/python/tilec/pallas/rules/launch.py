"""pallas_call, and what every launch of a kernel needs."""

from collections.abc import Sequence
from typing import Any

from .. import blocks, elements, jax_internals, origin
from ..blocks import Axis, user_grid
from ..kernel import Kernel, Operand
from ..memory import Ref, Storage, Stored
from ..origin import Refusal
from ..translate import Item, Operation, Translator, is_ref, rule
from ..values import Value, literal, named_scalar
from .refs import storage_for


def _shape(item: Item) -> elements.Shape:
    return item.ref.shape if isinstance(item, Stored) else item.shape


def start_kernel(t: Translator, op: Operation, jaxpr: Any, axes: Sequence[Axis]) -> Kernel:
    if not t.is_in_program:
        raise Refusal("a kernel cannot launch a kernel")
    name, place = origin.function_of(jaxpr)
    name = op.params.get("name") or name
    kernel = Kernel(t, name if name.strip("_") and "<" not in name else "body", place, axes)
    kernel.is_unchecked = bool(getattr(op.params["compiler_params"], "disable_bounds_checks", False))
    # A TPU takes a limit that is more than it has.
    limit = getattr(op.params["compiler_params"], "vmem_limit_bytes", None)
    kernel.vmem_limit = limit and min(limit, jax_internals.vmem_bytes())
    return kernel


def operand_storage(aval: Any, name: str | None) -> Storage:
    storage = storage_for(aval, name)
    if storage.semaphore:
        storage.semaphore, storage.space, storage.is_handed_on = None, "smem", True
    return storage


def capture(kernel: Kernel, aval: Any, name: str | None, item: Item) -> Item:
    """What the body sees of a ref or an array that it uses without a BlockSpec."""
    storage = operand_storage(aval, item.storage.name if isinstance(item, Ref) and not name else name)
    ref = kernel.add(Operand(storage, storage.shape, item, is_scalar=not is_ref(aval) and not storage.shape))
    return ref if is_ref(aval) else Stored(ref)


def _promised(op: Operation, mapping: Any) -> list[bool]:
    semantics = iter(getattr(op.params["compiler_params"], "dimension_semantics", None) or ())
    kinds = [
        "parallel" if axis in mapping.vmapped_dims else next(semantics, None)
        for axis in range(len(mapping.grid))
    ]
    return [str(getattr(kind, "value", kind)).endswith("parallel") for kind in kinds]


def _scalar(t: Translator, item: Item) -> Value:
    """Pallas takes any array of one element as a size."""
    if _shape(item):
        ref = t.program.ref_of(item)
        item = Stored(t.index(ref, [literal(0)] * len(ref.shape)))
    return t.index_value(t.value(item))


def _grid_sizes(t: Translator, mapping: Any, bounds: Sequence[Item]) -> tuple[list[Value], list[Operand]]:
    """A size that is not known becomes a scalar operand."""
    sizes, operands, given = [], [], iter(bounds)
    for size in mapping.grid:
        item = next(given) if isinstance(size, jax_internals.DynamicGridDim) else literal(size)
        value = _scalar(t, item)
        if value.literal is None:
            is_as_stored = isinstance(item, Stored) and (item.ref.shape, item.ref.dtype) == ((), value.dtype)
            operands.append(Operand(Storage("steps"), (), item if is_as_stored else value, is_scalar=True))
            value = named_scalar(operands[-1].storage)
        sizes.append(value)
    return sizes, operands


LAUNCH = "compiler_params cost_estimate debug interpret metadata name "  # the parameters of every launch


@rule("pallas_call", knows=LAUNCH + "grid_mapping input_output_aliases jaxpr out_avals", takes_items=True)
def pallas_call(t: Translator, op: Operation, *operands: Item) -> list[Item]:
    jaxpr, mapping = op.params["jaxpr"], op.params["grid_mapping"]
    # The operands start with what the kernel captures, which JAX has among the consts or the first arguments.
    parameters = list(zip([var.aval for var in jaxpr.invars], origin.argument_names(jaxpr), strict=True))
    parameters[:0] = [(var.aval, None) for var in jaxpr.constvars]
    own = mapping.num_index_operands + len(mapping.block_mappings) + len(mapping.scratch_avals)
    captured, dynamic = len(parameters) - own, mapping.num_dynamic_grid_bounds
    sizes, size_operands = _grid_sizes(t, mapping, operands[captured : captured + dynamic])
    kernel = start_kernel(t, op, jaxpr, blocks.make_axes(mapping, sizes))
    kernel.operands += size_operands
    kernel.promised, kernel.batch_axes = _promised(op, mapping), mapping.vmapped_dims
    seen = [
        capture(kernel, *parameter, item)
        for parameter, item in zip(parameters[:captured], operands, strict=False)
    ]

    inputs, parameters = operands[captured + dynamic :], parameters[captured:]
    scalar_count, blocked_count = mapping.num_index_operands, len(mapping.block_mappings)
    scalars = [
        kernel.add(Operand(operand_storage(*parameter), _shape(item), item, is_scalar=True))
        for parameter, item in zip(parameters[:scalar_count], inputs, strict=False)
    ]
    aliases = {len(inputs) + result: given for given, result in op.params["input_output_aliases"]}
    refs = list(scalars)
    for number, block in enumerate(mapping.block_mappings, scalar_count):
        storage, shape = operand_storage(*parameters[number]), elements.layout(block.array_aval)[0]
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
