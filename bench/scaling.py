#!/usr/bin/env python3
"""Measures the compiler's processor time and memory: on sources ten times as long, and past each limit."""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

COMMANDS = {
    "check": ["check"],
    "cpu": ["-o", "k.o"],
    "tpu-sim": ["--target=tpu-sim", "--vmem-limit=64000000", "-o", "k.tso"],
}


def each(count: int, line: str) -> str:
    """`line` for each i below `count`, with # for i and $ for i + 1."""
    return "".join(line.replace("#", str(i)).replace("$", str(i + 1)) + "\n" for i in range(count))


def kernel(body: str, before: str = "") -> str:
    return f"{before}\nkernel k(scalar n: i32, in x: f32[8, 128], inout o: f32[8, 128]) {{\n{body}\n}}\n"


def program(body: str) -> str:
    step = "dim N; kernel step(in a: f32[8, 128], out b: f32[8, 128]) { b = a + 1; }"
    return f"{step}\nprogram p(inout x: f32[8, 128], inout y: f32[8, 128]) {{\n{body}\n}}\n"


GROWING: dict[str, Callable[[int], str]] = {
    "tile chain": lambda n: kernel("var v = x;" + each(n, "v = v * x + #;") + "o = v;"),
    "one expression": lambda n: kernel("o = " + each(n, "x * # +") + "x;"),
    "scalar chain": lambda n: kernel("var v = n;" + each(n, "v = (v * n) ^ #;") + "o = f32(v);"),
    "stores": lambda n: kernel(each(n, "o += x * #;")),
    # LLVM can decide none of these checks from the ones before it.
    "checked rows": lambda n: kernel(each(n, "o[(n + #) % 9] = x[(n ^ #) % 9];")),
    "reductions": lambda n: kernel("var v = x;" + each(n, "v -= sum(v, 1, keepdims = true);") + "o = v;"),
    "products": lambda n: kernel(each(n // 4, "o[:, :8] += dot(o, transpose(x));")),
    "branches": lambda n: kernel("var v = x;" + each(n, "if n > # { v += 1; }") + "o = v;"),
    "many variables": lambda n: kernel(
        each(n, "var v# = n; if n > # { v# += 1; }") + each(n, "o[0, 0] += f32(v#);")
    ),
    "loops": lambda n: kernel(each(n, "for i in 0..n { o += #; }")),
    "live tiles": lambda n: kernel(each(n, "let v# = o * #; o = x;") + each(n, "o += v#;")),
    "scratch": lambda n: kernel(each(n, "scratch s#: f32[8, 128]; copy(x, s#); o += s#;")),
    "unrolled": lambda n: kernel(f"@unroll for i in 0..{n} {{ o = o * x + i; }}"),
    "functions": lambda n: kernel(each(n, "o = g#(o);"), each(n, "fn g#(v) { return v + #; }")),
    "constants": lambda n: kernel(each(n, "o += c#;"), each(n, "const c# = f32(arange(128) + #);")),
    "long list": lambda n: kernel("o = t[n];", f"const t = [{each(20 * n, '#.5,')}];"),
    "operands": lambda n: f"kernel k({each(n, 'out o#: f32[8],')}) {{ {each(n, 'o# = #;')} }}",
    "kernels": lambda n: each(n // 2, "kernel k#(out o: f32[8, 128]) { o = #; }"),
    "calls": lambda n: program(each(n // 2, "step(x, y); step(y, x);")),
    "inline kernels": lambda n: program(each(n // 2, "kernel(inout b = y) { b += #; }")),
    "program scratch": lambda n: program(each(n // 2, "scratch s#: f32[8, 128]; step(x, s#); step(s#, x);")),
}

PAST_A_LIMIT: dict[str, Callable[[], str]] = {
    "source bytes": lambda: " " * (65 << 20),
    "syntax nodes": lambda: kernel("o = x;" * 2_000_000),
    "brackets": lambda: kernel("o = " + "(" * 10**6 + "x" + ")" * 10**6 + ";"),
    "blocks": lambda: kernel("if n > 0 {" * 10**5 + "}" * 10**5),
    "depth": lambda: kernel("o = " + "-" * 10**6 + "x;"),
    "call depth": lambda: kernel(
        "o = g5000(x);", "fn g0(v) { return v; }" + each(5000, "fn g$(v) { return g#(v); }")
    ),
    "rank": lambda: kernel("let v = x[" + "None, " * 10**5 + "];"),
    "tile size": lambda: kernel("let v = zeros([65536, 65536]);"),
    "cores": lambda: "@mesh(c: 100000) kernel k() { }",
    "unrolling": lambda: kernel("@unroll for i in 0..1000000000 { }"),
    "steps": lambda: kernel("@unroll for i in 0..60000 { @unroll for j in 0..60000 { } }"),
    "ops": lambda: kernel("@unroll for i in 0..60000 { @unroll for j in 0..60000 { o += x; } }"),
    "inlining": lambda: kernel(
        "o = g60(x);", "fn g0(v) { return v + 1; }" + each(60, "fn g$(v) { return g#(g#(v)); }")
    ),
    "extent terms": lambda: f"dim N; kernel k(out o: f32[{'N + ' * 10**5} N]) {{ }}",
    "constant size": lambda: "const c = ones([16384, 16384]);",
    "all constants": lambda: each(100, "const c# = arange(1 << 23) + #;"),
    "constant loop": lambda: "fn f() { var i = 0; while true { i += 1; } return i; } const c = f();",
    "constant product": lambda: "const c = dot(ones([2048, 2048]), ones([2048, 2048]));",
    "inlined calls": lambda: (
        "kernel k(inout o: f32[8]) { o += 1; } program p40(inout o: f32[8]) { k(o); }"
        + "".join(f"program p{i}(inout o: f32[8]) {{ p{i + 1}(o); p{i + 1}(o); }}" for i in range(39, -1, -1))
    ),
}


def measure(tilec: Path, source: str, words: list[str]) -> tuple[float, float, str]:
    """Seconds, MiB and the messages."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as messages:
        Path(folder, "k.tile").write_text(source)
        child = subprocess.Popen(
            [tilec, *words, "k.tile"],
            cwd=folder,
            stderr=messages,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CPU, (120, 120)),
        )
        _, status, usage = os.wait4(child.pid, 0)
        messages.seek(0)
        said = messages.readline().strip() or "stopped" if status else ""
        return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, said


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these sources")
    parser.add_argument("--tilec", type=Path, default=Path("build/bin/tilec"))
    parser.add_argument("--size", type=int, default=100, help="statements in the shorter source")
    parser.add_argument("--rounds", type=int, default=2, help="of which the fastest counts")
    options = parser.parse_args()
    tilec, missed = options.tilec.resolve(), 0
    for name, past in PAST_A_LIMIT.items():
        if name in (options.names or PAST_A_LIMIT):
            seconds, memory, said = measure(tilec, past(), ["check", "--target=tpu-sim"])
            met = seconds <= 2 and memory <= 1024 and "[limit]" in said
            missed += not met
            print(
                f"{name:18}{seconds:6.2f} s {memory:5.0f} MiB  {'' if met else 'MISSED ' + said}", flush=True
            )
    for name, grow in GROWING.items():
        for command, words in COMMANDS.items() if name in (options.names or GROWING) else ():
            short, long = (
                min(measure(tilec, grow(size), words) for _ in range(options.rounds))
                for size in (options.size, 10 * options.size)
            )
            time, memory = long[0] / short[0], long[1] / short[1]
            met = max(time, memory) <= 12.5 and not long[2]
            missed += not met
            print(
                f"{name:18}{command:8}{long[0]:6.2f} s, {time:5.1f} times {long[1]:5.0f} MiB, {memory:4.1f} times",
                "" if met else f"MISSED {long[2]}",
                flush=True,
            )
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
