"""What a function sees while it is traced for import: a TPU, and a Pallas that lets kernels capture arrays.

That takes hooks in JAX. They are put in once, and do nothing outside `tracing`.
"""

import contextlib
import contextvars
import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.extend
import numpy as np

from . import jax_internals


@dataclasses.dataclass(frozen=True)
class Chip:
    """As a device of JAX's describes itself."""

    device_kind: str
    num_cores: int
    platform: str = "tpu"


CHIPS = {
    "v4": Chip("TPU v4", 2),
    "v5e": Chip("TPU v5 lite", 1),
    "v5p": Chip("TPU v5", 2),
    "v6e": Chip("TPU v6 lite", 1),
    "7x": Chip("TPU7x", 1),
}
_chip: contextvars.ContextVar[Chip | None] = contextvars.ContextVar("chip", default=None)
_is_for_import = contextvars.ContextVar("is_for_import", default=False)


@dataclasses.dataclass(frozen=True, eq=False)
class Constant:
    array: Any


# Gives an array that a kernel captured. Pallas refuses such an array as a const of the kernel's jaxpr.
constant_p = jax.extend.core.Primitive("constant")
constant_p.def_abstract_eval(lambda value: jax.core.ShapedArray(value.array.shape, value.array.dtype))


def _hoisting(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """The kernel, with each array that it captures made inside it, or read from a ref if the array is traced."""
    outside = jax_internals.current_trace()

    def replace(const: Any) -> Any:
        if isinstance(jax.typeof(const), jax_internals.AbstractRef):
            return const
        if not isinstance(const, jax_internals.Tracer):
            return constant_p.bind(value=Constant(np.asarray(const, jax.typeof(const).dtype)))
        with jax_internals.in_trace(outside):
            ref = jax.new_ref(const)
        return ref[...]

    def hoisted(*arguments: Any, **keywords: Any) -> None:
        closed = jax.make_jaxpr(lambda: kernel(*arguments, **keywords))()
        jax.core.eval_jaxpr(closed.jaxpr, list(map(replace, closed.consts)))

    return hoisted


def _allow_captures(trace_kernel: Callable[..., Any]) -> Callable[..., Any]:
    def trace(kernel: Callable[..., Any], *rest: Any, **keywords: Any) -> Any:
        try:
            return trace_kernel(kernel, *rest, **keywords)
        except ValueError as error:
            if not _is_for_import.get() or "captures constants" not in str(error):
                raise
        return trace_kernel(_hoisting(kernel), *rest, **keywords)

    return trace


def _stop_at_edges(slice_block: Callable[..., Any]) -> Callable[..., Any]:
    """JAX rounds a ragged block's copy up to whole tiles, which a TPU's arrays have. Ours end where their shape says."""

    def slice_(index: Any, size: int, extent: int, tiling: int | None) -> Any:
        is_legal = tiling is not None and size % tiling == 0
        return slice_block(index, size, extent, 1 if is_legal and _is_for_import.get() else tiling)

    return slice_


def _device_property(name: str, real: Any) -> property:
    def get(device: Any) -> Any:
        if _chip.get() is not None and not jax_internals.is_part_of_jax(sys._getframe(1).f_code.co_filename):
            return getattr(chip(), name)
        if real is None:
            raise AttributeError(name)
        return real.__get__(device, type(device))

    return property(get)


def _answering(ask: Callable[[], Any], name: str) -> Callable[[], Any]:
    """Inside shard_map the mesh is the user's, whose devices are this processor."""
    return lambda: ask() if _chip.get() is None else getattr(_chip.get(), name)


def _with_the_chips_cores(create_mesh: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(create_mesh)
    def create(axis_name: str, devices: Any = None, num_cores: int | None = None) -> Any:
        if (chip := _chip.get()) and devices is None and num_cores is None:
            num_cores = chip.num_cores
        return create_mesh(axis_name, devices, num_cores)

    return create


def _finding_tpus(ask: Callable[..., Any]) -> Callable[..., Any]:
    """For JAX's functions that take the name of a backend: "tpu" gives the devices that pass for TPUs."""

    @functools.wraps(ask)
    def asking(*arguments: Any, **keywords: Any) -> Any:
        if _chip.get() is not None:
            arguments = tuple(None if given == "tpu" else given for given in arguments)
            keywords = {name: None if given == "tpu" else given for name, given in keywords.items()}
        return ask(*arguments, **keywords)

    return asking


@functools.cache
def _put_in_hooks() -> None:
    for name in "devices", "local_devices", "device_count", "local_device_count":
        setattr(jax, name, _finding_tpus(getattr(jax, name)))
    jax.default_backend = _answering(jax.default_backend, "platform")
    jax_internals.wrap_kernel_tracer(_allow_captures)
    jax_internals.wrap_block_slicer(_stop_at_edges)
    jax_internals.wrap_chip_questions(_answering)
    jax_internals.wrap_core_mesh_maker(_with_the_chips_cores)
    for field in dataclasses.fields(Chip):
        real = vars(jax.Device).get(field.name)
        if real is None or hasattr(real, "__get__"):
            setattr(jax.Device, field.name, _device_property(field.name, real))


def chip() -> Chip:
    current = _chip.get()
    assert current is not None
    return current


def is_judging() -> bool:
    """Whether a function is being traced or lowered as a TPU would take it."""
    return _chip.get() is not None and not _is_for_import.get()


@contextlib.contextmanager
def tracing(chosen: Chip, keeps_pipelines: bool, is_for_import: bool) -> Iterator[None]:
    """Unless it `is_for_import`, Pallas behaves as it does on a TPU."""
    _put_in_hooks()
    chip_token, import_token = _chip.set(chosen), _is_for_import.set(is_for_import)
    jax_internals.forget_chip()
    try:
        with jax_internals.tracing(chosen.device_kind, chosen.num_cores, keeps_pipelines):
            yield
    finally:
        _chip.reset(chip_token)
        _is_for_import.reset(import_token)
        jax_internals.forget_chip()
