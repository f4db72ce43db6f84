"""Hopper's version of a kernel: that it is right, that it is the one that runs, and what NVIDIA's assembler says."""

import re
import sys

import numpy as np
import pytest
from assembler import assemble
from harness import INSTRUMENTED, ON_EMULATOR, ROOT, TILEC, run, tilec
from test_products import matmul

sys.path.insert(0, str(ROOT / "tests" / "differential"))
import differential
import ways
from products import Products

KERNELS = ROOT / "bench/gpu/kernels.tile"
SMALL_BLOCKS = ["-DBM=64", "-DBN=64", "-DBK=32"]
needs_emulator = pytest.mark.skipif(not ON_EMULATOR, reason="only the emulator says what it launches")


@pytest.fixture(autouse=True)
def hopper(monkeypatch):
    monkeypatch.setenv("TILE_EMULATOR_GPU", "sm_90")
    monkeypatch.setenv("TILE_EMULATOR_TRACE", "1")


def launch_of(source, *words, **options):
    """The blocks, their threads, and the blocks of a cluster."""
    said = tilec("run", "-", "--target=cuda", *words, input=source, **options).stderr
    return tuple(map(int, re.search(r"(\d+) blocks of (\d+) threads, in clusters of (\d+)", said).groups()))


@pytest.mark.parametrize("seed", range(3 if INSTRUMENTED else 24))
def test_random_product_agrees_with_numpy(seed, tmp_path):
    assert differential.check(TILEC, tmp_path, seed, ways.on_hopper, Products)[0] is None


@needs_emulator
@pytest.mark.parametrize(
    ("words", "launch"),
    [
        ("M=256 N=384 K=32", (16, 256, 2)),  # two persistent blocks on each of eight multiprocessors
        ("M=192 N=64 K=32", (3, 256, 1)),  # an odd number of rows of steps cannot be paired
        ("M=128 N=64 K=32 --cluster=1 --warps=8", (2, 384, 1)),
        ("M=128 N=64 K=33", (2, 128, 1)),  # TMA cannot address these rows, so there is no producer
        ("M=128 N=64 K=0", (2, 128, 1)),  # nor an empty array
        ("M=128 N=64 K=32 --gpu=sm_90", (2, 128, 1)),
    ],
)
def test_which_version_runs(words, launch):
    assert launch_of(matmul(""), *SMALL_BLOCKS, "x=ones", "y=ones", *words.split()) == launch


@needs_emulator
def test_other_gpus_run_the_first_version(monkeypatch):
    monkeypatch.setenv("TILE_EMULATOR_GPU", "sm_89")
    words = [*SMALL_BLOCKS, "x=ones", "y=ones", "M=128", "N=64", "K=32"]
    assert launch_of(matmul(""), *words) == (2, 128, 1)
    said = tilec("run", "-", "--target=cuda", "--gpu=sm_90a", *words, input=matmul(""), status=3).stderr
    assert "add sm_89 to --gpu" in said


def test_steps_in_groups_cover_the_grid():
    """There are 18 rows of steps, so the last group is partial, and each block takes several rounds."""
    rng = np.random.default_rng(0)
    x, y = rng.integers(-8, 8, (18 * 64 - 8, 32)), rng.integers(-8, 8, (32, 48))
    for gpu in ("sm_90a", "sm_80"):
        flags = ["--target=cuda", f"--gpu={gpu}", "-DBM=64", "-DBN=16"]
        np.testing.assert_array_equal(run(matmul(""), *flags, x=np.float32(x), y=np.float32(y))["o"], x @ y)


@pytest.mark.skipif(INSTRUMENTED, reason="the emulator is slow under the sanitizers")
def test_warpgroups_take_turns_in_attention():
    words = ["--target=cuda", "--entry=attention", "--one-entry", "-DD=32", "-DBKV=64", "--warps=8"]
    assert "bar.arrive" in tilec(KERNELS, *words, "--gpu=sm_90a", "--emit=ptx").stdout
    q, k, v = np.random.default_rng(0).integers(-4, 5, (3, 5, 256, 32)).astype(np.float32) / 4
    scores = np.where(np.tri(256, dtype=bool), q @ k.swapaxes(1, 2) / np.sqrt(32), -np.inf)
    weights = np.exp(scores - scores.max(2, keepdims=True))
    got = run(KERNELS, *words, q=q, k=k, v=v)["o"]
    np.testing.assert_allclose(got, weights @ v / weights.sum(2, keepdims=True), atol=1e-2)


