"""Primitives that call a jaxpr, that only hint, or that print."""

import math
import string
from typing import Any

from .. import elements, jax_internals, origin, speculation
from ..memory import Ref
from ..origin import Refusal
from ..syntax import Symbol, quoted
from ..translate import Item, Operation, Translator, rule
from ..values import Value, named_scalar, typed

CALLS = """jit closed_call call eval_jaxpr remat2 composite custom_jvp_call custom_vjp_call custom_vmap_call
    program_order xla_metadata_call""".split()
# Besides the jaxpr, these say how to place, differentiate or batch the call, none of which is left to do.
_CALL_PARAMETERS = """call call_jaxpr jaxpr attributes bwd compiler_options_kvs ctx_mesh differentiated donated_invars
    fwd_jaxpr_thunk in_layouts in_shardings in_tree inline jvp_jaxpr_fun keep_unused name num_consts out_layouts
    out_shardings out_tree out_trees policy prevent_cse rule symbolic_zeros version ad_metadata
    xla_metadata enforce exclude_mask strict_in strict_out"""
_FLOORING = {"floor_divide": "/", "remainder": "%"}
_IDENTITIES = """copy stop_gradient name max_contiguous optimization_barrier device_put sharding_constraint
    layout_constraint reshard pvary with_memory_space_constraint remove_memory_space stage random_wrap random_unwrap
    random_clone relayout xla_metadata_value pin unpin""".split()
_IDENTITY_PARAMETERS = """axes concrete_mesh context_mesh copy_semantics devices dst_sharding impl layout
    memory_space name sharding srcs unconstrained_dims values reduction_order dst_layout xla_metadata_kvs to"""


def called_jaxpr(params: Any) -> Any:
    return next(params[name] for name in ("jaxpr", "call_jaxpr", "call") if name in params)


@rule(*CALLS, knows=_CALL_PARAMETERS, takes_items=True)
def call(t: Translator, op: Operation, *operands: Item) -> list[Item]:
    jaxpr = called_jaxpr(op.params)
    opened = getattr(jaxpr, "jaxpr", jaxpr)
    if not origin.is_from_jax(opened):
        return t.evaluate(jaxpr, operands, op.is_needed)
    # NumPy's // and % by a positive integer are the language's own, which JAX spells in a dozen equations.
    operator = _FLOORING.get(origin.function_of(opened)[0])
    if operator and not t.is_in_program and not elements.is_narrow(op.result_types[0].dtype):
        a, b = (item if isinstance(item, Value) else t.value(item) for item in operands)
        if elements.is_integer(op.dtype) and a.dtype == b.dtype == op.dtype and b.within(1, math.inf):
            return [speculation.through(t, operator, [a, b], lambda *x: t.binary(operator, *map(t.value, x)))]
    return t.evaluate_in_place(jaxpr, operands, op.is_needed)


@rule("einshape_lo", knows="assert_is_tile_preserving equation sizes", takes_items=True)
def einshape(t: Translator, op: Operation, x: Item) -> list[Item]:
    return t.call(jax_internals.einshape(op.params), op.operand_types, [x])


@rule(*_IDENTITIES, knows=_IDENTITY_PARAMETERS, takes_items=True)
def identity(t: Translator, op: Operation, *operands: Item) -> list[Item]:
    return list(operands)


@rule(
    "delay",
    "request_p_state",
    "debug_barrier_p",
    "add_dependency",
    "trace_value",
    "dce_sink",
    "free_ref",
    knows="label p_state prevent_mlir_dce",
    takes_items=True,
)
def hint(t: Translator, op: Operation, *operands: Item) -> None:
    """These steer a schedule or a profile, and compute nothing."""


@rule("multiple_of", knows="values", takes_items=True)
def multiple_of(t: Translator, op: Operation, item: Item) -> Item:
    """The interpreter ignores the promise, and a TPU relies on it."""
    if not t.is_for_tpu or t.is_in_program or op.shape or len(op.params["values"]) != 1:
        return item
    x, (factor,) = t.value(item), op.params["values"]
    if factor <= 1 or (x.literal is not None and x.literal % factor == 0):
        return x
    result = Symbol(x.node.name or "aligned")
    t.statement(
        f"let {{}} = {{}}({{}}, {factor});",
        result,
        t.module.function("multiple_of"),
        typed(x),
        declares=(result,),
    )
    return named_scalar(result, x.dtype, x.bounds)


@rule("tilec.constant", knows="value", takes_items=True)
def constant(t: Translator, op: Operation) -> Item:
    return t.program.capture(op.params["value"].array, op.result_types[0])


@rule("platform_index", knows="platforms", takes_items=True)
def platform_index(t: Translator, op: Operation) -> Item:
    """The branch for any platform, else the interpreter's."""
    platforms = op.params["platforms"]
    fitting = [i for i, names in enumerate(platforms) if names is None or "cpu" in names]
    if not fitting:
        raise Refusal("it has no default branch")
    return t.program.capture(fitting[-1], op.result_types[0])


@rule(
    "debug_print",
    knows="fmt has_placeholders in_tree logging_record np_printoptions ordered partitioned static_args",
)
def debug_print(t: Translator, op: Operation, *values: Value | Ref) -> None:
    leaves: list[str | Value] = [t.load(x) if isinstance(x, Ref) else x for x in values]
    for position, constant in op.params["static_args"]:
        leaves.insert(position, str(constant))
    positional, named = op.params["in_tree"].unflatten(leaves)
    if not op.params["has_placeholders"]:
        t.print_line([op.params["fmt"], *positional])
        return
    pieces: list[str | Value] = []
    following = iter(positional)
    for text, field, _, _ in string.Formatter().parse(op.params["fmt"]):
        pieces += [text.strip()] if text.strip() else []
        if field is not None:
            pieces.append(
                string.Formatter().get_field(field, positional, named)[0] if field else next(following)
            )
    if not all(isinstance(piece, str | Value) for piece in pieces):
        raise Refusal("only arrays can be printed")
    t.print_line(pieces)


@rule("check", knows="debug err_tree", takes_items=True)
def check(t: Translator, op: Operation, *operands: Item) -> None:
    if not op.params["debug"]:
        raise Refusal("of checkify's checks, only pl.debug_check can be imported")
    if jax_internals.debug_checks_enabled():
        for failed, text in jax_internals.failures(op.params, operands):
            t.statement("assert({}, {});", t.unary("!", t.value(failed)).node, quoted(text))
