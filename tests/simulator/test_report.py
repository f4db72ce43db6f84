"""tilec report: its counts against arithmetic, its times against published ones, and its timeline."""

import json

import pytest
from harness import SAMPLES, tilec

MATMUL = """
dim S;
param BM = 128, BK = 128, BN = 128, T = bf16, SUM = f32;
@grid(parallel i: S / BM, parallel j: S / BN, k: S / BK)
kernel matmul(in x: T[S, S] @block([BM, BK], [i, k]), in y: T[S, S] @block([BK, BN], [k, j]),
              out o: T[S, S] @block([BM, BN], [i, j]), scratch acc: SUM[BM, BN]) {
    if k == 0 { acc = 0; }
    acc += dot(x, y);
    if k == num_programs(2) - 1 { o = T(acc); }
}
"""
LARGE_BLOCKS = ["-DBM=512", "-DBK=1024", "-DBN=1024"]
MIB = 1 << 20


def report(source, *words):
    is_text = isinstance(source, str)
    return json.loads(tilec("report", "--json", "-" if is_text else source, *words, input=source if is_text else None).stdout)


@pytest.mark.parametrize(
    ("size", "blocks", "milliseconds"),
    [(1024, [], 0.298), (4096, [], 11.77), (1024, LARGE_BLOCKS, 0.127), (4096, LARGE_BLOCKS, 0.889)],
)
def test_published_timings(size, blocks, milliseconds):
    seconds = report(MATMUL, "--chip=v5e", f"S={size}", *blocks)["seconds"]
    assert seconds * 1000 + 0.1 == pytest.approx(milliseconds, rel=0.1)


ATTENTION = """
param H = 32, S = 4096, BQ = 2048, BK = 2048, BC = 1024;
@grid(parallel h: H, parallel i: S / BQ, j: S / BK)
kernel causal(in q: bf16[H, S, 128] @block([None, BQ, 128], [h, i, 0]),
              in k: bf16[H, S, 128] @block([None, BK, 128], [h, minimum(i, j), 0]),
              in v: bf16[H, S, 128] @block([None, BK, 128], [h, minimum(i, j), 0]),
              out o: bf16[H, S, 128] @block([None, BQ, 128], [h, i, 0]),
              scratch most: f32[BQ, 1], scratch weight: f32[BQ, 1], scratch acc: f32[BQ, 128]) {
    if j == 0 { most = -inf; weight = 0; acc = 0; }
    if j <= i {
        for at in 0..BK step BC {
            let is_past = j * BK + at + iota([BQ, BC], 1) <= i * BQ + iota([BQ, BC], 0);
            let scores = where(is_past, dot(q, transpose(k[ds(at, BC)])), -inf);
            let next = maximum(most, max(scores, 1, keepdims = true));
            let shares = exp(scores - next);
            let shrink = exp(most - next);
            weight = weight * shrink + sum(shares, 1, keepdims = true);
            acc = acc * shrink + dot(bf16(shares), v[ds(at, BC)]);
            most = next;
        }
    }
    if j == S / BK - 1 { o = bf16(acc / weight); }
}
"""


@pytest.mark.parametrize(("flags", "milliseconds"), [(["-DH=256"], 6.352), (["-DBQ=128", "-DBK=128", "-DBC=128"], 13.594)])
def test_published_timings_of_attention(flags, milliseconds):
    assert report(ATTENTION, "--chip=v6e", *flags)["seconds"] * 1000 == pytest.approx(milliseconds, rel=0.15)


def test_only_what_outlives_an_elementwise_chain_takes_vmem():
    source = "kernel k(in x: f32[512, 512], out o: f32[512, 512]) { let y = tanh(x * 2); o = sigmoid(y) * y + %s; }"
    assert report(source % "exp(x)")["vmem_bytes"] == 2 * MIB
    assert report(source % "max(y)")["vmem_bytes"] >= 3 * MIB


