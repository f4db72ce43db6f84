"""What JAX lowers and a TPU's own compiler is known to refuse. docs/export.md says how that is known."""

import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import jax
import numpy as np

from . import jax_internals
from .cores import is_sparse

LANES, SUBLANES = 128, 8
_LAUNCHES = ("pallas_call", "core_map", "mpmd_map")
_HAS_BYTE_PRODUCTS = ("v5e", "v5p", "v6e")
_ANYTHING = 1 << 20  # the factor of 0, and of a value that this cannot follow


@dataclasses.dataclass(frozen=True)
class Finding:
    equations: tuple[Any, ...]  # the one at fault, then those around it
    reason: str


class _Factors:
    """For each integer scalar, a power of two that Mosaic can prove it a multiple of."""

    def __init__(self) -> None:
        self._known: dict[Any, int] = {}

    def of(self, value: Any) -> int:
        value = value.val if isinstance(value, jax_internals.Literal) else value
        if not hasattr(value, "aval") or isinstance(value, np.ndarray):
            return math.gcd(int(value), _ANYTHING) if np.ndim(value) == 0 and np.isfinite(value) else 1
        return self._known.get(value, _ANYTHING)

    def define(self, equation: Any) -> None:
        name, results = equation.primitive.name, equation.outvars
        if len(results) != 1 or getattr(results[0].aval, "shape", None) != () or name == "jit":
            self._known |= dict.fromkeys(results, _ANYTHING)
            return
        if name == "multiple_of":
            factor = self.of(math.lcm(*equation.params["values"]))
        elif name == "mul":
            factor = min(math.prod(map(self.of, equation.invars)), _ANYTHING)
        elif name in ("add", "sub", "min", "max", "convert_element_type"):
            factor = min(map(self.of, equation.invars))
        else:
            factor = 1 if name in ("program_id", "axis_index", "get", "load") else _ANYTHING
        self._known[results[0]] = factor

    def enter(self, equation: Any, jaxpr: Any) -> None:
        """A branch or a loop takes the values that it uses from outside as its first arguments."""
        name = equation.primitive.name
        given: Sequence[Any] = ()
        if name in ("jit", "run_scoped", "cond"):
            given = equation.invars[name == "cond" :]
        elif name == "scan":
            given = equation.invars[: jax_internals.scan_counts(equation.params)[0]]
            self._known |= dict.fromkeys(jaxpr.invars[len(given) :][:1], 1)
        for inner, outer in zip([*jaxpr.constvars, *jaxpr.invars], given, strict=False):
            if getattr(inner.aval, "shape", None) == ():
                self._known[inner] = self.of(outer)


def _dtype(variable: Any) -> np.dtype[Any] | None:
    dtype = getattr(variable.aval, "dtype", None)
    return dtype if isinstance(dtype, np.dtype) else None


