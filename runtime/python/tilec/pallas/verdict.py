"""Whether a TPU would take a function as it is written."""

import functools
import re
import traceback
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax

from .. import library, toolchain
from ..errors import CompileError, TileWarning
from . import jax_internals, known_refusals, origin
from .importer import import_function, tracing_for
from .origin import Origin, UnsupportedError

_HELP = "help: tilec.pallas.repair gives the function in a form that a TPU takes"


def _message(place: Origin | None, chip: str, reason: str) -> str:
    where, excerpt = (f"{place}: ", place.excerpt()) if place else ("", "")
    return f"{where}error: a {chip} would refuse this: {reason} [mosaic]{excerpt}\n{_HELP}"


def _pallas_calls(jaxpr: Any, mesh: Any = None) -> Iterator[tuple[Any, Any]]:
    """Each with the mesh of the shard_map around it."""
    for equation in jaxpr.eqns:
        if equation.primitive.name == "pallas_call":
            yield equation, mesh
        for inner in jax_internals.sub_jaxprs(equation):
            yield from _pallas_calls(
                inner, equation.params["mesh"] if equation.primitive.name == "shard_map" else mesh
            )


def _place_of(error: BaseException) -> Origin | None:
    """The user's line for the innermost equation that was being lowered, or else for what was being traced."""
    frames = list(traceback.walk_tb(error.__traceback__))
    if error.__cause__ is not None:
        frames += traceback.walk_tb(error.__cause__.__traceback__)
    # MLIR's verifier runs once a kernel is whole, and says where in its message.
    for path, line in re.findall(r'"([^"]+\.py)":(\d+)', str(error)):
        if origin.is_users(path):
            return Origin(path, int(line))
    equations = [jax_internals.equation_being_lowered(frame) for frame, _ in reversed(frames)]
    lowered = (origin.of_equation(equation) for equation in equations if equation is not None)
    traced = (Origin(frame.f_code.co_filename, line) for frame, line in reversed(frames))
    return next(filter(None, lowered), None) or next(
        (place for place in traced if origin.is_users(place.path)), None
    )


def _lower(function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    """Runs JAX's half of a TPU's compiler, and returns the jaxpr."""
    traced = jax.jit(function).trace(*arguments, **keywords)
    calls = list(_pallas_calls(traced.jaxpr.jaxpr))
    # The interpreter refuses much between devices that a TPU takes, so such a function is judged a call at a time.
    is_whole = not any(equation.params["interpret"] and mesh is not None for equation, mesh in calls)
    for equation, mesh in calls:
        if is_whole and not equation.params["interpret"]:
            continue
        call = functools.partial(equation.primitive.bind, **{**equation.params, "interpret": False})
        if mesh is not None:
            call = jax.shard_map(call, mesh=mesh, in_specs=jax.P(), out_specs=jax.P(), check_vma=False)
        types = [jax.ShapeDtypeStruct(x.aval.shape, x.aval.dtype) for x in equation.invars]
        jax.jit(call).trace(*types).lower(lowering_platforms=("tpu",))
    if is_whole:
        traced.lower(lowering_platforms=("tpu",))
    return traced.jaxpr.jaxpr


def refusal(
    function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any], chip: str | None
) -> str | None:
    """The diagnostic, if a TPU would refuse the function for anything but the memory that it needs."""
    name = chip or "v5p"
    with tracing_for(chip, keeps_pipelines=False, is_for_import=False), jax_internals.full_tracebacks():
        try:
            # A new function, since JAX does not trace one again when only the chip has changed.
            jaxpr = _lower(functools.partial(function), arguments, keywords)
        except Exception as error:
            reason = " ".join(str(error).split("\n\n")[0].split()) or "it is not implemented"
            return _message(_place_of(error), name, f"{type(error).__name__}: {reason[:400]}")
    if found := known_refusals.first(jaxpr, name):
        return _message(
            next(filter(None, map(origin.of_equation, found.equations)), None), name, found.reason
        )
    return None


def _check_memory(function: Callable[..., Any], examples: Sequence[Any], chip: str | None) -> None:
    try:
        imported = import_function(function, examples, {}, target="tpu-sim", chip=chip, passes_captures=True)
    except UnsupportedError as error:
        warnings.warn(f"the memory that this needs was not checked: {error}", TileWarning, stacklevel=3)
        return
    words = [
        "check",
        "-",
        "--target=tpu-sim",
        f"--chip={chip or 'v5p'}",
        "--relax-layout",
        "-Wno-block-shape",
    ]
    try:
        told = toolchain.run(words, imported.source).stderr
    except CompileError as error:
        raise CompileError(imported.explain(str(error))) from None
    if found := re.search(r"exported for a TPU: (the operands of .*) \[mosaic\]", told):
        raise CompileError(f"error: a {chip or 'v5p'} would refuse this: {found[1]} [mosaic]")


def check(function: Callable[..., Any], /, *examples: Any, chip: str | None = None) -> None:
    """Raises `tilec.CompileError`, at a line of the function, if a TPU would refuse it as it is written.

    This asks JAX's own lowering, and then looks for what is known to fail after that, such as too much VMEM.
    """
    if message := refusal(function, examples, {}, chip):
        raise CompileError(message)
    _check_memory(function, examples, chip)


def _buffers_fit(message: str) -> bool:
    """Whether, by a [vmem-limit] error, the limit would be kept but for temporaries."""
    found = re.search(r"needs (\d+) bytes.* the limit on a \w+ is (\d+) bytes", message)
    spare = re.findall(r"note: (?:a temporary of line \d+ takes )?(\d+) bytes", message)
    return found is not None and int(found[1]) - sum(map(int, spare)) <= int(found[2])


def compile_for_running(source: str, options: dict[str, Any]) -> library.Library:
    """Kernels that set their own VMEM limit often leave no room for temporaries, which a TPU may keep in registers.
    Their size is only the simulator's estimate, so it does not stop a run."""
    try:
        return library.compile_source(source, **options)
    except CompileError as error:
        relaxed = re.search(r"--vmem-limit=\d+", str(error))
        if (
            error.code != "vmem-limit"
            or "@tpu(vmem_limit" not in source
            or not relaxed
            or not _buffers_fit(str(error))
        ):
            raise
        warnings.warn(str(error).replace("error:", "warning:", 1), TileWarning, stacklevel=2)
        options = options | {"flags": [*options["flags"], relaxed[0]]}
    return library.compile_source(source, **options)
