"""What keeps memory busy: stores past the caches, prefetches that load indices, and operands read in place."""

import numpy as np
from harness import run

RNG = np.random.default_rng(0)


def test_transposes_in_patches():
    """Each result has over 8 MiB. The blocks leave part of a patch, and of a square, along both axes."""
    source = """dim B, M, N;
        @grid(parallel b: B, parallel i: cdiv(M, 164), parallel j: cdiv(N, 70))
        kernel k(in x: u16[B, M, N] @block([1, 164, 70], [b, i, j]),
                 out narrow: u16[B, N, M] @block([1, 70, 164], [b, j, i]),
                 out wide: i32[B, N, M] @block([1, 70, 164], [b, j, i])) {
            narrow = transpose(x, [0, 2, 1]);
            wide = i32(transpose(x, [0, 2, 1])) - 7;
        }"""
    x = RNG.integers(0, 1 << 16, (2, 1400, 1501), np.uint16)
    got = run(source, x=x)
    assert np.array_equal(got["narrow"], x.swapaxes(1, 2))
    assert np.array_equal(got["wide"], x.swapaxes(1, 2).astype(np.int32) - 7)


def test_prefetching_a_gather_loads_no_index_from_past_the_tile():
    """An index from past `picks` would be huge, and `ids` would be read there."""
    source = """dim N;
        kernel k(in table: f32[N, 100], in ids: i32[N], in picks: i32[40], out o: f32[20, 100]) {
            o = table[ids[picks[:20]]] * 2;
        }"""
    table, ids = RNG.standard_normal((50, 100), np.float32), RNG.permutation(50)
    picks = np.concatenate([RNG.integers(0, 50, 20), np.full(20, 2**31 - 1)])
    got = run(source, table=table, ids=np.int32(ids), picks=np.int32(picks))
    assert np.array_equal(got["o"], table[ids[picks[:20]]] * 2)


def test_a_product_reads_the_rows_of_a_window_in_place():
    """Strips of rows run from one line of the window into the next."""
    source = """kernel k(in x: f32[2, 9, 10, 40], in w: f32[40, 24], out o: f32[2, 35, 24]) {
        o = dot(reshape(x[:, 1:6, 2:9], [2, 35, 40]), w);
    }"""
    x, w = (RNG.integers(-9, 10, shape).astype(np.float32) for shape in ((2, 9, 10, 40), (40, 24)))
    assert np.array_equal(run(source, x=x, w=w)["o"], x[:, 1:6, 2:9].reshape(2, 35, 40) @ w)
