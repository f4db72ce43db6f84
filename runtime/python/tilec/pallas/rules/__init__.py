"""The rules for JAX's primitives, a file for each family. Importing them registers them."""

from . import (
    calls,
    control,
    copies,
    devices,
    elementwise,
    indexing,
    launch,
    meshes,
    packing,
    pipeline,
    random,
    reductions,
    refs,
    semaphores,
    shapes,
    sparsecore,
)

__all__ = [
    "calls",
    "control",
    "copies",
    "devices",
    "elementwise",
    "indexing",
    "launch",
    "meshes",
    "packing",
    "pipeline",
    "random",
    "reductions",
    "refs",
    "semaphores",
    "shapes",
    "sparsecore",
]
