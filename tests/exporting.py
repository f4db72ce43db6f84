"""Runs what --emit=pallas writes: JAX must lower it for a TPU, and Pallas's TPU interpreter gives its results."""

import contextlib
import json
import os
import subprocess
import sys
from unittest import mock

import numpy as np

os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="4")
# An interpreted core that waits holds one of XLA's threads, so with too few of them a mesh hangs.
os.environ.setdefault("PJRT_NPROC", "8")
import jax
from jax.experimental.pallas import tpu as pltpu

# What JAX calls each chip, and its cores.
DEVICES = {
    "v4": ("TPU v4", 2),
    "v5e": ("TPU v5 lite", 1),
    "v5p": ("TPU v5p", 2),
    "v6e": ("TPU v6 lite", 1),
    "7x": ("TPU7x", 1),
}
DTYPES = {
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f4e2m1": "float4_e2m1fn",
    "bool": "bool",
}
TPU_INTERPRETER = pltpu.InterpretParams(out_of_bounds_reads="uninitialized")


@contextlib.contextmanager
def on_chip(chip="v5p"):
    """Under shard_map, Pallas would ask the mesh's own devices, which are this processor."""
    kind, cores = DEVICES[chip]
    mesh = jax.sharding.AbstractMesh((), (), abstract_device=jax.sharding.AbstractDevice(kind, cores, "tpu"))
    answers = {"get_device_kind": lambda: kind, "get_num_device_cores": lambda: cores}
    home = sys.modules.get("jax._src.tpu_info") or sys.modules["jax._src.pallas.mosaic.tpu_info"]
    with jax.sharding.use_abstract_mesh(mesh), mock.patch.multiple(home, **answers):
        yield


def lower(function, *arguments, chip="v5p"):
    """The module for a TPU. Raises if JAX refuses."""
    with on_chip(chip):
        return jax.export.export(jax.jit(function), platforms=["tpu"])(*arguments).mlir_module()


def as_operand(value, dtype):
    return np.asarray(value).astype(
        DTYPES.get(dtype) or {"f": "float", "i": "int", "u": "uint"}[dtype[0]] + dtype[1:]
    )


def widened(result):
    array = np.asarray(result)
    return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)


def run(command, inputs, chip="v5p", fixes_dims=False, interpret=TPU_INTERPRETER):
    """`command` is tilec with a source and its flags. Returns the `out` and `inout` arrays by name."""

    def output_of(*words):
        words = [*command, "--target=tpu-sim", "--one-entry", f"--chip={chip}", *words]
        return subprocess.run(words, capture_output=True, text=True, check=True, timeout=120).stdout

    entry = json.loads(output_of("--emit=abi"))["entries"][-1]
    operands = {operand["name"]: operand for operand in entry["operands"]}
    arrays = {
        name: as_operand(value, operands[name]["dtype"]) for name, value in inputs.items() if name in operands
    }
    extents = {
        extent: n
        for name, a in arrays.items()
        for extent, n in zip(operands[name]["shape"], a.shape, strict=True)
    }
    dims = {
        name: int(value) for name, value in inputs.items() if name not in operands and name not in extents
    }
    fixed = [f"-D{dim}={n}" for dim, n in (extents | dims).items() if fixes_dims and dim in entry["dims"]]
    module = {}
    exec(output_of("--emit=pallas", "--verify-each", *fixed), module)

    def function(arrays, **options):
        return module[entry["name"]](**arrays, **({} if fixes_dims else dims), **options)

    lower(function, arrays, chip=chip)
    with on_chip(chip):
        results = function(arrays, interpret=interpret)
    written = [name for name, operand in operands.items() if operand["role"] in ("out", "inout")]
    return dict(zip(written, map(widened, results if len(written) > 1 else [results]), strict=False))
