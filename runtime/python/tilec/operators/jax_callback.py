"""Calls a function of NumPy arrays from a computation of XLA's.

With several devices, `jax.pure_callback` can hang in two ways. It calls on one device, and if that raises, the others
wait for it at a collective. And it first copies the arguments on XLA's threads, which may all be waiting so.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.extend
from jax.interpreters import mlir

_callback_p = jax.extend.core.Primitive("numpy_callback")
_callback_p.multiple_results = True
_callback_p.def_abstract_eval(lambda *arrays, function, types: list(types))
_callback_p.def_impl(
    lambda *arrays, **params: jax.jit(functools.partial(_callback_p.bind, **params))(*arrays)
)


def _lower(context: Any, *operands: Any, function: Callable[..., Sequence[Any]], types: Any) -> Any:
    """With no sharding, every device makes the call."""
    return mlir.emit_python_callback(
        context,
        lambda *arrays: tuple(function(*arrays)),
        None,
        list(operands),
        context.avals_in,
        context.avals_out,
        has_side_effect=False,
        returns_token=False,
    )[0]


mlir.register_lowering(_callback_p, _lower, cacheable=False)


def call(function: Callable[..., Sequence[Any]], types: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    """`types` are those of the results. Under vmap it is called for each element of the batch."""
    avals = tuple(jax.core.ShapedArray(type_.shape, type_.dtype) for type_ in types)
    bind = jax.custom_batching.sequential_vmap(
        lambda *xs: _callback_p.bind(*xs, function=function, types=avals)
    )
    return list(bind(*arrays))
