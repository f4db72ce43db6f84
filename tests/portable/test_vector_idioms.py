"""Widening sums, shuffles and table lookups give NumPy's results on every kind of processor."""

import platform
import re
import sys

import numpy as np
import pytest
from harness import INSTRUMENTED, ROOT, command, run, tilec
from test_portable import link

sys.path.insert(0, str(ROOT / "tests" / "differential"))
import spelt_out

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 build")

NAMES = {"uint8": "u8", "int8": "i8", "int16": "i16", "int32": "i32", "float32": "f32"}


def with_extremes(dtype, *shape):
    """Random, but the first two rows have the values that make a saturating instruction go wrong."""
    limits = np.iinfo(dtype)
    x = np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, endpoint=True)
    x[0], x[1] = limits.min, limits.max
    return x


INPUTS = {
    "u": with_extremes(np.uint8, 3, 19, 34),
    "s": with_extremes(np.int8, 19, 32),
    "a": with_extremes(np.int8, 5, 700),
    "b": with_extremes(np.uint8, 5, 700),
    "h": with_extremes(np.int16, 5, 96),
    "p": with_extremes(np.uint8, 150, 3),
    "t": with_extremes(np.uint8, 40),
    "c": with_extremes(np.uint8, 256),
    "w": with_extremes(np.int16, 20),
    "f": np.arange(64, dtype=np.float32) ** 2,
}


def i32(x):
    return x.astype(np.int32)


def total(x, axis):
    return x.sum(axis, dtype=np.int32)


def nibbles(x):
    return np.concatenate([x & 15, x >> 4], -1)


