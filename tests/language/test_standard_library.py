"""The parts of std that models use, against the formats' definitions, one element at a time."""

import ml_dtypes
import numpy as np
import pytest
from harness import run

pytestmark = pytest.mark.parametrize("target", ["--target=cpu", "--target=tpu-sim"])
E2M1 = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float64)


def half(block, at):
    return float(np.uint8(block[at : at + 2]).view(np.float16)[0])


def signed(byte):
    return (byte ^ 128) - 128


def q4_k(block, i):
    group, packed = i // 32, block[4:16]
    if group < 4:
        scale, least = packed[group] & 63, packed[group + 4] & 63
    else:
        scale = packed[group + 4] & 15 | packed[group - 4] >> 6 << 4
        least = packed[group + 4] >> 4 | packed[group] >> 6 << 4
    code = block[16 + i // 64 * 32 + i % 32] >> group % 2 * 4 & 15
    return half(block, 0) * scale * code - half(block, 2) * least


def q6_k(block, i):
    low = block[i // 128 * 64 + i % 64] >> i // 64 % 2 * 4 & 15
    top = block[128 + i // 128 * 32 + i % 32] >> i // 32 % 4 * 2 & 3
    return half(block, 208) * signed(block[192 + i // 16]) * ((low | top << 4) - 32)


# Bytes, values, where the f16 scales are, and the value at a position.
FORMATS = {
    "q8_0": (34, 32, [0], lambda block, i: half(block, 0) * signed(block[2 + i])),
    "q4_0": (18, 32, [0], lambda block, i: half(block, 0) * ((block[2 + i % 16] >> i // 16 * 4 & 15) - 8)),
    "q4_k": (144, 256, [0, 2], q4_k),
    "q6_k": (210, 256, [208], q6_k),
    "gguf_mxfp4": (
        17,
        32,
        [],
        lambda block, i: 2.0 ** (block[0] - 127) * E2M1[block[1 + i % 16] >> i // 16 * 4 & 15],
    ),
}


def test_gguf_blocks(target):
    rng, inputs, operands, body = np.random.default_rng(0), {}, [], ""
    for name, (size, count, scales, _) in FORMATS.items():
        blocks = inputs[name] = rng.integers(0, 256, (2, 3, size), np.uint8)
        blocks[..., 0] = np.minimum(blocks[..., 0], 250)
        for at in scales:
            blocks[..., at : at + 2] = rng.normal(size=(2, 3, 1)).astype(np.float16).view(np.uint8)
        operands.append(f"in {name}: u8[2, 3, {size}], out {name}_: f32[2, 3, {count}]")
        body += f"{name}_[0] = dequantize_{name}({name}[0]);"
        body += f"for i in 0..3 {{ {name}_[1, i] = dequantize_{name}({name}[1, i]); }}"
    got = run(f'import "std/gguf.tile"; kernel k({", ".join(operands)}) {{ {body} }}', target, **inputs)
    for name, (size, count, _, value) in FORMATS.items():
        want = [[value(block, i) for i in range(count)] for block in inputs[name].reshape(-1, size).tolist()]
        np.testing.assert_allclose(
            got[f"{name}_"].reshape(-1, count), want, rtol=1e-6, atol=1e-5 * (name == "q4_k")
        )


def test_mxfp4_round_trip(target):
    x = (np.random.default_rng(1).normal(size=(5, 32)) * [[1], [1e30], [1e-30], [0], [1e-38]]).astype(
        np.float32
    )
    source = """import "std/mxfp4.tile";
        kernel k(in x: f32[5, 32], out o: f32[5, 32], out scales: u8[5]) {
            let elements, bytes = quantize_mxfp4(x);
            scales = bytes;
            o = dequantize_mxfp4(elements, bytes);
        }"""
    got = run(source, target, x=x)
    exponents = np.maximum(np.floor(np.log2(np.abs(x).max(1).astype(np.float64) + 1e-300)) - 2, -127)
    np.testing.assert_array_equal(got["scales"], exponents + 127)
    scales = 2.0 ** exponents[:, None]
    np.testing.assert_array_equal(
        got["o"], (x / scales).astype(ml_dtypes.float4_e2m1fn).astype(float) * scales
    )


def test_rotary_turns_complex_numbers(target):
    x, at = np.random.default_rng(2).normal(size=(3, 5, 16)).astype(np.float32), np.int32([0, 1, 2, 30, 400])
    source = """import "std/rotary.tile";
        kernel k(in x: f32[3, 5, 16], in at: i32[5], out o: f32[2, 3, 5, 16], out one: bf16[16]) {
            o = [rotary(x, at), rotary(x, at, 500, interleaved = true)];
            one = rotary(bf16(x[0, 2]), 2);
        }"""
    got = run(source, target, x=x, at=at)
    halves = (x[..., :8] + 1j * x[..., 8:]) * np.exp(1j * at[:, None] * 10000.0 ** (-np.arange(8) / 8))
    pairs = x.view(np.complex64) * np.exp(1j * at[:, None] * 500.0 ** (-np.arange(8) / 8))
    np.testing.assert_allclose(got["o"][0], np.concatenate([halves.real, halves.imag], -1), atol=1e-4)
    np.testing.assert_allclose(got["o"][1], pairs.view(np.float64), atol=1e-4)
    np.testing.assert_allclose(got["one"], got["o"][0, 0, 2], atol=3e-2)


def test_sampling_draws_in_proportion(target):
    chances = np.array([0.05, 0.4, 0, 0.1, 0.3, 0.15])
    with np.errstate(divide="ignore"):
        logits = np.log(chances).astype(np.float32)
    source = """import "std/sampling.tile";
        kernel k(in logits: f32[6], in u: f32[1000], out o: i32[7, 1000], out one: i32) {
            let rows = broadcast(logits, [1000, 6]);
            o = [sample(rows, u), sample(rows, u, 0.5), sample(rows, u, 0), sample_top_k(rows, 3, u),
                 sample_top_k(rows, 4, u, p = 0.7), sample_top_p(rows, 0.75, u), sample_top_p(rows, 0, u)];
            one = sample_top_p(logits, 0.5, 0.9);
        }"""
    got = run(source, target, logits=logits, u=np.arange(1000, dtype=np.float32) / 1000)
    wanted = [chances, chances**2, *(chances * (chances >= least) for least in (0.4, 0.15, 0.3, 0.15, 0.4))]
    for drawn, weights in zip(got["o"], wanted, strict=True):
        shares = np.bincount(drawn, minlength=6) / 1000
        np.testing.assert_allclose(shares, weights / weights.sum(), atol=2e-3)
        assert not shares[weights == 0].any()
    assert got["one"] == 4


def test_tiles_of_seeds_and_streams_give_what_each_gives_alone(target):
    source = """import "std/random.tile";
        kernel k(out together: u32[3, 4], out alone: u32[3, 4]) {
            together = random_bits(arange(3)[:, None], 7, arange(4));
            for i in 0..3 { for j in 0..4 { alone[i, j] = random_bits(i, 7, j); } }
        }"""
    got = run(source, target)
    np.testing.assert_array_equal(got["together"], got["alone"])
    assert len(np.unique(got["alone"])) == 12
