"""Code for other processors: older x86 levels and AArch64 under QEMU, and AVX-512 shapes on any x86."""

import platform
import re
import sys

import numpy as np
import pytest
from harness import BUILD, CPU_RUNTIME, INSTRUMENTED, ROOT, command, tilec

sys.path.insert(0, str(ROOT / "tests" / "differential"))
import spelt_out

pytestmark = pytest.mark.skipif(
    platform.machine() != "x86_64" or INSTRUMENTED, reason="needs a plain x86-64 build"
)

FOLDER = ROOT / "tests" / "portable"
M, N, K = 45, 83, 70


def link(compiler, folder, *inputs, main=FOLDER / "main.c"):
    flags = [
        "-std=gnu11",
        "-D_GNU_SOURCE",
        "-O1",
        "-static",
        "-pthread",
        f"-I{ROOT}/runtime",
        f"-I{ROOT}/runtime/include",
    ]
    runtime = [BUILD / "lib" / "libtilert.a"] if compiler == "cc" else CPU_RUNTIME
    command(compiler, *flags, f"-I{folder}", main, *inputs, *runtime, "-lm", "-o", folder / "main")


def build(folder, *flags, compiler="cc"):
    tilec(FOLDER / "kernels.tile", *flags, "-o", folder / "kernels.o", "--header", folder / "kernels.h")
    link(compiler, folder, folder / "kernels.o")


def check(folder, *emulator):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((M, K), np.float32), rng.standard_normal((K, N), np.float32)
    a, b = rng.integers(-128, 128, (M, K), np.int8), rng.integers(-128, 128, (K, N), np.int8)
    (folder / "in").write_bytes(b"".join(array.tobytes() for array in (x, y, a, b)))
    command(*emulator, folder / "main", M, N, K, folder / "in", folder / "out")
    reals, integers = np.fromfile(folder / "out", np.int32).reshape(2, 4, M, N)
    product = x.astype(float) @ y
    grown = np.exp(product - product.max(1, keepdims=True))
    halves = (x[:, :1].astype(np.float16) * y[0].astype(np.float16)).astype(float)
    wanted = [product, grown / grown.sum(1, keepdims=True), np.tanh(product) + np.cumsum(product, 0), halves]
    np.testing.assert_allclose(reals.view(np.float32), wanted, atol=2e-4)
    signed, unsigned = a.astype(int) @ b, a.view(np.uint8).astype(int) @ b
    found = np.broadcast_to(signed.argmax(1)[:, None] * 100 + signed.argmin(0), (M, N))
    np.testing.assert_array_equal(
        integers, [signed, unsigned, a.view(np.uint8).astype(int) @ b.view(np.uint8), found]
    )


def test_one_object_picks_its_code_at_run_time(tmp_path):
    build(tmp_path, "--cpu=x86-64-v2,x86-64-v3,x86-64-v4")
    check(tmp_path)
    for model in ("Nehalem", "Haswell"):
        check(tmp_path, "qemu-x86_64", "-cpu", model)
    refused = command(
        "qemu-x86_64",
        "-cpu",
        "core2duo",
        tmp_path / "main",
        M,
        N,
        K,
        tmp_path / "in",
        tmp_path / "out",
        status=1,
    )
    assert "cannot run code for x86-64-v2" in refused.stderr


def test_the_first_x86_64_level(tmp_path):
    build(tmp_path, "--cpu=x86-64")
    check(tmp_path, "qemu-x86_64", "-cpu", "core2duo")


def test_aarch64(tmp_path):
    flags = ["--triple=aarch64-linux-gnu", "--cpu=generic,neoverse-n1"]
    assembly = tilec(FOLDER / "kernels.tile", *flags, "--emit=asm").stdout
    assert re.search(r"fmla\s+v\d+\.4s", assembly) and "sdot" in assembly and "udot" in assembly
    build(tmp_path, *flags, compiler="aarch64-linux-gnu-gcc")
    for model in ("cortex-a53", "neoverse-n1"):
        check(tmp_path, "qemu-aarch64", "-cpu", model)


