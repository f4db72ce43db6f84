"""Rows for compare.py --suite, against the specialists: ggml, oneDNN (through PyTorch) and OpenCV."""

import ml_dtypes
import numpy as np

SOURCE = "inference.tile"
CONTENDERS = ["tilec", "numpy", "torch", "jax", "ggml", "opencv"]
DEPTH = 4096


def nibbles(b):
    return np.concatenate([b & 15, b >> 4], -1).astype(np.float32)


def half(b):
    return b[..., :2].copy().view(np.float16).astype(np.float32)


def unpack_q4_k(w):
    a, b, c = w[..., 4:8], w[..., 8:12], w[..., 12:16]
    steps = np.concatenate([a & 63, c & 15 | a >> 6 << 4], -1)
    minima = np.concatenate([b & 63, c >> 4 | b >> 6 << 4], -1)
    v = nibbles(w[..., 16:].reshape(*w.shape[:2], 4, 32)).reshape(*w.shape[:2], 8, 32)
    return (half(w) * steps)[..., None] * v - (half(w[..., 2:]) * minima)[..., None]


def quantised(kind, group, size, scales, unpack, rows=2048):
    def make(rng):
        w = rng.integers(0, 256, (rows, DEPTH // group, size), np.uint8)
        w[..., : 2 * scales] = rng.random((rows, DEPTH // group, scales)).astype(np.float16).view(np.uint8)
        w[w == 128] = 127  # no quantiser makes -128
        x = rng.integers(-7, 8, (DEPTH // group, group)).astype(np.float32)
        x[:, 0] = 127  # so that every contender quantises x exactly
        return [w, x]

    return dict(
        make=make,
        numpy=lambda w, x: unpack(w).reshape(len(w), -1) @ x.ravel(),
        ggml=lambda g, w, x: g.product(kind, w, x),
    )


def rotate(xp, x, turn):
    even, odd, cos, sin = x[..., 0::2], x[..., 1::2], turn[:, :1], turn[:, 1:]
    return xp.stack([even * cos - odd * sin, even * sin + odd * cos], -1).reshape(x.shape)


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def any_width(rows, width):
    return dict(
        source="widths.tile",
        entry="softmax_any",
        inputs=[(rows, width)],
        numpy=softmax,
        torch=lambda t, x: t.softmax(x, 1),
        jax=lambda j, x: j.nn.softmax(x, 1),
    )


def box_sum(x):
    p = np.pad(x, 1, "edge").astype(np.uint16)
    return sum(p[a : a + x.shape[0], b : b + x.shape[1]] for a in range(3) for b in range(3))


def pixels(*shapes):
    return lambda rng: [rng.integers(0, 256, shape, np.uint8) for shape in shapes]


ROWS = {
    "q8_0_gemv": quantised("q8_0", 32, 34, 1, lambda w: w[..., 2:].view(np.int8) * half(w)),
    "q4_0_gemv": quantised("q4_0", 32, 18, 1, lambda w: (nibbles(w[..., 2:]) - 8) * half(w)),
    "q4_k_gemv": quantised("q4_k", 256, 144, 2, unpack_q4_k),
    "matmul_bf16": dict(
        make=lambda rng: [rng.standard_normal((1024, 1024)).astype(ml_dtypes.bfloat16) for _ in range(2)],
        numpy=lambda x, y: (x.astype(np.float32) @ y.astype(np.float32)).astype(x.dtype),
        torch=lambda t, x, y: x @ y,
        jax=lambda j, x, y: x @ y,
    ),
    "top_40": dict(
        inputs=[(128256,)],
        numpy=lambda x: np.argsort(-x)[:40].astype(np.int32),
        torch=lambda t, x: t.topk(x, 40)[1],
        jax=lambda j, x: j.lax.top_k(x, 40)[1],
    ),
    "rotate_pairs": dict(
        inputs=[(512, 32, 128), (512, 2, 64)],
        numpy=lambda x, turn: rotate(np, x, turn),
        torch=lambda t, x, turn: rotate(t, x, turn),
        jax=lambda j, x, turn: rotate(j.numpy, x, turn),
    ),
    "swap_channels": dict(
        make=pixels((1080 * 1920, 3)),
        numpy=lambda x: x[:, ::-1].copy(),
        opencv=lambda cv, x: cv.cvtColor(x.reshape(1080, 1920, 3), cv.COLOR_RGB2BGR).reshape(x.shape),
    ),
    "small_table": dict(
        make=pixels(1 << 22, 16),
        numpy=lambda x, table: table[x & 15],
        opencv=lambda cv, x, table: cv.LUT(x.reshape(2048, 2048), np.tile(table, 16)).ravel(),
    ),
    "softmax_77": any_width(32768, 77),
    "softmax_50257": any_width(64, 50257),
    "box_sum": dict(
        source="widths.tile",
        make=pixels((1080, 1920)),
        numpy=box_sum,
        opencv=lambda cv, x: cv.boxFilter(
            x, cv.CV_16U, (3, 3), normalize=False, borderType=cv.BORDER_REPLICATE
        ),
    ),
    "squares": dict(
        source="widths.tile",
        inputs=[(1 << 22,)],
        numpy=lambda x: (x @ x)[None],
        torch=lambda t, x: (x @ x)[None],
        jax=lambda j, x: (x @ x)[None],
    ),
}
