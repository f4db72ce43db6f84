"""Reverse-mode derivatives of an imported function.

JAX differentiates the function as it was traced, obeying any `custom_vjp` in it. The forward and the backward
pass are then imported and compiled like any other function, so both run in tilec's code.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .importer import Imported


def _is_differentiable(type_: Any) -> bool:
    return bool(jnp.issubdtype(type_.dtype, jnp.inexact))


def _spread(chosen: Sequence[Any], mask: Sequence[bool], others: Sequence[Any]) -> list[Any]:
    """`others`, with the items of `chosen` where the mask is true."""
    following = iter(chosen)
    return [next(following) if is_chosen else other for is_chosen, other in zip(mask, others, strict=True)]


class _Passes:
    """The two passes for the gradient with respect to the inputs that `wanted` marks."""

    def __init__(self, imported: Imported, wanted: Sequence[bool], jit: Callable[..., Any]) -> None:
        self._imported, self._wanted = imported, wanted
        self._has_cotangent = list(map(_is_differentiable, imported.result_types))
        self._pullback: Any = None  # the structure of JAX's, whose leaves are the residuals
        self.forward, self._backward = jit(self._trace_forward), jit(self._trace_backward)

    def _trace_forward(self, *inputs: Any) -> tuple[list[Any], list[Any]]:
        def function(*chosen: Any) -> list[Any]:
            return self._imported.replay(_spread(chosen, self._wanted, inputs))

        outputs, pullback = jax.vjp(function, *itertools.compress(inputs, self._wanted))
        residuals, self._pullback = jax.tree.flatten(pullback)
        return outputs, residuals

    def _trace_backward(self, residuals: list[Any], cotangents: list[Any]) -> Any:
        nothing = [np.zeros(type_.shape, jax.dtypes.float0) for type_ in self._imported.result_types]
        return self._pullback.unflatten(residuals)(_spread(cotangents, self._has_cotangent, nothing))

    def gradients(self, residuals: list[Any], cotangents: Sequence[Any]) -> tuple[Any, ...]:
        given = [
            jnp.zeros(x.shape, x.dtype) if isinstance(x, jax.custom_derivatives.SymbolicZero) else x
            for x in itertools.compress(cotangents, self._has_cotangent)
        ]
        return tuple(_spread(self._backward(residuals, given), self._wanted, [None] * len(self._wanted)))


@jax.tree_util.register_static
class _Chosen:
    """Carries the forward pass's choice to the backward pass, among the residuals."""

    def __init__(self, passes: _Passes) -> None:
        self.passes = passes


class Derivatives:
    def __init__(self, imported: Imported, jit: Callable[..., Any]) -> None:
        self._imported = imported
        self._passes = functools.cache(lambda wanted: _Passes(imported, wanted, jit))

    def differentiable(self, function: Callable[..., list[Any]], leaves: Sequence[Any]) -> list[Any]:
        """Applies a function that computes the imported one, such that JAX can take its gradient."""
        if not self._imported.result_types:
            return function(*leaves)

        def forward(*inputs: Any) -> Any:
            passes = self._passes(
                tuple(x.perturbed and _is_differentiable(jax.typeof(x.value)) for x in inputs)
            )
            outputs, residuals = passes.forward(*(x.value for x in inputs))
            return outputs, (_Chosen(passes), residuals)

        defined = jax.custom_vjp(function)
        defined.defvjp(
            forward, lambda saved, given: saved[0].passes.gradients(saved[1], given), symbolic_zeros=True
        )
        return list(defined(*leaves))

    def recomputing(self, inputs: Sequence[Any], _: Any, cotangents: Sequence[Any]) -> tuple[Any, ...]:
        """A backward function for PyTorch. It has no place for residuals, so it runs the forward pass again."""
        passes = self._passes(tuple(x.requires_grad for x in inputs))
        return passes.gradients(passes.forward(*inputs)[1], cotangents)