u, s, a, b, h, p, t, c, w, f = INPUTS.values()
IDIOMS = {
    "sum(i32(bitcast(u[..., 2:], i8)) * i32(s), 2)": total(i32(u[..., 2:].view(np.int8)) * s, 2),
    "sum(i32(s) * i32(u[..., 2:]), 2)": total(i32(u[..., 2:]) * s, 2),
    "sum((i32(nibbles(u[..., 2:18])) - 8) * i32(s), 2)": total((i32(nibbles(u[..., 2:18])) - 8) * s, 2),
    "sum(i32(u[..., :32] >> 1) * i32(s), 2)": total(i32(u[..., :32] >> 1) * s, 2),
    "sum(i32(reshape(nibbles(reshape(u[..., :32], [3, 19, 2, 16])), [3, 19, 4, 16])) * i32(s[:4, :16]), 3)": total(
        i32(nibbles(u[..., :32].reshape(3, 19, 2, 16)).reshape(3, 19, 4, 16)) * s[:4, :16], 3
    ),
    "sum(i32(nibbles(u[..., 4:8])) * i32(s[:, :8]) * 1000, 2)": total(
        i32(nibbles(u[..., 4:8])) * s[:, :8] * 1000, 2
    ),
    "sum(reshape(i32(s[1]) * i32(s[0]), [8, 4]), 1)": total((i32(s[1]) * s[0]).reshape(8, 4), 1),
    "dot(bitcast(b[:, :350], i4), a[0])": (
        i32(np.stack([b << 4, b], 2).view(np.int8) >> 4).reshape(5, -1)[:, :700] @ a[0]
    ),
    "dot(a, a[0])": i32(a) @ a[0],
    "sum(i32(b) * i32(b), 1)": total(i32(b) * b, 1),
    "sum(abs(i32(b) - i32(a)))[None]": total(abs(i32(b) - a), None)[None],
    "sum(u, [0, 2])": total(u, (0, 2)),
    "sum(i32(h) * i32(h), 1)": total(i32(h) * h, 1),
    "sum(p, 1)": total(p, 1),
    "i32(u[..., 0]) + 1000 * i32(u[:, :, 33]) + i32(u[..., 2:4][..., 1])": i32(u[..., 0])
    + 1000 * i32(u[..., 33])
    + u[..., 3],
    "dot(bf16(a[:, :37]), bf16(transpose(b[:, :37])))": np.float32(i32(a[:, :37]) @ b[:, :37].T),
    "dot(bf16(a[:, :19]), bf16(u[2]))": np.float32(i32(a[:, :19]) @ u[2]),
    "p[:, [2, 1, 0]]": p[:, ::-1],
    "f32(p) * f[:3] + f32(p[:, 1:2])": p * f[:3] + p[:, 1:2],
    "transpose(p)": p.T,
    "transpose(b[:3])": b[:3].T,
    "concat([p[:, ::-1], p[:, :1] / 2], 1)": np.hstack([p[:, ::-1], p[:, :1] // 2]),
    "a[:, ::-7]": a[:, ::-7],
    "c[b]": c[b],
    "t[b % 40]": t[b % 40],
    "w[b % 20]": w[b % 20],
    "f[b & 63]": f[b & 63],
    "sum(i32(t[nibbles(u[..., :16])]) * i32(s), 2)": total(i32(t[nibbles(u[..., :16])]) * s, 2),
    "reshape(concat([h[..., None], -h[..., None]], 2), [5, 192])": np.stack([h, -h], 2).reshape(5, 192),
}
WANTED = [*IDIOMS.values(), np.stack([b[:, :100], ~b[:, :100], b[:, 100:200]], 2).reshape(5, 300)]


def declare(role, name, array):
    return f"{role} {name}: {NAMES[array.dtype.name]}{list(array.shape)}"


OPERANDS = [declare("in", *item) for item in INPUTS.items()] + [
    declare("out", f"o{i}", x) for i, x in enumerate(WANTED)
]
LAST = f"o{len(IDIOMS)}"
# An inline kernel each, so that no idiom shares its values with another.
SOURCE = f"""fn nibbles(x) {{ return concat([x & 15, x >> 4], -1); }}
program idioms({", ".join(OPERANDS)}) {{
    {" ".join(f"kernel() {{ o{i} = {text}; }}" for i, text in enumerate(IDIOMS))}
    kernel() {{ {LAST}[:, 2::3] = b[:, 100:200]; {LAST}[:, 0::3] = b[:, :100]; {LAST}[:, 1::3] = ~b[:, :100]; }}
}}"""


def compare(results):
    for text, got, wanted in zip([*IDIOMS, "interleaved stores"], results, WANTED, strict=True):
        np.testing.assert_array_equal(got, wanted, text)


def test_this_processor():
    got = run(SOURCE, **INPUTS)
    compare(got[f"o{i}"] for i in range(len(WANTED)))


def call_from_c(folder, compiler, *emulator):
    """Each array is an allocation of its own, read from a file and written to one."""
    arrays = [*INPUTS.values(), *WANTED]
    (folder / "main.c").write_text(f"""#include "k.h"
        #include <stdio.h>
        #include <stdlib.h>
        int main(void) {{
            size_t sizes[] = {{{", ".join(str(x.nbytes) for x in arrays)}}};
            void *a[{len(arrays)}];
            FILE *in = fopen("in", "r"), *out = fopen("out", "w");
            for (int i = 0; i < {len(arrays)}; i++) fread(a[i] = malloc(sizes[i]), 1, sizes[i], in);
            int status = idioms({", ".join(f"a[{i}]" for i in range(len(arrays)))});
            for (int i = {len(INPUTS)}; i < {len(arrays)}; i++) fwrite(a[i], 1, sizes[i], out);
            return status;
        }}""")
    link(compiler, folder, folder / "k.o", main=folder / "main.c")
    (folder / "in").write_bytes(b"".join(x.tobytes() for x in INPUTS.values()))
    command(*emulator, folder / "main", cwd=folder)
    with open(folder / "out", "rb") as out:
        compare([np.fromfile(out, x.dtype, x.size).reshape(x.shape) for x in WANTED])


@pytest.mark.skipif(INSTRUMENTED, reason="needs a plain build")
@pytest.mark.parametrize(
    "cpu, instructions",
    [
        ("x86-64", "pmaddwd"),
        ("x86-64-v3", "vpmaddubsw vpshufb vpermd|vpermps"),
        ("znver4", "vpdpbusd vpshufb vdpbf16ps"),
        ("neoverse-v1", "sdot udot tbl bfdot"),
    ],
)
def test_other_processors(cpu, instructions, tmp_path):
    is_arm = cpu == "neoverse-v1"
    flags = ["-", f"--cpu={cpu}", "--header", tmp_path / "k.h", *["--triple=aarch64-linux-gnu"] * is_arm]
    assembly = tilec(*flags, "--emit=asm", input=SOURCE).stdout
    assert all(re.search(word, assembly) for word in instructions.split())
    assert not re.search("gather|scatter", assembly)
    if cpu == "znver4":
        command(
            *spelt_out.llc_command(tilec(*flags, "--emit=llvm", input=SOURCE).stdout, cpu, tmp_path / "k.o")
        )
    else:
        triple = "-triple=aarch64-linux-gnu -mattr=+dotprod,+bf16" if is_arm else "-triple=x86_64-linux-gnu"
        assembler = spelt_out.llc().with_name("llvm-mc")
        command(assembler, *triple.split(), "-filetype=obj", "-o", tmp_path / "k.o", input=assembly)
    if is_arm:
        call_from_c(tmp_path, "aarch64-linux-gnu-gcc", "qemu-aarch64")
    else:
        call_from_c(tmp_path, "cc", "qemu-x86_64", "-cpu", "Haswell")


def test_a_concat_may_be_marked_fused_anywhere(tmp_path):
    source = "kernel k(in x: i32[3, 50], out o: i32[3, 57]) { o = concat([x[:, :7] * 2, x], 1) + 1; }"
    text = tilec("-", "--emit=ir", input=source).stdout
    (tmp_path / "k.tir").write_text(text.replace("axis = 1", "axis = 1, fused = true"))
    x = i32(a[:3, :50])
    np.testing.assert_array_equal(
        run(tmp_path / "k.tir", "-O0", x=x)["o"], np.concatenate([x[:, :7] * 2, x], 1) + 1
    )


@pytest.mark.parametrize("step", [2, 3, 4])
def test_a_strided_store_leaves_the_elements_between(step):
    source = f"kernel k(in x: u8[5, 100], inout o: u8[5, 700]) {{ o[:, 1:{100 * step}:{step}] = x; }}"
    wanted = b.copy()
    wanted[:, 1 : 100 * step : step] = ~b[:, :100]
    np.testing.assert_array_equal(run(source, x=~b[:, :100], o=b)["o"], wanted)


@pytest.mark.skipif(INSTRUMENTED, reason="needs a plain build")
def test_pairs_of_bf16_stop_at_an_odd_depth(tmp_path):
    """The last pair is half pad, which must be 0 and not the next row's first element."""
    source = """@grid(parallel i: 2, parallel j: 2, k: 3)
    kernel ones(in x: bf16[4, 37] @block([2, 16], [i, k]), in y: bf16[4, 37] @block([2, 16], [j, k]),
                out o: f32[4, 4] @block([2, 2], [i, j])) {
        if k == 0 { o = 0; }
        o += dot(x, transpose(y));
    }"""
    text = tilec("-", "--cpu=znver4", "--emit=llvm", "--header", tmp_path / "k.h", input=source).stdout
    assert "dpbf16ps" in text
    command(*spelt_out.llc_command(text, "znver4", tmp_path / "k.o"))
    (tmp_path / "main.c").write_text("""#include "k.h"
        #include <stdio.h>
        uint16_t x[4 * 37] = {[0 ... 4 * 37 - 1] = 0x3F80};
        float o[16];
        int main(void) { return ones(x, x, o) || printf("%g %g", o[0], o[15]) < 0; }""")
    link("cc", tmp_path, tmp_path / "k.o", main=tmp_path / "main.c")
    assert command("qemu-x86_64", "-cpu", "Haswell", tmp_path / "main").stdout == "37 37"
