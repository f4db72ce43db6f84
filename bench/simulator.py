#!/usr/bin/env python3
"""Times one f32 matmul in blocks of 128 on the simulator, on the CPU target and in Pallas's TPU interpreter.

Needs JAX. Both of tilec's builds are called in this process, so no time is spent on files or on compiling.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

BLOCK = 128
SOURCE = """
param S = 1024, B = 128;
@grid(parallel i: S / B, parallel j: S / B, k: S / B)
kernel matmul(in x: f32[S, S] @block([B, B], [i, k]), in y: f32[S, S] @block([B, B], [k, j]),
              out o: f32[S, S] @block([B, B], [i, j]), scratch acc: f32[B, B]) {
    if k == 0 { acc = 0; }
    acc += dot(x, y);
    if k == num_programs(2) - 1 { o = acc; }
}
"""
Product = Callable[[], np.ndarray]


def tilec_products(build: Path, folder: Path, x: np.ndarray, y: np.ndarray) -> tuple[Product, Product]:
    for output, target in (("matmul.tso", "tpu-sim"), ("matmul.so", "cpu")):
        words = [build / "bin/tilec", "-", f"-DS={len(x)}", f"--target={target}", "-o", folder / output]
        subprocess.run(words, input=SOURCE, text=True, check=True)
    runtime, compiled = ctypes.CDLL(str(build / "lib/libtilert.so")), ctypes.CDLL(str(folder / "matmul.so"))
    loaded = ctypes.c_void_p()
    if runtime.tile_object_load(bytes(folder / "matmul.tso"), ctypes.byref(loaded)):
        raise SystemExit("cannot load the object")
    runtime.tile_object_find.restype = ctypes.c_void_p
    entry = ctypes.c_void_p(runtime.tile_object_find(loaded, None))

    def product(call: Callable[..., int]) -> Product:
        o = np.zeros_like(x)

        def run() -> np.ndarray:
            if call(*(ctypes.c_void_p(array.ctypes.data) for array in (x, y, o))):
                raise SystemExit("the call failed")
            return o

        return run

    def simulate(*arrays: ctypes.c_void_p) -> int:
        return runtime.tile_entry_call(entry, None, (ctypes.c_void_p * 3)(*arrays), None, None)

    return product(simulate), product(compiled.matmul)


def pallas_product(x: np.ndarray, y: np.ndarray) -> Product:
    os.environ["JAX_PLATFORMS"] = "cpu"
    import jax
    from jax.experimental import pallas as pl
    from jax.experimental.pallas import tpu as pltpu

    def kernel(x, y, o, acc):
        @pl.when(pl.program_id(2) == 0)
        def _():
            acc[...] = jax.numpy.zeros_like(acc)

        acc[...] += x[...] @ y[...]

        @pl.when(pl.program_id(2) == pl.num_programs(2) - 1)
        def _():
            o[...] = acc[...]

    block = (BLOCK, BLOCK)
    call = pl.pallas_call(
        kernel,
        out_shape=jax.ShapeDtypeStruct(x.shape, x.dtype),
        grid=(len(x) // BLOCK,) * 3,
        in_specs=[pl.BlockSpec(block, lambda i, j, k: (i, k)), pl.BlockSpec(block, lambda i, j, k: (k, j))],
        out_specs=pl.BlockSpec(block, lambda i, j, k: (i, j)),
        scratch_shapes=[pltpu.VMEM(block, x.dtype)],
        interpret=pltpu.InterpretParams(),
    )
    jitted = jax.jit(call)
    return lambda: np.asarray(jitted(x, y))


def median_seconds(product: Product, want: np.ndarray, repeats: int) -> float:
    np.testing.assert_allclose(product(), want, atol=1e-2)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        product()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    parser.add_argument("--size", type=int, default=1024, help=f"a multiple of {BLOCK}")
    options = parser.parse_args()
    x, y = np.random.default_rng(0).standard_normal((2, options.size, options.size), np.float32)
    want = x @ y
    with tempfile.TemporaryDirectory() as folder:
        simulated, compiled = tilec_products(options.build, Path(folder), x, y)
        simulator, cpu = median_seconds(simulated, want, 9), median_seconds(compiled, want, 21)
    pallas = median_seconds(pallas_product(x, y), want, 1)
    print(f"tpu-sim, checks on        {simulator * 1e3:9.1f} ms")
    print(
        f"cpu                       {cpu * 1e3:9.1f} ms   the simulator takes {simulator / cpu:.1f} times as long"
    )
    print(
        f"Pallas's TPU interpreter  {pallas * 1e3:9.1f} ms   the simulator is {pallas / simulator:.0f} times as fast"
    )


if __name__ == "__main__":
    main()
