"""Copies between refs that are no views: each is right, and is in flight until its wait."""

import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import tilec.pallas
from comparing import check, integers, like, normal
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

ANY, DMA = pl.BlockSpec(memory_space=pl.ANY), pltpu.SemaphoreType.DMA
SQUARES, HALVES = normal(2, 8, 8), normal(16, 8, dtype=jnp.bfloat16)
NIBBLES = integers(0, 16, 16, 8, dtype=ml_dtypes.uint4)


def packed(x):
    """Neighbouring rows share a word, the first in its low bits."""
    bits = 4 if x.dtype == ml_dtypes.uint4 else x.itemsize * 8
    parts = x.view(f"u{x.itemsize}").astype(np.uint32).reshape(-1, 32 // bits, x.shape[-1])
    return (parts << np.arange(0, 32, bits, dtype=np.uint32)[:, None]).sum(axis=1, dtype=np.uint32)


def whole(ref):
    return ref


def as_words(ref):
    return ref.bitcast(jnp.uint32)


CASES = {
    "transposed": (SQUARES, lambda x: x.transpose((0, 2, 1)).at[1], whole, SQUARES[1].T),
    "into transposed": (SQUARES[0], whole, lambda o: o.transpose((1, 0)), SQUARES[0].T),
    "merged rows": (SQUARES, lambda x: x.at[:, 2:6].reshape(8, 8), whole, SQUARES[:, 2:6].reshape(8, 8)),
    "widened": (HALVES, lambda x: as_words(x).at[2:6], whole, packed(HALVES)[2:6]),
    "narrowed": (packed(HALVES), lambda x: x.bitcast(jnp.bfloat16).at[3:11], whole, HALVES[3:11]),
    "into widened": (packed(HALVES), whole, as_words, HALVES),
    "widened nibbles": (NIBBLES, as_words, whole, packed(NIBBLES)),
    "into widened nibbles": (packed(NIBBLES), whole, as_words, NIBBLES),
}


def copier(case, is_early=False, out_space=pltpu.VMEM):
    x, source, destination, expected = CASES[case]

    def kernel(x_ref, o_ref, done, early_ref):
        copy = pltpu.async_copy(source(x_ref), destination(o_ref), done)
        if is_early:
            early_ref[...] = o_ref[...]
        copy.wait()

    specs = {"in_specs": [ANY], "out_specs": pl.BlockSpec(memory_space=out_space)}
    return pl.pallas_call(kernel, like(expected), **specs, scratch_shapes=[DMA, pltpu.VMEM.like(expected)])


@pytest.mark.parametrize("case", CASES)
def test_a_copy_is_right_and_needs_its_wait(case):
    x, *_, expected = CASES[case]
    check(copier(case, out_space=pl.ANY), x, expected=expected)
    with pytest.raises(tilec.Fault, match=r"\[race\]"):
        check(copier(case, is_early=True), x, expected=expected, targets=["tpu-sim"])


def test_narrow_rows_are_written_one_at_a_time():
    def kernel(x_ref, o_ref):
        halves = o_ref.bitcast(jnp.bfloat16)
        halves[:8, :4], halves[:8, 4:] = x_ref[:8, :4], x_ref[:8, 4:]
        pl.loop(8, 16)(lambda row: halves.at[row].set(x_ref[row]))

    check(pl.pallas_call(kernel, like(packed(HALVES))), HALVES, expected=packed(HALVES))
