"""Seeded random chains of array operations and control flow, in a kernel and around one, against JAX.

TILEC_SEEDS=500 runs more of them.
"""

import math
import os
import random

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from comparing import check, check_in_kernel, integers, like
from jax import lax
from jax.experimental import pallas as pl


def fit(x, shape):
    """Some of the value in another shape, by a broadcast where one will do."""
    if len(shape) >= x.ndim and all(a in (1, b) for a, b in zip(x.shape[::-1], shape[::-1], strict=False)):
        return jnp.broadcast_to(x, shape)
    return jnp.resize(x, shape) if math.prod(shape) > 1 else x.ravel()[-1].reshape(shape)


def through_kernel(x):
    def kernel(x_ref, o_ref):
        o_ref[...] = x_ref[...] + 1

    return pl.pallas_call(kernel, like(x), interpret=True)(x)


def step(rng, values, launch, depth):
    """Integers keep the comparison exact."""
    x, other = rng.choice(values), rng.choice(values)
    y, scalar, small = fit(other, x.shape), fit(other, ()), rng.randint(1, 4)
    axis, place = rng.randrange(max(x.ndim, 1)), rng.randint(0, x.ndim)
    operators = [
        jnp.add,
        jnp.subtract,
        jnp.multiply,
        jnp.maximum,
        jnp.minimum,
        lax.div,
        lax.rem,
        jnp.floor_divide,
    ]
    operators += [jnp.remainder, jnp.bitwise_xor, lax.shift_right_logical]
    inner_seed = rng.random()

    def inner(*more):
        return (
            fit(chain(random.Random(inner_seed), [*values, *more], launch, depth + 1, 3)[-1], x.shape)
            + more[0]
        )

    choices = [
        lambda: rng.choice(operators)(x, y),
        lambda: rng.choice(operators)(x, jnp.full_like(x, rng.randint(-3, 5))),
        lambda: jnp.where(rng.choice([jnp.less, jnp.equal, jnp.greater_equal])(x, small), -y, jnp.abs(x)),
        lambda: x.astype(rng.choice([jnp.int8, jnp.uint8, jnp.uint32, bool])).astype(jnp.int32),
        lambda: jnp.repeat(jnp.expand_dims(x, place), small, place) if x.size < 60 and x.ndim < 4 else x,
        lambda: (
            jnp.broadcast_to(jnp.expand_dims(x, place), (*x.shape[:place], small, *x.shape[place:]))
            if x.size < 60 and x.ndim < 4
            else x
        ),
        lambda: jnp.full((small, 2), small),
        lambda: launch(x),
    ]
    if x.ndim:
        size, before = x.shape[axis], (slice(None),) * axis
        choices += [
            lambda: lax.broadcasted_iota(jnp.int32, x.shape, axis) + rng.choice([0, -2, scalar]),
            lambda: x.transpose(rng.sample(range(x.ndim), x.ndim)),
            lambda: x.reshape(rng.choice([(-1,), (size, -1), (-1, 1, size), x.shape[::-1]])),
            lambda: x.squeeze(),
            lambda: x[
                (*before, rng.choice([slice(rng.randrange(size), None, small), rng.randrange(size), scalar]))
            ],
            lambda: x[(*before, other)] if x.size * other.size < 400 and x.ndim + other.ndim < 6 else x,
            lambda: x.at[(*before, other.ravel())].add(small),
            lambda: jnp.concatenate([x, rng.choice([x, y])], axis) if x.size < 100 else x,
            lambda: rng.choice([jnp.sum, jnp.max, jnp.argmin])(x, axis, keepdims=rng.random() < 0.5),
            lambda: rng.choice([jnp.flip, jnp.cumsum, jnp.sort])(x, axis),
            lambda: lax.dynamic_slice_in_dim(x, scalar, rng.randint(1, size), axis),
            lambda: jnp.tensordot(x, y, ([axis], [axis])) if x.size < 30 and x.ndim < 4 else x,
        ]
    if depth < 2:
        choices += [
            lambda: lax.cond(scalar > small, inner, lambda x: y, x),
            lambda: lax.fori_loop(
                small - 1, rng.choice([3, scalar % 5]), lambda i, c: (c[1], inner(c[0], i)), (x, y)
            )[0],
            lambda: (
                lax.scan(lambda c, row: (inner(c, row), c), x, jnp.arange(2))[1]
                if x.size < 100 and x.ndim < 4
                else x
            ),
        ]
    return rng.choice(choices)()


def chain(rng, values, launch, depth, length):
    values = list(values)
    for _ in range(length):
        values.append(step(rng, values[-5:], launch, depth))
    return values


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILEC_SEEDS", 4))))
def test_random_function(seed):
    is_in_kernel = seed % 2 == 0

    def function(*arrays):
        launch = jax.jit(lambda x: x + 1) if is_in_kernel else through_kernel
        return chain(random.Random(seed), arrays, launch, 0, 16)[len(arrays) :]

    arguments = integers(-4, 9, 3, 4), integers(-9, 9, 4), integers(0, 5, 2, 1, 3), np.int32(seed % 7 - 2)
    (check_in_kernel if is_in_kernel else check)(function, *arguments)
