"""Every use of JAX's private modules. When a release of JAX moves something, this is the file to change."""

import contextlib
import importlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl

from ..errors import TileWarning

_OLDEST, _NEWEST = (
    (0, 10, 2),
    (0, 12),
)  # of the releases that are tested; the newest stands for its whole series
_RANGE = f"JAX {'.'.join(map(str, _OLDEST))} to {'.'.join(map(str, _NEWEST))}"

if not _OLDEST <= jax.__version_info__ or jax.__version_info__[:2] > _NEWEST:
    warnings.warn(f"tilec.pallas is tested with {_RANGE}, not {jax.__version__}", TileWarning, stacklevel=2)

try:
    from jax._src import config, core
    from jax._src.interpreters import partial_eval
    from jax._src.pallas import core as pallas_core
    from jax._src.pallas import einshape as einshape_module
    from jax._src.pallas import pallas_call as pallas_call_module
    from jax._src.pallas import utils as pallas_utils
    from jax._src.pallas.mosaic import pipeline as pipeline_module
    from jax._src.pallas.mosaic import sc_core, tpu_info
    from jax._src.random import prng
    from jax._src.state import indexing, types

    Literal = core.Literal
    Tracer = core.Tracer
    in_trace = core.set_current_trace
    AbstractRef = types.AbstractRef
    TransformedRef = types.TransformedRef
    Indexer = indexing.NDIndexer
    Slice: Any = pl.Slice
    Indices = sc_core.Indices
    Bitcast = types.BitcastTransform
    Reshape = types.ReshapeTransform
    Transpose = types.TransposeTransform
    DynamicGridDim = pallas_core.DynamicGridDim
    erf_inv: Callable[..., Any] = pallas_utils.erf_inv_lowering_helper
    _pipeline_primitive = config.use_emit_pipeline_primitive
except (ImportError, AttributeError) as error:
    raise ImportError(f"tilec.pallas supports {_RANGE}, not {jax.__version__}: {error}") from error

# Later releases number the devices of a ppermute by its own order of axes.
PERMUTES_IN_MESH_ORDER = not hasattr(config, "raise_on_ppermute_sort_diff")
PRIVATE = "jax._src."  # the package of the modules that primitives.py lists
_JAX_FOLDER = os.path.dirname(jax.__file__) + os.sep
_KERNEL_LIBRARY = os.path.join(_JAX_FOLDER, "experimental", "pallas", "ops", "")

Position = tuple[int, int, int, int]  # the first line and column, and the last


def is_part_of_jax(path: str) -> bool:
    """JAX's library of kernels counts as users' code."""
    return path.startswith(_JAX_FOLDER) and not path.startswith(_KERNEL_LIBRARY)


def frames(equation: Any, is_wanted: Callable[[str], bool]) -> Iterator[tuple[str, Position]]:
    """The calls that made an equation, innermost first."""
    traceback = equation.source_info.traceback
    if traceback is not None:
        for code, offset in zip(*traceback.raw_frames(), strict=True):
            if is_wanted(code.co_filename):
                yield code.co_filename, traceback.code_addr2location(code, offset)


def sub_jaxprs(equation: Any) -> Iterator[Any]:
    return core.jaxprs_in_params(equation.params)


def physical(aval: Any) -> Any:
    """The type of an array as it is stored: that of the key data, for an array of keys."""
    return core.physical_aval(aval)


def is_key(dtype: Any) -> bool:
    return bool(jnp.issubdtype(dtype, jax.dtypes.prng_key))


def semaphore_kind(dtype: Any) -> str | None:
    """The language's type for a semaphore; None for anything else."""
    if not jnp.issubdtype(dtype, pallas_core.semaphore_dtype):
        return None
    return "dma_sem" if "dma" in dtype.name else "sem"


def memory_space(aval: Any) -> str | None:
    """Such as "vmem", "smem", "hbm" or "any"."""
    space = getattr(aval, "memory_space", None)
    space = getattr(space, "memory_space", space)
    return None if space is None else str(getattr(space, "value", space))


def memory_mesh(aval: Any) -> Any:
    """The mesh in `pltpu.VMEM @ mesh`."""
    return getattr(getattr(aval, "memory_space", None), "mesh", None)


def key_function(name: str, implementation: Any, params: Any) -> Callable[..., Any]:
    """What a primitive on keys computes from their data."""
    functions: dict[str, Callable[..., Any]] = {
        "random_seed": lambda seeds: prng.random_seed_impl_base(seeds, impl=implementation),
        "random_split": lambda keys: prng.random_split_impl_base(
            implementation, keys, keys.ndim - len(implementation.key_shape), shape=params["shape"]
        ),
        "random_bits": lambda keys: prng.random_bits_impl_base(
            implementation,
            keys,
            keys.ndim - len(implementation.key_shape),
            bit_width=params["bit_width"],
            shape=params["shape"],
        ),
        "random_fold_in": lambda keys, data: prng.random_fold_in_impl_base(
            implementation, keys, data, keys.shape[: keys.ndim - len(implementation.key_shape)]
        ),
    }
    if name == "random_fold_in" and implementation.name == "pallas_tpu":
        # This one is written for keys, and not for their data.
        return lambda key, data: implementation.fold_in(prng.random_wrap(key, impl=implementation), data)
    return functions[name]