def test_a_gather_is_priced_as_the_loop_that_would_run():
    source = "param N = 8; kernel k(in t: f32[64, 128], in at: i32[N], out o: f32[N, 128]) { o = t[at]; }"
    assert report(source, "-DN=1024")["busy_seconds"]["scalar"] > 20 * report(source)["busy_seconds"]["scalar"]


def test_counts():
    got = report(MATMUL, "--chip=v5e", "S=4096", *LARGE_BLOCKS)
    assert (got["steps"], got["flops"], got["bound"]) == (8 * 4 * 4, 2 * 4096**3, "mxu")
    assert (got["hbm_read_bytes"], got["hbm_written_bytes"], got["hbm_bytes"]) == (384 * MIB, 32 * MIB, 416 * MIB)
    assert {b["name"]: b["bytes"] // MIB for b in got["buffers"]} == {"x": 2, "y": 4, "o": 2, "acc": 2}
    assert got["vmem_bytes"] == 10 * MIB
    assert got["lines"][0]["line"] == 8


@pytest.mark.parametrize(
    ("flags", "rate"),
    [
        (["--chip=v4"], 275e12),
        (["--chip=v5p"], 459e12),
        (["--chip=v6e"], 920e12),
        (["--chip=7x"], 1155e12),
        (["--chip=v5e", "-DT=i8", "-DSUM=i32"], 394e12),
    ],
)
def test_the_mxu_runs_at_the_chips_rate(flags, rate):
    got = report(MATMUL, "S=4096", *LARGE_BLOCKS, *flags)
    assert got["busy_seconds"]["mxu"] == pytest.approx(2 * 4096**3 / rate, rel=1e-4)
    assert got["seconds"] > got["busy_seconds"]["mxu"]


def test_buffers_take_room_and_hide_copies():
    source = """param N = 2; @grid(i: 8) kernel k(in x: f32[8192, 128] @block([1024, 128], [i, 0], buffers = N),
                                              inout o: f32[1024, 128]) { o += exp(x); }"""
    one, two = (report(source, f"-DN={n}") for n in (1, 2))
    assert two["vmem_bytes"] - one["vmem_bytes"] == MIB // 2
    assert one["seconds"] > 1.1 * two["seconds"]


def test_full_precision_takes_six_passes():
    usual = report(MATMUL, "S=512", "-DT=f32")["busy_seconds"]["mxu"]
    exact = report(MATMUL.replace("@grid", "@tpu(precision = f32) @grid"), "S=512", "-DT=f32")["busy_seconds"]["mxu"]
    assert exact == pytest.approx(6 * usual, rel=1e-4)


def test_what_bounds_it():
    assert report(MATMUL, "S=1024")["bound"] == "step-overhead"
    copy = """@grid(parallel i: 64) kernel k(in x: f32[32768, 1024] @block([512, 1024], [i, 0]),
                                             out o: f32[32768, 1024] @block([512, 1024], [i, 0])) { o = x + 1; }"""
    got = report(copy)
    assert got["bound"] == "hbm"
    assert got["seconds"] == pytest.approx(256 * MIB / 2460e9, rel=0.1)


def test_a_block_that_stays_is_not_fetched_again():
    source = """@grid(i: 3, j: 4) kernel k(in x: f32[24, 128] @block([8, 128], [i, 0]), in w: f32[8, 128],
                                           out o: f32[24, 128] @block([8, 128], [i, 0])) { o = x * w; }"""
    got = report(source)
    assert (got["hbm_read_bytes"], got["hbm_written_bytes"]) == (4 * 4096, 3 * 4096)


@pytest.mark.parametrize(("output", "cores"), [("f32[32, 128] @block([8, 128], [i, 0])", 2), ("f32[32, 128]", 1)])
def test_an_output_without_blocks_keeps_to_one_core(output, cores):
    assert report(f"@grid(parallel i: 4) kernel k(out o: {output}) {{ o[i] = 1; }}")["cores"] == cores


def test_padding_and_relayouts():
    got = report("kernel k(in x: f32[11, 11, 128], out o: f32[121, 128]) { o = reshape(x, [121, 128]); }")
    assert got["padding_bytes"] == (11 * 5 + 7) * 512
    assert (got["relayouts"], got["relayout_bytes"]) == (1, 121 * 512)


def test_given_scalars_steer_the_grid():
    sizes = ["PAGES=9", "MOST_PAGES=3", "table=[[0,1,2],[3,3,3]]"]
    got = report(SAMPLES / "paged_attention.tile", "lengths=[300,129]", *sizes)
    assert (got["steps"], got["guesses"]) == (3 + 2, 0)
    assert got["hbm_read_bytes"] == (3 + 1) * 2 * 128 * 512 + 2 * 4096 + 2 * 4 + 6 * 4


def test_tile_data_that_steers_is_used_if_given():
    source = """kernel halve(inout x: f32[8, 128], out top: f32) { x /= 2; top = max(x); }
                program f(inout x: f32[8, 128]) { scratch top: f32; top = inf; while top > 1 { halve(x, top); } }"""
    assert report(source, "x=iota")["steps"] == 10
    assert "depends on arrays that were not given" in tilec("report", "-", input=source).stderr


def test_a_fault_is_reported_and_leaves_no_trace(tmp_path):
    words = ["lengths=[300]", "PAGES=2", "table=[[0,1,2]]", "--trace", tmp_path / "trace.json"]
    assert "[bounds]" in tilec("report", SAMPLES / "paged_attention.tile", *words, status=3).stderr
    assert not list(tmp_path.iterdir())


def test_the_table():
    table = tilec("report", "-", "--chip=v5e", "S=4096", *LARGE_BLOCKS, input=MATMUL).stdout
    assert "bound by mxu" in table.splitlines()[0]
    for text in ("2 x bf16[512, 1024]", "384 MiB read", "10 MiB of 16 MiB", "<stdin>:8  acc += dot(x, y);"):
        assert text in table


def test_a_double_buffer_overlaps_in_the_trace(tmp_path):
    got = report(SAMPLES / "double_buffer.tile", "N=16", "--trace", tmp_path / "trace.json")
    busy = got["busy_seconds"]
    assert got["seconds"] < 0.85 * (busy["dma"] + busy["vector"] + busy["step-overhead"])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    spans = [(e["name"], e["ts"], e["ts"] + e["dur"]) for e in events if e["ph"] == "X"]
    copies = [span for span in spans if span[0].startswith("copy to")]
    arithmetic = [span for span in spans if span[0] == "erf"]
    assert (len(copies), len(arithmetic)) == (32, 16)
    assert all(any(start < until and since < end for _, since, until in copies) for _, start, end in arithmetic[1:-1])
    assert max(end for *_, end in spans) == pytest.approx(got["seconds"] * 1e6, rel=1e-3)


SEND = """
param HOPS = 1;
@devices(x: 8)
kernel send(in a: f32[4096, 4096] @hbm, out o: f32[4096, 4096] @hbm, scratch s: dma_sem[2]) {
    copy_start(a, o, s[0], sent = s[1], device = (x + HOPS) % 8);
    copy_wait(a, a, s[1]);
    copy_wait(o, o, s[0]);
}
"""


@pytest.mark.parametrize(("chip", "rate", "shift", "hops"), [("v5e", 45e9, 1, 1), ("v5p", 90e9, 6, 2)])
def test_copies_share_the_links_of_a_ring(chip, rate, shift, hops, tmp_path):
    estimate = report(SEND, f"--chip={chip}", f"-DHOPS={shift}", "--trace", tmp_path / "trace.json")
    assert (estimate["devices"], estimate["bound"], estimate["link_bytes"]) == (8, "link", 8 * hops * 64 * MIB)
    assert estimate["seconds"] == pytest.approx(hops * 64 * MIB / rate, rel=0.01)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event["args"].get("name") == f"link x{'+' if shift < 4 else '-'}" for event in events) == 8
