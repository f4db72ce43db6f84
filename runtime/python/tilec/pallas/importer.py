"""Traces a function and translates all of it."""

import contextlib
import dataclasses
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import jax

from .. import library
from . import elements, jax_internals, origin, rules
from .module import Saver
from .origin import Refusal, UnsupportedError
from .printer import Line
from .program import Program
from .tracing import CHIPS, tracing
from .translate import contains, is_ref

assert rules, "importing the rules registers them"


@dataclasses.dataclass(frozen=True)
class Imported:
    lines: list[Line]
    captured: list[Any]  # arguments of the program that follow the function's own
    argument_types: list[Any]
    result_types: list[Any]
    result_tree: Any
    jaxpr: Any  # closed

    def replay(self, leaves: Sequence[Any]) -> list[Any]:
        """Applies the traced function to the program's arguments."""
        count = len(self.jaxpr.in_avals)
        given = {id(old): new for old, new in zip(self.captured, leaves[count:], strict=True)}
        consts = [given.get(id(const), const) for const in self.jaxpr.consts]
        return list(jax.core.eval_jaxpr(self.jaxpr.jaxpr, consts, *leaves[:count]))

    @property
    def source(self) -> str:
        return "".join(f"{line}\n" for line in self.lines)

    def explain(self, diagnostics: str) -> str:
        """Adds the Python line after each diagnostic that points into the source."""
        explained = []
        for text in re.split(r"\n(?=\S+:\d+:\d+: (?:error|warning): )", diagnostics):
            found = re.match(r"<stdin>:(\d+):", text)
            place = (
                self.lines[int(found[1]) - 1].origin if found and int(found[1]) <= len(self.lines) else None
            )
            explained.append(f"{text}\nnote: imported from {place}{place.excerpt()}" if place else text)
        return "\n".join(explained)


def _function_name(function: Any) -> str:
    while isinstance(function, functools.partial):
        function = function.func
    name = getattr(function, "__name__", "")
    return name if name.isidentifier() and name != "wrapped" else "imported"


def _label(path: str | None, default: str) -> str:
    return re.sub(r"^(args|kwargs)\b", "x", path) if path else default


def _translate(traced: Any, name: str, target: str, passes_captures: bool, save: Saver | None) -> Imported:
    closed, result_tree = traced
    program, place = Program(passes_captures, target == "tpu-sim"), origin.function_of(closed.jaxpr)[1]
    place = place if place and not jax_internals.is_part_of_jax(place.path) else None
    program.translator.origin = place
    try:
        if any(map(is_ref, closed.out_avals)):
            raise Refusal("it returns a Ref")
        if any(
            jax_internals.semaphore_kind(getattr(a, "dtype", bool))
            for a in closed.in_avals + closed.out_avals
        ):
            raise Refusal(
                "a semaphore cannot pass into or out of it; import the kernels at both ends together"
            )
        program.translator.reads_semaphores = any(contains(e, {"semaphore_read"}) for e in closed.jaxpr.eqns)
        labels = [_label(path, "x") for path in origin.argument_names(closed.jaxpr)]
        with elements.storage_for(closed.jaxpr):
            inputs = list(map(program.input, labels, closed.in_avals))
            results = program.translator.evaluate(jax_internals.lowered(closed), inputs)
            lines = program.finish(name, place, results, save)
    except Exception as error:
        raise origin.explained(error, place, f"'{name}'") from origin.cause(error)
    heading = Line(
        f"// Imported from Pallas by tilec.pallas for --target={target}, with JAX {jax.__version__}."
    )
    return Imported(
        [heading, *lines], program.captured, program.input_types, list(closed.out_avals), result_tree, closed
    )


def tracing_for(
    chip: str | None, keeps_pipelines: bool, is_for_import: bool = True
) -> contextlib.AbstractContextManager[None]:
    if chip is not None and chip not in CHIPS:
        raise ValueError(f"the chip must be one of {', '.join(CHIPS)}, not {chip!r}")
    return tracing(CHIPS[chip or "v5p"], keeps_pipelines, is_for_import)


def import_function(
    function: Callable[..., Any],
    arguments: Sequence[Any],
    keywords: dict[str, Any],
    *,
    name: str | None = None,
    target: str = "cpu",
    chip: str | None = None,
    passes_captures: bool = False,
    save: Saver | None = None,
) -> Imported:
    library.check_target(target)

    def attempt(keeps_pipelines: bool) -> Imported:
        with tracing_for(chip, keeps_pipelines):
            closed, results = jax.make_jaxpr(function, return_shape=True)(*arguments, **keywords)
            return _translate(
                (closed, jax.tree.structure(results)),
                name or _function_name(function),
                target,
                passes_captures,
                save,
            )

    # JAX keeps emit_pipeline whole only in its plainer uses. Otherwise it spells out the copies.
    try:
        return attempt(True)
    except UnsupportedError as error:
        if "'emit_pipeline'" not in str(error):
            raise
    except (AssertionError, AttributeError, IndexError, NotImplementedError, TypeError, ValueError):
        pass
    return attempt(False)
