"""The primitives that only a TPU has, for which Pallas's interpreter is no reference."""

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import tilec.pallas
from comparing import check, integers, like, normal
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


@pytest.mark.parametrize(
    ("x", "packed"), [(normal(2, 8, 128), ml_dtypes.bfloat16), (integers(-300, 300, 4, 8, 128), np.int8)]
)
def test_packing_and_unpacking(x, packed):
    def kernel(x_ref, words_ref, last_ref):
        words = pltpu.pack_elementwise(list(x_ref[...]), packed_dtype=packed)
        words_ref[...] = words
        last_ref[...] = pltpu.unpack_elementwise(
            words, index=len(x) - 1, packed_dtype=packed, unpacked_dtype=x.dtype
        )

    narrow = np.ascontiguousarray(np.moveaxis(x, 0, -1)).astype(packed)
    expected = narrow.view(np.uint32)[..., 0], narrow[..., -1].astype(x.dtype)
    check(pl.pallas_call(kernel, tuple(map(like, expected))), x, expected=expected)


@pytest.mark.parametrize(
    ("dtype", "low", "high"),
    [(jnp.bfloat16, -3, -3 - 2**-6), (jnp.float8_e4m3fn, 2**-9, 2**-8), (jnp.float8_e5m2, 7, 8)],
)
def test_stochastic_rounding_has_no_bias(dtype, low, high):
    def kernel(x_ref, bits_ref, o_ref):
        o_ref[...] = pltpu.stochastic_round(x_ref[...], bits_ref[...], target_dtype=dtype)

    x = np.repeat(np.float32([[low], [low + (high - low) / 4], [high], [np.nan]]), 256, axis=1)
    bits = np.broadcast_to(np.arange(256, dtype=np.uint32) * 0x01010101, x.shape)
    rounded = tilec.pallas.jit(pl.pallas_call(kernel, jax.ShapeDtypeStruct(x.shape, dtype)))(x, bits)
    assert set(rounded[:3].astype(float).flat) == {low, high}
    np.testing.assert_array_equal(rounded.astype(float).mean(axis=1), x[:, 0])


def test_the_stand_in_for_the_chips_random_bits_is_threefry():
    def kernel(o_ref):
        pltpu.prng_seed(7, pl.program_id(0))
        for draw in range(2):
            o_ref[draw] = pltpu.prng_random_bits((8, 128))

    def bits(step, draw):
        key = jax.random.key(0)
        for word in (7, step, draw):
            key = jax.random.fold_in(key, word)
        return jax.random.bits(key, (8, 128))

    expected = np.array([[bits(step, draw) for draw in range(2)] for step in range(2)]).view(np.int32)
    spec = pl.BlockSpec((None, 2, 8, 128), lambda i: (i, 0, 0, 0))
    check(pl.pallas_call(kernel, like(expected), grid=2, out_specs=spec), expected=expected)


@pytest.mark.skipif(not hasattr(pltpu, "has_memory_space"), reason="only newer releases of JAX have it")
def test_a_ref_in_any_space_is_in_hbm():
    def kernel(x_ref, o_ref):
        for at, space in enumerate([pltpu.HBM, pltpu.VMEM]):
            o_ref[at] = pltpu.has_memory_space(x_ref, space).astype(jnp.int32)

    expected = np.int32([1, 0])
    specs = [pl.BlockSpec(memory_space=pl.ANY)], pl.BlockSpec(memory_space=pltpu.SMEM)
    check(
        pl.pallas_call(kernel, expected, in_specs=specs[0], out_specs=specs[1]), normal(8), expected=expected
    )
