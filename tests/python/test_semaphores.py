"""Semaphores that are read, chosen at run time, or handed from kernel to kernel."""

import jax.numpy as jnp
import numpy as np
import pytest
import tilec.pallas
from comparing import check, like, normal
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

DMA, X = pltpu.SemaphoreType.DMA, normal(8, 128)
ANY, SMEM, SEMAPHORE = (pl.BlockSpec(memory_space=s) for s in (pl.ANY, pltpu.SMEM, pltpu.SEMAPHORE))


def test_a_semaphore_is_read():
    def kernel(x_ref, o_ref, buffer, done, flags):
        step = pl.program_id(0)
        pl.semaphore_signal(flags.at[step], 3)
        pl.semaphore_wait(flags.at[step], 1)
        o_ref[step, 0] = pl.semaphore_read(flags.at[0])
        pltpu.async_copy(x_ref, buffer, done).wait()
        o_ref[step, 1] = pl.semaphore_read(done)
        pl.when(step == 1)(lambda: [pl.semaphore_wait(flags.at[i], 2) for i in range(2)] and None)

    expected, scratch = (
        np.int32([[2, 0], [2, 0]]),
        [pltpu.VMEM.like(X), DMA, pltpu.SemaphoreType.REGULAR((2,))],
    )
    function = pl.pallas_call(
        kernel, expected, grid=2, in_specs=[ANY], out_specs=SMEM, scratch_shapes=scratch
    )
    check(function, X, expected=expected)


@pytest.mark.parametrize("which", [0, 2])
def test_a_copy_from_a_chosen_ref(which):
    def kernel(which_ref, x_ref, y_ref, o_ref, done):
        source = pl.select_ref(which_ref[0], x_ref.at[0], x_ref.at[1], y_ref)
        pltpu.async_copy(source, o_ref, done).wait()

    x = normal(2, 8, 128)
    function = pl.pallas_call(kernel, like(X), in_specs=[SMEM, ANY, ANY], scratch_shapes=[DMA])
    check(function, np.int32([which]), x, X, expected=[*x, X][which])


def start(x):
    def kernel(x_ref, _, o_ref, done):
        pltpu.make_async_copy(x_ref, o_ref, done).start()

    specs = {"in_specs": [ANY], "out_specs": [ANY, ANY, SEMAPHORE], "input_output_aliases": {0: 0}}
    return pl.pallas_call(kernel, [like(x), like(x), DMA(())], **specs)(x)


def finish(x, out, done):
    def kernel(x_ref, o_ref, done, _):
        pltpu.make_async_copy(x_ref, o_ref, done).wait()

    specs = {"in_specs": [ANY, ANY, SEMAPHORE], "out_specs": ANY, "input_output_aliases": {1: 0}}
    return pl.pallas_call(kernel, like(x), **specs)(x, out, done)


def test_a_copy_passes_from_kernel_to_kernel_around_a_loop():
    def function(x):
        return finish(*lax.fori_loop(0, 3, lambda _, future: start(finish(*future) * 2), start(x)))

    check(function, X, expected=X * 8)


def never_waits(x):
    return start(x)[1]


def reads_early(x):
    future = start(x)
    return jnp.tanh(future[1]), finish(*future)


def waits_twice(x):
    future = start(x)
    return finish(*future), finish(*future)


@pytest.mark.parametrize(
    ("function", "message"),
    [(never_waits, "is waited for"), (reads_early, "race"), (waits_twice, "deadlock")],
)
def test_a_fault_between_kernels_is_found(function, message):
    with pytest.raises(tilec.Error, match=message):
        check(function, X, expected=X, targets=["tpu-sim"])
