#!/usr/bin/env python3
"""What `make bench` runs: prints the tables of docs/performance.md, and draws its chart."""

import argparse
import ctypes
import json
import math
import os
import runpy
import shlex
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import chart
import compare

HERE = Path(__file__).resolve().parent
PEERS = compare.CONTENDERS[1:]
# Floating-point operations of the rows that they bound. The causal half of attention counts.
FLOPS = {
    "matmul": 2 * 1024**3,
    "matmul_ragged": 2 * 1000 * 1003 * 997,
    "dense_gelu": 2 * 512 * 768 * 3072,
    "matmul_i8": 2 * 1024**3,
    "attention": 12 * 4 * 64 * 1024 * 1024 // 2,
}
Times = dict[str, dict[str, float]]


def table(head: list[str], rows: list[list[str]]) -> None:
    for cells in [head, ["---"] * len(head), *rows]:
        print("| " + " | ".join(cells) + " |")
    print(flush=True)


def race(
    options: argparse.Namespace, suite: str, contenders: dict[str, dict], names: list[str] | None = None
) -> Times:
    """Each contender's best seconds for each row, over rounds in which they take turns."""
    names = names or list(runpy.run_path(str(HERE / suite))["ROWS"])
    best: Times = {label: dict.fromkeys(names, math.inf) for label in contenders}
    for label, how in list(contenders.items()) * options.rounds:
        settings = argparse.Namespace(tilec=options.tilec, suite=HERE / suite, tuned=how.get("tuned"))
        for name, seconds in compare.measure(
            settings, how.get("who", label), names, **how.get("environment", {})
        ).items():
            best[label][name] = min(best[label][name], seconds)
    return best


def against_peers(options: argparse.Namespace, suite: str, **ours: dict) -> tuple[Times, dict[str, float]]:
    times = race(options, suite, ours | {peer: {} for peer in PEERS})
    return times, {name: min(times[peer][name] for peer in PEERS) for name in times[PEERS[0]]}


def machine(options: argparse.Namespace) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        compiled = [HERE / "machine.tile", "-o", f"{folder}/machine.o", "--header", f"{folder}/machine.h"]
        subprocess.run([options.tilec, *compiled], check=True)
        flags = shlex.split(subprocess.check_output([options.tilec, "--cflags", "--libs"], text=True))
        sources = [f"-I{folder}", HERE / "machine.c", f"{folder}/machine.o"]
        subprocess.run(
            ["cc", "-O3", "-march=native", *sources, *flags, "-o", f"{folder}/machine"], check=True
        )
        return json.loads(subprocess.check_output([f"{folder}/machine"]))


def rate(name: str, row: dict, seconds: float, limits: dict[str, float]) -> str:
    if name in FLOPS:
        return (
            f"{FLOPS[name] / seconds / 1e9:.0f} GFLOP/s, {FLOPS[name] * limits['flop'] / seconds:.0%} of peak"
        )
    moved = 4 * (sum(map(math.prod, row["inputs"])) + (0 if name == "gemv" else math.prod(row["inputs"][0])))
    return f"{moved / seconds / 1e9:.0f} GB/s, {moved * limits['byte'] / seconds:.0%} of a read"


def comparison(options: argparse.Namespace) -> None:
    limits, rows = machine(options), runpy.run_path(str(HERE / "suite.py"))["ROWS"]
    print(
        f"Peak {1e-9 / limits['flop']:.0f} GFLOP/s; a 64 MiB array is read at {1e-9 / limits['byte']:.0f} GB/s.\n"
    )
    times, peer = against_peers(
        options, "suite.py", tilec={}, tuned={"who": "tilec", "tuned": HERE / "tuned.json"}
    )
    ratios = {who: {name: peer[name] / times[who][name] for name in rows} for who in ("tilec", "tuned")}
    lines = [
        [name, *(f"{times[who][name] * 1e3:.2f}" for who in times), *(f"{ratios[who][name]:.2f}" for who in ratios),
         rate(name, row, times["tilec"][name], limits)]
        for name, row in rows.items()
    ]  # fmt: skip
    means = [f"**{statistics.geometric_mean(ratios[who].values()):.2f}**" for who in ratios]
    table(
        ["ms", *times, "ratio", "tuned ratio", "rate"],
        [*lines, ["geometric mean", *[""] * len(times), *means, ""]],
    )
    options.chart.write_text(chart.bars("Speed over the best of NumPy, PyTorch and jax.jit", ratios["tilec"]))


