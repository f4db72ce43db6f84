"""Calls on JAX's arrays.

Under a transformation such as `jit`, `vmap` or `shard_map`, a call is a custom call of XLA's, whose handler is
in libtilert (runtime/xla/handler.h). Outside one it runs at once on the arrays' memory, so that a fault is
raised where it happens.
"""

import ctypes
import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .. import arrays, runtime
from ..function import Backward, Function
from ..signature import Plan, Shape
from . import for_numpy, jax_callback

_HANDLER = "tilec_call"
_WORD, _ARGUMENT, _RESULT = range(3)  # XlaSource
_QUICKER_TO_COPY = 1 << 18  # bytes; device_put copies nothing, but takes ten times as long as a jitted call


class _Target(ctypes.Structure):
    """XlaTarget."""

    _fields_ = [
        ("key", ctypes.c_int64),
        ("call", ctypes.c_void_p),
        ("takes_stream", ctypes.c_int64),
        ("next", ctypes.c_void_p),
    ]


_targets: dict[str, _Target] = {}


@functools.cache
def _register_handler(platform: str) -> None:
    jax.ffi.register_ffi_target(_HANDLER, jax.ffi.pycapsule(runtime.library().tile_rt_xla_call), platform)


def _target_key(function: Function, code: runtime.CpuCode) -> int:
    _register_handler("CUDA" if function.is_for_gpu else "cpu")
    target = _Target(
        int(function.key.rpartition("_")[2], 16), code.packed_call(function.name), function.is_for_gpu
    )
    if _targets.setdefault(function.key, target) is target:
        runtime.library().tile_rt_xla_register(ctypes.byref(target))
    return int(target.key)


def is_staged(value: Any) -> bool:
    """Whether XLA must run a call on it: it is traced, or lies on several devices."""
    if isinstance(value, jax.core.Tracer):
        return True
    return isinstance(value, jax.Array) and len(value.sharding.device_set) > 1


def device_of(values: Sequence[Any]) -> Any:
    """Where results belong; None if no value was put on a device."""
    return next((value.device for value in values if isinstance(value, jax.Array) and value.committed), None)


def _call_now(function: Function, given: list[Any], dims: Mapping[str, int]) -> list[Any]:
    """An array of another kind that was written in place stays what it is."""
    device = device_of(given)
    is_kept = [hasattr(value, "__dlpack__") and not isinstance(value, jax.Array) for value in given]
    results = zip(function.results, for_numpy.call(function, given, dims), strict=True)
    return [array if is_kept[i] else from_numpy(array, device) for i, array in results]


_identity = jax.jit(lambda x: x)


def from_numpy(array: arrays.Array, device: Any = None) -> Any:
    """With the array's type, which JAX would narrow if it has 64 bits."""
    if device is None and array.itemsize < 8 and array.nbytes <= _QUICKER_TO_COPY:
        return _identity(array)
    with jax.enable_x64():
        return jax.device_put(array, device)


def _convert(function: Function, number: int, value: Any) -> Any:
    """A traced value has no elements to look at, so the types decide whether it may be converted."""
    operand, dtype = function.operands[number], function.dtypes[number]
    if not is_staged(value):
        return arrays.convert(arrays.as_numpy(value, operand.name), dtype, operand.name)
    if value.dtype != dtype:
        is_to_float = jnp.issubdtype(dtype, jnp.floating) and not jnp.iscomplexobj(value)
        if not is_to_float and not np.can_cast(value.dtype, dtype):
            raise TypeError(f"'{operand.name}' must be of {dtype}, which cannot hold every {value.dtype}")
    return value.astype(dtype)


def _check_width(function: Function) -> None:
    for operand, dtype in zip(function.operands, function.dtypes, strict=True):
        if jax.dtypes.canonicalize_dtype(dtype) != dtype:
            raise TypeError(
                f"{function.name}() has '{operand}', which JAX can trace only with jax_enable_x64"
            )


def result_type(shape: Shape, dtype: Any, inputs: Sequence[Any]) -> Any:
    """Under shard_map, a result varies along every axis of the mesh that an input does."""
    varying = frozenset().union(*(jax.typeof(value).manual_axis_type.varying for value in inputs))
    if not varying:
        return jax.ShapeDtypeStruct(shape, dtype)
    sharding = jax.NamedSharding(jax.sharding.get_abstract_mesh(), jax.P())
    how = jax.sharding.ManualAxisType(varying=varying)
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding, manual_axis_type=how)


