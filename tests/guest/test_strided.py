"""@strided operands, called as a C program calls them."""

import ctypes
import itertools

import numpy as np
import pytest
from harness import INSTRUMENTED, run, tilec

SOURCE = """
dim M, N, K, B;
@grid(parallel i: cdiv(M, 8), parallel j: cdiv(N, 16), k: cdiv(K, 8))
kernel update(in a: f32[M, K] @strided @block([8, 8], [i, k]), in b: f32[K, N] @strided @block([8, 16], [k, j]),
              inout c: f32[M, N] @strided @block([8, 16], [i, j])) { c -= dot(a, b); }
program move(in x: u16[B, M, N] @strided, out o: u16[B, M, N] @strided) { copy(x, o); }
kernel widen(in x: i4[4, 6] @strided, out o: i8[4, 6]) { o = i8(x); }
"""
ALIAS = "[alias]"


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if INSTRUMENTED:
        pytest.skip("Python cannot load an instrumented runtime")
    path = tmp_path_factory.mktemp("strided") / "k.so"
    tilec("-", "--cpu=native", "-o", path, input=SOURCE)
    loaded = ctypes.CDLL(str(path))
    loaded.tile_last_error.restype = ctypes.c_char_p
    return loaded


def call(library, name, *arguments):
    """Returns the error's text, if there is one."""
    words = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            words += [
                argument.ctypes.data,
                *(stride // argument.itemsize for stride in argument.strides[:-1]),
            ]
        else:
            words.append(argument)
    return library.tile_last_error().decode() if getattr(library, name)(*map(ctypes.c_int64, words)) else ""


def test_the_header_has_a_stride_after_each_pointer():
    header = tilec("-", "--emit=header", input=SOURCE).stdout
    assert (
        "const uint16_t *x, int64_t x_stride0, int64_t x_stride1, uint16_t *o, int64_t o_stride0," in header
    )


def test_blocks_of_one_matrix_in_an_lu_update(library):
    matrix = np.random.default_rng(0).normal(size=(50, 61)).astype(np.float32)
    want = matrix.copy()
    want[13:, 13:] -= want[13:, :13] @ want[:13, 13:]
    assert call(library, "update", 37, 48, 13, matrix[13:, :13], matrix[:13, 13:], matrix[13:, 13:]) == ""
    np.testing.assert_allclose(matrix, want, atol=1e-5)
    assert ALIAS in call(library, "update", 37, 48, 13, matrix[13:, 1:14], matrix[:13, 13:], matrix[13:, 13:])


def test_rows_that_run_backwards_or_repeat(library):
    rng = np.random.default_rng(1)
    a, row = rng.normal(size=(22, 9)).astype(np.float32)[::-2], rng.normal(size=21).astype(np.float32)
    b, c = np.broadcast_to(row, (9, 21)), np.zeros((11, 30), np.float32)
    assert call(library, "update", 11, 21, 9, a, b, c[::-1, 2:23]) == ""
    np.testing.assert_allclose(c[::-1], np.pad(-a @ b, ((0, 0), (2, 7))), atol=1e-5)


def test_alias_is_about_elements(library):
    rng, memory, verdicts = np.random.default_rng(2), np.arange(400, dtype=np.uint16), set()
    for _ in range(3000):
        shape = rng.integers(1, 5, 3)
        layouts = [(rng.integers(170, 230), (*rng.integers(-24, 25, 2), 1)) for _ in range(2)]
        read, written = (
            [start + np.dot(index, strides) for index in itertools.product(*map(range, shape))]
            for start, strides in layouts
        )
        x, o = (
            np.lib.stride_tricks.as_strided(memory[start:], shape, np.multiply(strides, 2))
            for start, strides in layouts
        )
        overlaps = len(set(written)) < len(written) or bool(set(read) & set(written))
        assert (ALIAS in call(library, "move", *shape[1:], shape[0], x, o)) == overlaps, (shape, layouts)
        assert overlaps or (x == o).all()
        verdicts.add(overlaps)
    assert verdicts == {False, True}


def test_strides_that_cannot_be(library):
    packed, o = np.arange(40, dtype=np.uint8).reshape(4, 10), np.zeros((4, 6), np.int8)
    assert call(library, "widen", packed.ctypes.data, 20, o.ctypes.data) == ""
    codes = np.stack([packed[:, :3] & 15, packed[:, :3] >> 4], -1).reshape(4, 6).astype(np.int8)
    np.testing.assert_array_equal(o, (codes ^ 8) - 8)
    assert "must be even" in call(library, "widen", packed.ctypes.data, 7, o.ctypes.data)
    assert "further than memory" in call(library, "widen", packed.ctypes.data, 1 << 62, o.ctypes.data)
    assert "null pointer" in call(library, "widen", 0, -20, o.ctypes.data)


@pytest.mark.parametrize("target", ["cpu", "tpu-sim"])
def test_run_passes_dense_arrays(target):
    x = np.arange(24, dtype=np.int8).reshape(4, 6) % 8
    np.testing.assert_array_equal(run(SOURCE, f"--target={target}", x=x)["o"], x)


@pytest.mark.parametrize(
    ("body", "says"),
    [("ref r = reshape(x, [-1]);", "drop @strided"), ("scratch t: f32[2, 2] @strided;", "has a caller")],
)
def test_refusals(body, says):
    assert (
        says in tilec("check", "-", input=f"kernel k(in x: f32[4, 6] @strided) {{ {body} }}", status=1).stderr
    )
