"""The work to compare: for each row, the kernel, its inputs, and each peer's best way to do the same."""

import numpy as np

SOURCE = "kernels.tile"


def softmax(x):
    e = np.exp(x - x.max(-1, keepdims=True))
    return e / e.sum(-1, keepdims=True)


def gelu(x):
    return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


def layernorm(x, g, b):
    c = x - x.mean(1, keepdims=True)
    return c * ((c * c).mean(1, keepdims=True) + 1e-5) ** -0.5 * g + b


def laplace(p):
    return p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, :-2] + p[1:-1, 2:] - 4 * p[1:-1, 1:-1]


def causal_scores(xp, q, k):
    return xp.where(xp.tri(q.shape[1], dtype=bool), q @ k.swapaxes(1, 2) / 8, -np.inf)


def product(m, k, n):
    return dict(
        entry="matmul",
        inputs=[(m, k), (k, n)],
        numpy=lambda x, y: x @ y,
        torch=lambda t, x, y: x @ y,
        jax=lambda j, x, y: x @ y,
    )


# `numpy` is also the reference for the result. `torch` and `jax` get their module first.
ROWS = {
    "matmul": product(1024, 1024, 1024),
    "matmul_ragged": product(1000, 1003, 997),
    "matmul_i8": dict(
        inputs=[(1024, 1024), (1024, 1024)],
        dtype=np.int8,
        numpy=lambda x, y: (x.astype(np.float64) @ y.astype(np.float64)).astype(np.int32),
        torch=lambda t, x, y: t._int_mm(x, y),
        jax=lambda j, x, y: j.numpy.dot(x, y, preferred_element_type=np.int32),
    ),
    "dense_gelu": dict(
        inputs=[(512, 768), (768, 3072), (3072,)],
        numpy=lambda x, w, b: gelu(x @ w + b),
        torch=lambda t, x, w, b: t.nn.functional.gelu(t.addmm(b, x, w), approximate="tanh"),
        jax=lambda j, x, w, b: j.nn.gelu(x @ w + b),
    ),
    "gemv": dict(
        inputs=[(4096, 4096), (4096,)],
        defines={"WIDTH": 4096},
        numpy=lambda a, v: a @ v,
        torch=lambda t, a, v: a @ v,
        jax=lambda j, a, v: a @ v,
    ),
    "softmax": dict(
        inputs=[(4096, 1024)],
        numpy=softmax,
        torch=lambda t, x: t.softmax(x, 1),
        jax=lambda j, x: j.nn.softmax(x, 1),
    ),
    "layernorm": dict(
        inputs=[(4096, 768), (768,), (768,)],
        defines={"WIDTH": 768},
        numpy=layernorm,
        torch=lambda t, x, g, b: t.nn.functional.layer_norm(x, (768,), g, b),
        jax=lambda j, x, g, b: layernorm(x, g, b),
    ),
    "gelu": dict(
        inputs=[(1 << 22,)],
        numpy=gelu,
        torch=lambda t, x: t.nn.functional.gelu(x, approximate="tanh"),
        jax=lambda j, x: j.nn.gelu(x),
    ),
    "attention": dict(
        inputs=[(12, 1024, 64)] * 3,
        numpy=lambda q, k, v: softmax(causal_scores(np, q, k)) @ v,
        torch=lambda t, q, k, v: t.nn.functional.scaled_dot_product_attention(
            q[None], k[None], v[None], is_causal=True
        )[0],
        jax=lambda j, q, k, v: j.nn.softmax(causal_scores(j.numpy, q, k)) @ v,
    ),
    "stencil": dict(
        inputs=[(2048, 2048)],
        numpy=lambda x: laplace(np.pad(x, 1)),
        torch=lambda t, x: laplace(t.nn.functional.pad(x, (1, 1, 1, 1))),
        jax=lambda j, x: laplace(j.numpy.pad(x, 1)),
    ),
    "transpose": dict(
        entry="flip",
        inputs=[(2048, 2048)],
        numpy=lambda x: np.ascontiguousarray(x.T),
        torch=lambda t, x: x.T.contiguous(),
        jax=lambda j, x: x.T,
    ),
}
