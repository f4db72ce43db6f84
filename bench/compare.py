#!/usr/bin/env python3
"""Times tilec's code beside NumPy, PyTorch and jax.jit, and checks every result."""

import argparse
import ctypes
import json
import os
import runpy
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

CONTENDERS = ["tilec", "numpy", "torch", "jax"]
SECONDS = 0.25
# Peers allocate their results. Keeping freed memory spares them page faults that tilec does not pay.
ENVIRONMENT = {
    "MALLOC_MMAP_MAX_": "0",
    "MALLOC_TRIM_THRESHOLD_": str(1 << 33),
    "MALLOC_ARENA_MAX": "1",
    "JAX_PLATFORMS": "cpu",
}


def make_inputs(row: dict) -> list[np.ndarray]:
    rng = np.random.default_rng(0)
    if "make" in row:
        return row["make"](rng)
    if "dtype" in row:
        return [rng.integers(-128, 128, shape, row["dtype"]) for shape in row["inputs"]]
    return [rng.standard_normal(shape, np.float32) for shape in row["inputs"]]


def load_library(command: list[str]) -> ctypes.CDLL:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([*command, "--prefix", "bench_", "-o", f"{folder}/k.so"], check=True)
        return ctypes.CDLL(f"{folder}/k.so")


def bind_tilec(
    command: list[str],
    entry: str,
    inputs: list[np.ndarray],
    want: np.ndarray,
    library: ctypes.CDLL | None = None,
) -> Callable:
    """Compiles to a shared library, and returns a call of its C function."""
    abi = json.loads(subprocess.run([*command, "--emit=abi"], check=True, stdout=subprocess.PIPE).stdout)
    abi = next(e for e in abi["entries"] if e["name"] == entry)
    function = (library or load_library(command))["bench_" + entry]
    arrays = [*inputs, np.zeros(want.shape, want.dtype)]
    operands = [op for op in abi["operands"] if op["role"] not in ("const", "scratch")]
    sizes = {
        extent: n
        for op, array in zip(operands, arrays, strict=False)
        for extent, n in zip(op["shape"], array.shape, strict=False)
    }
    arguments = [ctypes.c_int64(sizes[d]) for d in abi["dims"]] + [
        ctypes.c_void_p(a.ctypes.data) for a in arrays
    ]

    def call() -> np.ndarray:
        if function(*arguments) != 0:
            raise RuntimeError(f"{entry} returned an error")
        return arrays[-1]

    return call


def bind_peer(peer: str, function: Callable, inputs: list[np.ndarray]) -> Callable:
    if peer == "torch":
        import torch

        tensors = [
            torch.from_numpy(a.view(np.int16)).view(torch.bfloat16)
            if a.dtype.name == "bfloat16"
            else torch.from_numpy(a)
            for a in inputs
        ]
        return lambda: function(torch, *tensors)
    if peer == "opencv":
        import cv2

        return lambda: function(cv2, *inputs)
    if peer == "ggml":
        import ggml_peer

        return function(ggml_peer, *inputs)
    if peer == "jax":
        import jax

        arrays = [jax.numpy.asarray(a) for a in inputs]
        compiled = jax.jit(lambda *args: function(jax, *args))
        return lambda: compiled(*arrays).block_until_ready()
    return lambda: function(*inputs)


def is_right(got: Any, want: np.ndarray) -> bool:
    if want.dtype.kind in "iu":
        return np.array_equal(got, want)
    exact = want.astype(np.float32)
    slack = (1e-2 if want.itemsize == 2 else 1e-4) * np.abs(exact).max()
    return np.allclose(np.asarray(got.float() if hasattr(got, "float") else got, np.float32), exact, 0, slack)


def median_seconds(call: Callable) -> float:
    times: list[float] = []
    while len(times) < 3 or sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def work(options: argparse.Namespace, suite: dict, names: list[str]) -> None:
    """Times one contender, in a process of its own so that thread pools do not compete."""
    tuned = json.loads(options.tuned.read_text()) if options.tuned else {}
    seconds = {}
    for name in names:
        row = suite["ROWS"][name]
        if options.worker not in ("tilec", *row):
            continue
        inputs = make_inputs(row)
        want = row["numpy"](*inputs)
        time.sleep(0.15)  # lets the reference's BLAS threads go to sleep
        if options.worker == "tilec":
            defines = {**tuned.get(name, {}), **row.get("defines", {})}
            command = [
                *shlex.split(options.tilec),
                str(options.suite.parent / row.get("source", suite["SOURCE"])),
                *(f"-D{key}={value}" for key, value in defines.items()),
            ]
            call = bind_tilec(command, row.get("entry", name), inputs, want)
        else:
            call = bind_peer(options.worker, row[options.worker], inputs)
        if is_right(call(), want):
            seconds[name] = median_seconds(call)
        else:
            print(f"{options.worker} gets {name} wrong", file=sys.stderr)
    print(json.dumps(seconds))


def measure(options: argparse.Namespace, who: str, names: list[str], **environment: str) -> dict[str, float]:
    """One round of one contender. A row that it gets wrong is left out."""
    words = [__file__, *names, "--tilec", options.tilec, "--suite", options.suite, "--worker", who]
    words += ["--tuned", options.tuned] if options.tuned else []
    done = subprocess.run(
        [sys.executable, *words],
        check=True,
        stdout=subprocess.PIPE,
        env={**os.environ, **ENVIRONMENT, **environment},
    )
    return json.loads(done.stdout)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="rows to run; default all")
    parser.add_argument("--tilec", default="build/bin/tilec")
    parser.add_argument("--suite", type=Path, default=Path(__file__).with_name("suite.py"))
    parser.add_argument("--tuned", type=Path, help='block sizes by row: {"matmul": {"BM": 192}}')
    parser.add_argument("--only", help="contenders, with commas between")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    suite = runpy.run_path(str(options.suite))
    names = options.names or list(suite["ROWS"])
    if options.worker:
        work(options, suite, names)
        return 0

    contenders = options.only.split(",") if options.only else suite.get("CONTENDERS", CONTENDERS)
    best = {who: dict.fromkeys(names, np.inf) for who in contenders}
    for who in contenders * options.rounds:
        for name, seconds in measure(options, who, names).items():
            best[who][name] = min(best[who][name], seconds)

    ours = best.get("tilec", dict.fromkeys(names, np.nan))
    ratios = {
        n: min((t[n] for who, t in best.items() if who != "tilec"), default=np.nan) / ours[n] for n in names
    }
    print(f"{'ms':16}" + "".join(f"{who:>10}" for who in contenders) + "   speed over the best peer")
    for name in names:
        print(
            f"{name:16}"
            + "".join(f"{best[who][name] * 1e3:10.2f}" for who in contenders)
            + f"{ratios[name]:8.2f}"
        )
    slowest = min(names, key=ratios.__getitem__)
    mean = np.prod(list(ratios.values())) ** (1 / len(names))
    print(f"geometric mean {mean:.2f}, lowest {ratios[slowest]:.2f} ({slowest})")
    return 1 if np.inf in ours.values() else 0


if __name__ == "__main__":
    sys.exit(main())
