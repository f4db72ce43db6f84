"""shard_map, against JAX on several devices of this processor."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import tilec.pallas
from comparing import check, like, normal
from jax import P, lax
from jax.experimental import pallas as pl
from jax.experimental.pallas import tpu as pltpu


def mesh_of(**sizes):
    return jax.make_mesh((*sizes.values(),), (*sizes,), axis_types=(jax.sharding.AxisType.Auto,) * len(sizes))


def double(x):
    return pl.pallas_call(lambda x, o: o.set(2 * x[...]), like(x), interpret=True)(x)


def test_collectives_around_kernels():
    def local(x, bias):
        y = double(x + bias) + lax.axis_index(("b", "a"))
        return [
            double(jax.jit(lambda y: lax.psum(y, "a"))(y)),
            lax.pmax(y, ("a", "b")),
            lax.ppermute(y, ("a", "b"), [(0, 1), (1, 3), (3, 0)]),
            lax.all_gather(y, "b", axis=1, tiled=True),
            lax.all_gather(y, ("b", "a")).reshape(-1, 2),
            lax.psum_scatter(y, "a", tiled=True),
            lax.all_to_all(y, "b", 0, 1, tiled=True),
            lax.all_to_all(y, "a", 1, 0),
            lax.all_gather(y, ("a", "b"), axis_index_groups=[[3, 0], [1, 2]], tiled=True),
        ]

    specs = {"in_specs": (P(("b", "a")), P()), "out_specs": P("a", "b")}
    check(jax.shard_map(local, mesh=mesh_of(a=2, b=2), **specs, check_vma=False), normal(16, 2), normal(2))


def test_one_device_still_sees_the_chip():
    def local(x):
        return lax.psum(x, "a") * pltpu.get_tpu_info().generation

    function, x = jax.shard_map(local, mesh=mesh_of(a=1), in_specs=P("a"), out_specs=P()), normal(4)
    for chip in "v4", "v6e":
        assert (tilec.pallas.jit(function, "tpu-sim", chip=chip)(x) == x * int(chip[1])).all()


ROWS = P("a")


def on_ring(local, in_specs=ROWS, out_specs=ROWS):
    return jax.shard_map(local, mesh=mesh_of(a=4), in_specs=in_specs, out_specs=out_specs, check_vma=False)


def test_collectives_in_loops_and_branches():
    def local(x, steps):
        def hop(held, row):
            held = lax.ppermute(double(held), "a", [(n, (n + 1) % 4) for n in range(4)]) + row
            return held, held[0]

        x, seen = lax.scan(hop, x, x, reverse=True)
        x = lax.fori_loop(
            0, steps, lambda _, x: lax.cond(steps > 1, lambda: lax.pmin(x, "a"), lambda: -x) + seen, x
        )
        return lax.cond(lax.axis_index("a") > 1, double, lambda x: x, x)

    check(on_ring(local, (P("a"), P())), normal(8, 3), np.int32(2))


def test_devices_that_communicate_must_take_one_branch():
    function = on_ring(lambda x: lax.cond(x[0] > 0, lambda: lax.psum(x, "a"), lambda: x))
    with pytest.raises(tilec.Fault, match="every device takes the same way"):
        tilec.pallas.jit(function)(np.float32([1, 1, 0, 1]))


def test_a_kernel_knows_its_device():
    def body(x, o):
        o[...] = x[...] + lax.axis_index("a")

    def local(table, steps):
        rows = pl.BlockSpec((8, 128), lambda i: (lax.axis_index("a") + i, 0))
        first = pl.BlockSpec((8, 128), lambda i: (0, 0))
        call = pl.pallas_call(body, like(table[:8]), grid=(steps[0],), in_specs=[rows], out_specs=first)
        return call(table)

    table, steps = normal(48, 128), np.int32([1, 3, 2, 1])
    expected = np.concatenate([table[8 * (a + n - 1) :][:8] + a for a, n in enumerate(steps)])
    check(on_ring(local, (P(), P("a"))), table, steps, expected=expected)


def test_a_pipeline_knows_its_device():
    def body(x, o):
        own = pl.BlockSpec((8, 128), lambda i: (lax.axis_index("a"), 0))
        first = pl.BlockSpec((8, 128), lambda i: (0, 0))
        pltpu.emit_pipeline(lambda x, o: o.set(x[...]), grid=(1,), in_specs=[own], out_specs=first)(x, o)

    x, hbm = normal(32, 128), pl.BlockSpec(memory_space=pl.ANY)
    check(on_ring(pl.pallas_call(body, like(x[:8]), in_specs=[hbm], out_specs=hbm), P()), x, expected=x)


def test_one_shard_map_inside_another():
    def outer(x):
        inner = jax.shard_map(
            lambda y: double(y) + lax.psum(y, "a"),
            in_specs=P(None, "b"),
            out_specs=P("b"),
            axis_names={"b"},
            check_vma=False,
        )
        return inner(x + lax.axis_index("a"))

    function = jax.shard_map(
        outer,
        mesh=mesh_of(a=2, c=1, b=2),
        in_specs=P("a"),
        out_specs=P("a"),
        axis_names={"a", "c"},
        check_vma=False,
    )
    x = normal(4, 6)
    y = x.reshape(2, 2, 2, 3) + np.float32([0, 1])[:, None, None, None]
    check(function, x, expected=(2 * y + y.sum(0)).transpose(0, 2, 1, 3).reshape(8, 3))


def test_refs_are_sharded_too():
    def local(rows, columns):
        total = jax.new_ref(jnp.zeros(()))
        total[...] += rows[...].sum()
        rows[...] += lax.psum(total[...], "a")
        columns[...] = double(columns[...]) * lax.axis_index("a")

    def function(x):
        rows, columns = jax.new_ref(x), jax.new_ref(x)
        on_ring(local, (P("a"), P(None, "a")), None)(rows, columns)
        return rows[...], columns[...]

    x = normal(4, 4)
    check(function, x, expected=(x + x.sum(), 2 * x * np.arange(4, dtype=np.float32)))


@pytest.mark.parametrize("kind", [jax.sharding.AxisType.Auto, jax.sharding.AxisType.Explicit])
def test_arrays_that_are_already_spread(kind):
    x = normal(32, 128)
    with jax.set_mesh(jax.make_mesh((4,), ("a",), (kind,))):
        spread = jax.device_put(x, P("a"))
        function = jax.shard_map(double, in_specs=P("a"), out_specs=P("a"), check_vma=False)
        imported = tilec.pallas.jit(function, "tpu-sim")
        for result in imported(spread), jax.jit(imported)(spread):
            assert jax.typeof(result) == jax.typeof(spread)
            np.testing.assert_array_equal(result + spread, 3 * x)


def test_a_result_keeps_its_sharding_on_a_mesh_of_one_device():
    mesh = jax.make_mesh((1,), ("x",), axis_types=(jax.sharding.AxisType.Explicit,))
    function = jax.shard_map(lambda x: -x, mesh=mesh, in_specs=jax.P("x"), out_specs=jax.P("x"))
    x = jax.device_put(np.ones(8, np.float32), jax.NamedSharding(mesh, jax.P("x")))
    with jax.set_mesh(mesh):
        assert jax.typeof(
            jax.jit(tilec.pallas.jit(lambda x: function(jax.reshard(x, jax.P("x")))))(x)
        ) == jax.typeof(x)
