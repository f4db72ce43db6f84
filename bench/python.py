"""Times the Python package: imported kernels beside the samples and Pallas's interpreter, and a call's cost.

Usage: build/venv/bin/python bench/python.py [--no-interpreter | --calls]
"""

import functools
import importlib.util
import operator
import statistics
import sys
import time
import timeit
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(ROOT / "runtime" / "python"))

import jax  # noqa: E402
import numpy as np  # noqa: E402
import tilec.pallas  # noqa: E402
from jax.experimental import pallas as pl  # noqa: E402
from jax.experimental.pallas.ops.tpu import flash_attention, matmul  # noqa: E402

ROUNDS = 25


def normal(*shape):
    return np.random.default_rng().standard_normal(shape, np.float32)


def milliseconds(functions, rounds):
    """The median for each. They take turns, so that a change in the machine's load touches all alike."""
    times = [[] for _ in functions]
    for _ in range(rounds + 1):
        for function, taken in zip(functions, times, strict=True):
            start = time.perf_counter()
            function()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) * 1e3 for taken in times]


def interpreted(function, arguments):
    """JAX's kernels take no `interpret`, so it is given to pallas_call while they are traced."""
    jax.clear_caches()
    with mock.patch.object(pl, "pallas_call", functools.partial(pl.pallas_call, interpret=True)):
        compiled = jax.jit(function).lower(*arguments).compile()
    jax.clear_caches()
    on_device = jax.device_put(arguments)
    return milliseconds([lambda: compiled(*on_device).block_until_ready()], 3)[0]


def compare(label, function, arguments, sample):
    imported = functools.partial(tilec.pallas.jit(function), *arguments)
    np.testing.assert_allclose(imported().reshape(-1), sample().reshape(-1), atol=1e-3)
    ours, theirs = milliseconds([sample, imported], ROUNDS)
    slow = float("nan") if "--no-interpreter" in sys.argv else interpreted(function, arguments)
    print(f"{label:52} {ours:8.2f} {theirs:9.2f} {theirs / ours:6.2f} {slow:12.1f}")


def compare_matmul(size, rows, columns, depth):
    x, y = normal(size, size), normal(size, size)
    sample = tilec.compile(ROOT / "samples" / "matmul.tile", BM=rows, BN=columns, BK=depth).matmul
    function = functools.partial(matmul.matmul, block_shape=(rows, columns), block_k=depth)
    compare(f"matmul {size}, blocks {rows} x {columns} x {depth}", function, (x, y), lambda: sample(x, y))


def compare_attention(heads, length, width, block, causal):
    arguments = tuple(normal(1, heads, length, width) for _ in "qkv")
    path = ROOT / "samples" / "flash_attention.tile"
    sample = tilec.compile(path, D=width, BQ=block, BK=block, CAUSAL=causal).flash_attention
    sizes = flash_attention.BlockSizes(block, block, block, 1)
    function = functools.partial(
        flash_attention.flash_attention, causal=causal, sm_scale=width**-0.5, block_sizes=sizes
    )
    label = f"flash_attention {heads} x {length} x {width}, blocks {block}{', causal' * causal}"
    compare(label, function, arguments, lambda: sample(*(x[0] for x in arguments)))


def microseconds(calls):
    """The best for each, taking turns."""
    rounds = [[timeit.timeit(call, number=100) * 1e4 for call in calls] for _ in range(150)]
    return np.min(rounds, axis=0)


def time_calls():
    """The kernel itself takes a fraction of a microsecond."""
    add = tilec.compile_source(
        "kernel add(in x: f32[8, 128], in y: f32[8, 128], out o: f32[8, 128]) { o = x + y; }"
    ).add
    x = normal(8, 128)
    imported, on_device = tilec.pallas.jit(lambda x, y: x + y), jax.numpy.asarray(x)

    def jitted(function):
        compiled = jax.jit(function)
        return lambda x, y: compiled(x, y).block_until_ready()

    cases = {
        "NumPy": (add, operator.add, x),
        "NumPy, through tilec.pallas.jit": (imported, operator.add, x),
        "JAX, eager": (add, operator.add, on_device),
        "JAX, under jax.jit": (jitted(add), jitted(operator.add), on_device),
    }
    if importlib.util.find_spec("torch"):
        cases["PyTorch, eager"] = add, operator.add, importlib.import_module("torch").from_numpy(x)
    print(f"{'us for a call of an 8 x 128 add':52} {'tilec':>8} {'its own':>9} {'ratio':>6}")
    for label, (*functions, array) in cases.items():
        ours, theirs = microseconds([functools.partial(function, array, array) for function in functions])
        print(f"{label:52} {ours:8.1f} {theirs:9.1f} {ours / theirs:6.2f}")


def main():
    time_calls()
    if "--calls" in sys.argv:
        return
    print(
        f"{f'ms, on {tilec.num_threads()} threads':52} {'sample':>8} {'imported':>9} {'ratio':>6} {'interpreter':>12}"
    )
    compare_matmul(1024, 128, 128, 128)
    compare_matmul(1024, 256, 256, 256)
    compare_attention(8, 1024, 64, 128, causal=False)
    compare_attention(8, 1024, 128, 128, causal=False)
    compare_attention(8, 1024, 128, 256, causal=True)


if __name__ == "__main__":
    main()
