"""On the simulator an imported kernel has the faults that it would have on a TPU. On the processor it has the
interpreter's results."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tilec.pallas
from comparing import check, like, normal
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu

X = normal(32, 128)
ANY = pl.BlockSpec(memory_space=pl.ANY)


def rows(index_map):
    return pl.BlockSpec((8, 128), lambda *at: (index_map(*at), 0))


def add(x, o):
    o[...] += x[...]


def clear_and_add(x, o):
    pl.when(pl.program_id(0) == 0)(lambda: o.set(jnp.zeros_like(o)))
    o[...] += x[...]


def through_scratch(x, o, total):
    total[...] += x[...]
    o[...] = total[...]


def through_scoped(x, o):
    pl.run_scoped(lambda total: through_scratch(x, o, total), pltpu.VMEM((8, 128), jnp.float32))


def in_a_pipeline(x, o):
    pltpu.emit_pipeline(add, grid=(4,), in_specs=[rows(lambda i: i)], out_specs=rows(lambda i: 0))(x, o)


def total(body, grid=(4,), semantics=None, **options):
    specs = {"in_specs": [rows(lambda *at: at[-1])], "out_specs": rows(lambda *at: 0)}
    promise = pltpu.CompilerParams(dimension_semantics=semantics)
    return pl.pallas_call(body, like(X[:8]), grid=grid, **specs, compiler_params=promise, **options)


def revisit(body, **options):
    spec = rows(lambda _, i: i)
    return pl.pallas_call(body, like(X), grid=(2, 4), in_specs=[spec], out_specs=spec, **options)


@pytest.mark.parametrize(
    ("function", "code"),
    [
        (total(add), "uninitialized"),
        (total(through_scratch, scratch_shapes=[pltpu.VMEM((8, 128), jnp.float32)]), "uninitialized"),
        (total(through_scoped), "uninitialized"),
        (pl.pallas_call(in_a_pipeline, like(X[:8]), in_specs=[ANY], out_specs=ANY), "uninitialized"),
        (revisit(clear_and_add), "uninitialized"),
        (revisit(add, input_output_aliases={0: 0}), "uninitialized"),
        (lambda x: x + jax.new_ref(jax.lax.empty(x.shape, x.dtype))[...], "uninitialized"),
        (total(clear_and_add, semantics=["parallel"]), "parallel"),
        (total(clear_and_add, (2, 4), ["arbitrary", "parallel"]), "parallel"),
    ],
)
def test_a_fault_is_found(function, code):
    with pytest.raises(tilec.Error) as raised:
        tilec.pallas.jit(function, target="tpu-sim")(X)
    assert raised.value.code == code


def test_the_processor_forgives_as_the_interpreter_does():
    check(revisit(clear_and_add), X, expected=2 * X, targets=["cpu"])
    check(total(clear_and_add, semantics=["parallel"]), X, expected=sum(np.split(X, 4)), targets=["cpu"])


def test_an_aliased_output_keeps_the_blocks_that_no_step_writes():
    spec = rows(lambda i: 2 * i)
    function = pl.pallas_call(
        lambda x, o: o.set(-x[...]), X, grid=2, in_specs=[spec], out_specs=spec, input_output_aliases={0: 0}
    )
    check(function, X, expected=X * np.repeat(np.float32([-1, 1, -1, 1]), 8)[:, None])


def test_exported_source_keeps_its_faults_for_the_simulator():
    source = tilec.pallas.export(revisit(clear_and_add), X, name="f", target="tpu-sim")
    with pytest.raises(tilec.Fault, match="uninitialized"):
        tilec.compile_source(source, target="tpu-sim").f(X)


def lookup(guard):
    def kernel(count_ref, table_ref, o_ref):
        for i in range(4):
            entry = table_ref[i + count_ref[1]] // 2
            o_ref[i] = jnp.where(guard(i, count_ref[0]), entry, -1)
        pl.when(count_ref[0] > 9)(lambda: o_ref.at[9].set(table_ref[9]))

    smem = pl.BlockSpec(memory_space=pltpu.SMEM)
    return pl.pallas_call(kernel, like(np.int32([0] * 4)), in_specs=[smem, smem], out_specs=smem)


def test_a_scalar_from_outside_its_ref_is_a_fault_only_if_it_is_used():
    arguments = np.int32([2, 1]), np.int32([2, 4, 6])
    check(lookup(lambda i, count: i < count), *arguments, expected=np.int32([2, 3, -1, -1]))
    for target in "cpu", "tpu-sim":
        with pytest.raises(tilec.Fault, match=r"(?s)index 3 is outside.*\[bounds\].*entry = table_ref"):
            check(lookup(lambda i, count: i <= count), *arguments, expected=0, targets=[target])


def test_a_wait_may_name_more_rows_than_its_ref_has():
    def kernel(count_ref, x_ref, o_ref, done):
        for half in range(2):
            pltpu.async_copy(x_ref.at[pl.ds(16 * half, 16)], o_ref.at[half], done)
        both = o_ref.at[0, pl.ds(0, count_ref[0])]
        pltpu.make_async_copy(both, both, done).wait()

    expected, specs = X.reshape(2, 16, 128), [pl.BlockSpec(memory_space=pltpu.SMEM), ANY]
    function = pl.pallas_call(kernel, expected, in_specs=specs, scratch_shapes=[pltpu.SemaphoreType.DMA])
    check(function, np.int32([32]), X, expected=expected)


def test_only_buffers_that_pass_a_kernels_own_vmem_limit_stop_a_run():
    def limited(size):
        settings = pltpu.CompilerParams(vmem_limit_bytes=size)
        function = pl.pallas_call(
            lambda x, o: o.set(x[...] - x[...].max(1, keepdims=True)), X, compiler_params=settings
        )
        return tilec.pallas.jit(function, target="tpu-sim")(X)

    with pytest.warns(tilec.TileWarning, match="vmem-limit"):
        np.testing.assert_array_equal(limited(2 * X.nbytes), X - X.max(1, keepdims=True))
    with pytest.raises(tilec.CompileError, match="vmem-limit"):
        limited(X.nbytes)
    limited(1 << 30)


def test_without_bounds_checks_such_a_scalar_may_fill_a_lane_that_is_dropped():
    def function(table, count):
        def kernel(table_ref, count_ref, o_ref):
            lanes = jnp.stack([table_ref[i + count_ref[1]] for i in range(4)])
            o_ref[...] = jnp.where(jnp.arange(4) < count_ref[0], lanes, -1)

        smem, settings = (
            pl.BlockSpec(memory_space=pltpu.SMEM),
            pltpu.CompilerParams(disable_bounds_checks=True),
        )
        out = like(np.int32([0] * 4))
        return pl.pallas_call(kernel, out, in_specs=[smem, smem], compiler_params=settings)(table, count)

    table = np.int32([2, 4, 6])
    check(function, table, np.int32([2, 1]), expected=np.int32([4, 6, -1, -1]))
    with pytest.raises(tilec.Fault, match="outside_its_ref"):
        check(function, table, np.int32([3, 1]), expected=0, targets=["tpu-sim"])