def _custom_call(
    function: Function, code: runtime.CpuCode, plan: Plan, dtypes: Sequence[Any], inputs: Sequence[Any]
) -> Any:
    """A result that must start with contents shares the buffer of an argument that has them."""
    arguments: list[Any] = []
    aliases, following = {}, iter(inputs)
    words = [_target_key(function, code), *(word for dim in plan.dims for word in (_WORD, dim, 0, 0))]
    for i, (operand, shape, dtype) in enumerate(zip(function.operands, plan.shapes, dtypes, strict=True)):
        place = (_RESULT, function.results.index(i)) if operand.is_written else (_ARGUMENT, len(arguments))
        words += [*place, len(shape), math.prod(shape) * dtype.itemsize]
        if operand.role != "out" or plan.needs_zeros[i]:
            if operand.is_written:
                aliases[len(arguments)] = place[1]
            arguments.append(jnp.zeros(shape, dtype) if operand.role == "out" else next(following))
    return jax.ffi.ffi_call(
        _HANDLER,
        [result_type(plan.shapes[i], dtypes[i], inputs) for i in function.results],
        has_side_effect=not function.results,
        input_output_aliases=aliases,
        # The handler walks a batch in place, but a shared buffer must have the whole batch's shape.
        vmap_method="sequential" if aliases or not function.results else "expand_dims",
    )(*arguments, words=np.array(words, np.int64))


def _custom_call_on_bytes(
    function: Function, code: runtime.CpuCode, plan: Plan, inputs: Sequence[Any]
) -> list[Any]:
    """XLA has its own ways to store 4-bit elements, so they cross to the handler as the bytes that pack them."""
    shapes = [
        (*shape[:-1], shape[-1] // 2) if i in function.packed else shape
        for i, shape in enumerate(plan.shapes)
    ]
    dtypes = [
        np.dtype(np.uint8) if i in function.packed else dtype for i, dtype in enumerate(function.dtypes)
    ]
    inputs = [
        jax.lax.bitcast_convert_type(x.reshape(*shapes[i], 2), np.uint8) if i in function.packed else x
        for i, x in zip(function.inputs, inputs, strict=True)
    ]
    results = _custom_call(function, code, dataclasses.replace(plan, shapes=tuple(shapes)), dtypes, inputs)
    return [
        jax.lax.bitcast_convert_type(x, function.dtypes[i]).reshape(plan.shapes[i])
        if i in function.packed
        else x
        for i, x in zip(function.results, results, strict=True)
    ]


def _callback(function: Function, plan: Plan, inputs: Sequence[Any]) -> Any:
    """The simulator runs from Python, which is where its warnings go."""

    def run(*values: Any) -> list[arrays.Array]:
        given, dims = function.match(values, dict(zip(function.dims, plan.dims, strict=True)))
        return for_numpy.call(function, given, dims)

    types = [result_type(plan.shapes[i], function.dtypes[i], inputs) for i in function.results]
    return jax_callback.call(run, types, inputs)


def _runs_in_place(function: Function) -> bool:
    """Code for a GPU can take XLA's buffers only if they are on one."""
    return not function.is_for_gpu or jax.default_backend() == "gpu"


def _staged(function: Function, backward: Backward | None, plan: Plan) -> Any:
    """The call as a function of its inputs, which JAX can transform."""

    def run(*inputs: Any) -> list[Any]:
        if _runs_in_place(function) and isinstance(function.code, runtime.CpuCode):
            return _custom_call_on_bytes(function, function.code, plan, inputs)
        return list(_callback(function, plan, inputs))

    run.__name__ = function.name
    if backward is None:

        def refuse(*_: Any) -> Any:
            raise TypeError(function.no_gradient())

        undefined = jax.custom_jvp(run)
        undefined.defjvp(refuse)
        return undefined

    def forward(*inputs: Any) -> tuple[list[Any], Any]:
        outputs = defined(*inputs)
        return outputs, (inputs, outputs)

    defined = jax.custom_vjp(run)
    defined.defvjp(forward, lambda saved, cotangents: function.gradients(backward, *saved, cotangents))
    return defined


def _call_staged(
    function: Function, backward: Backward | None, given: list[Any], dims: Mapping[str, int]
) -> Any:
    _check_width(function)
    for operand, value in zip(function.operands, given, strict=True):
        if operand.role == "out" and value is not None:
            raise TypeError(
                f"'{operand}' of {function.name}() cannot be given while JAX traces; use the result"
            )
    values = [None if value is None else _convert(function, i, value) for i, value in enumerate(given)]
    shapes = [None if value is None else value.shape for value in values]
    inputs = [jnp.asarray(values[i]) for i in function.inputs]
    return _staged(function, backward, function.plan(shapes, dims))(*inputs)


def call(
    function: Function, backward: Backward | None, given: list[Any], dims: Mapping[str, int]
) -> list[Any]:
    """A `jax.Ref` is JAX's array that can be written."""
    is_ref = [not isinstance(value, jax.Array | None) and isinstance(value, jax.Ref) for value in given]
    values = [value[...] if is_ref[i] else value for i, value in enumerate(given)]
    if any(map(is_staged, values)) or (function.is_for_gpu and _runs_in_place(function)):
        results: list[Any] = _call_staged(function, backward, values, dims)
    else:
        results = _call_now(function, values, dims)
    for i, result in zip(function.results, results, strict=True):
        if is_ref[i]:
            given[i][...] = result
    return results
