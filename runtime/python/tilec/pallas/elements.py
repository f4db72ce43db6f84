"""Element types and literals.

A *narrow* type has 8 bits or fewer, and is widened to compute. The language has the common ones. The others, such as
float8_e8m0fnu and int2, are *coded*: stored as u8, with the bits that ml_dtypes gives them. So are the
4-bit types in a function that has an array of them with an odd last extent, which the language cannot store.
"""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np

from ..arrays import TYPE_NAMES, numpy_dtype
from . import jax_internals
from .origin import Refusal

DType = np.dtype[Any]
Shape = tuple[int, ...]

_NAMES = {numpy_dtype(name): name for name in TYPE_NAMES}
_codes_nibbles = contextvars.ContextVar("codes_nibbles", default=False)
BOOL, I8, I32, U8, U32, F32 = map(numpy_dtype, ("bool", "i8", "i32", "u8", "u32", "f32"))


def is_narrow(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.itemsize == 1 and dtype not in (BOOL, I8, U8)


def is_coded(dtype: Any) -> bool:
    return is_narrow(dtype) and (dtype not in _NAMES or (_codes_nibbles.get() and bits(dtype) == 4))


def _has_half_a_byte(jaxpr: Any, is_in_kernel: bool = False) -> bool:
    """Whether an array of 4-bit elements has an odd last extent. A kernel's values need no memory."""
    for var in (*jaxpr.constvars, *jaxpr.invars, *(var for e in jaxpr.eqns for var in e.outvars)):
        dtype = getattr(var.aval, "dtype", None)
        if is_narrow(dtype) and bits(dtype) == 4:
            is_stored = not is_in_kernel or isinstance(var.aval, jax_internals.AbstractRef)
            if is_stored and (var.aval.shape or (1,))[-1] % 2:
                return True
    return any(
        _has_half_a_byte(inner, is_in_kernel or "grid_mapping" in e.params)
        for e in jaxpr.eqns
        for inner in jax_internals.sub_jaxprs(e)
    )


@contextlib.contextmanager
def storage_for(jaxpr: Any) -> Iterator[None]:
    """Chooses how the 4-bit types are stored while the function is translated."""
    token = _codes_nibbles.set(_has_half_a_byte(jaxpr))
    try:
        yield
    finally:
        _codes_nibbles.reset(token)


def bits(dtype: Any) -> int:
    if not is_narrow(dtype):
        return 1 if dtype == BOOL else int(dtype.itemsize) * 8
    return int(ml_dtypes.finfo(dtype).bits if "float" in dtype.name else ml_dtypes.iinfo(dtype).bits)


def stored(dtype: Any) -> DType:
    if is_coded(dtype):
        return U8
    if dtype not in _NAMES:
        raise Refusal(f"the language has no element type for {dtype}")
    known: DType = dtype
    return known


def widened(dtype: Any) -> DType:
    """The type that computes with the values of `dtype`."""
    if not is_narrow(dtype):
        return stored(dtype)
    return F32 if "float" in dtype.name else I8


def layout(aval: Any) -> tuple[Shape, DType]:
    """The shape and type that an array, or a ref's contents, are stored with."""
    aval = getattr(aval, "inner_aval", aval)
    if not hasattr(aval, "shape") or not all(isinstance(extent, int) for extent in aval.shape):
        raise Refusal(f"{aval} is not an array of a known shape")
    if jax_internals.semaphore_kind(aval.dtype):
        return tuple(aval.shape), I32
    if jax_internals.is_key(aval.dtype):
        aval = jax_internals.physical(aval)
    return tuple(aval.shape), stored(aval.dtype)


def name_of(dtype: DType) -> str:
    return _NAMES[dtype]


def is_float(dtype: DType) -> bool:
    return "f" in _NAMES[dtype]


def is_integer(dtype: DType) -> bool:
    return "int" in dtype.name


def integer_like(dtype: DType, kind: str) -> DType:
    """The signed ("i") or unsigned ("u") type of the same width."""
    return np.dtype(f"{kind}{dtype.itemsize}")


def limits(dtype: Any) -> tuple[int, int]:
    if dtype == BOOL:
        return 0, 1
    info = ml_dtypes.iinfo(dtype)
    return int(info.min), int(info.max)


def unwritten(dtype: DType) -> Any:
    """What Pallas's interpreter has in memory that was never written."""
    if dtype == BOOL:
        return dtype.type(jax_internals.poisons_buffers())
    with np.errstate(invalid="ignore"):
        return dtype.type(np.nan if is_float(dtype) else limits(dtype)[0])


def spell_shape(shape: Any) -> str:
    return f"[{', '.join(map(str, shape))}]"


def spell_type(name: str, shape: Shape) -> str:
    return name + (spell_shape(shape) if shape else "")


def spell_number(number: Any) -> str:
    """A NumPy scalar as a weak literal that gives it back exactly."""
    if number.dtype == BOOL:
        return "true" if number else "false"
    if is_float(number.dtype):
        is_short_enough = number.dtype == F32 and np.float32(float(str(number))) == number
        return str(number) if is_short_enough else repr(float(number))
    if int(number) >= 2**63:
        return f"u64({spell_number(number.view(np.int64))})"
    return "(-9223372036854775807 - 1)" if int(number) == -(2**63) else str(int(number))
