"""What each lowering pass leaves is IR like any other: it verifies, round-trips and compiles to right code."""

import numpy as np
import pytest
from harness import run, tilec

# Every pass changes it. Its index map needs a buffer, its program a tile, and its copy overlaps its source.
SOURCE = """
const places: i32[2, 3] = [[0, 1, 0], [0, 0, 0]];

@grid(i: 2)
kernel rows(
    in  x: f32[64, 1024] @block([32, 1024], [max(sum(places, 1) * (1 - i)), 0]),
    out o: f32[64, 1024] @block([32, 1024], [i, 0]),
) {
    var t = roll(x, 5, 1);
    for n in 0..2 + i { t = tanh(t); }
    for n in 0..2 { t += 1; }
    let e = exp(t - max(t, 1, keepdims = true));
    o = e / sum(e, 1, keepdims = true);
}

kernel shift(inout y: f32[8], scratch done: dma_sem) {
    copy_start(y[:7], y[1:], done);
    copy_wait(y[:7], y[1:], done);
}

program both(in x: f32[64, 1024], out o: f32[64, 1024], out y: f32[8]) {
    rows(x, o);
    copy(x[0, :8], y);
    shift(y);
}
"""
LOWERING = "expand-ops merge-updates bufferize-carries drop-unused fuse-concats fuse-rows bufferize sink-scratch fuse-stores"


def dump_after(name):
    text = tilec("check", "-", "--verify-each", f"--dump-after={name}", input=SOURCE).stderr
    return text[text.index("tir 1") : text.rindex("}") + 2]


@pytest.mark.parametrize("name", LOWERING.split())
def test_a_dump_compiles_again(name, tmp_path):
    dump = dump_after(name)
    assert tilec("opt", "-", input=dump).stdout == dump
    (tmp_path / "k.tir").write_text(dump)
    x = np.random.default_rng(0).standard_normal((64, 1024), np.float32)
    t = np.tanh(np.tanh(np.roll(np.concatenate([x[32:], x[:32]]), 5, 1)))
    e = np.exp(np.concatenate([t[:32], np.tanh(t[32:])]))
    for level in ("-O0", "-O2"):
        got = run(tmp_path / "k.tir", level, x=x)
        np.testing.assert_allclose(got["o"], e / e.sum(1, keepdims=True), rtol=1e-5)
        np.testing.assert_array_equal(got["y"], x[0, [0, *range(7)]])


def test_decisions_show_in_the_ir():
    dump = dump_after("fuse-stores")
    assert all(mark in dump for mark in (" strip 2 {", "fused = true", "done = true"))


def test_a_store_is_not_put_off_past_a_read(tmp_path):
    (tmp_path / "k.tir").write_text("""tir 1 lowered
entry kernel k(in %x: &f32[4], out %o: &f32[4], out %p: &f32[4], out %s: &f32) {
    grid [] (in %x: &f32[4] = %x, out %o: &f32[4] = %o, out %p: &f32[4] = %p, out %s: &f32 = %s) {
        %0: f32[4] = load %x
        store %o, %0, fused = true
        %1: f32[4] = load %o
        store %p, %1
        %2: f32 = reduce %1, by = add, axes = [0]
        store %s, %2
    }
}""")
    got = run(tmp_path / "k.tir", "-O0", x="[1, 2, 3, 4]")
    assert got["p"].tolist() == [1, 2, 3, 4] and got["s"] == 10


def test_a_tpu_refuses_lowered_ir():
    refused = tilec("check", "-", "--target=tpu-sim", input=dump_after("bufferize"), status=1)
    assert "lowered for another target" in refused.stderr