def idioms(options: argparse.Namespace) -> None:
    times, peer = against_peers(options, "idioms.py", tilec={})
    ratios = {name: peer[name] / seconds for name, seconds in times["tilec"].items()}
    lines = [
        [name, f"{times['tilec'][name] * 1e3:.2f}", f"{peer[name] * 1e3:.2f}", f"{ratios[name]:.2f}"]
        for name in peer
    ]
    mean = statistics.geometric_mean(ratios.values())
    table(["ms", "tilec", "best peer", "ratio"], [*lines, ["geometric mean", "", "", f"**{mean:.2f}**"]])


def calls(options: argparse.Namespace) -> None:
    seconds = machine(options)
    threads = {count: {"who": "tilec", "environment": {"TILE_NUM_THREADS": count}} for count in ("1", "2")}
    times = race(options, "suite.py", threads, ["matmul", "attention"])
    lines = [
        [
            "an 8 x 128 add from C, and a plain loop",
            f"{seconds['add'] * 1e9:.0f} ns, {seconds['plain_add'] * 1e9:.0f} ns",
        ],
        ["an 8 x 128 kernel in a program's loop", f"{seconds['call_in_loop'] * 1e9:.0f} ns"],
        [
            "matmul as a `pipeline`, and with `@grid`",
            f"{seconds['pipeline'] * 1e3:.1f} ms, {seconds['grid'] * 1e3:.1f} ms",
        ],
        *(
            [f"{name}, two threads over one", f"{times['1'][name] / times['2'][name]:.2f}"]
            for name in times["1"]
        ),
    ]
    table(["what", "measured"], lines)


def working_memory(options: argparse.Namespace, suite: str, name: str) -> int:
    """The bytes that one call asks its allocator for, on one thread."""
    row = runpy.run_path(str(HERE / suite))["ROWS"][name]
    inputs, asked = compare.make_inputs(row), []
    command = [
        options.tilec,
        str(HERE / "kernels.tile"),
        *(f"-D{k}={v}" for k, v in row.get("defines", {}).items()),
    ]
    library = compare.load_library(command)
    call = compare.bind_tilec(command, row.get("entry", name), inputs, row["numpy"](*inputs), library)
    libc, size, pointer = ctypes.CDLL(None), ctypes.c_size_t, ctypes.c_void_p
    libc.aligned_alloc.restype = pointer
    allocate = ctypes.CFUNCTYPE(pointer, pointer, size, size)(
        lambda _, count, alignment: asked.append(count) or libc.aligned_alloc(size(alignment), size(count))
    )
    release = ctypes.CFUNCTYPE(None, pointer, pointer)(lambda _, memory: libc.free(pointer(memory)))
    library.tile_set_num_threads(1)
    library.tile_set_allocator(
        (pointer * 3)(ctypes.cast(allocate, pointer), ctypes.cast(release, pointer), None)
    )
    call()
    library.tile_set_allocator(None)
    return sum(asked)


def growth(options: argparse.Namespace) -> None:
    (small, small_peer), (large, large_peer) = (
        against_peers(options, suite, tilec={}) for suite in ("suite.py", "larger.py")
    )
    lines = [
        [name, f"{large['tilec'][name] / seconds / 10:.2f}", f"{large_peer[name] / small_peer[name] / 10:.2f}",
         f"{large_peer[name] / large['tilec'][name]:.2f}",
         *(f"{working_memory(options, suite, name) // 1024}" for suite in ("suite.py", "larger.py"))]
        for name, seconds in small["tilec"].items()
    ]  # fmt: skip
    table(
        ["", "tilec's growth", "best peer's growth", "ratio when large", "KiB a thread", "when large"], lines
    )


def compiling(options: argparse.Namespace) -> None:
    def seconds(*words: object) -> str:
        times = []
        for _ in range(options.rounds):
            start = time.perf_counter()
            subprocess.run([options.tilec, *map(str, words), "--emit=obj", "-o", os.devnull], check=True)
            times.append(time.perf_counter() - start)
        return f"{min(times):.2f}"

    samples = HERE.parent / "samples"
    lines = [[str(path.relative_to(samples)), seconds(path)] for path in sorted(samples.rglob("*.tile"))]
    table(["sample", "seconds"], lines)


def main() -> None:
    parts = {part.__name__: part for part in (comparison, idioms, calls, growth, compiling)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(parts)}; default all")
    parser.add_argument("--tilec", default="build/bin/tilec")
    parser.add_argument("--chart", type=Path, default=Path("build/performance.svg"))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    for name in options.parts or parts:
        parts[name](options)


if __name__ == "__main__":
    main()