def _packing(ref: Any) -> int:
    dtype = _dtype(ref)
    return 1 if dtype is None or dtype == np.bool_ else max(4 // dtype.itemsize, 1)


@dataclasses.dataclass(frozen=True)
class _Taken:
    """What is taken of one of a ref's last two axes."""

    name: str
    extent: int
    tile: int
    start: Any
    size: int | None  # None if it is known only at run time
    stride: int


def _tiled_axes(ref: Any, transforms: Sequence[Any]) -> Iterator[_Taken]:
    """Nothing for a ref that is reshaped or bitcast, or indexed again on those axes."""
    shape = ref.aval.shape
    if not transforms or not shape or not all(isinstance(item, jax_internals.Indexer) for item in transforms):
        return
    for place, name in ((1, "lanes"), (2, "rows"))[: len(shape)]:
        items = [item.indices[-place] for item in transforms if len(item.indices) >= place]
        extent = shape[-place]
        narrowing = [item for item in items if not _is_all(item, extent)]
        if len(narrowing) > 1 or any(
            not isinstance(item.indices[-1], jax_internals.Slice) for item in transforms[:-1] if item.indices
        ):
            return
        item = narrowing[0] if narrowing else jax_internals.Slice(0, extent)
        tile = LANES if place == 1 else min(SUBLANES, 1 << (extent - 1).bit_length())
        if isinstance(item, jax_internals.Slice):
            yield _Taken(
                name, extent, tile, item.start, item.size if isinstance(item.size, int) else None, item.stride
            )
        else:
            yield _Taken(name, extent, tile, item, 1, 1)


def _is_all(item: Any, extent: int) -> bool:
    return isinstance(item, jax_internals.Slice) and isinstance(item.size, int) and item.size == extent


def _is_constant(value: Any) -> bool:
    return (
        isinstance(value, jax_internals.Literal)
        or not hasattr(value, "aval")
        or isinstance(value, np.ndarray)
    )


def _access(equation: Any, factors: _Factors, chip: str) -> str | None:
    ref, transforms = jax_internals.accessed_refs(equation)[0]
    if jax_internals.memory_space(ref.aval) == "smem":
        return None
    for axis in _tiled_axes(ref, transforms):
        is_word_row = axis.name == "rows" and _packing(ref) == 1
        if axis.stride != 1 and not is_word_row:
            return f"it takes {axis.name} of {ref.aval.dtype} with a stride"
        if not is_word_row and not _is_constant(axis.start) and factors.of(axis.start) % axis.tile:
            return (
                f"it takes {axis.name} from a run-time place that is not provably a multiple of {axis.tile}"
            )
    return None


def _copy(equation: Any, factors: _Factors, chip: str) -> str | None:
    for ref, transforms in jax_internals.accessed_refs(equation):
        indices = [
            pair
            for item in transforms
            for pair in zip(getattr(item, "indices", ()), getattr(item, "shape", ()), strict=False)
        ]
        if jax_internals.memory_space(ref.aval) == "smem" or all(_is_all(*pair) for pair in indices):
            continue
        for axis in _tiled_axes(ref, transforms):
            # Rows of 128 words lie one after another, however they are tiled.
            if axis.name == "rows" and (
                axis.size == axis.extent or (_packing(ref) == 1 and ref.aval.shape[-1] == LANES)
            ):
                continue
            if axis.size is not None and (axis.size % axis.tile or factors.of(axis.start) % axis.tile):
                return f"it copies {axis.size} {axis.name} that are not whole, aligned tiles of {axis.tile}"
    return None


def _product(equation: Any, factors: _Factors, chip: str) -> str | None:
    left = equation.invars[0].aval.dtype
    if not jax.numpy.issubdtype(left, np.integer) or (left.itemsize == 1 and chip in _HAS_BYTE_PRODUCTS):
        return None
    return f"a {chip} has no product of {left}"


def _reshape(equation: Any, factors: _Factors, chip: str) -> str | None:
    before, after = equation.invars[0].aval.shape, equation.outvars[0].aval.shape
    old, new = ([1, 1, *(extent for extent in shape if extent != 1)] for shape in (before, after))
    if old[-1] != new[-1]:
        is_known = old[-1] % LANES == 0 and new[-1] % LANES == 0 or before[-1:] == after[-1:]
    else:
        is_known = old[-2] == new[-2] or all(
            rows % SUBLANES == 0 or SUBLANES % rows == 0 for rows in (old[-2], new[-2])
        )
    return (
        None
        if is_known
        else f"reshaping {list(before)} to {list(after)} moves data between tiles (unsupported shape cast)"
    )


_RULES: dict[str, Callable[[Any, _Factors, str], str | None]] = {
    "get": _access,
    "swap": _access,
    "dma_start": _copy,
    "dot_general": _product,
    "reshape": _reshape,
}


def _missing_type(equation: Any) -> str | None:
    variables = [x for x in (*equation.invars, *equation.outvars) if not isinstance(x, jax_internals.Literal)]
    for dtype in map(_dtype, variables):
        if dtype is not None and (dtype == np.float16 or dtype.itemsize == 8):
            return f"a TPU has no {dtype}"
    return None


def _for_tensor_cores(equation: Any) -> Iterable[Any]:
    """The jaxprs inside an equation, but for SparseCores' programs, of whose rules nothing is known."""
    params = equation.params
    if equation.primitive.name == "mpmd_map":
        return [
            jaxpr
            for jaxpr, mesh in zip(params["jaxprs"], params["meshes"], strict=True)
            if not is_sparse(mesh)
        ]
    return () if is_sparse(params.get("mesh")) else jax_internals.sub_jaxprs(equation)


def _search(jaxpr: Any, factors: _Factors, chip: str, around: tuple[Any, ...]) -> Iterator[Finding]:
    in_kernel = any(equation.primitive.name in _LAUNCHES for equation in around)
    for equation in jaxpr.eqns:
        name = equation.primitive.name
        if in_kernel:
            reason = _missing_type(equation) or (
                _RULES[name](equation, factors, chip) if name in _RULES else None
            )
            if reason:
                yield Finding((equation, *around), reason)
            factors.define(equation)
        for inner in _for_tensor_cores(equation):
            factors.enter(equation, inner)
            yield from _search(inner, factors, chip, (equation, *around))


def first(jaxpr: Any, chip: str) -> Finding | None:
    return next(_search(jaxpr, _Factors(), chip, ()), None)
