"""The array operations around the calls, against JAX."""

import jax
import jax.numpy as jnp
import numpy as np
import tilec.pallas
from comparing import check, integers, like, normal
from jax import lax
from jax.experimental import pallas as pl


def double(x):
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...] * 2

    return pl.pallas_call(kernel, like(x), interpret=True)(x)


def test_small_operations_between_kernels():
    table = normal(5, 6)

    def function(inputs, scale):
        x = inputs["x"].T + table
        y = double(jnp.pad(x, 1).astype(jnp.bfloat16)).reshape(-1)
        same = double(x.sum() * scale)
        return {
            "y": y[jnp.cumsum(inputs["ids"])],
            "x": x,
            "twice": (same, same),
            "given": inputs["x"],
            "fixed": (table, 3),
        }

    check(function, {"x": normal(6, 5), "ids": integers(0, 9, 4)}, 1.5)


def test_large_operations_fit_in_vmem():
    bias = normal(9, 1000)

    def function(x, at):
        y = jnp.where(x > 0, x, 0.5 * x).astype(jnp.bfloat16).astype(jnp.float32) + bias[:, None]
        joined = jnp.concatenate([y[:, 3:300:2], x[:, :5]], 1)
        return [
            y.transpose(2, 0, 1),
            y.reshape(3, 1, -1, 500),
            (y.max(1), y.sum((0, 2)), y.argmax(-1)),
            (
                joined,
                jnp.stack([joined, joined], 1),
                jnp.pad(y[2], [(1, 2), (0, 24)], constant_values=x[0, 0, 0]),
            ),
            lax.dynamic_update_slice(joined, lax.dynamic_slice(x, (at, at, 0), (2, 8, 1000)), (1, at, 0)),
        ]

    x = normal(9, 130, 1000)
    check(function, x, np.int32(8), flags=["--vmem-limit=7M"], tolerance=1e-3)


def test_kernels_in_loops_and_branches():
    def function(x, n):
        def halve(state):
            return state[0] + 1, double(state[1]) / 8

        def until_small(x):
            return lax.while_loop(lambda state: jnp.abs(state[1]).max() > 0.01, halve, (0, x))

        return {
            "for": [
                lax.fori_loop(0, stop, lambda i, c: (c[1], double(c[0]) + i), (x, -x)) for stop in (3, n)
            ],
            "scan": lax.scan(lambda c, row: (double(c) + row, c), x[0], x, reverse=True),
            "cond": [lax.cond(n > m, double, lambda x: x + 1, x) for m in (0, 9)],
            "while": [until_small(x), jax.vmap(until_small)(x * 10.0 ** jnp.arange(4)[:, None])],
            "no kernel": lax.fori_loop(0, n, lambda i, c: c.at[i].add(i), x),
        }

    check(function, normal(4, 3), np.int32(2))


def test_mutable_arrays():
    def function(x):
        ref = jax.new_ref(x)
        before = ref[...]
        ref[1] = double(ref[0])
        ref[...] += 1
        return before, jax.freeze(ref)

    check(function, normal(4, 3))
    check(function, normal(300, 300))


def test_keys_are_arguments_and_results():
    def function(key):
        keys = jax.random.split(key, 3)
        return double(jax.random.uniform(keys[1], (4,))), jax.random.key_data(keys[jnp.array([2, 0])])

    check(function, jax.random.key(3))


def test_large_elementwise_operations_share_a_kernel():
    def function(x, bias):
        y = jax.nn.gelu(x + bias)
        return y, y * 2 + y.T

    arguments = normal(300, 300), normal(300)
    check(function, *arguments, flags=())
    source = tilec.pallas.export(function, *arguments)
    assert source.count("@grid") == 2 and source.count("f32[300, 300]") == 4


def test_a_large_result_that_is_reshaped_is_still_computed():
    x = normal(4, 256, 128)
    check(lambda x: x.swapaxes(0, 1).reshape(256, 512), x, expected=x.swapaxes(0, 1).reshape(256, 512))


def test_approximate_top_k_is_exact():
    x = normal(3, 200)
    order = np.argsort(x).astype(np.int32)
    expected = order[:, :-5:-1], order[:, :4]
    check(lambda x: (jax.lax.approx_max_k(x, 4)[1], jax.lax.approx_min_k(x, 4)[1]), x, expected=expected)


def test_refs_and_traced_values_from_outside():
    total, other, table = jax.new_ref(jnp.ones(3)), jax.new_ref(jnp.zeros(3)), normal(3, 5000)

    @tilec.pallas.jit
    def add(ref, x):
        ref[...] += double(x)
        total[...] += x
        return table @ table[0]

    for _ in range(2):
        np.testing.assert_allclose(add(other, np.float32([1, 2, 3])), table @ table[0], rtol=1e-4)
    assert (total[...].tolist(), other[...].tolist()) == ([3, 5, 7], [4, 8, 12])
    assert jax.jit(lambda x: tilec.pallas.jit(lambda: double(x))())(2.0) == 4
