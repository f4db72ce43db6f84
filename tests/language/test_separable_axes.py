"""Where the CPU cuts arrays into other blocks than the source did, and that no result shows it."""

import ctypes
import re

import numpy as np
import pytest
from harness import BUILD, INSTRUMENTED, run, tilec

PRODUCT = """
dim M, N, K;
@grid(parallel i: {rows}, parallel j: cdiv(N, 128), k: cdiv(K, 128))
kernel product(
    in      x:   f32[M, K] @block([64, 128], [i, k]),
    in      y:   f32[K, N] @block([128, 128], [k, j]),
    in      b:   f32[N]    @block([128], [j]),
    in      c:   f32[128],
    inout   o:   f32[M, N] @block([64, 128], [i, j]),
    scratch acc: f32[64, 128],
) {{
    if k == 0 {{ acc = 0; }}
    acc += dot(x, y);
    if k == num_programs(2) - 1 {{ {last} }}
}}
"""
# The last step's statement, which means the same in Python, and the axes that may be cut.
LAST_STEPS = [
    ("o[:] = acc;", "ij"),
    ("o[:] = o + maximum(acc + b, 0);", "ij"),
    ("o[:] = acc + f32(num_programs(0));", "ij"),
    ("o[:] = acc + c;", "i"),
    ("o[:] = acc + f32(i);", "j"),
    ("o[:] = acc[::-1];", "j"),
    ("o[:] = acc - max(acc, 0, keepdims = True);", "j"),
    ("o[:] = acc + b[0];", "i"),
    ("o[:] = acc + f32(iota([64, 128], 0));", ""),
    ("o[:8] = acc[:8];", "j"),
    ("o[:] = acc + transpose(concat([acc[:, :64], acc[:, 64:]], 0));", ""),
]
NUMPY = {
    "maximum": np.maximum,
    "max": np.max,
    "transpose": np.transpose,
    "concat": np.concatenate,
    "f32": np.float32,
    "iota": lambda shape, axis: np.indices(shape)[axis],
}


def product(last, rows="cdiv(M, 64)"):
    return PRODUCT.format(last=last.replace("True", "true"), rows=rows)


def remarks(source):
    said = tilec("-", "--remarks", "--emit=llvm", "-o", "-", input=source).stderr
    return re.findall(r"remark: (.*) \[steps\]", said)


def operands(m, n, k, draw):
    shapes = {"x": (m, k), "y": (k, n), "b": n, "c": 128, "o": (m, n)}
    return {name: draw(shape).astype(np.float32) for name, shape in shapes.items()}


def whole_numbers(shape):
    return np.random.default_rng(shape).integers(-9, 10, shape)


def block_by_block(last, x, y, b, c, o):
    m, n = o.shape
    pads = [(0, -m % 64), (0, -n % 128)]
    acc, o, b = np.pad(x @ y, pads), np.pad(o, pads), np.pad(b, pads[1])
    for i, j in np.ndindex(len(o) // 64, len(b) // 128):
        at = np.s_[64 * i : 64 * i + 64, 128 * j : 128 * j + 128]
        blocks = {"acc": acc[at], "o": o[at], "b": b[at[1]], "c": c, "i": i}
        exec(last, NUMPY | blocks | {"num_programs": lambda _: len(o) // 64})
    return o[:m, :n]


@pytest.mark.parametrize(("last", "axes"), LAST_STEPS)
def test_only_separable_axes_are_cut(last, axes):
    assert "".join(re.search(r"'(\w)'", remark)[1] for remark in remarks(product(last))) == axes
    for m, n, threads in [(64, 128, 4), (100, 190, 13)]:
        given = operands(m, n, 900, whole_numbers)
        got = run(product(last), f"--threads={threads}", **given)["o"]
        np.testing.assert_array_equal(got, block_by_block(last, **given))


def test_rounding_does_not_depend_on_the_threads():
    given = operands(75, 141, 1000, np.random.default_rng(0).standard_normal)
    alone, *shared = (run(product("o = tanh(acc) + o;"), f"--threads={n}", **given)["o"] for n in (1, 3, 16))
    for got in shared:
        np.testing.assert_array_equal(got, alone)


def test_a_grid_that_does_not_match_its_arrays_is_not_cut():
    given = operands(100, 128, 900, whole_numbers)
    got = run(product("o = acc;", rows="M / 64"), "--threads=8", **given)["o"]
    np.testing.assert_array_equal(got, np.concatenate([given["x"][:64] @ given["y"], given["o"][64:]]))
    words = ["x=ones", "y=ones", "b=ones", "c=ones", "o=ones", "M=64", "N=128", "K=900", "--threads=8"]
    said = tilec("run", "-", *words, input=product("o = acc;", rows="M / 64 + 1"), status=3).stderr
    assert "[bounds]" in said and "i = 1" in said


COLUMNS = """
dim K, N;
@grid(parallel j: cdiv(N, 256), k: cdiv(K, 32))
kernel columns(
    in      v:     f32[K]    @block([32], [k]),
    in      a:     f32[K, N] @block([32, 256], [k, j]),
    in      b:     f32[K, N] @block([32, 256], [k, j], pad = -99),
    inout   sums:  f32[N]    @block([256], [j]),
    out     most:  f32[N]    @block([256], [j]),
    scratch found: f32[256],
) {
    if k == 0 { found = -99; }
    sums += dot(v, a);
    found = maximum(found, max(b * 2, 0));
    most = found;
}
"""


@pytest.mark.parametrize(
    ("k", "n", "threads"), [(1030, 4096, 2), (900, 4700, 1), (900, 4700, 7), (50, 300, 2), (5, 0, 2)]
)
def test_wide_blocks(k, n, threads):
    assert "8 times as wide" in remarks(COLUMNS)[0]
    v, a, sums = (whole_numbers(shape).astype(np.float32) for shape in (k, (k, n), n))
    b = a + np.arange(k, dtype=np.float32)[:, None] % 7
    got = run(COLUMNS, f"--threads={threads}", v=v, a=a, b=b, sums=sums)
    np.testing.assert_array_equal(got["sums"], sums + v @ a)
    np.testing.assert_array_equal(got["most"], 2 * b.max(0))


@pytest.mark.skipif(INSTRUMENTED, reason="Python cannot load a sanitized library")
@pytest.mark.parametrize(
    ("threads", "extents", "cycles", "lengths"),
    [
        (2, (100, 100), 1e6, (50, 256)),
        (2, (130, 100), 1e6, (65, 256)),
        (4, (2, 256), 1e8, (128, 64)),
        (1, (100, 100), 1e6, (128, 256)),
        (2, (100, 100), 1e4, (128, 256)),
        (2, (1000, 1000), 1e6, (128, 256)),
    ],
)
def test_lengths_that_the_runtime_chooses(threads, extents, cycles, lengths):
    runtime = ctypes.CDLL(BUILD / "lib/libtilert.so")
    # Each row is a TileSplitAxis.
    blocks = zip(extents, (128, 256), (1, 64), strict=True)
    axes = np.array([[extent, size, granule, size, -(-extent // size)] for extent, size, granule in blocks])
    runtime.tile_set_num_threads(threads)
    numbers = map(ctypes.c_double, (1, cycles, 0))
    runtime.tile_rt_split_steps(ctypes.c_void_p(axes.ctypes.data), ctypes.c_int64(2), *numbers)
    runtime.tile_set_num_threads(0)
    assert axes[:, 3].tolist() == list(lengths)
    assert axes[:, 4].tolist() == [-(-extent // n) for extent, n in zip(extents, lengths, strict=True)]