@pytest.mark.parametrize("loop", ["for", "@unroll for"])
def test_a_convolution_moves_its_windows_by_tma(loop):
    source = f"""
    @grid(parallel i: 2, parallel j: 2)
    kernel k(in x: bf16[15, 12, 16] @block([elem(10), elem(10), 16], [i * 8 - 1, j * 8 - 1, 0]), in w: bf16[3, 3, 16, 16],
             out o: f32[15, 12, 16] @block([8, 8, 16], [i, j, 0])) {{
        var acc = zeros([64, 16]);
        {loop} r in 0..3 {{ {loop} c in 0..3 {{ acc += dot(reshape(x[ds(r, 8), ds(c, 8)], [64, 16]), w[r, c]); }} }}
        o = reshape(acc, [8, 8, 16]);
    }}"""
    version = tilec("-", "--gpu=sm_90a", "--emit=ptx", input=source).stdout.split(".entry")[1]
    assert "wgmma" in version and not re.search(r"(ld|st)\.global", version)
    x, w = (
        np.random.default_rng(0).integers(-4, 5, s).astype(np.float32) for s in ((15, 12, 16), (3, 3, 16, 16))
    )
    padded = np.pad(x, [(1, 1), (1, 1), (0, 0)])
    want = sum(padded[r : r + 15, c : c + 12] @ w[r, c] for r in range(3) for c in range(3))
    np.testing.assert_array_equal(run(source, "--target=cuda", x=x, w=w)["o"], want)


def test_sums_of_8_bit_floats_are_accumulated_outside_the_tensor_cores():
    flags = ["--gpu=sm_90a", "--emit=ptx", "-DT=f8e4m3", "-DBM=64", "-DBN=64", "-DBK=64"]
    ptx = tilec("-", *flags, input=matmul("y")).stdout
    assert re.findall(r"wgmma.mma_async\S*e4m3.e4m3 .*, (\d), 1, 1;", ptx) == ["0", "1"]


@pytest.mark.parametrize("warps", [4, 8])
def test_a_fault_stops_the_producer_and_names_the_first_step(warps):
    """The producer is then waiting for a slot that will never be free, and a warpgroup may have the turn."""
    source = """
    @grid(parallel i: 20)
    kernel k(in q: bf16[128, 16], in k: bf16[64, 16], in at: i32[20, 9], out o: f32[20, 128, 16] @block([None, 128, 16], [i, 0, 0])) {
        var acc = zeros([128, 16]);
        for n in 0..9 { acc = acc / 2 + dot(bf16(dot(q, transpose(k[ds(at[i, n], 16)]))), k[ds(n, 16)]); }
        o = acc;
    }"""
    at = np.zeros((20, 9), int)
    at[11, 2], at[13, 0], at[19, 8] = 49, -1, 1 << 30
    words = ["run", "-", "q=ones", "k=ones", f"at={at.tolist()}"]
    said = tilec(*words, "--target=cuda", f"--warps={warps}", "--stages=2", input=source, status=3).stderr
    assert "from 49" in said and said.endswith(tilec(*words, input=source, status=3).stderr)
    assert not ON_EMULATOR or f"of {32 * warps + 128} threads" in said


@pytest.mark.skipif(INSTRUMENTED, reason="the plain build's PTX is the same")
@pytest.mark.parametrize(
    "words",
    [
        "matmul",
        "matmul -DBN=256",
        "matmul_i8 -DBK=128",
        "dense_gelu",
        "attention",
        "matmul --warps=16",
        "matmul -DBM=64 -DBN=256 -DBK=32",
    ],
)
def test_ptxas_keeps_the_products_asynchronous_and_in_registers(words, tmp_path):
    entry, *flags = words.split()
    tilec(KERNELS, f"--entry={entry}", "--one-entry", "--gpu=sm_90a", *flags, "-o", tmp_path / "k.ptx")
    ptx = (tmp_path / "k.ptx").read_text()
    said = assemble(tmp_path / "k.ptx", "-arch=sm_90a", f"--entry=tile_{entry}_0")
    assert "0 bytes stack frame, 0 bytes spill stores" in said
    # The consumers would wait for ever if they asked for more registers than the block was given.
    threads, given = (
        int(re.search(r"maxntid (\d+)", ptx)[1]),
        int(re.search(r"Used (\d+) registers", said)[1]),
    )
    asked = {how: int(count) for how, count in re.findall(r"setmaxnreg\.(\w+)\S* (\d+)", ptx)}
    assert 128 * asked["dec"] + (threads - 128) * asked["inc"] <= threads * given
