"""Says which of JAX's primitives an equation applies.

A primitive's own name does not identify it: SparseCore has a `swap` and a `gather` that are not the usual
ones, and anyone may make a primitive called "add". So a primitive is known only if it is the very object that
one of the modules below defines, and its name here has that module's prefix.
"""

import functools
import sys
from typing import Any

from . import jax_internals, tracing

_HOMES = {
    "": """ad_checkpoint ad_util checkify core custom_batching custom_derivatives debugging dispatch pjit shard_map
        lax.ann lax.control_flow.conditionals lax.control_flow.loops lax.eval_jaxpr lax.lax lax.parallel lax.slicing
        lax.special lax.windowed_reductions random.core random.prng random.threefry2x32 state.discharge
        state.primitives pallas.core pallas.einshape pallas.mpmd pallas.pallas_call pallas.primitives
        pallas.mosaic.interpret.interpret_pallas_call pallas.mosaic.pipeline pallas.mosaic.primitives
        pallas.triton.primitives program_order xla_metadata""",
    "sparsecore.": "pallas.mosaic.sc_primitives",
}


@functools.lru_cache(maxsize=1024)
def _name(primitive: Any) -> str:
    if primitive is tracing.constant_p:
        return "tilec.constant"
    # A module that was never imported has made no equation.
    for prefix, homes in _HOMES.items():
        for module in filter(None, (sys.modules.get(jax_internals.PRIVATE + home) for home in homes.split())):
            if any(member is primitive for member in vars(module).values()):
                return f"{prefix}{primitive.name}"
    return f"foreign.{primitive.name}"


def name_of(equation: Any) -> str:
    """The name that rules know the equation's primitive by."""
    return _name(equation.primitive)
