"""The rows for idioms.tile, in the form of suite.py's."""

import numpy as np

SOURCE = "idioms.tile"


def row(entry, inputs, numpy, torch=None, jax=None, **defines):
    """A peer that is left out runs NumPy's expression on its own arrays."""
    made = {"make": inputs} if callable(inputs) else {"inputs": inputs}
    same = lambda _, *arrays: numpy(*arrays)  # noqa: E731
    return dict(entry=entry, defines=defines, numpy=numpy, torch=torch or same, jax=jax or same, **made)


def softmax(width, rows):
    def numpy(x):
        e = np.exp(x - x.max(1, keepdims=True))
        return e / e.sum(1, keepdims=True)

    return row(
        "row_softmax",
        [(rows, width)],
        numpy,
        lambda t, x: t.softmax(x, 1),
        lambda j, x: j.nn.softmax(x, 1),
        WIDTH=width,
    )


def convolve(x, w):
    padded, (_, height, width, _) = np.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)]), x.shape
    return sum(
        np.tensordot(padded[:, y : y + height, z : z + width], w[y, z], 1) for y in range(3) for z in range(3)
    )


def blur(xp, x, w):
    padded = xp.pad(x, 2)
    return sum(padded[y : y + x.shape[0], z : z + x.shape[1]] * w[y, z] for y in range(5) for z in range(5))


def rotate(xp, x, turns):
    even, odd = x[:, ::2], x[:, 1::2]
    return xp.stack([even * turns[0] - odd * turns[1], even * turns[1] + odd * turns[0]], -1).reshape(x.shape)


def lookup_inputs(rng):
    return [rng.standard_normal((20000, 256), np.float32), rng.integers(0, 20000, 16384, np.int32)]


ROWS = {
    "matmul_nt": row("matmul_nt", [(1024, 1024)] * 2, lambda x, y: x @ y.T),
    "matmul_tn": row("matmul_tn", [(1024, 1024)] * 2, lambda x, y: x.T @ y),
    "matmul_4_rows": row("matmul_nt", [(4, 1024), (4096, 1024)], lambda x, y: x @ y.T),
    "matmul_100": row("matmul_nt", [(100, 100)] * 2, lambda x, y: x @ y.T),
    "batched_16": row("batched", [(8192, 16, 16)] * 2, lambda x, y: x @ y),
    "batched_64": row("batched", [(512, 64, 64)] * 2, lambda x, y: x @ y, SIDE=64, BATCH=1),
    "vector_matrix": row("vector_matrix", [(4096,), (4096, 4096)], lambda v, a: v @ a),
    "convolve": row(
        "convolve", [(8, 56, 56, 64), (3, 3, 64, 64)], convolve,
        lambda t, x, w: t.nn.functional.conv2d(x.permute(0, 3, 1, 2), w.permute(3, 2, 0, 1), padding=1).permute(0, 2, 3, 1),
        lambda j, x, w: j.lax.conv_general_dilated(x, w, (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")),
    ),
    "blur": row(
        "blur", [(2048, 2048), (5, 5)], lambda x, w: blur(np, x, w),
        lambda t, x, w: t.nn.functional.conv2d(x[None], w[None, None], padding=2)[0], lambda j, x, w: blur(j.numpy, x, w),
    ),
    "column_sums": row("column_sums", [(4096, 2048)], lambda x: x.sum(0)),
    "argmax": row("row_argmax", [(4096, 1000)], lambda x: x.argmax(1).astype(np.int32), lambda _, x: x.argmax(1), WIDTH=1000),
    "softmax_1001": softmax(1001, 4096),
    "softmax_10": softmax(10, 200000),
    "cumsum": row("row_cumsum", [(4096, 1024)], lambda x: x.cumsum(1)),
    "lookup": row("lookup", lookup_inputs, lambda table, ids: table[ids], lambda _, table, ids: table.index_select(0, ids), WIDTH=256),
    "swiglu": row(
        "swiglu", [(2048, 2048)], lambda x: x[:, :1024] / (1 + np.exp(-x[:, :1024])) * x[:, 1024:],
        lambda t, x: t.nn.functional.silu(x[:, :1024]) * x[:, 1024:], lambda j, x: j.nn.silu(x[:, :1024]) * x[:, 1024:],
    ),
    "rotate_pairs": row("rotate_pairs", [(32768, 128), (2, 64)], lambda *a: rotate(np, *a), rotate, lambda j, *a: rotate(j.numpy, *a)),
    "pool": row(
        "pool", [(2048, 2048), (1024, 1024)], lambda x, _: x.reshape(1024, 2, 1024, 2).max((1, 3)),
        lambda t, x, _: t.nn.functional.max_pool2d(x[None], 2)[0],
    ),
    "unit_vectors": row("unit_vectors", [(1 << 20, 3)], lambda x: x / (x * x).sum(1, keepdims=True) ** 0.5),
    "sort": row("row_sort", [(1024, 1000)], np.sort, lambda t, x: t.sort(x).values, lambda j, x: j.numpy.sort(x), WIDTH=1000),
    "argsort": row(
        "row_argsort", lambda rng: [rng.permuted(np.arange(1024000, dtype=np.float32)).reshape(1024, 1000)],
        lambda x: np.argsort(x).astype(np.int32), lambda t, x: t.argsort(x), lambda j, x: j.numpy.argsort(x), WIDTH=1000,
    ),
}  # fmt: skip
