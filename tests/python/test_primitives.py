"""The lax primitives inside a kernel, against JAX's own results outside one."""

import itertools

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
from comparing import check_in_kernel, integers, normal
from jax import lax
from jax.experimental.pallas import tpu as pltpu

SPECIAL = np.float32(
    [0.0, -0.0, 1, -1, 0.5, -0.5, 2.5, -3.5, 0.42, 1e-6, 0.9995, 7, 50, -88, 1e20, np.inf, -np.inf, np.nan]
)
UNARY = """sqrt rsqrt cbrt exp expm1 log log1p tanh logistic erf erfc erf_inv sin cos tan asin acos atan sinh cosh asinh
    acosh atanh floor ceil round sign abs neg square is_finite""".split()
BINARY = "add sub mul div rem max min eq ne lt le gt ge".split()


def by_name(names, *operands):
    return {name: getattr(lax, name)(*operands) for name in names}


def pairs(values):
    return np.repeat(values, len(values)), np.tile(values, len(values))


def test_maths():
    x = np.concatenate([SPECIAL, normal(100), normal(10) * 4])
    check_in_kernel(lambda x: by_name(UNARY, x), x, tolerance=5e-6, absolute=1e-30)


def test_float_pairs():
    def function(a, b):
        others = {"mod": a % b, "even": jnp.round(a), "powers": [a**n for n in (0, 1, 2, 5, -1, -3)]}
        return by_name([*BINARY, "atan2", "pow"], a, b) | others

    check_in_kernel(function, *pairs(SPECIAL), tolerance=2e-6, absolute=1e-30)