def key_implementation(dtype: Any) -> Any:
    return dtype._impl


def lowered(closed: Any) -> Any:
    """Without high-level primitives and types, which stand for ordinary ones."""
    return partial_eval.lower_jaxpr2(closed) if closed.jaxpr.is_high else closed


def einshape(params: Any) -> Callable[..., Any]:
    return lambda x: einshape_module._einshape(params["equation"], x, **dict(params["sizes"]))


def failures(params: Any, operands: Any) -> list[tuple[Any, str]]:
    """For a check equation: each operand that is true if a check has failed, with the message."""
    error = params["err_tree"].unflatten(operands)
    trees = list(error._metadata.values())
    text = trees[0].unflatten([""] * trees[0].num_leaves).fmt_string
    return [(failed, text) for failed in error._pred.values()]


def current_trace() -> Any:
    return core.trace_ctx.trace


def wrap_kernel_tracer(wrapper: Callable[[Any], Any]) -> None:
    """Replaces the function with which pallas_call traces a kernel, which is its first argument."""
    pallas_call_module._trace_kernel_to_jaxpr = wrapper(pallas_call_module._trace_kernel_to_jaxpr)


def wrap_block_slicer(wrapper: Callable[[Any], Any]) -> None:
    """Replaces the function that gives the slice of an array for a block of emit_pipeline's."""
    pipeline_module._create_blocked_slice = wrapper(pipeline_module._create_blocked_slice)


def wrap_chip_questions(wrapper: Callable[[Any, str], Any]) -> None:
    """Replaces the functions with which Pallas asks for a device's attribute. They ask the mesh, if there is one."""
    names = vars(sys.modules.get(PRIVATE + "tpu_info", tpu_info))  # it moved there after 0.10
    for function, attribute in ("get_device_kind", "device_kind"), ("get_num_device_cores", "num_cores"):
        names[function] = wrapper(names[function], attribute)


def wrap_core_mesh_maker(wrapper: Callable[[Any], Any]) -> None:
    """Replaces create_tensorcore_mesh, in the releases where it asks the mesh of devices itself."""
    names = vars(importlib.import_module("jax.experimental.pallas.tpu"))
    if "create_tensorcore_mesh" in names:
        names["create_tensorcore_mesh"] = wrapper(names["create_tensorcore_mesh"])


def vmem_bytes() -> int:
    return int(tpu_info.get_tpu_info().vmem_capacity_bytes)


def forget_chip() -> None:
    getattr(tpu_info.get_tpu_info, "cache_clear", lambda: None)()


def scan_counts(params: Any) -> tuple[int, int]:
    """How many of a scan's operands are consts, and how many are carried."""
    if "ft_in" not in params:
        return params["num_consts"], params["num_carry"]
    consts, carried, _ = params["ft_in"].unpack()
    return len(consts), len(carried)


def poisons_buffers() -> bool:
    return bool(pallas_core.poison_buffers_enabled())


def debug_checks_enabled() -> bool:
    return bool(pallas_core.debug_checks_enabled())


@contextlib.contextmanager
def tracing(device_kind: str, cores: int, keeps_pipelines: bool) -> Iterator[None]:
    """Lets Pallas code that asks about the TPU be traced where there is none."""
    mesh = jax.sharding.get_abstract_mesh()
    is_users = mesh.size > 0 and not mesh.manual_axes  # from jax.set_mesh, for a shard_map to find
    if not is_users and (mesh.abstract_device is None or mesh.abstract_device.platform != "tpu"):
        device = jax.sharding.AbstractDevice(device_kind, cores, "tpu")
        mesh = jax.sharding.AbstractMesh((), (), abstract_device=device)
    with jax.sharding.use_abstract_mesh(mesh), _pipeline_primitive(keeps_pipelines), config._check_vma(False):
        yield


def full_tracebacks() -> contextlib.AbstractContextManager[Any]:
    """JAX otherwise takes its own frames out of an exception."""
    manager: contextlib.AbstractContextManager[Any] = config.traceback_filtering("off")
    return manager


def equation_being_lowered(frame: Any) -> Any:
    """If the frame is that of a loop over a jaxpr's equations, the one that it is at."""
    return frame.f_locals.get("eqn") if frame.f_code.co_name == "jaxpr_subcomp" else None


def device_id(equation: Any) -> Any:
    """That of a dma_start or a semaphore_signal, with atoms for leaves; None if it has none."""
    if equation.primitive.name == "dma_start":
        return equation.params["tree"].unflatten(equation.invars)[4]
    return equation.params["args_tree"].unflatten(equation.invars)[3]


def accessed_refs(equation: Any) -> list[tuple[Any, Any]]:
    """Each ref of a get, a swap or a dma_start, but the semaphores, with its transforms."""
    tree, operands = equation.params["tree"], equation.invars
    if equation.primitive.name != "dma_start":
        return [(operands[0], tree.unflatten(operands[len(operands) - tree.num_leaves :]))]
    ends = tree.unflatten(operands)[:2]
    return [(end.ref, end.transforms) if isinstance(end, TransformedRef) else (end, ()) for end in ends]
