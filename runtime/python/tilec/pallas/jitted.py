"""Runs a function by importing and compiling it, once for each signature."""

import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import numpy as np

from .. import arrays, library
from ..errors import TileWarning
from . import jax_internals, tracing
from .compiled import Compiled
from .importer import import_function
from .verdict import refusal


def type_of(leaf: Any) -> Any:
    """What the function is traced on: the leaf's type, with no more of its place on devices than the type has."""
    if hasattr(leaf, "__torch_function__"):
        return jax.ShapeDtypeStruct(
            leaf.shape, jax.dtypes.canonicalize_dtype(str(leaf.dtype).removeprefix("torch."))
        )
    if isinstance(leaf, jax.Ref):
        return leaf
    type_ = jax.typeof(leaf)
    if not isinstance(type_, jax.core.ShapedArray):
        return leaf
    if type_.memory_space != jax.memory.Space.Device:
        return jax.core.ShapedArray(
            type_.shape, type_.dtype, type_.weak_type, memory_space=type_.memory_space
        )
    sharding = type_.sharding if type_.sharding.mesh.explicit_axes else None
    return jax.ShapeDtypeStruct(type_.shape, type_.dtype, weak_type=type_.weak_type, sharding=sharding)


def _adopt(leaf: Any) -> tuple[Any, object]:
    """The leaf, as NumPy's if it is an array of a library that tilec has no operator for, and its part of the key."""
    if hasattr(leaf, "__torch_function__"):
        return leaf, (leaf.shape, leaf.dtype)
    if not isinstance(leaf, np.ndarray | jax.Array | jax.Ref) and hasattr(leaf, "__dlpack__"):
        leaf = arrays.as_numpy(leaf, "an argument")
    return leaf, jax.typeof(leaf)


def _static_parameters(function: Callable[..., Any], numbers: Any, names: Any) -> tuple[set[int], set[str]]:
    """An argument that is static by position is static by name too, and the reverse."""
    numbers = {numbers} if isinstance(numbers, int) else set(numbers)
    names = {names} if isinstance(names, str) else set(names)
    for number, parameter in enumerate(
        inspect.signature(function).parameters.values() if numbers or names else ()
    ):
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD and (
            number in numbers or parameter.name in names
        ):
            numbers.add(number)
            names.add(parameter.name)
    return numbers, names


class Jitted:
    """What `jit` returns."""

    def __init__(
        self, function: Callable[..., Any], static: tuple[set[int], set[str]], options: dict[str, Any]
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._options = function, options
        self._numbers, self._names = static
        self._compiled: dict[object, Compiled] = {}

    def __reduce__(self) -> str | tuple[Any, ...]:
        """A decorated function is found by its name, which the function inside no longer has."""
        name = getattr(self, "__qualname__", "")
        if getattr(sys.modules.get(self.__module__), name, None) is self:
            return name
        return Jitted, (self._function, (self._numbers, self._names), self._options)

    def _compile(self, arguments: Any, keywords: Any, fixed: dict[Any, Any]) -> Compiled:
        function = self._function
        if fixed:

            @functools.wraps(self._function)
            def function(*positional: Any, **named: Any) -> Any:
                merged = [fixed.get(number, value) for number, value in enumerate(positional)]
                return self._function(
                    *merged, **{name: fixed.get(name, value) for name, value in named.items()}
                )

        target, chip = self._options["target"], self._options["chip"]
        imported = import_function(
            function, arguments, keywords, target=target, chip=chip, passes_captures=True
        )
        is_concrete = not any(isinstance(value, jax_internals.Tracer) for value in imported.captured)
        judges = target == "tpu-sim" and is_concrete and "-Wno-mosaic" not in self._options["flags"]
        if judges and not tracing.is_judging() and (message := refusal(function, arguments, keywords, chip)):
            warnings.warn(message.replace("error:", "warning:", 1), TileWarning, stacklevel=3)
        return Compiled(imported, self._options, lambda f: Jitted(f, (set(), set()), self._options))

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        fixed: dict[Any, Any] = {}
        if self._numbers or self._names:
            fixed = {number: value for number, value in enumerate(arguments) if number in self._numbers}
            fixed |= {name: value for name, value in keywords.items() if name in self._names}
            arguments = tuple(None if number in fixed else value for number, value in enumerate(arguments))
            keywords = {name: None if name in fixed else value for name, value in keywords.items()}
        leaves, tree = jax.tree_util.tree_flatten((arguments, keywords))
        key: list[object] = [tree, jax.enable_x64.value, jax.sharding.get_abstract_mesh()]
        key += [(name, type(x), x) for name, x in fixed.items()]
        for i, leaf in enumerate(leaves):
            leaves[i], part = (leaf, (leaf.shape, leaf.dtype)) if type(leaf) is np.ndarray else _adopt(leaf)
            key.append(part)
        compiled = self._compiled.get(tuple(key))
        if compiled is None:
            arguments, keywords = jax.tree.unflatten(tree, map(type_of, leaves))
            compiled = self._compile(arguments, keywords, fixed)
            if not any(isinstance(value, jax_internals.Tracer) for value in compiled.imported.captured):
                self._compiled[tuple(key)] = compiled
        return compiled.imported.result_tree.unflatten(compiled(leaves))


def jit(
    function: Callable[..., Any] | None = None,
    /,
    target: str = "cpu",
    *,
    chip: str | None = None,
    flags: Sequence[str] = (),
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
) -> Any:
    """Like `jax.jit`, but tilec compiles the function. Its results are of the arguments' kind. It also decorates."""
    library.check_target(target)

    def wrap(wrapped: Callable[..., Any]) -> Jitted:
        options = {"target": target, "chip": chip, "flags": [*flags, "--one-entry"]}
        return Jitted(wrapped, _static_parameters(wrapped, static_argnums, static_argnames), options)

    return wrap if function is None else wrap(function)