def test_exact_float_bits():
    def function(a, b):
        results = [lax.nextafter(a, b), lax.sign(a), lax.reduce_precision(a, 5, 10), lax.round(a)]
        return [lax.bitcast_convert_type(jnp.where(jnp.isnan(x), 0, x), jnp.uint32) for x in results]

    check_in_kernel(function, *pairs(SPECIAL))


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint32])
def test_integers(dtype):
    info = np.iinfo(dtype)
    values = np.int64([0, 1, -1, 2, 7, -7, 8, 31, 32, 100, info.min, info.max]).astype(dtype)
    shifts = (
        "shift_left shift_right_logical shift_right_arithmetic bitwise_and bitwise_or bitwise_xor".split()
    )

    def function(a, b):
        others = {
            "floor": [a // b, a % b, a // 3, a % 3],
            "cube": a**3,
            "high": lax.mulhi(a, b),
            "clamp": lax.clamp(b, a, dtype(9)),
        }
        return (
            by_name(BINARY + shifts, a, b)
            | by_name(["clz", "population_count", "bitwise_not", "neg", "sign"], a)
            | others
        )

    check_in_kernel(function, *pairs(values))


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_four_bit_integers(dtype):
    names = "add sub mul max lt shift_left shift_right_logical shift_right_arithmetic".split()
    check_in_kernel(lambda a, b: by_name(names, a, b), *pairs(np.arange(16).astype(dtype)))


def test_truth_values():
    def function(a, b):
        return by_name("eq ne lt le gt ge max min bitwise_xor".split(), a, b) | {
            "more": [a + b, a * b, ~a, a.sum(), a.argmax()]
        }

    check_in_kernel(function, *pairs(np.array([False, True])))


def test_64_bits():
    def function(x, n):
        extremes = [n + np.int64(-(2**63)), n.astype(jnp.uint64) ^ np.uint64(2**64 - 2), lax.clz(n)]
        total = lax.fori_loop(0, n[0] % 3 + 2, lambda i, total: total + x[i], 0.0)
        return (
            by_name(["atan", "asinh", "cbrt", "erfc", "erf_inv"], x),
            extremes,
            total,
            x[n % 8],
            jnp.argmax(x),
        )

    with jax.enable_x64():
        arguments = normal(64, dtype=np.float64), integers(-(2**62), 2**62, 8, dtype=np.int64)
        check_in_kernel(function, *arguments, targets=["cpu"], tolerance=1e-13)


def test_casts():
    types = [jnp.bool_, jnp.int8, jnp.uint8, jnp.int32, jnp.uint32, jnp.float16, jnp.bfloat16, jnp.float32]
    types += [jnp.int4, jnp.uint4, jnp.float8_e4m3fn]
    floats, whole = (
        np.append(SPECIAL, np.float32([300, -300, 3e9])),
        np.int32([0, 1, -1, 9, -9, 255, 70000, 2**24 + 2**16 + 1, -(2**31)]),
    )

    def function(*arrays):
        return {f"{x.dtype} to {t.dtype}": x.astype(t) for x in arrays for t in types}

    check_in_kernel(
        function,
        floats,
        whole,
        whole.astype(ml_dtypes.int4),
        whole.astype(ml_dtypes.uint4),
        whole > 0,
        tolerance=0,
    )


@pytest.mark.parametrize("name", ["float8_e5m2", "float8_e4m3fn", "float8_e4m3b11fnuz", "float4_e2m1fn"])
def test_narrow_floats(name):
    dtype = getattr(ml_dtypes, name)
    every = np.arange(2 ** ml_dtypes.finfo(dtype).bits, dtype=np.uint8).view(dtype)
    wide = np.sort(every.astype(np.float32))
    near = np.concatenate([wide, (wide[1:] + wide[:-1]) / 2, wide * 1.07, SPECIAL[:-1]])
    near = near[~np.isnan(near)]
    check_in_kernel(lambda x, y: (x.astype(jnp.float32), y.astype(dtype), x * x), every, near, tolerance=0)


def test_moving():
    def function(x, at):
        return {
            "slices": [
                x[1],
                x[:, 2:5:2, -1],
                x[::-1],
                x[None, ..., None],
                jnp.flip(x, (1, 2)),
                x[at[0]],
                x[:, at[1]],
            ],
            "shapes": [
                x.reshape(12, -1),
                x.T,
                x.swapaxes(0, 1),
                x[:1, :1, :1].reshape(()),
                lax.reshape(x, (120,), (2, 0, 1)),
            ],
            "joins": [
                jnp.concatenate([x, x[:, :2] * 2, x[:, :0]], 1),
                jnp.stack([x, -x], 2),
                jnp.tile(x, (2, 1, 3)),
            ],
            "parts": [
                *jnp.split(x, [1, 4], 2),
                *jnp.unstack(x),
                jnp.repeat(x, 2, 1),
                jnp.roll(x, at[0], 1),
                jnp.tril(x),
            ],
            "pads": [
                jnp.pad(x, 1),
                lax.pad(x, 7.0, [(1, -1, 0), (-2, 3, 2), (0, 0, 1)]),
                jnp.pad(x, 2, "edge"),
            ],
            "dynamic": [
                lax.dynamic_slice(x, at, (2, 2, 3)),
                lax.dynamic_update_slice(x, x[:2, :2, :3] * 9, at),
            ],
            "choice": [lax.select_n(jnp.int32(x > 0) + (x > 1), x, x * 2, x * 3), jnp.where(at[0] > 0, x, 1)],
            "bits": [
                lax.bitcast_convert_type(x, jnp.int8),
                lax.bitcast_convert_type(x[..., :2].astype(jnp.float16), jnp.uint32),
            ],
        }

    check_in_kernel(function, normal(4, 5, 6), np.int32([1, -2, 40]))


def test_moving_what_was_broadcast():
    def function(row, column):
        results = []
        for x in (row[None, :, None], column[:, None, None], row.sum(), jnp.arange(6.0), jnp.float32(2)):
            x = jnp.broadcast_to(x, (4, 5, 6))
            results += [
                x.T,
                x.swapaxes(0, 1),
                x[1:3, 2],
                x[..., 3],
                x.reshape(20, 6),
                x[:, None].sum(2),
                x @ x[0].T,
            ]
            results += [
                jnp.tile(x, (2, 1, 2)),
                x[::-1, ::-1],
                x.reshape(4, 1, 5, 6, 1),
                x[jnp.arange(2), :, 1],
                x.cumsum(2),
            ]
        return results

    check_in_kernel(function, normal(5), normal(4))


def test_tpu_moves():
    def function(x, shift):
        halves = x.astype(jnp.bfloat16)
        rolls = [pltpu.roll(x, shift, 1), pltpu.roll(x, 3, 1, stride=2, stride_axis=0)]
        return (
            rolls,
            pltpu.bitcast(halves, jnp.uint32),
            pltpu.bitcast(x, jnp.int8),
            pltpu.einshape("a(bc)->bac", x, b=2),
        )

    check_in_kernel(function, normal(8, 256), np.int32(5))


def test_gathers_and_scatters():
    def function(x, ids):
        results = [
            x[ids],
            x[:, ids],
            x[ids, :, ids],
            x[ids[:, None], ids],
            jnp.take(x, ids, 1),
            jnp.take_along_axis(x[0], ids[None, :6], 0),
        ]
        results += [jax.vmap(lambda row, at: lax.dynamic_slice(row, (at, at), (2, 3)))(x, ids[:4])]
        for mode, name in itertools.product(["drop", "clip"], ["add", "subtract", "multiply", "min", "max"]):
            results.append(getattr(x.at[:, ids], name)(x[:, :1] + ids[:, None], mode=mode))
        return [*results, x.at[ids[:4], 1].set(x[:, 0]), x.at[1, 2:4].set(0), jnp.bincount(ids, length=4)]

    check_in_kernel(function, normal(4, 5, 6), np.int32([2, -1, 0, 9, 2, -20, 1]))


@pytest.mark.parametrize("dtype", [np.float32, np.int8])
def test_reductions(dtype):
    def function(x):
        results = [
            f(x, axis) for f in (jnp.sum, jnp.max, jnp.min, jnp.any, jnp.all) for axis in (None, 0, (0, 2))
        ]
        results += [x.argmax(1), x.argmin(2, keepdims=True), x.prod(0, dtype=dtype), x.mean(), x[:0].sum(0)]
        results += [
            f(x, 2, reverse)
            for f in (lax.cumsum, lax.cumprod, lax.cummax, lax.cummin)
            for reverse in (False, True)
        ]
        results += [jnp.sort(x, 1), jnp.argsort(x), lax.top_k(x, 3), lax.sort((x > 0, x, x * 2), num_keys=2)]
        if dtype == np.int8:
            return results + [lax.reduce_xor(x, (2,)), lax.reduce_and(x, (0, 1)), lax.reduce_or(x, (1,))]
        return results + [
            lax.cumlogsumexp(x, 1),
            lax.reduce_window(x, -np.inf, lax.max, (1, 2, 3), (1, 2, 1), "SAME"),
        ]

    check_in_kernel(function, (normal(3, 4, 7) * 3).round().astype(dtype) + dtype(0))


def test_products():
    def function(a, b):
        narrow, small = a.astype(jnp.bfloat16), (a * 40).astype(jnp.int8)
        sums = ["abc,adc->abd", "abc,ade->bcde", "abc,abc->", "abc,abc->b", "abc,ebc->ea", "abc,abd->bdca"]
        results = [jnp.einsum(spec, a, b) for spec in sums] + [a[0] @ b[0, 0], a[0, 0] @ b[0].T, a @ b[0].T]
        results += [
            jnp.dot(narrow[0], narrow[1].T, preferred_element_type=jnp.float32),
            (a[0] > 1) @ (b[0] > 1).T,
        ]
        return results + [
            jnp.dot(small[0], small[1].T, preferred_element_type=t)
            for t in (jnp.int8, jnp.int32, jnp.float32)
        ]

    check_in_kernel(function, normal(3, 4, 5), normal(3, 4, 5, seed=1))


def test_control_flow():
    def function(x, n):
        def collatz(start):
            return lax.while_loop(
                lambda s: s[0] > 1,
                lambda s: (jnp.where(s[0] % 2, 3 * s[0] + 1, s[0] // 2), s[1] + 1),
                (start, 0),
            )

        return {
            "for": [
                lax.fori_loop(a, b, lambda i, c: (c[1], c[0] + x[i] * i), (x[0], x[1]))
                for a, b in [(1, 4), (n, 5), (n, 0), (2, 3)]
            ],
            "scan": [
                lax.scan(lambda c, row: (c + row, c * 2), x[0], x, reverse=reverse)
                for reverse in (False, True)
            ],
            "while": [
                collatz(n + 4),
                jax.vmap(collatz)(jnp.arange(5) + n),
                lax.while_loop(lambda i: i < 2, lambda i: i + 1, n),
            ],
            "cond": [lax.cond(n > m, lambda: (x, n), lambda: (-x, 0)) for m in (0, 9)],
            "switch": [lax.switch(n - m, [jnp.sin, jnp.cos, jnp.exp], x) for m in (-5, 2, 3, 9)],
        }

    check_in_kernel(function, normal(5, 3), np.int32(3))


def test_random_numbers():
    def function(seed):
        first, second = jax.random.split(jax.random.fold_in(jax.random.key(seed), 4))
        return (
            jax.random.normal(first, (8, 16)),
            jax.random.randint(second, (5,), 0, 100),
            jax.random.key_data(second),
        )

    check_in_kernel(function, np.int32(42))
