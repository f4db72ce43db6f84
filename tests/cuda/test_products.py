"""Each way that a product's operands reach the tensor cores, or the multiply-adds, against NumPy."""

import re

import numpy as np
import pytest
from harness import INSTRUMENTED, run, tilec

pytestmark = pytest.mark.skipif(INSTRUMENTED, reason="the emulator is slow under the sanitizers")

MATMUL = """
dim M, N, K;
param T = bf16, R = f32, BM = 32, BN = 32, BK = 32;
@grid(parallel i: cdiv(M, BM), parallel j: cdiv(N, BN), k: cdiv(K, BK))
kernel matmul(in x: {x}, in y: {y}, out o: R[M, N] @block([BM, BN], [i, j])) {{
    if k == 0 {{ o = 0; }}
    o += dot({left}, {right});
}}
"""
ATTENTION = """
dim S;
@grid(parallel i: S / 32)
kernel attention(
    in  q: bf16[S, 32] @block([32, 32], [i, 0]),
    in  k: bf16[S, 32],
    in  v: bf16[S, 32],
    out o: f32[S, 32] @block([32, 32], [i, 0]),
) {
    var top = full([32, 1], -inf);
    var total = zeros([32, 1]);
    var acc = zeros([32, 32]);
    for at in 0..(i + 1) * 32 step 16 {
        let seen = iota([32, 16], 1) + at <= iota([32, 16], 0) + i * 32;
        let s = where(seen, dot(q, transpose(k[ds(at, 16)])), -inf);
        let next = maximum(top, max(s, axis = 1, keepdims = true));
        let p = exp(s - next);
        total = total * exp(top - next) + sum(p, axis = 1, keepdims = true);
        acc = acc * exp(top - next) + dot(bf16(p), v[ds(at, 16)]);
        top = next;
    }
    o = acc / total;
}
"""


def matmul(swapped):
    return MATMUL.format(
        x="T[K, M] @block([BK, BM], [k, i])" if "x" in swapped else "T[M, K] @block([BM, BK], [i, k])",
        y="T[N, K] @block([BN, BK], [j, k])" if "y" in swapped else "T[K, N] @block([BK, BN], [k, j])",
        left="transpose(x)" if "x" in swapped else "x",
        right="transpose(y)" if "y" in swapped else "y",
    )


def ptx(source, *flags):
    return tilec("-", "--target=cuda", "--emit=ptx", *flags, input=source).stdout


@pytest.mark.parametrize(
    ("swapped", "flags", "instruction"),
    [
        ("", "-DT=bf16", "f32.bf16.bf16"),
        ("xy", "-DT=f16 -DBM=48 -DBN=64 --stages=2", "f32.f16.f16"),
        ("y", "-DT=bf16 -DBN=24 -DBK=16 --warps=8", "f32.bf16.bf16"),
        ("y", "-DT=i8 -DR=i32", "s32.s8.s8"),
        ("x", "-DT=u8 -DR=i32 --stages=1", "s32.u8.u8"),
        ("", "-DT=f8e4m3", "f32.f16.f16"),
        ("", "-DT=f32 --dot-precision=tf32", "f32.tf32.tf32"),
        ("y", "-DT=f32 -DBM=20", "fma.rn.f32"),
    ],
)
def test_matmul(swapped, flags, instruction):
    """Small integers are exact in every type. The first sizes take the aligned version, the second the other."""
    source, rng = matmul(swapped), np.random.default_rng(0)
    assert instruction in ptx(source, *flags.split())
    dtype = np.int8 if "i8" in flags else np.uint8 if "u8" in flags else np.float32
    for m, n, k in ((48, 80, 176), (35, 37, 101)):
        x, y = (rng.integers(0 if dtype == np.uint8 else -8, 8, shape) for shape in ((m, k), (k, n)))
        given = {name: (a.T if name in swapped else a).astype(dtype, "C") for name, a in (("x", x), ("y", y))}
        np.testing.assert_array_equal(run(source, "--target=cuda", *flags.split(), **given)["o"], x @ y)


def test_scores_stay_in_registers_between_two_products():
    assert "st.shared" not in ptx(ATTENTION).split("cp.async.wait_group")[1].split(".entry")[0]
    q, k, v = np.random.default_rng(0).integers(-4, 5, (3, 96, 32)).astype(np.float32) / 4
    scores = np.where(np.tri(96, dtype=bool), q @ k.T, -np.inf)
    weights = np.exp(scores - scores.max(1, keepdims=True))
    got = run(ATTENTION, "--target=cuda", q=q, k=k, v=v)["o"]
    np.testing.assert_allclose(got, weights @ v / weights.sum(1, keepdims=True), atol=5e-3)


def test_operands_too_large_for_shared_memory_still_run():
    x, y = np.random.default_rng(0).integers(-2, 3, (2, 16, 4096)).astype(np.float32)
    source = """kernel k(in x: f32[16, 4096], in y: f32[16, 4096], out o: f32[16, 16]) {
        scratch t: bf16[16, 4096];
        t[:8] = bf16(x[:8]);
        t[8:] = bf16(x[8:]);
        o = dot(t, transpose(bf16(y)));
    }"""
    np.testing.assert_array_equal(run(source, "--target=cuda", x=x, y=y)["o"], x @ y.T)


def test_a_transpose_goes_through_shared_memory():
    source = "kernel flip(in x: f32[64, 32], out o: f32[32, 64]) { o = transpose(x); }"
    x = np.arange(64 * 32, dtype=np.float32).reshape(64, 32)
    assert all(part in ptx(source) for part in ("ld.global.nc.v4", "st.shared.v4", "st.global.v4"))
    np.testing.assert_array_equal(run(source, "--target=cuda", x=x)["o"], x.T)


@pytest.mark.parametrize("depth", [40, 42, 41])
def test_each_copy_of_the_general_version_is_as_wide_as_its_own_rows_allow(depth):
    """The result's rows are not aligned. Those of `x` are to 16 bytes, to 4, or to neither."""
    general = ptx(matmul("y"), "-DR=f32").split(".entry")[2]
    assert all(re.search(rf"cp\.async\.c.\.shared\.global .*, {size},", general) for size in (16, 4))
    x, y = np.random.default_rng(0).integers(-8, 8, (2, 35, depth)).astype(np.float32)
    np.testing.assert_array_equal(run(matmul("y"), "--target=cuda", x=x, y=y)["o"], x @ y.T)


def test_lanes_trade_narrow_results_to_store_whole_sectors():
    source = "kernel k(in x: bf16[32, 16], in y: bf16[16, 48], out o: bf16[32, 48]) { o = bf16(dot(x, y)); }"
    assert set(re.findall(r"st\.global\S*", ptx(source).split(".entry")[1])) == {"st.global.v2.b32"}
    x, y = (
        np.random.default_rng(0).integers(-3, 4, shape).astype(np.float32) for shape in ((32, 16), (16, 48))
    )
    np.testing.assert_array_equal(run(source, "--target=cuda", x=x, y=y)["o"], x @ y)