@pytest.mark.parametrize(
    ("cpu", "instruction"),
    [("x86-64-v4", "vpmaddwd.*zmm"), ("znver4", "vpdpbusd.*zmm"), ("alderlake", "vpdpbusd.*ymm")],
)
def test_newer_levels_with_their_instructions_spelt_out(cpu, instruction, tmp_path):
    """QEMU has no AVX-512 or VNNI, so their loop nests are compiled for AVX2."""
    source, header = FOLDER / "kernels.tile", tmp_path / "kernels.h"
    assert re.search(instruction, tilec(source, f"--cpu={cpu}", "--emit=asm").stdout)
    text = tilec(source, f"--cpu={cpu}", "--emit=llvm", "--header", header).stdout
    command(*spelt_out.llc_command(text, cpu, tmp_path / "kernels.o"))
    link("cc", tmp_path, tmp_path / "kernels.o")
    check(tmp_path, "qemu-x86_64", "-cpu", "Haswell")


def test_aarch64_widens_a_lone_half(tmp_path):
    """The last column is a vector of one lane, whose conversion LLVM cannot take as it stands."""
    source = """kernel last(scalar n: i32, in x: f16[32, 5], out o: f32[32, 5]) {
        let row = iota([32, 5], 0) + n;
        o = f32(load(x[ds(n, 32)], row >= 0 && row < 32 && bool(x), -0.5));
    }"""
    tilec("-", "--triple=aarch64-linux-gnu", "-o", "k.o", "--header", "k.h", input=source, cwd=tmp_path)
    x = np.arange(1, 161, dtype=np.float16)
    (tmp_path / "main.c").write_text(
        f'#include "k.h"\n#include <stdio.h>\nuint16_t x[] = {{{str(x.view(np.uint16).tolist())[1:-1]}}};\n'
        'int main(void) { float o[160]; return last(1, x, o) || printf("%g %g", o[4], o[159]) < 0; }'
    )
    link("aarch64-linux-gnu-gcc", tmp_path, tmp_path / "k.o", main=tmp_path / "main.c")
    assert command("qemu-aarch64", tmp_path / "main").stdout == "10 -0.5"


@pytest.mark.parametrize("cpu", ["x86-64-v4", "neoverse-n1"])
def test_sorting_networks_of_other_widths(cpu, tmp_path):
    source = """kernel order(in x: f32[20, 300], out o: f32[4, 20, 300]) {
        o[0] = sort(x, 0); o[1] = sort(x, 1); o[2] = f32(argsort(x, 0)); o[3] = f32(argsort(x, 1));
    }"""
    (tmp_path / "order.c").write_text(
        '#include "k.h"\n#include <stdio.h>\nfloat x[6000], o[24000];\n'
        'int main(int count, char **paths) { FILE *in = fopen(paths[1], "r"), *out = fopen(paths[2], "w");\n'
        "return !fread(x, sizeof x, 1, in) || order(x, o) || !fwrite(o, sizeof o, 1, out); }"
    )
    compiler, emulator = "cc", ["qemu-x86_64", "-cpu", "Haswell"]
    flags = ["-", f"--cpu={cpu}", "--header", tmp_path / "k.h"]
    if cpu == "neoverse-n1":
        compiler, emulator = "aarch64-linux-gnu-gcc", ["qemu-aarch64"]
        tilec(*flags, "--triple=aarch64-linux-gnu", "-o", tmp_path / "k.o", input=source)
    else:
        text = tilec(*flags, "--emit=llvm", input=source).stdout
        command(*spelt_out.llc_command(text, cpu, tmp_path / "k.o"))
    link(compiler, tmp_path, tmp_path / "k.o", main=tmp_path / "order.c")
    x = np.round(np.random.default_rng(0).standard_normal((20, 300), np.float32) * 8)  # with both zeros
    x.tofile(tmp_path / "in")
    command(*emulator, tmp_path / "main", tmp_path / "in", tmp_path / "out")
    wanted = [order(x, axis, "stable") for order in (np.sort, np.argsort) for axis in (0, 1)]
    assert (tmp_path / "out").read_bytes() == np.array(wanted, np.float32).tobytes()
