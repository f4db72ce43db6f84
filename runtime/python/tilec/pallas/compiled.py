"""An imported function, compiled for one signature, as a function of flat lists of arrays."""

import itertools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from ..entry import framework_of
from ..errors import CompileError, Fault, TileWarning
from ..operators import for_jax, jax_callback
from . import elements, jax_internals
from .derivative import Derivatives
from .importer import Imported
from .translate import is_ref
from .verdict import compile_for_running


def _contents(type_: Any) -> Any:
    return getattr(type_, "inner_aval", type_)


def _as_list(made: Any) -> list[Any]:
    return list(made) if isinstance(made, tuple) else [] if made is None else [made]


def _is_traced(x: Any) -> bool:
    return isinstance(x, jax_internals.Tracer)


def _mesh_of(inputs: Sequence[Any]) -> Any:
    """The mesh over which any of them is sharded, outside shard_map; else None."""
    for x in inputs:
        sharding = jax.typeof(x).sharding if _is_traced(x) else getattr(x, "sharding", None)
        if (
            isinstance(sharding, jax.NamedSharding)
            and (sharding.mesh.size > 1 or any(sharding.spec))
            and not sharding.mesh.manual_axes
        ):
            return sharding.mesh
    return None


def _placed(x: Any, mesh: Any, spec: Any) -> Any:
    if not _is_traced(x):
        return jax.device_put(x, jax.NamedSharding(mesh, spec))
    place: Any = jax.reshard if mesh.explicit_axes else jax.lax.with_sharding_constraint
    return place(x, jax.NamedSharding(mesh, spec))


class Compiled:
    """`jit` compiles a further function in the same way, for derivatives."""

    def __init__(self, imported: Imported, options: dict[str, Any], jit: Callable[..., Any]) -> None:
        self.imported = imported
        self._is_simulated = options["target"] == "tpu-sim"
        compiled = self._explaining(compile_for_running, imported.source, options)
        self._entry = compiled[list(compiled)[-1]]
        self._is_ref = list(map(is_ref, imported.argument_types))
        self._types = list(map(_contents, imported.argument_types))
        self._dtypes = [jax_internals.physical(type_).dtype for type_ in self._types]
        # The program gives back each ref's new contents after the function's own results.
        self._result_types = imported.result_types + list(itertools.compress(self._types, self._is_ref))
        types = self._types + imported.result_types
        self._has_keys = any(jax_internals.is_key(type_.dtype) for type_ in types)
        with elements.storage_for(imported.jaxpr.jaxpr):
            self._has_coded = any(elements.is_coded(type_.dtype) for type_ in types)
            self._stored = list(map(elements.stored, self._dtypes))
        self._derivatives = None if any(self._is_ref) else Derivatives(imported, jit)
        if self._derivatives and not self._has_keys:
            self._tensor_entry = self._entry.with_gradient(self._derivatives.recomputing)
        else:
            self._tensor_entry = self._entry

    def _explaining(self, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
        caught: list[warnings.WarningMessage] = []
        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                return function(*arguments, **options)
        except (CompileError, Fault) as error:
            raise type(error)(self.imported.explain(str(error))) from None
        finally:
            for warning in caught:
                warnings.warn(self.imported.explain(str(warning.message)), TileWarning, stacklevel=4)

    def _call_entry(self, entry: Callable[..., Any], data: Sequence[Any]) -> list[Any]:
        if any(self._is_ref):
            data = [x for _, x in sorted(zip(self._is_ref, data, strict=True), key=lambda pair: pair[0])]
        if self._is_simulated:
            return _as_list(self._explaining(entry, *data))
        try:
            return _as_list(entry(*data))
        except Fault as fault:
            raise Fault(self.imported.explain(str(fault))) from None

    def _on_numpy(self, *data: Any) -> list[Any]:
        """The data is converted as JAX would."""
        given = [np.asarray(item, dtype) for item, dtype in zip(data, self._dtypes, strict=True)]
        if any(self._is_ref):
            given = [x.copy() if updates else x for x, updates in zip(given, self._is_ref, strict=True)]
        if not self._has_coded:
            return self._call_entry(self._entry, given)
        results = self._call_entry(self._entry, list(map(np.ndarray.view, given, self._stored)))
        types = map(jax_internals.physical, self._result_types)
        return [x.view(type_.dtype) for x, type_ in zip(results, types, strict=True)]

    def _on_tensors(self, data: Sequence[Any]) -> list[Any]:
        from ..operators import for_torch

        tensors = [for_torch.cast(x, dtype) for x, dtype in zip(data, self._dtypes, strict=True)]
        return self._call_entry(self._tensor_entry, tensors)

    def _staged(self, data: Sequence[Any]) -> list[Any]:
        if self._is_simulated or self._has_coded:
            # From Python, the simulator's faults and warnings can name the user's lines.
            return jax_callback.call(
                self._on_numpy, list(map(jax_internals.physical, self._result_types)), data
            )
        arrays = [jax.numpy.asarray(x, dtype) for x, dtype in zip(data, self._dtypes, strict=True)]
        return self._call_entry(self._entry, arrays)

    def _on_jax(self, *values: Any) -> list[Any]:
        """A key is passed as its data."""
        data = [
            jax.random.key_data(x) if jax_internals.is_key(type_.dtype) else x
            for x, type_ in zip(values, self._types, strict=True)
        ]
        mesh = _mesh_of(data)
        if any(map(_is_traced, data)):
            results = self._staged([_placed(x, mesh, jax.P()) if mesh and _is_traced(x) else x for x in data])
        else:
            device = None if mesh else for_jax.device_of(data)
            results = [for_jax.from_numpy(x, device) for x in self._on_numpy(*data)]
        if mesh:
            results = [
                _placed(x, mesh, t.sharding.spec) for x, t in zip(results, self._result_types, strict=True)
            ]
        return [
            jax.random.wrap_key_data(x, impl=jax_internals.key_implementation(type_.dtype))
            if jax_internals.is_key(type_.dtype)
            else x
            for x, type_ in zip(results, self._result_types, strict=True)
        ]

    def _on_refs(self, leaves: Sequence[Any]) -> list[Any]:
        results = self._on_jax(
            *(x[...] if updates else x for x, updates in zip(leaves, self._is_ref, strict=True))
        )
        count = len(self.imported.result_types)
        for ref, contents in zip(itertools.compress(leaves, self._is_ref), results[count:], strict=True):
            ref[...] = contents
        return results[:count]

    def __call__(self, arguments: list[Any]) -> list[Any]:
        """The results are of the arguments' kind."""
        framework, leaves = framework_of(arguments), arguments + self.imported.captured
        if self._derivatives is None:
            return self._on_refs(leaves)
        if any(map(_is_traced, leaves)):
            return self._derivatives.differentiable(self._on_jax, leaves)
        if framework == "jax" or self._has_keys:
            return self._on_jax(*leaves)
        return self._on_tensors(leaves) if framework == "torch" else self._on_numpy(*leaves)
