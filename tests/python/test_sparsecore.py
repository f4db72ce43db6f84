"""SparseCore's vector primitives, against NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tilec.pallas
from comparing import check, integers, like, normal
from jax import lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu
from jax.experimental.pallas import tpu_sc as plsc

X = np.int32([5, 3, 5, 0, 7, 3, 5, 1])
MASK = np.bool_([0, 1, 1, 0, 1, 1, 1, 0])


def on_a_subcore(cases):
    """Each case is a function of a ref that holds X, with what it should return or else leave in the ref."""

    def body(x_hbm, o_hbm, v):
        for number, (case, _) in enumerate(cases):
            pltpu.sync_copy(x_hbm, v)
            mask = (v[...] > 1) & (jnp.arange(8) > 0)
            if (result := case(v, v[...], mask)) is not None:
                v[...] = result.astype(jnp.int32)
            pltpu.sync_copy(v, o_hbm.at[number])

    def function(x):
        mesh = plsc.VectorSubcoreMesh(core_axis_name="c", subcore_axis_name="s", num_cores=1, num_subcores=1)
        return pl.kernel(
            body, out_type=like(expected), mesh=mesh, scratch_types=[pltpu.VMEM((8,), jnp.int32)]
        )(x)

    expected = np.int32([wanted for _, wanted in cases])
    check(function, X, expected=expected)


def test_loads_and_stores():
    added = X.copy()
    np.add.at(added, X[MASK], X[MASK])
    on_a_subcore(
        [
            (lambda v, x, m: plsc.addupdate(v.at[...], x + 100), 2 * X + 100),
            (lambda v, x, m: plsc.store_compressed(v.at[...], -x, mask=m), [*-X[MASK], *X[5:]]),
            (lambda v, x, m: plsc.addupdate_compressed(v.at[...], x, mask=m), X + [*X[MASK], 0, 0, 0]),
            (
                lambda v, x, m: jnp.where(m, plsc.load_expanded(v.at[...], mask=m), 9),
                [9, 5, 3, 9, 5, 0, 7, 9],
            ),
            (lambda v, x, m: plsc.load_gather(v, [x]), X[X]),
            (
                lambda v, x, m: plsc.store_scatter(v, [7 - jnp.arange(8)], x, mask=m),
                np.where(MASK, X, X[::-1])[::-1],
            ),
            (lambda v, x, m: plsc.addupdate_scatter(v, [x], x, mask=m), added),
        ]
    )


def test_scans_sorts_and_loops():
    def loop(v, x, m):
        return plsc.parallel_loop(1, 8, 3, carry=x)(lambda i, total: total + i)

    def repacked(v, x, m):
        both = plsc.pack(x, -x, format=plsc.PackFormat.INTERLEAVED)
        return plsc.bitcast(both, jnp.int32) + plsc.unpack(both, format=plsc.PackFormat.INTERLEAVED)[1]

    on_a_subcore(
        [
            (lambda v, x, m: plsc.cumsum(x, mask=m), np.cumsum(X * MASK)),
            (lambda v, x, m: plsc.cummax(x, mask=m), [5, 3, 5, 5, 7, 7, 7, 7]),
            (lambda v, x, m: plsc.scan_count(x)[0], [1, 1, 2, 1, 1, 2, 3, 1]),
            (lambda v, x, m: plsc.scan_count(x, m)[1], [0, 0, 0, 0, 1, 1, 1, 0]),
            (lambda v, x, m: plsc.sort_key_val(x, jnp.arange(8))[1], np.argsort(X, kind="stable")),
            (lambda v, x, m: plsc.sort_key_val(x, x, mask=m, descending=True)[0], [7, 5, 5, 3, 3, 5, 0, 1]),
            (lambda v, x, m: plsc.all_reduce_population_count(m) * 10 + plsc.all_reduce_ffs(m), [51] * 8),
            (loop, X + 1 + 4 + 7),
            (repacked, np.stack([X, -X], 1).astype(np.int16).view(np.int32)[:, 0] - X),
        ]
    )


def test_subcores_exchange_rows_through_a_barrier():
    def body(table_hbm, at_hbm, shared_hbm, o_hbm, at, rows):
        core, subcore = lax.axis_index("c"), lax.axis_index("s")
        pltpu.sync_copy(at_hbm.at[core, subcore], at)
        pltpu.sync_copy(table_hbm.at[at], rows)
        pltpu.sync_copy(rows, shared_hbm.at[core, subcore])
        if meets:
            plsc.subcore_barrier()
        pltpu.sync_copy(shared_hbm.at[core, 15 - subcore], o_hbm.at[core, subcore])

    def function(table, at):
        mesh = plsc.VectorSubcoreMesh(core_axis_name="c", subcore_axis_name="s", num_cores=4, num_subcores=16)
        scratch = [pltpu.VMEM((8,), jnp.int32), pltpu.VMEM((8, 128), jnp.float32)]
        return pl.kernel(
            lambda *refs: body(*refs), out_type=[like(table[at])] * 2, mesh=mesh, scratch_types=scratch
        )(table, at)[1]

    table, at, meets = normal(50, 128), integers(0, 50, 4, 16, 8), True
    check(function, table, at, expected=table[at[:, ::-1]])
    meets = False
    with pytest.raises(tilec.Fault, match=r"\[race\]"):
        tilec.pallas.jit(lambda *arrays: function(*arrays), target="tpu-sim")(table, at)
    with pytest.raises(tilec.CompileError, match="64 vector subcores, and a v6e has 32"):
        tilec.compile_source("@mesh(c: 64, core = sparse_vector) kernel f() {}", target="tpu-sim", chip="v6e")


def test_scalar_and_vector_subcores_run_different_programs():
    def function(x):
        vector = plsc.VectorSubcoreMesh(
            core_axis_name="c", subcore_axis_name="s", num_cores=2, num_subcores=2
        )
        scalar = plsc.ScalarSubcoreMesh(axis_name="c", num_cores=2)

        def fetch(x_ref, o_ref, shared_ref, ready):
            pltpu.sync_copy(x_ref.at[lax.axis_index("c")], shared_ref)
            for subcore in range(2):
                pl.semaphore_signal(ready, device_id={"s": subcore})

        def store(x_ref, o_ref, shared_ref, ready):
            pl.semaphore_wait(ready)
            pltpu.sync_copy(shared_ref, o_ref.at[lax.axis_index("s"), lax.axis_index("c")])

        scratch = [pltpu.VMEM_SHARED((8,), x.dtype), pltpu.SemaphoreType.REGULAR(()) @ vector]
        out = jax.ShapeDtypeStruct((2, 2, 8), x.dtype)
        return pl.kernel([store, fetch], out_type=out, mesh=[vector, scalar], scratch_types=scratch)(x)

    x = np.arange(16, dtype=np.int32).reshape(2, 8)
    check(function, x, expected=np.stack([x, x]))


def test_subcores_add_to_shared_memory_and_ignore_an_index():
    def function(x, rows):
        mesh = plsc.VectorSubcoreMesh(core_axis_name="c", subcore_axis_name="s", num_cores=1, num_subcores=4)
        scratch = [
            pltpu.VMEM_SHARED((8, 8), x.dtype),
            pltpu.VMEM((8, 8), x.dtype),
            pltpu.VMEM((8,), rows.dtype),
        ]

        @pl.kernel(out_type=jax.ShapeDtypeStruct((8, 8), x.dtype), mesh=mesh, scratch_types=scratch)
        def kernel(x_ref, rows_hbm_ref, o_ref, total_ref, own_ref, rows_ref):
            subcore = lax.axis_index("s")
            pltpu.sync_copy((x_ref.at[subcore], rows_hbm_ref), (own_ref, rows_ref))
            pl.when(subcore == 0)(lambda: pltpu.sync_copy(own_ref, total_ref))
            plsc.subcore_barrier()
            pltpu.sync_copy(own_ref, total_ref.at[plsc.Indices(rows_ref, ignored_value=-1)], add=True)
            plsc.subcore_barrier()
            pl.when(subcore == 0)(lambda: pltpu.sync_copy(total_ref, o_ref))

        return kernel(x, rows)

    x, rows = np.arange(256, dtype=np.int32).reshape(4, 8, 8), np.int32([3, 3, -1, 0, 7, -1, 1, 3])
    expected = x[0].copy()
    np.add.at(expected, rows[rows >= 0], x.sum(axis=0)[rows >= 0])
    check(function, x, rows, expected=expected)
